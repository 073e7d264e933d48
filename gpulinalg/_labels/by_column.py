"""An argument that has one value for each column of a design."""

from .._backend import Foreign
from .containers import labels_of
from .differences import difference, is_default
from .labelled import Labelled


def along_columns(x: Labelled, value: Foreign, name: str) -> Foreign:
    """Its labels are checked. A DataArray is repeated along the dimensions of x's columns that it lacks."""
    given, columns = labels_of(value, name), {axis.dim: axis for axis in x.columns}
    by_name = given.library == "xarray" == x.library and not all(str(dim).startswith("dim_") for dim in given.dims)
    if by_name and (extra := [dim for dim in given.dims if dim not in columns]):
        raise ValueError(
            f"{name} has the dimension {extra[0]!r}, but may have only those of X's columns, {tuple(columns)}."
        )
    for axis, own in zip([columns[dim] for dim in given.dims] if by_name else x.columns, given.axes, strict=False):
        how = difference(axis.index, own.index) or ("labels" if by_name and axis.size != own.size else None)
        if how == "order" or (how and (by_name or not (is_default(own.index) or len(x.columns) > 1))):
            what = f"along {axis.dim!r} " * by_name
            fault = "are in another order than X's columns" if how == "order" else "differ from X's columns"
            raise ValueError(f"{name}'s labels {what}{fault}; select those of X, in that order.")
    return value.variable.set_dims({dim: axis.size for dim, axis in columns.items()}).data if by_name else value
