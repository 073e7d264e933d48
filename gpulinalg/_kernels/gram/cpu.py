"""The CPU twin of the scatter kernel: each thread shifts a run of rows into its cache and calls BLAS on it."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from ..._backend import HostArray, concat_members, spans, to_host
from ..._backend.interrupts import check_wanted
from ..._backend.noise import SINGLE, SMALLEST_NORMAL, SMALLEST_NORMAL_SINGLE, blocked_summation_error
from ..._backend.threads import run_blas_in_threads, thread_count
from ..block import Block
from ..dispatch import use_lanes
from . import cpu_targets, portable
from .contract import FEW_TARGETS, LONG_SINGLE_RUN, SINGLE_RUN_ROWS, Scatter, Sums, Whitening, scatter_from_sums
from .single import Forecast, forecast

# Above this many columns one product keeps all of BLAS's own threads busy, and a sum for each of ours is large.
_MOST_THREADED_COLUMNS = 768
_LEAST_LONG_COLUMNS = 512  # whose product takes so long to write and add that a run had better leave the cache
_TASK_ROWS, _LEAST_TASK_RUNS = 2**14, 4
# A few columns need longer runs to repay the calls; only float64 sums can afford them.
_RUN_ENTRIES = 2**15
# Lanes beat BLAS on up to so many columns, and on so many entries by enough to repay loading the compiled code.
_MOST_NARROW_COLUMNS, _LEAST_LONG_ENTRIES = 32, 2**20


def _sum_span(
    block: Block,
    shift: HostArray,
    single: Forecast | None,
    whiten: Callable[[HostArray], None] | None,
    run_rows: int,
    span: slice,
) -> HostArray:
    """The products of [x | y | 1] - shift over these rows of the one member, and below them the forecast's excess."""
    x, y, weights = to_host(block.x), to_host(block.y), None if block.weights is None else to_host(block.weights)
    p, m, dtype = x.shape[2], block.width, shift.dtype
    # Following the input's order keeps the copy's inner loop contiguous. So do columns, when they are few.
    by_column = abs(x.strides[1]) < abs(x.strides[2]) or m < 16
    buffer = np.empty((min(run_rows, span.stop - span.start), m + 1), dtype, order="F" if by_column else "C")
    buffer[:, m] = 1
    total, product = np.zeros((m + 2, m + 1)), np.empty((m + 1, m + 1), dtype)
    for start in range(span.start, span.stop, run_rows):
        check_wanted()
        rows = slice(start, min(start + run_rows, span.stop))
        run = buffer[: rows.stop - start]
        np.subtract(x[0, rows], shift[:p], out=run[:, :p], order="F" if by_column else "C")
        np.subtract(y[0, rows], shift[p:], out=run[:, p:m])
        if weights is not None:
            run[:, m] = 1
            run[weights[0, rows] == 0] = 0
            run *= np.sqrt(weights[0, rows, None])
        if whiten:
            whiten(run)
        total[:-1] += np.matmul(run.T, run, out=product)
        if single:
            total[-1, :m] += to_host(single.excess(product.diagonal()[:m]))
    return total


def _scatter_of_member(block: Block, centre: bool, double: bool, whitening: Whitening | None) -> Scatter:
    (_, n, p), m = block.x.shape, block.width
    shift, whiten = whitening.shift if whitening else portable.rough_mean(block, centre), None
    if whitening:
        from .cpu_whitening import in_place

        whiten = in_place(whitening)
    single = forecast(block, shift) if block.x.dtype.itemsize == 4 and not double else None
    dtype = block.x.dtype if single else np.float64
    run_rows = SINGLE_RUN_ROWS if single else max(SINGLE_RUN_ROWS, _RUN_ENTRIES // m)
    if m >= _LEAST_LONG_COLUMNS:
        run_rows, single = LONG_SINGLE_RUN, single and single.for_longer_runs(LONG_SINGLE_RUN / SINGLE_RUN_ROWS)
    sum_span = partial(_sum_span, block, to_host(shift)[0].astype(dtype), single, whiten, run_rows)
    if m > _MOST_THREADED_COLUMNS:
        total = sum_span(slice(0, n))
    else:
        per_thread = -(-n // (thread_count() * max(_TASK_ROWS, _LEAST_TASK_RUNS * run_rows)))
        tasks = spans(n, max(-(-n // (thread_count() * per_thread)), SINGLE_RUN_ROWS))  # as many for each thread
        # Rounds bound the memory that the tasks' sums take.
        rounds = spans(len(tasks), max(4 * thread_count(), 2**21 // m**2))
        total = reduce(np.add, (reduce(np.add, run_blas_in_threads(sum_span, tasks[span])) for span in rounds))
    count, weight = block.count_and_weight()
    sums = Sums(count, weight, shift, total[None, m, :m], total[None, :p, :m], np.diagonal(total)[None, p:m])
    if single:
        return single.charged(scatter_from_sums(sums, centre, SINGLE.eps, SMALLEST_NORMAL_SINGLE), total[-1, :m])
    return scatter_from_sums(sums, centre, blocked_summation_error(n), SMALLEST_NORMAL)


def _is_long_and_narrow(block: Block) -> bool:
    return block.width <= _MOST_NARROW_COLUMNS and block.x.shape[1] * block.width >= _LEAST_LONG_ENTRIES


def scatter(block: Block, centre: bool, double: bool, whitening: Whitening | None = None) -> Scatter:
    members, n, _ = block.x.shape
    few_targets = block.y.shape[2] <= FEW_TARGETS
    if few_targets and use_lanes(block) and not whitening:
        from . import cpu_lanes

        return cpu_lanes.scatter(block, centre)
    if few_targets and _is_long_and_narrow(block) and not whitening:
        from . import cpu_lanes

        return concat_members([cpu_lanes.scatter_of_long(block.members(span), centre) for span in spans(members, 1)])
    if not few_targets and n * block.y.shape[2] >= cpu_targets.TILE_ENTRIES and not whitening:
        return concat_members([cpu_targets.scatter(block.members(span), centre) for span in spans(members, 1)])
    if not few_targets or (n < SINGLE_RUN_ROWS and members > 1):
        return portable.scatter(block, centre, whitening)
    parts = ((block.members(span), whitening and whitening.members(span)) for span in spans(members, 1))
    return concat_members([_scatter_of_member(member, centre, double, own) for member, own in parts])
