"""Times of any library, unit or zone as numbers, and durations in the same unit."""

import math
import re
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.arrays import is_null, libraries_of, objects_as_floats
from .._backend.validation import is_number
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
_MOST_TICKS = 2**64 - 1


class Times(NamedTuple):
    values: HostArray  # uint64 ticks since the earliest; or floats as they were given, if some have a fraction
    tick: Fraction  # in seconds, or for plain numbers in their own unit
    are_plain: bool  # numbers, and not dates or durations


def as_dates(objects: HostArray) -> HostArray:
    if objects.size and hasattr(objects[0], "start_time"):  # pandas's periods
        objects = np.array([each if is_null(each) else each.start_time for each in objects], object)
    present = [each for each in objects if not is_null(each)]
    if present and all(isinstance(each, date | np.datetime64) for each in present):
        return np.array([np.datetime64("NaT", "D") if is_null(each) else comparable_label(each) for each in objects])
    if present and all(isinstance(each, timedelta | np.timedelta64) for each in present):
        return np.array([np.timedelta64("NaT", "D") if is_null(each) else _as_numpy(each) for each in objects])
    floats = objects_as_floats(objects)
    return objects if floats is None else floats


def _as_fraction(number: Foreign) -> Fraction:
    """A float with a fraction stands for the shortest decimal that rounds to it."""
    if isinstance(number, Integral) or number == int(number):
        return Fraction(int(number))
    return Fraction(number if isinstance(number, Rational | Decimal) else str(number))


def _since_earliest(integers: HostArray) -> HostArray:
    """Unsigned, so that any span fits."""
    wide = integers.astype(np.int64 if integers.dtype.kind == "i" else np.uint64, copy=False)
    return np.asarray(wide - wide.min() if wide.size else wide).view(np.uint64)


def _exactly(numbers: HostArray) -> Times | None:
    """Python's integers, decimals and fractions in their common unit, unless that has too many ticks to count."""
    if not all(isinstance(each, Rational | Decimal) or each == int(each) for each in numbers):
        return None
    exact, per_unit = list(map(_as_fraction, numbers)), 1
    for denominator in {each.denominator for each in exact}:
        if (per_unit := math.lcm(per_unit, denominator)) > _MOST_TICKS:
            return None
    ticks = np.array([each.numerator * (per_unit // each.denominator) for each in exact], object)
    ticks -= min(ticks, default=0)
    return Times(ticks.astype(np.uint64), Fraction(1, per_unit), True) if max(ticks, default=0) <= _MOST_TICKS else None


def _of_numbers(numbers: HostArray) -> Times:
    """Floats count as integers if all are whole, and small enough that none can have been rounded."""
    if numbers.dtype.kind == "f":
        numbers = numbers if numbers.itemsize <= 8 else numbers.astype(float)
        is_whole = (numbers == np.rint(numbers)).all() and (np.spacing(abs(numbers).max(initial=0)) <= 1)
        if not is_whole:
            return Times(numbers, Fraction(1), True)
        numbers = numbers.astype(np.int64)
    return Times(_since_earliest(numbers), Fraction(1), True)


def _of_dates(dates: HostArray) -> Times:
    if dates.dtype.kind == "M" and _seconds_in(dates.dtype) is None:  # months and years
        dates = dates.astype("M8[D]")
    ticks = dates.view(np.int64) if dates.dtype.isnative else dates.astype(np.int64)
    tick = _seconds_in(dates.dtype)
    return Times(_since_earliest(ticks), tick or Fraction(1), tick is None)


def _seconds_in(dtype: np.dtype[Foreign]) -> Fraction | None:
    unit, count = np.datetime_data(dtype)
    return _SECONDS[unit] * count if unit in _SECONDS else None


def times_of(column: Foreign) -> Times:
    if len(levels := levels_in(column, "times")) > 1 or np.ndim(levels[0]["values"]) != 1:
        raise ValueError("times is not one column; pass one time for each row.")
    given = np.asarray(levels[0]["values"])
    values = as_dates(given) if given.dtype == object else given
    if values.dtype.kind not in "Mmiuf":
        shown = type(values[0]).__name__ if values.dtype == object else values.dtype
        raise TypeError(f"times holds {shown} values; pass dates or numbers, as pd.to_datetime gives.")
    is_bad = np.isnat(values) if values.dtype.kind in "Mm" else ~np.isfinite(values)
    if (codes := levels[0].get("codes")) is not None:
        is_bad = np.append(is_bad, True)[codes]
    if is_bad.any():
        raise ValueError(f"times[{is_bad.argmax()}] is missing or infinite; give that row a time, or leave it out.")
    rows = slice(None) if codes is None else codes
    if values.dtype.kind in "Mm":
        return _of_dates(values[rows])
    return (_exactly(given[rows]) if given.dtype == object else None) or _of_numbers(values[rows])


def _as_numpy(duration: timedelta | np.timedelta64) -> np.timedelta64:
    exact: Foreign = getattr(duration, "to_timedelta64", None)  # pandas's, which may have nanoseconds
    return np.timedelta64(exact() if exact else duration)


def is_offset(value: object) -> bool:
    return "pandas" in libraries_of(value) and hasattr(value, "kwds")


def is_time(label: object) -> bool:
    """pandas' periods have a frequency, and are no dates."""
    return isinstance(label, date | timedelta) or hasattr(label, "freq")


def is_duration(value: object) -> bool:
    return isinstance(value, str | timedelta | np.timedelta64) or is_offset(value)


def _seconds(duration: Foreign) -> Fraction | None:
    if is_offset(duration):
        from .containers.pandas import fixed_length

        return None if (length := fixed_length(duration)) is None else _seconds(length)
    if isinstance(duration, str):
        parts = _PART.findall(duration)
        is_known = parts and not _PART.sub("", duration) and all(unit in _UNITS for _, unit in parts)
        return sum((Fraction(count) * _UNITS[unit] for count, unit in parts), Fraction()) if is_known else None
    unit = _seconds_in((value := _as_numpy(duration)).dtype)
    return None if unit is None or np.isnat(value) else unit * int(value.astype(np.int64))


def length_of(value: Foreign, name: str, times: Times | None) -> Fraction:
    """In the times' ticks if it is a duration or they are plain numbers; otherwise as it is."""
    if not is_duration(value):
        if not is_number(value):
            raise TypeError(f"{name} is {value!r}; pass a number, or with times a duration such as '90D'.")
        length = _as_fraction(value) if isinstance(value, Rational) or math.isfinite(value) else Fraction()
        length /= times.tick if times and times.are_plain else 1
    elif times is None:
        raise TypeError(
            f"{name} is {value!r}, which needs times; pass each row's, as with times=X.index, or a number of rows."
        )
    elif times.are_plain:
        raise TypeError(f"{name} is {value!r}, but times holds plain numbers; pass a number in their unit.")
    elif (seconds := _seconds(value)) is None:
        raise ValueError(
            f"{name} is {value!r}; pass a duration of fixed length, such as '90D', '2W' or '1h30min'"
            + (", or calendar months, such as '3M'." if name == "window" else ". An average month is '30.44D'.")
        )
    else:
        length = seconds / times.tick
    if length <= 0:
        raise ValueError(f"{name} is {value!r}; it must be positive and finite.")
    return length
