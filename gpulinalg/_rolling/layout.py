"""Which rows each window holds. The bounds are on the host, for the rows in the order of their groups."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._backend import Array, Foreign, HostArray, namespace, to_host
from .._backend.arrays import as_scalar
from .._backend.noise import EPS
from .._backend.rounding import LARGEST_EXACT
from .._backend.validation import check_count, is_number
from .._kernels.ragged import OLDEST
from .._labels import Keys, Times, earliest_within, is_duration, length_of, months_in
from .._regression.row_keys import order_of_rows

LARGEST = float(np.finfo(float).max)
# Float times that are meant to be a window apart miss that by up to so many units in the last place.
_EDGE_ROUNDINGS = 2
_RATES = Fraction(math.ulp(0.0)), Fraction(LARGEST / 4)  # a rate of 0 means no decay, and errors double the rate


class Length(NamedTuple):
    size: Fraction
    is_timed: bool  # in the times' ticks, and not in rows
    calendar: tuple[HostArray, HostArray] | None = None  # for months, whose number is the size: `earliest_within`


def length_in(value: Foreign, name: str, times: Times | None) -> Length:
    """A plain number counts rows, unless the times are plain numbers too."""
    value = as_scalar(value, name)
    return Length(length_of(value, name, times), is_duration(value) or (times is not None and times.are_plain))


def window_in(value: Foreign, column: Foreign, times: Times | None) -> Length | None:
    """`column` holds the times as they were given."""
    if times and not times.are_plain and (months := months_in(value)):
        if months.number <= 0:
            raise ValueError(f"window is {value!r}; it must be positive.")
        return Length(Fraction(months.number), True, earliest_within(months, column, times))
    if is_number(as_scalar(value, "window")) and not (times and times.are_plain):
        check_count(value, "window", most=math.inf)
    return None if value is None else length_in(value, "window", times)


class Layout(NamedTuple):
    """Window i is the rows `order[starts[i] : stops[i]]`. Neither end ever moves back, and a window may be empty."""

    order: Array | None  # by default the rows' own; on a GPU if the groups are, unless there are times
    starts: HostArray
    stops: HostArray
    windows: HostArray | None  # each row's, if some share one
    first_rows: HostArray | None  # the windows' starts before rows too old to count were cut off, if any were
    times: HostArray | None  # float64, for a decay that does not go by rows; comparable only within a window
    rate: float  # half-lives in a unit of those

    @property
    def longest(self) -> int:
        return max(int((self.stops - self.starts).max()), 1)

    def rows(self, span: slice) -> Array | slice:
        return span if self.order is None else self.order[span]

    def sums(self, values: HostArray) -> HostArray:
        """Of values of like size, (n, any), over the window of each of the caller's rows."""
        ordered = values if self.order is None else values[to_host(self.order)]
        running = np.concatenate([np.zeros_like(ordered[:1]), np.cumsum(ordered, axis=0)])
        sums, positions = running[self.stops] - running[self.starts], self.positions()
        return np.asarray(sums if positions is None else sums[to_host(positions)])

    def positions(self) -> Array | None:
        """Each of the caller's rows' window, unless that is its own number."""
        if self.order is None:
            return self.windows
        xp, n = namespace(self.order), self.order.shape[0]
        positions = xp.empty((n,), dtype=xp.int64)
        positions[self.order] = xp.arange(n) if self.windows is None else self.windows
        return positions


def _reach_of_floats(times: HostArray, age: float) -> HostArray:
    """For each of these sorted times, the first that is younger.

    Floats such as 0.1 are rounded, so the time nearest to the edge is on it if rounding can explain the rest: that of
    the two times, and what a clock gathers by adding up its steps.
    """
    exact = times.astype(float, copy=False)
    edges = exact - age
    reach = np.searchsorted(exact, edges, "right")
    first = np.minimum(reach, len(times) - 1)
    inside, outside = exact[first] - edges, np.where(reach > 0, edges - exact[reach - 1], np.inf)
    slack = _EDGE_ROUNDINGS * np.spacing(np.maximum(abs(times), abs(times[first]))).astype(float)
    (on_edge,) = np.nonzero((inside <= slack + len(times) * EPS * age) & (inside < outside))
    reach[on_edge] = np.searchsorted(exact, exact[first[on_edge]], "right")
    # However short the age, a row's own time is within it.
    (alone,) = np.nonzero(reach > np.arange(len(times)))
    reach[alone] = np.searchsorted(exact, exact[alone])
    return np.maximum.accumulate(reach)


def _earliest(times: HostArray, firsts: HostArray, length: Length) -> HostArray:
    """For each row, the first of its group that is younger than this. `firsts` are each row's group's."""
    distinct, ranks = (times, None) if not firsts[-1] else np.unique(times, return_inverse=True)
    age = length.size
    if length.calendar is not None:
        ticks, earliest = length.calendar
        reach = np.searchsorted(distinct, earliest[np.searchsorted(ticks, distinct)])
    elif times.dtype.kind == "f":
        reach = _reach_of_floats(distinct, float(min(age, Fraction(LARGEST))))
    else:
        oldest = min(math.ceil(age) - 1, int(distinct[-1]) - int(distinct[0]))
        reach = np.searchsorted(distinct, np.maximum(distinct, distinct[0] + oldest) - oldest)
    if ranks is None:
        return reach.astype(firsts.dtype)
    origins = firsts.astype(np.int64) * len(distinct)
    return np.searchsorted(origins + ranks, origins + reach[ranks]).astype(firsts.dtype)


def _clock(ticks: HostArray, starts: HostArray, stops: HostArray) -> HostArray:
    """As floats. Many ticks are counted afresh wherever no window reaches back, so that the ages keep their digits."""
    if ticks.dtype.kind == "f" or ticks.max() <= LARGEST_EXACT:
        return ticks.astype(float, copy=False)
    origins = np.zeros(len(ticks) + 1, np.int64)
    fresh = starts[1:][starts[1:] >= stops[:-1]]
    origins[fresh] = fresh
    return np.asarray(ticks - ticks[np.maximum.accumulate(origins[:-1])]).astype(float)


def _check_order(times: HostArray, firsts: HostArray, order: Array | None, unlabelled: int) -> None:
    (late,) = np.nonzero(times[1:] < times[:-1])
    if len(late := late[(firsts[late] == firsts[late + 1]) & (late >= unlabelled)]):
        before, row = (late, late + 1) if order is None else (to_host(order)[late], to_host(order)[late + 1])
        within = ", which is in the same group" * bool(firsts[-1])
        raise ValueError(
            f"times[{row.min()}] is earlier than times[{before[row.argmin()]}]{within}; sort the rows by time."
        )


def layout_of(
    n: int, groups: Keys | None, times: Times | None, window: Length | None, halflife: Length | None, least: int
) -> Layout:
    """Windows are empty until one has `least` rows, and so is that of a row whose key is null."""
    index, order = np.int32 if n < 2**31 - 1 else np.int64, None
    counts: HostArray = np.array([0, n]) if groups is None else groups.counts
    if groups and (groups.is_on_device or ((codes := to_host(groups.codes))[1:] < codes[:-1]).any()):
        order = order_of_rows(groups, to_host)
        order = order if times is None else to_host(order)
    firsts: HostArray = np.repeat((np.cumsum(counts) - counts).astype(index), counts)
    stops: HostArray = np.arange(1, n + 1, dtype=index)
    ticks = None if times is None else times.values if order is None else times.values[to_host(order)]
    if ticks is not None:
        _check_order(ticks, firsts, order, counts[0])
        ticks = np.r_[np.full(counts[0], ticks.min()), ticks[counts[0] :]] if counts[0] else ticks

    def earliest(age: Length) -> HostArray:
        if ticks is not None and age.is_timed:
            return _earliest(ticks, firsts, age)
        return np.asarray(np.maximum(stops - min(math.ceil(age.size), n), firsts))

    starts = cut = firsts if window is None else earliest(window)
    if halflife:
        cut = np.maximum(starts, earliest(halflife._replace(size=OLDEST * halflife.size)))
    is_empty, windows = stops - starts < least, None
    is_empty[: counts[0]] = True
    if ticks is not None and (window is None or window.is_timed):
        is_last = np.r_[(ticks[1:] != ticks[:-1]) | (firsts[1:] != firsts[:-1]), True]
        if not is_last.all():
            windows = np.cumsum(is_last) - is_last
            starts, cut, stops, is_empty, firsts = (each[is_last] for each in (starts, cut, stops, is_empty, firsts))
    # Only at the start of a group, or an end would move back. A later one that is short has too few rows anyway.
    is_empty &= np.maximum.accumulate(np.where(is_empty, 0, stops)) <= firsts
    first_rows = None if cut is starts or (cut == starts).all() else np.where(is_empty, cut, starts)
    clock = _clock(ticks, cut, stops) if ticks is not None and halflife and halflife.is_timed else None
    stops[is_empty] = cut[is_empty]
    rate = float(min(max(1 / halflife.size, _RATES[0]), _RATES[1])) if halflife else 0.0
    return Layout(order, cut, stops, windows, first_rows, clock, rate)
