"""The CPU twin of the normal-equation kernel for sliding windows, whose sums it carries from one to the next."""

from numpy.lib.stride_tricks import as_strided

from ..._backend import map_fields
from ..._backend.noise import EPS
from ..block import Block
from ..lanes import twin
from ..lanes.code import Value, Variable, any_lane, forever, larger, loop, smaller
from ..lanes.rows import Rows, Sums, Tile
from ..lanes.sliding import Sliding
from ..lanes.views import View
from . import cpu
from .contract import Factor, Fit, Options
from .cpu_estimate import Estimate, Settings, as_outputs, room_for

_MOST_REFINED_ROWS = 4096  # beyond which a scan of triangles costs less than a pass over each window


def _as_windows(view: View, member: Value) -> View:
    """Of one member, with the window that starts at each row as a member."""
    return view._replace(address=view.address + member * view.strides[0], strides=(view.strides[1], *view.strides[1:]))


def _solve_windows(
    task: twin.Task,
    rows: Rows,
    first_stop: Value,
    count: Value,
    most_refined: Value,
    settings: Settings,
    fit: Fit,
    factor: Factor | None,
) -> None:
    """`rows.n` is the window. Each member's `count` windows are padded, so that the lanes hold one member's."""
    sums, counts, shape, width = Sums(task, rows.shape), task.room(1), rows.shape, task.width
    leaving = smaller(larger(first_stop + count - rows.n, 0), smaller(count, rows.n))
    sliding, tile, estimate = Sliding(task, rows, sums, leaving), Tile(task, rows), Estimate(task, sums, settings)
    padded = (count + width - 1) // width * width
    for index in loop(task.start, task.stop, step=width):
        member, first = index // padded, index % padded
        for position in loop(first, first + width):
            stop = first_stop + smaller(position, count - 1)
            sliding.move_to(member, larger(stop - rows.n, 0), stop)
            sliding.write(position - first, counts)
        sums.count.set(counts[0])
        sums.weight.set(sums.row(shape.p)[shape.p] if shape.centre else counts[0])
        estimate.start()
        positions, is_first = [smaller(first + lane, count - 1) for lane in range(width)], Variable(True)
        with forever() as leave_if:
            estimate.step(is_first)
            leave_if(~any_lane(estimate.pending) | (first_stop + first < rows.n) | (rows.n > most_refined))
            is_first.set(False)
            tile.rows = Rows._make([*(_as_windows(view, member) for view in rows[:3]), *rows[3:]])
            tile.turn_to([first_stop + position - rows.n for position in positions])
            cpu.add_pass(tile, sums, estimate, False)
        estimate.store([member * count + position for position in positions], fit, factor)


def solve(
    block: Block, window: int, stops: range, options: Options, most_refined: int = _MOST_REFINED_ROWS
) -> tuple[Fit, Factor]:
    """For the windows that end before these rows, by member and then by row. Rows with NaN must have no weight."""
    (members, _, p), count = block.x.shape, len(stops)
    fit, factor = room_for(block, options, members * count)
    rows, padded = Rows.of(block, options.centre)._replace(n=window), -(-count // twin.WIDTH) * twin.WIDTH
    settings = Settings.of(options, p, EPS, factor.packed)
    arguments = rows, stops.start, count, most_refined, settings, *as_outputs(fit, factor, options)
    twin.run(_solve_windows, members * padded, 8 * p * block.width, *arguments, least=min(4 * window, padded))
    return fit, factor


def solve_overlapping(block: Block, options: Options) -> tuple[Fit, Factor]:
    """For a view whose members each start one row after the one before."""
    if options.drop:
        return cpu.solve(block, options)
    members, n, _ = block.x.shape
    rows = map_fields(lambda a: as_strided(a, (1, members + n - 1, *a.shape[2:]), writeable=False), block)
    return solve(rows, n, range(n, n + members), options, most_refined=n)
