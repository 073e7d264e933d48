"""xarray's DataArrays. A Dataset's variables are columns."""

import numpy as np
import xarray as xr

from ..._backend import Foreign
from ..._backend.arrays import IN_DAYS, objects_as_floats, to_numpy
from ..labelled import Axis, Labelled
from ..levels import Level
from . import pandas
from .columns import Column, Dummies, precision

_DUMMIES = Dummies(of_frame="a variable of 0 and 1 for each category", of_series="")
_AS_NUMBERS = {kind: expression.format(name="{values}") for kind, expression in IN_DAYS.items()}


def _index(value: Foreign, dim: str) -> Foreign:
    """A dimension with no coordinate of its own may still have one that tells its entries apart."""
    if dim in value.indexes:
        return value.indexes[dim]
    along = [coord for coord in value.coords.values() if coord.dims == (dim,)]
    return along[0].variable.to_index().rename(along[0].name) if len(along) == 1 else None


def axes(value: Foreign, name: str) -> Labelled:
    if isinstance(value, xr.Dataset):
        value = value.to_dataarray().transpose(..., "variable")
    if not isinstance(value, xr.DataArray):
        return Labelled(getattr(value, "data", value))
    labelled_axes = tuple(Axis(size, _index(value, dim), dim) for dim, size in value.sizes.items())
    return Labelled(value.data, "xarray", labelled_axes, value.name, coords=value.coords)


def numbers(value: Foreign, name: str) -> Labelled:
    if not isinstance(value, xr.Dataset):
        return axes(value, name)
    for label, a in value.data_vars.items():
        if a.dtype == object and not a.chunks and (floats := objects_as_floats(a.values)) is not None:
            value = value.assign({label: a.copy(data=floats)})
    columns = [
        Column(label, a.dtype, a.dtype.kind, 8 * a.dtype.itemsize, as_numbers=_AS_NUMBERS.get(a.dtype.kind, ""))
        for label, a in value.data_vars.items()
    ]
    dtype, eps = precision(columns, name, _DUMMIES, in_frame=True)
    stacked = value.astype(dtype).to_dataarray().transpose(..., "variable")
    return axes(stacked, name)._replace(eps=eps if stacked.ndim == 2 else (max(eps),))


def levels(value: Foreign) -> list[Level]:
    if isinstance(value, xr.Dataset):
        return [level for variable in value.data_vars.values() for level in levels(variable)]
    if value.ndim == 1 and getattr(value, "name", None) in getattr(value, "indexes", ()):
        return pandas.levels_of_index(value.indexes[value.name])
    name, data = getattr(value, "name", None), value.compute().data
    if not isinstance(data.dtype, np.dtype):  # one of pandas's, such as categories or times with a zone
        return [level | {"name": name} for level in pandas.levels(data)]
    return [Level(name=name, values=np.asarray(to_numpy(data)))]
