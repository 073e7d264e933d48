"""Times of any library, unit or zone as numbers, and durations in the same unit."""

import math
import re
from datetime import date, timedelta
from fractions import Fraction
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.arrays import is_null, objects_as_floats
from .keys import comparable_label, levels_in

_SECONDS = {"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60), "s": Fraction(1)}
_SECONDS |= {unit: Fraction(1, 1000**power) for power, unit in enumerate(("ms", "us", "ns", "ps", "fs", "as"), 1)}
_SPELLINGS = {
    "W": "W w week weeks",
    "D": "D d day days",
    "h": "h H hr hour hours",
    "m": "m min minute minutes",
    "s": "s sec second seconds",
    "ms": "ms",
    "us": "us",
    "ns": "ns",
}
_UNITS = {word: _SECONDS[unit] for unit, words in _SPELLINGS.items() for word in words.split()}
_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")


class Times(NamedTuple):
    values: HostArray  # int64, or float64 for plain numbers that need it
    tick: Fraction | None  # their unit in seconds, unless they are plain numbers


def _from_objects(objects: HostArray) -> HostArray:
    present = [each for each in objects if not is_null(each)]
    if present and all(isinstance(each, date | np.datetime64) for each in present):
        return np.array([np.datetime64("NaT", "D") if is_null(each) else comparable_label(each) for each in objects])
    if present and all(isinstance(each, timedelta | np.timedelta64) for each in present):
        return np.array([np.timedelta64("NaT", "D") if is_null(each) else _as_numpy(each) for each in objects])
    if all(isinstance(each, Integral) for each in objects):
        return np.array(objects.tolist())
    floats = objects_as_floats(objects)
    return objects if floats is None else floats


def _seconds_in(dtype: np.dtype[Foreign]) -> Fraction | None:
    unit, count = np.datetime_data(dtype)
    return _SECONDS[unit] * count if unit in _SECONDS else None


def times_of(column: Foreign) -> Times:
    if len(levels := levels_in(column, "times")) > 1 or np.ndim(levels[0]["values"]) != 1:
        raise ValueError("times is not one column; pass one time for each row.")
    values = np.asarray(levels[0]["values"])
    values = _from_objects(values) if values.dtype == object else values
    if values.dtype.kind not in "Mmiuf":
        shown = type(values[0]).__name__ if values.dtype == object else values.dtype
        raise TypeError(f"times holds {shown} values; pass dates or numbers, as pd.to_datetime or to_timestamp gives.")
    is_bad = np.isnat(values) if values.dtype.kind in "Mm" else ~np.isfinite(values)
    if (codes := levels[0].get("codes")) is not None:
        is_bad = np.append(is_bad, True)[codes]
    if is_bad.any():
        raise ValueError(f"times[{is_bad.argmax()}] is missing or infinite; give that row a time, or leave it out.")
    values = values if codes is None else values[codes]
    if values.dtype.kind not in "Mm":
        return Times(values.astype(float if values.dtype.kind == "f" else np.int64, copy=False), None)
    if values.dtype.kind == "M" and _seconds_in(values.dtype) is None:  # months and years
        values = values.astype("M8[D]")
    return Times(values.view(np.int64) if values.dtype.isnative else values.astype(np.int64), _seconds_in(values.dtype))


def _as_numpy(duration: timedelta | np.timedelta64) -> np.timedelta64:
    exact: Foreign = getattr(duration, "to_timedelta64", None)  # pandas's, which may have nanoseconds
    return np.timedelta64(exact() if exact else duration)


def is_duration(value: object) -> bool:
    return isinstance(value, str | timedelta | np.timedelta64)


def _seconds(duration: str | timedelta | np.timedelta64) -> Fraction | None:
    if isinstance(duration, str):
        parts = _PART.findall(duration)
        is_known = parts and not _PART.sub("", duration) and all(unit in _UNITS for _, unit in parts)
        return sum((Fraction(count) * _UNITS[unit] for count, unit in parts), Fraction()) if is_known else None
    unit = _seconds_in((value := _as_numpy(duration)).dtype)
    return None if unit is None or np.isnat(value) else unit * int(value.astype(np.int64))


def length_of(value: Foreign, name: str, times: Times | None) -> Fraction:
    """A number as it is, or a duration in the times' unit."""
    if not is_duration(value):
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} is {value!r}; pass a number, or with times a duration such as '90D'.")
        length = Fraction(int(value) if isinstance(value, Integral) else float(value) if math.isfinite(value) else 0)
    elif times is None:
        raise TypeError(
            f"{name} is {value!r}, which needs times; pass each row's, as with times=X.index, or a number of rows."
        )
    elif times.tick is None:
        raise TypeError(f"{name} is {value!r}, but times holds plain numbers; pass a number in their unit.")
    elif (seconds := _seconds(value)) is None:
        raise ValueError(
            f"{name} is {value!r}; pass a fixed duration such as '90D', '2W' or '1h30min'. Months are not."
        )
    else:
        length = seconds / times.tick
    if length <= 0:
        raise ValueError(f"{name} is {value!r}; it must be positive and finite.")
    return length
