"""The CPU twin of the normal-equation kernel."""

from ..._backend.noise import summation_error
from ..block import Block
from ..lanes.code import Operand, Variable, any_lane, forever, loop, splat, when, where
from ..lanes.rows import MOST_SUMMED_UNROLLED, Rows, Sums, Tile
from ..lanes.twin import Task, run
from .contract import Factor, Fit, Options
from .cpu_estimate import Estimate, Settings, as_outputs, room_for


def add_pass(tile: Tile, sums: Sums, estimate: Estimate, is_first: Operand) -> None:
    """Sum the rows, or after the first pass, the residuals."""
    shape = tile.shape
    sums.cells.fill(sums.size, 0.0)
    for _ in tile.each(sums.shift, sums.count, sums.weight):
        with when(where(is_first, False, True)):
            for t in loop(shape.k):
                magnitude = Variable(splat(0.0))
                for i in loop(tile.height):
                    magnitude += abs(tile.column(shape.q + t)[i])
                estimate.magnitude[t] += magnitude
            tile.subtract_fit(estimate.coef, estimate.level)
        tile.add_to(sums, first=where(is_first, 0, shape.q))


def _solve_members(task: Task, rows: Rows, settings: Settings, fit: Fit, factor: Factor | None) -> None:
    tile, sums = Tile(task, rows), Sums(task, rows.shape)
    estimate = Estimate(task, sums, settings)
    for members in task.members():
        tile.turn_to(members)
        tile.find_shift(sums.shift)
        is_first = Variable(True)
        with forever() as leave_if:
            add_pass(tile, sums, estimate, is_first)
            with when(is_first):
                estimate.start()
            estimate.step(is_first)
            is_first.set(False)
            leave_if(~any_lane(estimate.pending))
        estimate.store(members, fit, factor)


def solve(block: Block, options: Options) -> tuple[Fit, Factor]:
    members, n, p = block.x.shape
    fit, factor = room_for(block, options, members)
    arguments = (
        Rows.of(block, options.centre, options.drop, MOST_SUMMED_UNROLLED),
        Settings.of(options, p, summation_error(n), factor.packed),
    )
    run(_solve_members, members, (n + p) * block.width, *arguments, *as_outputs(fit, factor, options))
    return fit, factor
