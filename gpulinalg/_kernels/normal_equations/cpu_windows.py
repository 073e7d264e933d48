"""The CPU twin of the normal-equation kernel for sliding windows, whose sums it carries from one to the next."""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._backend import HostArray, map_fields, to_host
from ..._backend.noise import EPS
from ..block import Block
from ..gram.contract import Scatter
from ..lanes import twin
from ..lanes.code import Value, Variable, any_lane, forever, larger, loop, smaller, where
from ..lanes.rows import Limits, Rows, Shape, Sums, Tile
from ..lanes.sliding import Sliding
from ..lanes.views import View, members_of
from ..ragged import Ragged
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
    bounds: tuple[View, View],
    count: Value,
    sizes: tuple[Value, Value],
    settings: Settings,
    fit: Fit,
    factor: Factor | None,
) -> None:
    """Each member's `count` windows are padded, so that the lanes hold one member's."""
    sums, counts, shape, width, (most_leaving, most_refined) = (
        Sums(task, rows.shape),
        task.room(1),
        rows.shape,
        task.width,
        sizes,
    )
    sliding, tile, estimate = Sliding(task, rows, sums, most_leaving), Tile(task, rows), Estimate(task, sums, settings)
    padded, limits = (count + width - 1) // width * width, task.room(2)
    for index in loop(task.start, task.stop, step=width):
        member, first = index // padded, index % padded
        for position in loop(first, first + width):
            sliding.move_to(member, *(each.integer(smaller(position, count - 1)) for each in bounds))
            sliding.write(position - first, counts)
        sums.count.set(counts[0])
        sums.weight.set(sums.row(shape.p)[shape.p] if shape.centre else counts[0])
        estimate.start()
        positions, is_first = [smaller(first + lane, count - 1) for lane in range(width)], Variable(True)
        with forever() as leave_if:
            estimate.step(is_first)
            leave_if(~any_lane(estimate.pending))
            starts, stops = ([each.integer(position) for position in positions] for each in bounds)
            lengths = [stop - start for start, stop in zip(starts, stops, strict=True)]
            leave_if((longest := reduce(larger, lengths)) > most_refined)
            is_first.set(False)
            origins = [smaller(start, rows.n - longest) for start in starts]
            for lane, origin in enumerate(origins):
                limits.set_lane(0, lane, starts[lane] - origin)
                limits.set_lane(1, lane, stops[lane] - origin)
            tile.rows = Rows._make([*(_as_windows(view, member) for view in rows[:3]), longest, *rows[4:]])
            tile.limits = Limits(reduce(smaller, lengths) != longest, limits[0], limits[1])
            tile.turn_to(origins)
            cpu.add_pass(tile, sums, estimate, False)
        estimate.store([member * count + position for position in positions], fit, factor)


def solve(windows: Ragged, options: Options, most_refined: int = _MOST_REFINED_ROWS) -> tuple[Fit, Factor]:
    """With no decay. Rows with NaN must have no weight."""
    block, count, starts, stops = windows.block, windows.segments, to_host(windows.starts), to_host(windows.stops)
    (members, _, p), padded = block.x.shape, -(-count // twin.WIDTH) * twin.WIDTH
    (fit, factor), sizes = (
        room_for(block, options, members * count),
        (min(int(starts[-1] - starts[0]), windows.n), most_refined),
    )
    settings, rows = Settings.of(options, p, EPS, factor.packed), Rows.of(block, options.centre)
    arguments = rows, (starts, stops), count, sizes, settings, *as_outputs(fit, factor, options)
    twin.run(_solve_windows, members * padded, 8 * p * block.width, *arguments, least=min(4 * windows.n, padded))
    return fit, factor


def solve_overlapping(block: Block, options: Options) -> tuple[Fit, Factor]:
    """For a view whose members each start one row after the one before."""
    if options.drop:
        return cpu.solve(block, options)
    members, n, _ = block.x.shape
    rows = map_fields(lambda a: as_strided(a, (1, members + n - 1, *a.shape[2:]), writeable=False), block)
    starts: HostArray = np.arange(members, dtype=np.int64)
    return solve(Ragged(rows, starts, starts + n, n), options, most_refined=n)


def _solve_scatters(
    task: twin.Task, shape: Shape, scatter: Scatter, settings: Settings, fit: Fit, factor: Factor | None
) -> None:
    sums, (p, k, centre), q = Sums(task, shape), shape, shape.q
    estimate = Estimate(task, sums, settings)
    for members in task.members():
        count, weight, shift, offset, products, squares = members_of(scatter[:6], members)
        sums.count.set(count.load())
        sums.weight.set(weight.load())
        for i in loop(p + k):
            sums.shift[i], row, gap = shift.load(i), sums.row(where(i < p, i, i - p + q)), offset.load(i) * sums.weight
            for j in loop(smaller(i + 1, p)):
                row[j] = products.load(j, i) + gap * offset.load(j)
            if centre:
                sums.row(where(i < p, p, i + 1))[smaller(i, p)] = gap
        for t in loop(k):
            sums.target(t)[q] = squares.load(t) + offset.load(p + t) * offset.load(p + t) * sums.weight
        estimate.start()
        estimate.step(True)
        estimate.store(members, fit, factor)


def solve_scatters(scatter: Scatter, block: Block, options: Options) -> tuple[Fit, Factor]:
    """Of windows of this block, with no refinement."""
    (members, p, m), shape = scatter.products.shape, Rows.of(block, options.centre).shape
    fit, factor = room_for(block, options, members)
    arguments = shape, scatter, Settings.of(options, p, EPS, factor.packed), *as_outputs(fit, factor, options)
    twin.run(_solve_scatters, members, 4 * p * m, *arguments)
    return fit, factor
