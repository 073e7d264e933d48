"""Windows of calendar months, whose length depends on the date."""

import re
from datetime import datetime
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .keys import levels_in
from .levels import Level, to_pandas
from .times import Times, as_dates, is_offset

_SPELLINGS = {1: "M ME mo month months", 3: "Q q quarter quarters", 12: "Y y yr year years"}
_MONTHS_IN = {word: count for count, words in _SPELLINGS.items() for word in words.split()}
_MOST_MONTHS = 12 * 10**9  # which is longer than any data, and overflows no date


class Months(NamedTuple):
    number: int
    are_whole: bool = False  # the row's own month so far and those before it, whatever the day


def months_in(value: Foreign) -> Months | None:
    """None if it is no number of calendar months."""
    if isinstance(value, str):
        found = re.fullmatch(r"\s*(\d+)\s*([A-Za-z]+)\s*", value)
        return (
            Months(int(found[1]) * _MONTHS_IN[found[2]], found[2] == "ME") if found and found[2] in _MONTHS_IN else None
        )
    if isinstance(value, np.timedelta64):
        is_known = np.datetime_data(value.dtype)[0] in ("M", "Y") and not np.isnat(value)
        return Months(int(value.astype("m8[M]").astype(int))) if is_known else None
    if is_offset(value) and type(value).__name__ == "MonthEnd":
        return Months(value.n, are_whole=True)
    if is_offset(value) and value.kwds and value.kwds.keys() <= {"months", "years"}:
        return Months(int(value.n * (value.kwds.get("months", 0) + 12 * value.kwds.get("years", 0))))
    return None


def _on_the_wall(column: Foreign) -> HostArray:
    """Times as a clock in their own zone shows them."""
    (level,) = levels_in(column, "times")
    values = np.asarray(level["values"])
    if "zone" in level:
        values = to_pandas(Level(name=None, values=values, zone=level["zone"])).tz_localize(None).to_numpy()
    elif values.dtype == object:
        values = as_dates(
            np.array([each.replace(tzinfo=None) if isinstance(each, datetime) else each for each in values])
        )
    return np.asarray(values[level.get("codes", slice(None))])


def earliest_within(months: Months, column: Foreign, times: Times) -> tuple[HostArray, HostArray]:
    """The distinct ticks, and for each the earliest of them in its window.

    That starts after the same day and time so many months before, or if that month is too short, at its end.
    """
    ticks, rows = np.unique(times.values, return_index=True)
    if (wall := _on_the_wall(column)[rows]).dtype.kind != "M":
        raise TypeError("window is in calendar months, but times holds no dates; pass dates, or a fixed window.")
    wall = np.maximum.accumulate(wall)  # since a clock that is put back shows an hour twice
    own, days = wall.astype("M8[M]"), wall.astype("M8[D]")
    month = own - min(months.number, _MOST_MONTHS)
    next_start = (month + 1).astype("M8[D]")
    day = month.astype("M8[D]") + (days - own.astype("M8[D]"))
    # Days are compared first, since one long before the data may be beyond the range of its unit.
    is_timed = (day < next_start) & (day >= days[0]) & (not months.are_whole)
    after_time = np.searchsorted(wall, np.where(is_timed, day, days) + (wall - days), "right")
    from_day = np.searchsorted(days, next_start if months.are_whole else np.minimum(day, next_start))
    return ticks, ticks[np.where(is_timed, after_time, from_day)]
