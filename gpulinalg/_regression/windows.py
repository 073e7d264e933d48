"""Solving the regressions of sliding windows, each by the cheapest route that gets it right."""

from dataclasses import dataclass
from functools import partial

from .._backend.errors import Status
from .._backend.namespaces import Array, block_entries, full, namespace, spans, take
from .._kernels import gram
from .._kernels.block import Block, map_fields
from .._kernels.gram.scatter import map_scatter, merge
from .._kernels.gram.triangle import merge_triangles, triangle_of
from .._kernels.gram.windows import window_scatters, window_triangles
from .._kernels.normal_equations.contract import Fit, Options
from .._kernels.normal_equations.portable import solve_scatter
from .._sources.table import loaded_stack
from .driver import finish_failed, join, solve_stack
from .orthogonal import Solved, solve_factor

# One window's share of a scan of QR factors takes as long as solving about this many rows directly.
_ROWS_PER_SCANNED_WINDOW = 64


def _gather(block: Block, rows: Array, members: Array | None = None) -> Block:
    """The rows at these indices, (runs, length), of each member, or of one member per run.

    A negative index gives a row of weight zero.
    """
    xp, count = namespace(rows), block.x.shape[0]
    inside = rows >= 0
    rows = xp.maximum(rows, 0)

    def gather(array: Array) -> Array:
        if members is None:
            return xp.reshape(take(array, xp.reshape(rows, (-1,)), 1), (-1, rows.shape[1], *array.shape[2:]))
        index = [members[:, None], rows]
        if array.ndim == 3:  # the standard wants an index for every axis
            index = [*(i[:, :, None] for i in index), xp.arange(array.shape[2], device=rows.device)]
        return array[tuple(index)]

    picked = map_fields(gather, block)
    if xp.all(inside):
        return picked
    inside = xp.tile(inside, (count if members is None else 1, 1))
    return picked._replace(
        weights=xp.where(inside, full((), 1, rows) if picked.weights is None else picked.weights, 0.0)
    )


@dataclass(frozen=True)
class Windows:
    """The windows of a block's members that end in some consecutive runs of rows."""

    block: Block
    window: int
    options: Options
    like: Array
    starts: range  # of the runs; its step is their length

    def _rows(self, offset: int, length: int) -> Array:
        xp, starts = namespace(self.like), self.starts
        first = xp.arange(starts.start, starts.stop, starts.step, device=self.like.device) + offset
        return first[:, None] + xp.arange(length, device=self.like.device)

    def _ends(self) -> Array:
        xp = namespace(self.like)
        return xp.tile(xp.reshape(self._rows(0, self.starts.step), (-1,)), (self.block.x.shape[0],))

    def _parts(self) -> tuple[Block, Block | None, Block | None]:
        """The entering, leaving and shared rows. Only a lone run is shorter than the window."""
        c, start = self.starts.step, self.starts.start
        leaves = c > 1 and self.starts[-1] + c > self.window
        shared = slice(max(start + c - self.window, 0), start)
        return (
            _gather(self.block, self._rows(0, c)),
            _gather(self.block, self._rows(1 - self.window, c - 1)) if leaves else None,
            self.block.rows(shared) if shared.start < shared.stop else None,
        )

    def _for_each_window(self, array: Array) -> Array:
        return namespace(array).repeat(array, self.starts.step, axis=0)

    def _by_normal_equations(self) -> Fit:
        entering, leaving, shared = self._parts()
        scatter = window_scatters(entering, leaving, self.options.centre)
        if shared is not None:
            common = gram.summarize(lambda: [shared], self.options.centre, double=True)
            scatter = merge(scatter, map_scatter(self._for_each_window, common))
        return solve_scatter(None, scatter, self.options, self.like)[0]

    def _by_scan(self, chosen: Array, solver: str) -> Solved:
        entering, leaving, shared = self._parts()
        windows = window_triangles(entering, leaving, self.options.centre)
        if shared is not None:
            windows = merge_triangles(
                windows, map_fields(self._for_each_window, triangle_of(shared, self.options.centre))
            )
        windows = map_fields(partial(take, indices=namespace(chosen).nonzero(chosen)[0]), windows)
        return solve_factor(*windows.scaled(self.options.alpha), self.options, solver, self.like)

    def _solve_chosen(self, solver: str, chosen: Array) -> Solved:
        xp = namespace(chosen)
        (indices,) = xp.nonzero(chosen)
        ends, members = xp.take(self._ends(), indices), indices // (len(self.starts) * self.starts.step)
        length = min(self.window, int(xp.max(ends)) + 1)
        scannable = solver in ("auto", "qr", "svd") and self.options.cov_type == "nonrobust"
        if scannable and indices.shape[0] * length > _ROWS_PER_SCANNED_WINDOW * chosen.shape[0]:
            return self._by_scan(chosen, solver)
        parts = []
        for span in spans(indices.shape[0], block_entries(chosen) // (length * self.block.width)):
            rows = ends[span][:, None] + xp.arange(1 - length, 1, device=ends.device)
            stack = loaded_stack(_gather(self.block, rows, members[span]), drop=False)
            parts.append(solve_stack(stack, self.options, solver, self.like)[0])
        return join(parts)

    def solve(self, solver: str) -> Solved:
        """Members are the windows, by member of the block and then by row."""
        fit = self._by_normal_equations()
        if solver != "auto" or self.options.cov_type != "nonrobust":
            fit.status[fit.status == int(Status.OK)] = int(Status.FAILED)
        return finish_failed(fit, self.block.x.shape[2], partial(self._solve_chosen, solver))
