"""The CPU twin of the scatter kernel for many problems of few columns."""

import numpy as np

from ..._backend.noise import SMALLEST_NORMAL, summation_error
from ..block import Block
from ..compiler import compiled
from ..lane_rows import Rows, carve, rows_of, scratch_lanes, sum_rows, tile_width
from ..lane_views import View, members_from, run_on_members, store, view_of
from ..lanes import WIDTH, advanced, splat, where
from .contract import Scatter


@compiled
def _scatter_members(start: int, stop: int, scratch: int, rows: Rows, unit_error: float, out: tuple[View, ...]) -> None:
    count_out, weight_out, shift_out, offset_out, products_out, squares_out, rounding_out = out
    p, m, centre, width = rows[4], rows[4] + rows[5], rows[6], tile_width(rows)
    tile, matrix, shift = carve(scratch, rows)
    linear = advanced(matrix, m * width)
    for first in range(start, stop, WIDTH):
        members = members_from(first, stop)
        count, weight = sum_rows(rows, members, shift, tile, matrix)
        store(count_out, members, 0, 0, count)
        store(weight_out, members, 0, 0, weight)
        per_weight = where(weight > 0, 1.0 / weight, 0.0)
        for i in range(m):
            row = advanced(matrix, i * width)
            offset = linear[i] * per_weight if centre else splat(0.0)
            store(shift_out, members, i, 0, shift[i])
            store(offset_out, members, i, 0, offset)
            store(rounding_out, members, i, 0, unit_error * row[i])
            for j in range(i + 1):
                value = row[j] - offset * linear[j] if centre else row[j]
                if j < p:
                    store(products_out, members, j, i, value)
                if i < p:
                    store(products_out, members, i, j, value)
                elif i == j:
                    store(squares_out, members, i - p, 0, value)


def scatter(block: Block, centre: bool) -> Scatter:
    (members, n, p), m = block.x.shape, block.width
    # Members are the fastest axis, so that NumPy's later work on these short rows runs in long loops.
    arrays = [np.empty((members, *shape), order="F") for shape in [(), (), (m,), (m,), (p, m), (m - p,), (m,)]]
    arguments = rows_of(block, centre, drop=False), summation_error(n), tuple(map(view_of, arrays))
    run_on_members(_scatter_members, members, n * m, scratch_lanes(block, vectors=1), (block, arrays), *arguments)
    return Scatter._make([*arrays, SMALLEST_NORMAL])
