"""The CUDA twin of the scatter kernel: our own kernels for up to 128 columns, and cuBLAS beyond."""

from functools import reduce
from pathlib import Path

from ..._backend import Array, add, concat_members, namespace
from ..._backend.linalg import diagonal, sum_rows
from ..._backend.noise import SINGLE, SMALLEST_NORMAL_SINGLE, blocked_summation_error, summation_error
from .. import launch as gpu
from ..block import Block
from ..launch import WARP, Kernel, c_type, launch, strided
from ..ragged import Ragged
from . import cuda_segments, portable
from .contract import LEAST_PRODUCT_ROWS, SINGLE_RUN_ROWS, Scatter, Sums, scatter_from_sums
from .cuda_segments import centred, rough_mean, shifted_rows
from .single import Forecast, forecast

_NARROW_COLUMNS, _NARROW_WARPS_PER_BLOCK = 32, 4
_WIDE_COLUMNS, _WIDE_TARGETS, _WIDE_THREADS = 128, 7, 10 * WARP

# Tasks per multiprocessor that fill it, and the rows below which a task spends its time writing its sums.
_NARROW_TASKS, _WIDE_TASKS, _LEAST_SEGMENT_ROWS = 24, 2, 256
_MOST_ROWS_BY_ENTRY = 2**12  # of members with several targets, for which a thread for each sum beats tiny products


def _narrow(scalar: str, tiles: int, weighted: bool) -> Kernel:
    return Kernel(Path(__file__).with_name("narrow.cu"), f"narrow_sums<{scalar}, {tiles}, {str(weighted).lower()}>")


def _wide(scalar: str, weighted: bool) -> Kernel:
    return Kernel(Path(__file__).with_name("wide.cu"), f"wide_sums<{scalar}, {str(weighted).lower()}>")


KERNELS = [
    kernel
    for scalar in ("float", "double")
    for weighted in (False, True)
    for kernel in (*(_narrow(scalar, tiles, weighted) for tiles in (1, 2, 3, 4)), _wide(scalar, weighted))
]


def _segments(block: Block, tasks_per_multiprocessor: int) -> tuple[int, int, Array]:
    """How many segments each member's rows are cut into, their length, and room for their sums."""
    xp, (members, n, _) = namespace(block.x), block.x.shape
    wanted = max(gpu.traits()[0] * tasks_per_multiprocessor // members, 1)
    rows = max(-(-n // wanted), _LEAST_SEGMENT_ROWS)
    segments, size = -(-n // rows), block.width + 1
    return segments, rows, xp.empty((members, segments, size, size), dtype=xp.float64)


def _from_segments(block: Block, centre: bool, shift: Array, by_segment: Array, rows: int) -> Scatter:
    xp, (members, segments, size, _) = namespace(shift), by_segment.shape
    p, m = block.x.shape[2], block.width
    total = by_segment
    if segments > 1 or members == 1:
        total = sum_rows(xp.reshape(by_segment, (members, segments, -1)))
    total = xp.reshape(total, (members, size, size))
    weight = total[:, m, m]
    count = weight if block.weights is None else block.count_and_weight()[0]
    sums = Sums(count, weight, shift, total[:, m, :m], total[:, :p, :m], diagonal(total)[:, p:m])
    return centred(sums, centre, summation_error(min(rows, block.x.shape[1])))


def _by_warps(block: Block, centre: bool) -> Scatter:
    x, y, weights, *_ = block
    xp, (members, _, p) = namespace(x), x.shape
    segments, rows, sums = _segments(block, _NARROW_TASKS)
    shift = xp.empty((members, block.width), dtype=xp.float64)
    data = [*strided(x, 3), *strided(y[:, :, 0] if y.shape[2] else None, 2), *strided(weights, 2), *x.shape]
    kernel, warps = _narrow(c_type(x), -(-p // 8), weights is not None), _NARROW_WARPS_PER_BLOCK
    arguments = [*data, segments, rows, centre, shift, sums]
    launch(kernel, arguments, tasks=members * segments, per_block=warps, threads=warps * WARP)
    return _from_segments(block, centre, shift, sums, rows)


def _by_blocks(block: Block, centre: bool) -> Scatter:
    x, y, weights, *_ = block
    xp, (members, n, p) = namespace(x), x.shape
    segments, rows, sums = _segments(block, _WIDE_TASKS)
    shift = rough_mean(Ragged(block), centre)
    data = [*strided(x, 3), *strided(y, 3), *strided(None if weights is None else xp.sqrt(weights), 2)]
    arguments = [*data, n, p, y.shape[2], segments, rows, shift, sums]
    kernel = _wide(c_type(x), weights is not None)
    launch(kernel, arguments, tasks=members * segments, per_block=1, threads=_WIDE_THREADS)
    return _from_segments(block, centre, shift, sums, rows)


def _by_cublas(block: Block, centre: bool) -> Scatter:
    (_, n, p), k, shift = block.x.shape, block.y.shape[2], rough_mean(Ragged(block), centre)
    totals: list[Array] = []
    for span in block.row_spans(LEAST_PRODUCT_ROWS if k <= p else 1):
        rows = shifted_rows(block.rows(span), shift)
        left, y = rows[:, :, : p + 1], rows[:, :, p + 1 :]
        # CuPy copies the operands of a stack's product, but not those of a matrix's.
        terms = [
            (left[0].T @ rows[0])[None] if rows.shape[0] == 1 else left.mT @ rows,
            sum_rows(y * y) if k else y[:, 0],
        ]
        totals = list(map(add, totals, terms)) if totals else terms
    products, weight = totals[0], totals[0][:, 0, 0]
    count = weight if block.weights is None else block.count_and_weight()[0]
    sums = Sums(count, weight, shift, products[:, 0, 1:], products[:, 1:, 1:], totals[1])
    return centred(sums, centre, blocked_summation_error(n))


def _in_single(block: Block, centre: bool, single: Forecast) -> Scatter:
    """For one member: float32 over short runs of rows, and float64 across them."""
    xp, excesses = namespace(block.x), list[Array]()

    def product(a: Array, b: Array) -> Array:
        whole = a.shape[1] // SINGLE_RUN_ROWS * SINGLE_RUN_ROWS
        by_run = [a[:, whole:].mT @ b[:, whole:]]
        if whole:
            a_runs, b_runs = (xp.reshape(c[0, :whole], (-1, SINGLE_RUN_ROWS, c.shape[2])) for c in (a, b))
            by_run.append(a_runs.mT @ b_runs)
        if a is b:
            excesses.extend(xp.sum(single.excess(diagonal(runs)), axis=0) for runs in by_run)
        return reduce(add, (xp.sum(runs, axis=0, dtype=xp.float64, keepdims=True) for runs in by_run))

    sums = portable.shifted_sums(block, centre, block.x.dtype, product)
    return single.charged(scatter_from_sums(sums, centre, SINGLE.eps, SMALLEST_NORMAL_SINGLE), reduce(add, excesses))


def scatter(block: Block, centre: bool, double: bool) -> Scatter:
    (members, n, p), k = block.x.shape, block.y.shape[2]
    fast_double = gpu.traits()[1]
    if p <= _NARROW_COLUMNS and k <= 1:
        return _by_warps(block, centre)
    if p <= _NARROW_COLUMNS and members > 1 and n <= _MOST_ROWS_BY_ENTRY:
        return cuda_segments.scatter(Ragged(block), centre, tallies=False)[0]
    if fast_double and p <= _WIDE_COLUMNS and k <= _WIDE_TARGETS:
        return concat_members([_by_blocks(block.members(span), centre) for span in block.member_spans()])
    # Above a run's length in columns, the runs' products would take more memory than the rows.
    may_be_single = not (fast_double or double) and block.x.dtype.itemsize == 4 and block.width <= SINGLE_RUN_ROWS
    if may_be_single and members == 1 and (single := forecast(block, portable.rough_mean(block, centre))):
        return _in_single(block, centre, single)
    return concat_members([_by_cublas(block.members(span), centre) for span in block.member_spans()])
