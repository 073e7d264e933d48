"""Labels back on: a result's arrays as a pandas or Polars frame, or as an xarray Dataset."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.validation import check_option
from .labelled import Names
from .levels import Level, level_of_names, picked, to_pandas, to_polars
from .saved import SavedAxis

Backend: TypeAlias = Literal["pandas", "polars"]


def axis_of_names(names: Sequence[Hashable], role: str) -> SavedAxis:
    return SavedAxis(size=len(names), dim=None, levels=[level_of_names(None, names)], role=role)


def axis_of_groups(labels: HostArray) -> SavedAxis:
    return SavedAxis(size=len(labels), dim=None, levels=[Level(name=None, values=labels)], role="group")


def some_of(axis: SavedAxis, places: HostArray) -> SavedAxis:
    levels = axis["levels"] or _levels(axis, named=True)
    return axis | {"size": len(places), "levels": [picked(level, places) for level in levels]}


def _name(axis: SavedAxis) -> Hashable:
    own = axis["levels"][0]["name"] if len(axis["levels"]) == 1 else None
    return next(name for name in (axis["dim"], own, axis.get("role", "index")) if name is not None)


def _levels(axis: SavedAxis, named: bool) -> list[Level]:
    """In a frame's order. Unless they must be `named`, the levels of a pandas index keep their own lack of a name."""
    levels = [level.copy() for level in axis["levels"]] or [Level(name=_name(axis), values=range(axis["size"]))]
    for i, level in enumerate(levels):
        if level["name"] is None and named:
            level["name"] = _name(axis) if len(levels) == 1 else f"{_name(axis)}_{i}"
    return [picked(level, axis["order"]) for level in levels] if "order" in axis else levels


def _pandas_index(levels: Sequence[Level]) -> Foreign:
    import pandas as pd

    indexes = list(map(to_pandas, levels))
    if len(indexes) == 1:
        return indexes[0]
    flat = [index.to_flat_index() for index in indexes]
    return pd.MultiIndex.from_arrays(flat, names=[level["name"] for level in levels])


def as_index(axis: SavedAxis) -> Foreign:
    return _pandas_index(_levels(axis, named=False))


def _crossed(axes: Sequence[SavedAxis], named: bool) -> list[Level]:
    """The levels of every combination of the axes' entries, in C order."""
    if len(axes) == 1:
        return _levels(axes[0], named)
    grid = np.indices([axis["size"] for axis in axes]).reshape(len(axes), -1)
    return [picked(level, places) for axis, places in zip(axes, grid, strict=True) for level in _levels(axis, True)]


def column_labels(names: Names | None, columns: Sequence[SavedAxis], count: int) -> list[Hashable]:
    """Of a design: its own, tuples if its columns span several dimensions, or else x0, x1 and so on."""
    if len(columns) > 1:
        return list(_pandas_index(_crossed(columns, named=False)))
    return list(names or (f"x{j}" for j in range(count)))


def column_axes(names: Names | None, columns: Sequence[SavedAxis], count: int) -> list[SavedAxis]:
    """The same as axes, which a DataArray's dimensions stay."""
    if columns and columns[0]["dim"] is not None:
        return list(columns)
    return [axis_of_names(column_labels(names, (), count), "feature")]


def _shown(array: HostArray, axes: Sequence[SavedAxis], copy: bool = True) -> HostArray:
    """With one axis for each of these, in a frame's order. Unless it is copied, it may be lazy."""
    array = (np.array(array) if copy else array).reshape([axis["size"] for axis in axes])
    for place, axis in enumerate(axes):
        array = array.take(axis["order"], place) if "order" in axis else array
    return array


def _key_name(name: Hashable, taken: Collection[Hashable]) -> Hashable:
    """A key may be named like a term or a statistic."""
    while name in taken:
        name = f"{name}_key"
    return name


def as_frame(
    backend: Backend,
    rows: Sequence[SavedAxis],
    data: Mapping[str, HostArray] | HostArray,
    columns: Sequence[SavedAxis] = (),
) -> Foreign:
    """`data` is an array over the rows and the `columns`, or else an array over the rows for each column."""
    check_option(backend, "backend", get_args(Backend))
    height, named = math.prod(axis["size"] for axis in rows), backend == "polars" or rows[0].get("role") != "row"
    levels = _crossed(rows, named)
    if isinstance(data, Mapping):
        table: Foreign = {name: _shown(array, rows).reshape(height) for name, array in data.items()}
    else:
        table = _shown(data, [*rows, *columns]).reshape(height, math.prod(axis["size"] for axis in columns))
    if backend == "pandas":
        import pandas as pd

        heads = _pandas_index(_crossed(columns, named=False)) if columns else None
        return pd.DataFrame(table, _pandas_index(levels), heads, copy=False)
    import polars as pl

    if columns:
        heads = zip(*(to_polars(level).cast(pl.String) for level in _crossed(columns, True)), strict=True)
        named_columns = list(zip(map(", ".join, heads), table.T, strict=True))
    else:
        named_columns = list(table.items())
    taken, series = {name for name, _ in named_columns}, []
    for level in levels:
        taken.add(name := str(_key_name(str(level["name"]), taken)))
        series.append(to_polars(level).alias(name))
    return pl.DataFrame([*series, *(pl.Series(name, values) for name, values in named_columns)])


def as_dataset(
    variables: Mapping[str, tuple[Sequence[SavedAxis], HostArray]],
    coords: Mapping[Hashable, Foreign],
    copy: bool = True,
) -> Foreign:
    """Each variable comes with its axes. Equal axes are one dimension."""
    import xarray as xr

    axes = {id(axis): axis for own, _ in variables.values() for axis in own}
    dims: dict[int, Hashable] = {}
    for key, axis in axes.items():
        dims[key] = _name(axis)
        while list(dims.values()).count(dims[key]) > 1 or dims[key] in variables:
            dims[key] = f"{dims[key]}_"
    dataset = xr.Dataset(
        {name: ([dims[id(axis)] for axis in own], _shown(array, own, copy)) for name, (own, array) in variables.items()}
    )
    for key, axis in axes.items():
        levels = _levels(axis, named=True)
        if len(levels) > 1:
            taken = {*dataset.variables, *dims.values()}
            for level in levels:
                taken.add(name := _key_name(level["name"], taken))
                level["name"] = name
            dataset = dataset.assign_coords(xr.Coordinates.from_pandas_multiindex(_pandas_index(levels), dims[key]))
        elif axis["levels"] and (axis["dim"] is None or levels[0]["name"] == axis["dim"]):
            dataset = dataset.assign_coords({dims[key]: (dims[key], _pandas_index(levels).to_flat_index())})
    renamed = {axis["dim"]: dims[key] for key, axis in axes.items()}
    for name, (along, values, attrs) in coords.items():
        if values is not None and name not in dataset.variables and name not in dataset.dims:
            dataset = dataset.assign_coords({name: ([renamed.get(dim, dim) for dim in along], values)})
        if name in dataset.coords:
            dataset[name].attrs.update(attrs)
    return dataset
