"""pandas frames, series and indexes."""

import numpy as np
import pandas as pd

from ..._backend import Foreign
from ..._backend.arrays import objects_as_floats
from ..labelled import Axis, Labelled
from ..levels import Level, picked
from .columns import NULL, Column, Remedies, check_distinct, precision, refusal

_REMEDIES = Remedies(
    dummies="pd.get_dummies({frame}, columns=[{column}], drop_first=True)",
    days="({frame}[{column}] - {frame}[{column}].min()) / pd.Timedelta(days=1)",
)


def _has_index(value: Foreign) -> bool:
    return hasattr(type(value), "iloc")


def axes(value: Foreign, name: str) -> Labelled:
    if not _has_index(value):
        return Labelled(value)
    rows = Axis(len(value), value.index)
    if value.ndim == 1:
        return Labelled(value, "pandas", (rows,), value.name)
    if not value.columns.is_unique:
        check_distinct(value.columns, name)
    return Labelled(value, "pandas", (rows, Axis(value.shape[1], value.columns)))


def _storage(dtype: Foreign) -> tuple[str, int]:
    if isinstance(dtype, pd.SparseDtype):
        dtype = dtype.subtype
    if str(getattr(dtype, "pyarrow_dtype", "")) == "null":
        return NULL, 64
    plain = getattr(dtype, "numpy_dtype", dtype)
    if isinstance(plain, np.dtype) and not str(getattr(dtype, "pyarrow_dtype", "")).startswith("dictionary"):
        return plain.kind, 8 * plain.itemsize
    return "M" if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype) else "U", 64


def _of_objects(values: Foreign, column: Column, name: str, remedies: Remedies | None) -> Foreign:
    """Such as decimals."""
    floats = objects_as_floats(objects := values.to_numpy(object))
    if floats is None:
        held = pd.api.types.infer_dtype(objects)
        raise refusal(column._replace(shown=held, kind="M" if "date" in held else "U"), name, remedies)
    return floats


def numbers(value: Foreign, name: str) -> Labelled:
    if not _has_index(value):
        has_labels = isinstance(value, pd.Index | pd.api.extensions.ExtensionArray) and value.dtype != "category"
        return numbers(pd.Series(value), name)._replace(library="", axes=()) if has_labels else Labelled(value)
    labelled, is_frame = axes(value, name), value.ndim == 2
    dtypes = list(value.dtypes) if is_frame else [value.dtype]
    storage = {dtype: _storage(dtype) for dtype in set(dtypes)}
    if len(storage) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biufc":
        return labelled._replace(values=value.to_numpy())  # a view, if pandas holds it in one block
    frame, remedies = (value.copy(deep=False), _REMEDIES) if is_frame else (value.to_frame(), None)
    columns = [Column(label, dtype, *storage[dtype]) for label, dtype in zip(frame.columns, dtypes, strict=True)]
    for j, column in enumerate(columns):
        if column.kind in ("O", NULL):
            frame.isetitem(j, floats := _of_objects(frame.iloc[:, j], column, name, remedies))
            columns[j] = column._replace(kind=NULL if np.isnan(floats).all() else "f")
    dtype, eps = precision(columns, name, remedies)
    values = frame.to_numpy(dtype, na_value=np.nan)
    return labelled._replace(values=values if is_frame else values[:, 0], eps=eps)


def level_of_index(index: Foreign) -> Level:
    if isinstance(index.dtype, pd.CategoricalDtype):
        level = picked(level_of_index(index.categories), index.codes.astype(np.int64))
        level["name"], level["ordered"] = index.name, index.ordered
        return level
    level = Level(name=index.name, values=None)
    if isinstance(index, pd.RangeIndex):
        level["values"] = range(index.start, index.stop, index.step)
        return level
    if _storage(index.dtype)[0] == "M" and isinstance(index.dtype, pd.ArrowDtype):
        index = pd.DatetimeIndex(index)
    if (
        isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
        and index.freq is not None
        and index.freq == index.freqstr
    ):
        level["freq"] = index.freqstr
    if getattr(index, "tz", None) is not None:
        level["zone"], index = index.tz, index.tz_convert(None)
    if not isinstance(index.dtype, np.dtype) and index.dtype.kind in "biuf" and not index.hasnans:
        level["dtype"] = index.dtype.name
    level["values"] = np.asarray(index)
    return level


def levels_of_index(index: Foreign) -> list[Level]:
    if index.nlevels == 1:
        return [level_of_index(index)]
    return [picked(level_of_index(level), codes) for level, codes in zip(index.levels, index.codes, strict=True)]


def _level(column: Foreign) -> Level:
    name = getattr(column, "name", None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return Level(name=name, values=np.asarray(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return level_of_index(pd.Index(column, name=name))
    codes, distinct = pd.factorize(column)
    if isinstance(column, pd.DatetimeIndex):  # `groups` has always held the Timestamps of such an index
        return Level(name=name, values=np.asarray(distinct), codes=codes)
    return picked(level_of_index(pd.Index(distinct, name=name, tupleize_cols=False)), codes)


def levels(value: Foreign) -> list[Level]:
    if isinstance(value, pd.MultiIndex):
        return levels_of_index(value)
    return [_level(column) for _, column in value.items()] if value.ndim == 2 else [_level(value)]
