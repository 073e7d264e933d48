"""The summaries of sliding windows, at a cost that does not depend on their length.

Windows are taken a run at a time. Those that end in a run of rows each consist of a suffix of the `leaving`
rows, perhaps some rows that all share, and a prefix of the `entering` rows. Nothing is ever subtracted, so a
row that has left a window leaves no trace in it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from operator import itemgetter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._backend import (
    Array,
    HostArray,
    as_float64,
    block_entries,
    cast,
    full,
    is_on_host,
    map_fields,
    namespace,
    spans,
    take,
    take_members,
    to_host,
)
from .._backend.noise import SMALLEST_NORMAL, summation_error
from .._kernels import Block, Factor, Fit, Options, Scatter, Sums, gram, scatter_from_sums
from .._kernels.normal_equations import solve_windows
from .._kernels.ragged import rows_of
from .._sources import Loaded, Reader, Segments, without_padding
from .scatter import merge
from .triangle import Summarised, Triangle, merge_triangles, triangle_of, triangles_of_rows

# One window's share of a scan of QR factors takes as long as solving about this many rows directly.
_ROWS_PER_SCANNED_WINDOW = 64
_LEAST_VIEWED = 64  # windows of one member, to be worth a stack of their own


def _flat(a: Array) -> Array:
    return namespace(a).reshape(a, (a.shape[0] * a.shape[1], *a.shape[2:]))


def _first_row_in_use(block: Block) -> Array:
    xp = namespace(block.x)
    if block.weights is None:
        return as_float64(xp.concat([block.x[:, :1, :], block.y[:, :1, :]], axis=2))
    rows = block.zero_unused(xp.concat([block.x, block.y], axis=2))
    first = xp.argmax(cast(block.weights != 0, xp.int8), axis=1)[:, None, None]
    return as_float64(xp.take_along_axis(rows, xp.broadcast_to(first, (rows.shape[0], 1, rows.shape[2])), axis=1))


def _terms(block: Block, shift: Array) -> list[Array]:
    """Each row's share of the count, weight, linear sums, products and target squares."""
    xp, p = namespace(shift), block.x.shape[2]
    rows = weighted = block.zero_unused(xp.concat([block.x, block.y], axis=2) - shift)
    weight = full(rows.shape[:2], 1, rows)
    if block.weights is not None:
        weight, weighted = weight * block.weights, rows * block.weights[:, :, None]
    products = weighted[:, :, :p, None] * rows[:, :, None, :]
    return [as_float64(weight != 0), weight, weighted, products, weighted[:, :, p:] * rows[:, :, p:]]


def _running_sums(a: Array) -> Array:
    """Along axis 1, in place: within groups, and then across them.

    Each step adds whole rows, which NumPy does much faster than `cumsum`, and CuPy repeatably.
    """
    length = a.shape[1]
    group = math.isqrt(length)
    for i in range(1, group):
        a[:, i:length:group, ...] += a[:, i - 1 : length - 1 : group, ...]
    for start in range(group, length, group):
        a[:, start : min(start + group, length), ...] += a[:, start - 1 : start, ...]
    return a


def _scatters(entering: Block, leaving: Block | None, centre: bool) -> Scatter:
    """For runs of c entering and c - 1 leaving rows, one member for each of the c windows of each run."""
    xp, (runs, c, _) = namespace(entering.x), entering.x.shape
    shift = _first_row_in_use(entering) if centre else full((runs, 1, entering.width), 0, entering.x)
    totals = [_running_sums(term) for term in _terms(entering, shift)]
    if leaving is not None:
        backwards = map_fields(partial(xp.flip, axis=1), leaving)
        for total, term in zip(totals, _terms(backwards, shift), strict=True):
            total[:, : c - 1, ...] += xp.flip(_running_sums(term), axis=1)
    count, weight, linear, products, squares = map(_flat, totals)
    sums = Sums(count, weight, _flat(xp.broadcast_to(shift, totals[2].shape)), linear, products, squares)
    return scatter_from_sums(sums, centre, summation_error(c), SMALLEST_NORMAL)


def _by_run(triangles: Triangle, runs: int) -> Triangle:
    return map_fields(lambda a: namespace(a).reshape(a, (runs, a.shape[0] // runs, *a.shape[1:])), triangles)


def _cut(triangles: Triangle, span: slice) -> Triangle:
    return map_fields(lambda a: a[:, span, ...], triangles)


def _merge_into(target: Triangle, span: slice, other: Triangle) -> None:
    merged = merge_triangles(map_fields(_flat, _cut(target, span)), map_fields(_flat, other))
    for old, new in zip(target, _by_run(merged, target.count.shape[0]), strict=True):
        old[:, span, ...] = new


def _prefixes(block: Block, centre: bool) -> Triangle:
    """Fields are (runs, n, ...). A scan up and down a tree: two merges per row, in 2 log n batches."""
    xp, (runs, n, _) = namespace(block.x), block.x.shape
    scan = map_fields(partial(xp.asarray, copy=True), _by_run(triangles_of_rows(block, centre), runs))
    gaps = [2**level for level in range(n.bit_length())]
    for first, gap in [(2 * gap - 1, gap) for gap in gaps] + [(3 * gap - 1, gap) for gap in reversed(gaps)]:
        if first < n:
            _merge_into(scan, slice(first, n, 2 * gap), _cut(scan, slice(first - gap, n - gap, 2 * gap)))
    return scan


def _triangles(entering: Block, leaving: Block | None, centre: bool) -> Triangle:
    """The same windows as `_scatters`, for hard data."""
    windows = _prefixes(entering, centre)
    if leaving is not None:
        flip = partial(namespace(entering.x).flip, axis=1)
        suffixes = map_fields(flip, _prefixes(map_fields(flip, leaving), centre))
        _merge_into(windows, slice(leaving.x.shape[1]), suffixes)
    return map_fields(_flat, windows)


def _gather(block: Block, stops: Array, least_stop: int, length: int, members: Array | None = None) -> Block:
    """The rows that end at each stop: of every member in turn, or of one member for each stop."""
    xp = namespace(stops)
    rows, real = Segments(xp.maximum(stops - length, 0), stops).rows(length, shortest=least_stop)

    def gather(array: Array) -> Array:
        if members is None:
            return xp.reshape(take(array, xp.reshape(rows, (-1,)), 1), (-1, length, *array.shape[2:]))
        return rows_of(array, members, rows)

    x, y, weights, keys = map_fields(gather, block)
    if real is not None and members is None:
        real = xp.tile(real, (block.x.shape[0], 1))
    return Block(x, y, without_padding(weights, real), keys)


def _gathered(block: Block, stops: Array, members: Array, length: int) -> Iterator[Reader]:
    xp = namespace(stops)
    for span in spans(stops.shape[0], block_entries(stops) // (length * block.width)):
        yield Loaded(_gather(block, stops[span], int(xp.min(stops[span])), length, members[span]))


class Windows(Reader):
    """The windows that end in some consecutive runs of a block's rows, by member of the block and then by row.

    `starts` are those of the runs. Only a lone run is shorter than the window. Hard windows are scanned into
    triangles only if there is a `root_weight`, whose square is about the greatest weight.
    """

    offers = "scatter"

    def __init__(self, block: Block, window: int, starts: range, centre: bool, root_weight: float | None) -> None:
        members, _, p = block.x.shape
        super().__init__((members * len(starts) * starts.step, window, p), block.x)
        self._block, self._starts, self._centre, self._root_weight = block, starts, centre, root_weight

    def _parts(self, root_weight: float = 1.0) -> tuple[Block, Block | None, Block | None]:
        """The entering, leaving and shared rows."""
        block, c, window, first = self._block, self._starts.step, self.n, self._starts.start
        stops = namespace(self.like).arange(first + c, self._starts.stop + c, c, device=self.like.device)
        leaves, shared = c > 1 and self._starts.stop > window, slice(max(first + c - window, 0), first)
        leaving = _gather(block, stops - window, first + c - window, c - 1) if leaves else None
        entering, common = _gather(block, stops, first + c, c), block.rows(shared) if shared.start < first else None

        def scaled(part: Block) -> Block:
            return (
                part
                if part.weights is None or root_weight == 1
                else part._replace(weights=part.weights / root_weight / root_weight)
            )

        return scaled(entering), leaving and scaled(leaving), common and scaled(common)

    def _for_each_window(self, array: Array) -> Array:
        return namespace(array).repeat(array, self._starts.step, axis=0)

    def scatters(self, centre: bool, double: bool) -> Iterable[Scatter]:
        entering, leaving, shared = self._parts()
        own = _scatters(entering, leaving, centre)
        if shared is None:
            return [own]
        return [merge(own, map_fields(self._for_each_window, gram.scatter(shared, centre, double=True)))]

    def _scanned(self, root_weight: float) -> Triangle:
        entering, leaving, shared = self._parts(root_weight)
        own = _triangles(entering, leaving, self._centre)
        if shared is None:
            return own
        common, scales = triangle_of(Loaded(shared), self._centre, 0.0)
        return merge_triangles(own, map_fields(self._for_each_window, common.converted(scales)))

    def select(self, indices: Array) -> Iterator[Reader]:
        """As their rows, or as triangles if those will do and cost less."""
        xp, each = namespace(indices), len(self._starts) * self._starts.step
        stops, members = indices % each + (self._starts.start + 1), indices // each
        length = min(self.n, int(xp.max(stops)))
        if self._root_weight and indices.shape[0] * length > _ROWS_PER_SCANNED_WINDOW * self.members:
            yield from self._as_triangles(indices, self._root_weight)
        elif indices.shape[0] == self.members and is_on_host(indices) and each >= _LEAST_VIEWED:
            yield from self._as_views(each)
        else:
            yield from _gathered(self._block, stops, members, length)

    def _as_triangles(self, indices: Array, root_weight: float) -> Iterator[Reader]:
        yield Summarised(take_members(self._scanned(root_weight), indices), self.like, root_weight)

    def _as_views(self, each: int) -> Iterator[Reader]:
        """All windows. Those that are full overlap in the block's own memory."""
        stops: HostArray = np.arange(each) + (self._starts.start + 1)
        short, first = stops[stops < self.n], max(stops[0] - self.n, 0)
        for member in range(self._block.x.shape[0]):
            if len(short):
                yield from _gathered(self._block, short, np.full(len(short), member), int(short[-1]))
            if len(short) < each:
                rows = map_fields(itemgetter((member, slice(first, stops[-1]))), self._block)
                yield Loaded(map_fields(lambda a: np.moveaxis(sliding_window_view(a, self.n, axis=0), -1, 1), rows))


class SlidingWindows(Windows):
    """The same in one run of any length, for the kernel that slides its sums along. `runs` cut that for a scan."""

    def __init__(self, block: Block, window: int, runs: list[range], centre: bool, root_weight: float | None) -> None:
        first, stop = runs[0].start, runs[-1].stop
        super().__init__(block, window, range(first, stop, stop - first), centre, root_weight)
        self._runs = runs

    def twin(self) -> Callable[[Options], tuple[Fit, Factor]]:
        return partial(solve_windows, self._block, self.n, range(self._starts.start + 1, self._starts.stop + 1))

    def _as_triangles(self, indices: Array, root_weight: float) -> Iterator[Reader]:
        for member, starts in product(range(self._block.x.shape[0]), self._runs):
            first = member * self._starts.step + starts.start - self._starts.start
            low, high = np.searchsorted(to_host(indices), [first, first + starts.stop - starts.start])
            if low < high:
                part = Windows(
                    self._block.members(slice(member, member + 1)), self.n, starts, self._centre, root_weight
                )
                yield from part.select(indices[low:high] - first)
