"""A matrix whose rows are worked out afresh whenever they are read, so that it is never held whole."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Array, HostArray, block_entries, spans
from .._backend.placement import Placement
from .._backend.threads import run_in_threads
from .source import Source
from .stored import Stored

_RUNS_PER_BLOCK = 8  # so that a function's temporaries stay in the cache


class _Rows(NamedTuple):
    shape: tuple[int, int]
    function: Callable[[slice], Array]
    dtype: np.dtype[np.float64] = np.dtype(np.float64)


class _Computed(Stored):
    def fetch(self, index: tuple[slice, ...]) -> HostArray:
        first, columns = index[0].start, index[1]
        out = np.empty((index[0].stop - first, columns.stop - columns.start))

        def fill(run: slice) -> None:
            out[run] = self.data.function(slice(first + run.start, first + run.stop))[:, columns]

        run_in_threads(fill, spans(len(out), block_entries(out) // (_RUNS_PER_BLOCK * self.data.shape[1])))
        return out

    def load_length(self, where: Placement, axis: int, entries_each: int) -> int:
        return max(block_entries(self.like) // entries_each, 1)


def computed(shape: tuple[int, int], function: Callable[[slice], Array]) -> Source:
    """`function` gives some rows, as float64 on the host."""
    return _Computed.of(_Rows(shape, function), None)
