"""What the CPU twins for windows share: one member's rows, and the runs of windows that have a row in common.

That row is the run's anchor. A window is a sum backwards from it plus a sum forwards, so nothing is ever subtracted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._backend import HostArray, to_host
from .compiler import compiled
from .ragged import Ragged


class Anchored(NamedTuple):
    weights: HostArray  # (n,)
    times: HostArray  # (n,) in half-lives when multiplied by the rate; empty without decay
    rate: float
    starts: HostArray
    stops: HostArray
    runs: HostArray  # (any, 3): the first window, the one after the last, and the anchor. Empty windows are in none


@compiled
def _find_runs(weights: HostArray, starts: HostArray, stops: HostArray, runs: HostArray) -> int:
    count, first, seen, anchor = 0, 0, 0, -1
    while first < len(starts):
        for row in range(max(seen, starts[first]), stops[first]):
            anchor = row if weights[row] != 0 else anchor
        seen, stop = stops[first], first + 1
        if anchor >= starts[first]:
            while stop < len(starts) and starts[stop] <= anchor:
                stop += 1
            runs[count, 0], runs[count, 1], runs[count, 2] = first, stop, anchor
            count += 1
        first = stop
    return count


def members_of(rows: Ragged) -> Iterator[tuple[HostArray, HostArray, Anchored]]:
    """For each of the block's: x and y, and its windows. Those are copies in C order, so that one compile serves."""
    block, (times, rate) = rows.block, rows.decay or (np.empty(0), 0.0)
    starts, stops, times = (np.array(each) for each in (rows.starts, rows.stops, times))
    for member in range(block.x.shape[0]):
        weights = np.ones(block.x.shape[1]) if block.weights is None else to_host(block.weights)[member].copy()
        runs = np.empty((len(starts), 3), np.int64)
        runs = runs[: _find_runs(weights, starts, stops, runs)]
        yield to_host(block.x)[member], to_host(block.y)[member], Anchored(weights, times, rate, starts, stops, runs)
