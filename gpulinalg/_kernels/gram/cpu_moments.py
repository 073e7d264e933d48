"""The CPU twin of the column moments."""

import numpy as np

from ..._backend import Array, HostArray, spans, to_host
from ..._backend.threads import run_in_threads
from ..block import Block
from ..compiler import compiled

# A task's sums stay in the first-level cache, and are short enough to round about as BLAS's do.
_TASK_COLUMNS, _TASK_ROWS = 1024, 4096


@compiled
def _add_moments(
    x: HostArray, weights: HostArray, start: int, shift: HostArray, linear: HostArray, squares: HostArray
) -> None:
    for i in range(x.shape[0]):
        weight, row = weights[i] if weights[i] >= 0 else np.nan, x[i, start:]
        if weight != 0:
            for j in range(shift.shape[0]):
                value = row[j] - shift[j]
                linear[j] += weight * value
                squares[j] += weight * value * value


def shifted_moments(block: Block, shift: Array) -> tuple[Array, Array]:
    _, n, p = block.x.shape
    weights = np.ones(n) if block.weights is None else np.array(block.weights[0])
    totals = np.zeros((2, 1, p))

    def sum_task(task: tuple[slice, slice]) -> HostArray:
        rows, columns = task
        x, sums = to_host(block.x)[0, rows], np.zeros((2, columns.stop - columns.start))
        x.flags.writeable = False  # one compiled version for both kinds of input
        _add_moments(x, weights[rows], columns.start, shift[0, columns], *sums)
        return sums

    tasks = [(rows, columns) for rows in spans(n, _TASK_ROWS) for columns in spans(p, _TASK_COLUMNS)]
    for (_, columns), sums in zip(tasks, run_in_threads(sum_task, tasks), strict=True):
        totals[:, 0, columns] += sums
    return totals[0], totals[1]
