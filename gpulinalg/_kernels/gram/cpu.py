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
from .cpu_products import Products, direct_product, mirror
from .single import Forecast, forecast

# Above this many columns one product keeps all of BLAS's own threads busy, and a sum for each of ours is large.
_MOST_THREADED_COLUMNS = 768
_LEAST_DIRECT_COLUMNS = 128
_RUNS_PER_TASK = 16
# A few columns need longer runs to repay the calls; only float64 sums can afford them.
_RUN_ENTRIES = 2**15


def _sum_span(
    block: Block,
    shift: HostArray,
    single: Forecast | None,
    whiten: Callable[[HostArray], None] | None,
    syrk: Callable[..., None] | None,
    run_rows: int,
    span: slice,
) -> tuple[HostArray, HostArray]:
    """The lower products of [x | y | 1] - shift over these rows of the one member, and the forecast's excess."""
    x, y, weights = to_host(block.x), to_host(block.y), None if block.weights is None else to_host(block.weights)
    p, m, dtype = x.shape[2], block.width, shift.dtype
    # Following the input's order keeps the copy's inner loop contiguous. So do columns, when they are few.
    by_column = abs(x.strides[1]) < abs(x.strides[2]) or m < 16
    buffer = np.empty((min(run_rows, span.stop - span.start), m + 1), dtype, order="F" if by_column else "C")
    buffer[:, m] = 1
    products, excess = Products(m + 1, dtype, syrk), np.zeros(m)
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
        squares = products.add(run)
        if single:
            excess += to_host(single.excess(squares[:m]))
    return products.lower(), excess


def _add(a: tuple[HostArray, HostArray], b: tuple[HostArray, HostArray]) -> tuple[HostArray, HostArray]:
    return np.add(a[0], b[0], out=a[0]), a[1] + b[1]


def _scatter_of_member(block: Block, centre: bool, double: bool, whitening: Whitening | None) -> Scatter:
    (_, n, p), m = block.x.shape, block.width
    shift, whiten = whitening.shift if whitening else portable.rough_mean(block, centre), None
    if whitening:
        from .cpu_whitening import in_place

        whiten = in_place(whitening)
    single = forecast(block, shift) if block.x.dtype.itemsize == 4 and not double else None
    dtype = block.x.dtype if single else np.dtype(float)
    syrk = direct_product(dtype) if _LEAST_DIRECT_COLUMNS <= m <= _MOST_THREADED_COLUMNS else None
    run_rows = SINGLE_RUN_ROWS if single else max(SINGLE_RUN_ROWS, _RUN_ENTRIES // m)
    if m > _MOST_THREADED_COLUMNS:
        run_rows, single = LONG_SINGLE_RUN, single and single.for_longer_runs(LONG_SINGLE_RUN / SINGLE_RUN_ROWS)
    sum_span = partial(_sum_span, block, to_host(shift)[0].astype(dtype), single, whiten, syrk, run_rows)
    if m > _MOST_THREADED_COLUMNS:
        total, excess = sum_span(slice(0, n))
    else:
        tasks = spans(n, run_rows * min(_RUNS_PER_TASK, -(-n // (run_rows * thread_count()))))
        # Rounds bound the memory that the tasks' sums take.
        rounds = spans(len(tasks), max(4 * thread_count(), 2**21 // m**2))
        total, excess = reduce(_add, (reduce(_add, run_blas_in_threads(sum_span, tasks[span])) for span in rounds))
    (count, weight), total = block.count_and_weight(), mirror(total)
    sums = Sums(count, weight, shift, total[None, m, :m], total[None, :p, :m], np.diagonal(total)[None, p:m])
    if single:
        return single.charged(scatter_from_sums(sums, centre, SINGLE.eps, SMALLEST_NORMAL_SINGLE), excess)
    return scatter_from_sums(sums, centre, blocked_summation_error(n), SMALLEST_NORMAL)


def scatter(block: Block, centre: bool, double: bool, whitening: Whitening | None = None) -> Scatter:
    members, n, _ = block.x.shape
    few_targets = block.y.shape[2] <= FEW_TARGETS
    if few_targets and use_lanes(block) and not whitening:
        from . import cpu_lanes

        return cpu_lanes.scatter(block, centre)
    if not few_targets and n * block.y.shape[2] >= cpu_targets.TILE_ENTRIES and not whitening:
        return concat_members([cpu_targets.scatter(block.members(span), centre) for span in spans(members, 1)])
    if not few_targets or (n < SINGLE_RUN_ROWS and members > 1):
        return portable.scatter(block, centre, whitening)
    parts = ((block.members(span), whitening and whitening.members(span)) for span in spans(members, 1))
    return concat_members([_scatter_of_member(member, centre, double, own) for member, own in parts])
