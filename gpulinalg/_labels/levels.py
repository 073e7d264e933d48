"""One column of labels as plain data, which pickles and converts without the library that it came from."""

from collections.abc import Hashable
from typing import NotRequired, TypedDict

import numpy as np

from .._backend import Foreign, HostArray


class Level(TypedDict):
    """The keys are part of the stored format."""

    name: Hashable
    values: Foreign  # a NumPy array or a range; times with a zone are in UTC
    codes: NotRequired[HostArray]  # each label's position in `values`, or -1 for a null; by default its own
    ordered: NotRequired[bool]  # only if `values` are categories
    zone: NotRequired[Foreign]
    dtype: NotRequired[str]  # pandas's, where it would not infer it
    freq: NotRequired[str]


def level_of_names(name: Hashable, names: Foreign) -> Level:
    return Level(name=name, values=np.fromiter(names, object, len(names)))


def with_nulls(level: Level, present: HostArray) -> Level:
    """From the level of just the rows that are present."""
    return level if present.all() else picked(level, np.where(present, np.cumsum(present) - 1, -1))


def picked(level: Level, positions: HostArray) -> Level:
    """The labels at these positions, where -1 stands for a null."""
    result = level.copy()
    result["codes"] = np.append(level["codes"], -1)[positions] if "codes" in level else positions
    return result


def to_pandas(level: Level) -> Foreign:
    import pandas as pd

    values = level["values"]
    index = pd.Index(list(values) if getattr(values, "dtype", None) == np.dtype(object) else values)
    if "zone" in level:
        index = index.tz_localize("UTC").tz_convert(level["zone"])
    if "dtype" in level:
        index = index.astype(level["dtype"])
    if "freq" in level:
        index = type(index)(index, freq=level["freq"])
    if "ordered" in level:
        index = pd.CategoricalIndex(pd.Categorical.from_codes(level["codes"], index, level["ordered"]))
    elif "codes" in level:
        index = index.take(level["codes"])
        index = index.where(level["codes"] >= 0) if (level["codes"] < 0).any() else index
    return index if index.nlevels > 1 else index.rename(level["name"])


def to_polars(level: Level) -> Foreign:
    import polars as pl

    values = np.asarray(level["values"])
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        is_date = values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YMWD"
        values = values.astype("M8[D]" if is_date else f"{values.dtype.kind}8[ms]")
    labels = [None if label != label else label for label in values] if values.dtype == object else values
    series = pl.Series(labels, strict=False)
    if series.dtype == pl.Object:  # periods, intervals and the like, which Polars lacks
        series = pl.Series(list(map(str, values)))
    if "zone" in level:
        series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(
            str(level["zone"]).removeprefix("UTC") or "UTC"
        )
    if "ordered" in level and series.dtype == pl.String:
        series = series.cast(pl.Enum(series) if level["ordered"] or not series.is_sorted() else pl.Categorical)
    return series.gather(pl.Series(level["codes"]).replace(-1, None)) if "codes" in level else series
