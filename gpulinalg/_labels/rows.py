"""Labels back on what a fit makes of later rows: predictions, residuals and scores."""

import math
from collections.abc import Hashable, Sequence

from .._backend import Foreign
from .._backend.arrays import is_dask_array, to_numpy
from .exits import as_dataset, as_frame
from .labelled import Axis, Labelled, in_memory
from .saved import NOTHING, Saved, SavedAxis, axes_or_positions, saved_axis, saved_coords

_VALUES = "values"


def _batch_axes(given: Labelled, fitted: Saved, shape: Sequence[int]) -> list[SavedAxis]:
    own = [saved_axis(axis) for axis in given.axes[: given.row]]
    for axis, known in zip(own[::-1], fitted["batch"][::-1], strict=False):
        if axis["levels"] and axis["size"] < known["size"]:  # which would be repeated, under the others' labels
            raise ValueError(
                f"The input has one label along {axis['dim']!r}, but the fit has {known['size']}; pass all of the "
                "fit's, and select from the answer."
            )
    covers = math.prod(axis["size"] for axis in fitted["batch"]) == math.prod(shape)
    return axes_or_positions(fitted["batch"] if fitted["batch"] and covers else own, shape, "batch")


def _row_axis(given: Labelled, size: int, dim: Hashable, is_xarray: bool) -> SavedAxis:
    """A frame's integer index may be positions, by which xarray would align the result with nothing."""
    index = given.rows and in_memory(given.rows.index)
    if given.rows and given.rows.dim is not None:
        dim = given.rows.dim
    elif is_xarray and index is not None and index.dtype.kind == "i":
        index = None
    return saved_axis(Axis(size, index, dim if is_xarray else None)) | {"role": "row"}


def with_labels(
    values: Foreign, given: Labelled, fitted: Saved | None, columns: Sequence[SavedAxis], axes_after_rows: int
) -> Foreign:
    """`values` have a batch, the rows of `given`, and then the `columns` in so many axes.

    They become a DataArray if any of those has a named dimension, and otherwise a frame or series.
    """
    fitted, (*batch, size) = fitted or NOTHING, values.shape[: values.ndim - axes_after_rows]
    members, name = _batch_axes(given, fitted, batch), None if columns else fitted["target"]
    is_xarray = given.library == "xarray" or any(axis["dim"] is not None for axis in (*members, *columns))
    is_xarray |= fitted["dim"] is not None
    rows = _row_axis(given, size, fitted["dim"], is_xarray)
    if is_xarray:
        others = {axis["dim"] for axis in (*members, *columns)}
        coords = {label: coord for label, coord in fitted["coords"].items() if others >= set(coord[0])}
        coords |= saved_coords([given], {rows["dim"], *others})
        variable = [*members, rows, *columns], values if is_dask_array(values) else to_numpy(values)
        return as_dataset({_VALUES: variable}, coords, copy=False)[_VALUES].rename(name)
    values = to_numpy(in_memory(values))
    data = values if columns else {_VALUES: values}
    if given.library != "polars":
        frame = as_frame("pandas", [*members, rows], data, columns)
        return frame if columns else frame[_VALUES].rename(name)
    frame = as_frame("polars", [*members, rows], data, columns)
    return frame if members else frame[:, 1:] if columns else frame.to_series(1).alias(str(name or _VALUES))
