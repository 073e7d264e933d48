"""Any summary that merges, for each of many windows, at a cost that does not depend on their length.

The windows' ends cut the rows into atoms, and pivots cut those into blocks, so that every window is the end of one
block and the start of the next. Nothing is ever subtracted, so a row that has left a window leaves no trace in it.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple

import numpy as np

from .._backend import (
    Array,
    HostArray,
    Record,
    concat_members,
    from_host,
    overwrite_members,
    take_members,
    to_host,
)
from .._kernels import Block, Ragged


class Summary(NamedTuple, Generic[Record]):
    of: Callable[[Block], Record]
    merge: Callable[[Record, Record], Record]
    reweighted: Callable[[Record, Array], Record]  # with each member's weights times a factor


def _for_each_owner(rows: Ragged, places: HostArray, size: int) -> Array:
    """Places among one member's `size` things, for all members of the block in turn."""
    return from_host((np.arange(rows.block.x.shape[0])[:, None] * size + places).ravel(), rows.block.x)


def _atoms(rows: Ragged, summary: Summary[Record], starts: HostArray, stops: HostArray) -> Record:
    """Those of like size together, since they are padded."""
    bands, parts, owners = np.ceil(np.log2(np.maximum(stops - starts, 1))), [], rows.block.x.shape[0]
    places, done = np.empty((owners, len(starts)), np.int64), 0
    for band in np.unique(bands):
        (some,) = np.nonzero(bands == band)
        bounds = from_host(starts[some], rows.block.x), from_host(stops[some], rows.block.x)
        longest = max(int((stops - starts)[some].max()), 1)
        parts.append(summary.of(Ragged(rows.block, *bounds, longest, decay=rows.decay).padded()))
        places[:, some] = np.arange(done, done := done + owners * len(some)).reshape(owners, -1)
    return take_members(concat_members(parts), from_host(places.ravel(), rows.block.x))


def _pivots(starts: HostArray, stops: HostArray) -> HostArray:
    """Of windows that are not empty: each is the stop of the first window that starts at the one before, or later."""
    later, chain = np.searchsorted(starts, stops).tolist(), [0]
    while chain[-1] < len(starts):
        chain.append(later[chain[-1]])
    return np.asarray(stops[chain[:-1]])


def _accumulate(rows: Ragged, summary: Summary[Record], records: Record, depth: HostArray, step: HostArray) -> None:
    """In place, each with the `depth` before it in the direction of its step: two merges each, up and down a tree."""
    gaps = [2**level for level in range(int(depth.max() + 1).bit_length())]
    for gap, phase in [(gap, 0) for gap in gaps] + [(gap, gap) for gap in reversed(gaps)]:
        is_due = ((depth + 1) % (2 * gap) == phase) & (depth >= gap)
        if len(due := np.flatnonzero(is_due)):
            own, other = (_for_each_owner(rows, each, len(depth)) for each in (due, due - gap * step[due]))
            merged = summary.merge(take_members(records, other), take_members(records, own))
            overwrite_members(records, from_host(np.tile(is_due, rows.block.x.shape[0]), own), own, merged)


def scanned(rows: Ragged, summary: Summary[Record]) -> Record:
    like, starts, stops, owners = rows.block.x, to_host(rows.starts), to_host(rows.stops), rows.block.x.shape[0]
    bounds, is_real = np.union1d(starts, stops), starts < stops
    first, stop, count = np.searchsorted(bounds, starts), np.searchsorted(bounds, stops), len(bounds)
    atoms = _atoms(rows, summary, bounds, np.r_[bounds[1:], bounds[-1]])  # the last is empty
    edges, places = np.unique(np.r_[0, _pivots(first[is_real], stop[is_real]), count - 1, count]), np.arange(count)
    blocks = np.searchsorted(edges, places, "right") - 1
    begins, ends = edges[blocks], edges[blocks + 1]

    def at_times(records: Record, own: HostArray, now: HostArray) -> Record:
        """From weights as at the row before each of the first, to those as at the row before the second."""
        if rows.decay is None:
            return records
        factors = rows.decay.between(
            *(from_host(np.tile(np.maximum(each - 1, 0), owners), like) for each in (own, now))
        )
        return summary.reweighted(records, factors)

    # Each atom twice: to be summed backwards from the end of its block, and forwards from the start.
    both = take_members(atoms, _for_each_owner(rows, np.r_[places, places], count))
    both = at_times(
        both, np.tile(bounds[np.minimum(places + 1, count - 1)], 2), bounds[np.minimum(np.r_[ends, begins], count - 1)]
    )
    _accumulate(rows, summary, both, np.r_[ends - 1 - places, places - begins], np.repeat([-1, 1], count))
    pivots = np.where(is_real, ends[first], stop)
    older, newer = np.where(is_real, first, count - 1), count + np.where(pivots < stop, stop, count) - 1
    parts = (take_members(both, _for_each_owner(rows, each, 2 * count)) for each in (older, newer))
    found = at_times(summary.merge(*parts), bounds[pivots], stops)
    return found if rows.chosen is None else take_members(found, rows.chosen)
