"""The CPU twin of the demeaning kernel: one loop over the rows, with no temporaries."""

import numpy as np

from ..._backend import HostArray, spans
from ..._backend.threads import run_in_threads
from ..compiler import compiled
from . import portable

# Each task has sums of its own, so it takes many rows for each level.
_MOST_TASKS, _LEAST_TASK_ROWS, _ROWS_PER_LEVEL = 4, 2**15, 8
_NO_WEIGHTS = np.empty(0)


@compiled
def _add_rows(
    index: HostArray,
    weights: HostArray,
    values: HostArray,
    effects: HostArray,
    keys: tuple[int, int, int, int],
    first: int,
    total: HostArray,
) -> None:
    columns, terms = effects.shape[1], np.empty(effects.shape[1])
    for row in range(len(index)):
        weight = weights[row] if len(weights) else 1.0
        if weight == 0:
            continue
        for j in range(columns):
            terms[j] = values[row, j] if j < values.shape[1] else 0.0
        for key in range(keys[2], keys[3]):
            level = np.uintp(index[row, key])
            for j in range(columns):
                terms[j] -= effects[level, j]
        for key in range(keys[0], keys[1]):
            level = np.uintp(index[row, key] - first)
            for j in range(columns):
                total[level, j] += weight * terms[j]


class LevelSums(portable.LevelSums):
    def _add(
        self, total: HostArray, by: range, of: range, effects: HostArray, rows: slice, values: HostArray | None
    ) -> None:
        index, weights, keys = self.levels.index[rows], self.levels.weights, (by.start, by.stop, of.start, of.stop)
        given = np.empty((len(index), 0)) if values is None else np.require(values, requirements=["C", "W"])

        def add(span: slice) -> HostArray:
            own, some = (
                np.zeros_like(total) if span.start else total,
                _NO_WEIGHTS if weights is None else weights[rows][span],
            )
            _add_rows(index[span], some, given[span], effects, keys, self.levels.bounds[by.start], own)
            return own

        count = min(max(len(index) // max(_LEAST_TASK_ROWS, _ROWS_PER_LEVEL * len(total)), 1), _MOST_TASKS)
        for part in run_in_threads(add, spans(len(index), -(-len(index) // (count - count % 2 or 1))))[1:]:
            total += part
