"""The CPU twin of the scatter kernel for many problems."""

import numpy as np

from ..._backend.noise import SMALLEST_NORMAL, summation_error
from ..block import Block
from ..lanes.code import Value, loop, where
from ..lanes.rows import MOST_SUMMED_UNROLLED, Rows, Sums, Tile
from ..lanes.twin import Task, run
from ..lanes.views import View, members_of
from .contract import Scatter


def _scatter_members(task: Task, rows: Rows, unit_error: Value, out: tuple[View, ...]) -> None:
    tile, sums, (p, k, centre) = Tile(task, rows), Sums(task, rows.shape), rows.shape.for_factoring()
    for members in task.members():
        tile.turn_to(members)
        tile.find_shift(sums.shift)
        sums.cells.fill(sums.size, 0.0)
        for _ in tile.each(sums.shift, sums.count, sums.weight):
            tile.add_to(sums)
        count, weight, shift, offsets, products, squares, rounding = members_of(out, members)
        count.store(sums.count)
        weight.store(sums.weight)
        per_weight, linear = where(sums.weight > 0, 1.0 / sums.weight, 0.0), sums.row(p)
        for i in loop(p):
            row, offset = sums.row(i), linear[i] * per_weight if centre else 0.0
            shift.store(sums.shift[i], i)
            offsets.store(offset, i)
            rounding.store(unit_error * row[i], i)
            for j in loop(i + 1):
                value = row[j] - offset * linear[j] if centre else row[j]
                products.store(value, i, j)
                products.store(value, j, i)
        for t in loop(k):
            row, offset = sums.target(t), sums.target(t)[p] * per_weight if centre else 0.0
            shift.store(sums.shift[p + t], p + t)
            offsets.store(offset, p + t)
            rounding.store(unit_error * row[rows.shape.q], p + t)
            squares.store(row[p + 1] - offset * row[p] if centre else row[p], t)
            for j in loop(p):
                products.store(row[j] - offset * linear[j] if centre else row[j], j, p + t)


def scatter(block: Block, centre: bool) -> Scatter:
    (members, n, p), m = block.x.shape, block.width
    # Members are the fastest axis, so that NumPy's later work on these short rows runs in long loops.
    arrays = [np.empty((members, *shape), order="F") for shape in [(), (), (m,), (m,), (p, m), (m - p,), (m,)]]
    run(
        _scatter_members,
        members,
        n * m,
        Rows.of(block, centre, False, MOST_SUMMED_UNROLLED),
        summation_error(n),
        tuple(arrays),
    )
    return Scatter._make([*arrays, SMALLEST_NORMAL])
