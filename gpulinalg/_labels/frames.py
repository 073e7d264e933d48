"""Data frames and series, through Narwhals."""

import sys
from collections.abc import Hashable, Mapping
from typing import TypeAlias

import numpy as np

from .._backend import Foreign

Names: TypeAlias = tuple[Hashable, ...]

_LIBRARIES = ("pandas", "polars", "pyarrow")


def _wrapped(value: Foreign) -> Foreign:
    """As a Narwhals frame or series, or None if it is neither."""
    if isinstance(value, np.ndarray) or not any(library in sys.modules for library in _LIBRARIES):
        return None
    import narwhals

    wrapped = narwhals.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else None


def column_names(value: Foreign) -> Names | None:
    return tuple(frame.columns) if hasattr(frame := _wrapped(value), "columns") else None


def unlabelled(value: Foreign, name: str) -> Foreign:
    """A frame or series as a NumPy array of floats, with nulls as NaN. Other values are unchanged."""
    if (wrapped := _wrapped(value)) is None:
        return value
    import narwhals as nw

    is_series = isinstance(wrapped, nw.Series)
    schema = {wrapped.name: wrapped.dtype} if is_series else wrapped.schema
    for column, dtype in schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            place = name if is_series else f"{name}'s column {column!r}"
            raise TypeError(f"{place} holds {dtype} values, not numbers; encode it as numbers or leave it out.")
    single = all(dtype == nw.Float32 for dtype in schema.values())
    if nw.dependencies.is_pandas_dataframe(value) or nw.dependencies.is_pandas_series(value):
        return value.to_numpy(np.float32 if single else np.float64, na_value=np.nan)  # a view, where it can be
    kind = nw.Float32 if single else nw.Float64
    return (wrapped.cast(kind) if is_series else wrapped.select(nw.all().cast(kind))).to_numpy()


def labels_to_numpy(value: Foreign) -> Foreign:
    return value if (wrapped := _wrapped(value)) is None else wrapped.to_numpy()


def check_same_columns(value: Foreign, fitted: Names | None) -> None:
    if fitted is not None and (given := column_names(value)) not in (None, tuple(fitted)):
        raise ValueError(f"X has the columns {given}, but the fit had {fitted}; select those, in that order.")


def check_same_index(inputs: Mapping[str, Foreign]) -> None:
    """Rows are matched by position, which would be silently wrong for pandas objects in different orders."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexed = [(name, v.index) for name, v in inputs.items() if isinstance(v, pandas.DataFrame | pandas.Series)]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            first = indexed[0][0]
            raise ValueError(f"{name}'s index differs from {first}'s; align them with {name}.loc[{first}.index].")
