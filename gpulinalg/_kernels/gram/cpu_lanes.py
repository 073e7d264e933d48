"""The CPU twin of the scatter kernel for many problems."""

import numpy as np

from ..._backend import concat_members, to_host
from ..._backend.double_double import exact_sum
from ..._backend.noise import EPS, SMALLEST_NORMAL, summation_error
from ..._codegen import Value, View, loop, members
from ..block import Block
from ..lanes.rows import MOST_SUMMED_UNROLLED, Rows, Sums, Tile
from ..traced import run
from .contract import Scatter, mean_offset

_RUN_ROWS = 1000  # few enough to sum to about two roundings. A power of two would crowd the lanes into few cache sets


def _scatter_members(rows: Rows, unit_error: Value, out: tuple[View, ...]) -> None:
    tile, sums, (p, k, centre) = Tile(rows), Sums(rows.shape), rows.shape.for_factoring()
    for member in members():
        tile.turn_to(member)
        tile.find_shift(sums.shift)
        sums.cells.fill(0.0)
        for _ in tile.each(sums.shift, sums.count, sums.weight):
            tile.add_to(sums)
        out[0][member], out[1][member] = sums.count, sums.weight
        shift, offsets, products, squares, rounding = (view[member] for view in out[2:])
        linear = sums.row(p)
        for i in loop(p):
            row, offset = sums.row(i), mean_offset(linear[i], sums.weight) if centre else 0.0
            shift[i], offsets[i], rounding[i] = sums.shift[i], offset, unit_error * row[i]
            for j in loop(i + 1):
                products[i, j] = products[j, i] = row[j] - offset * linear[j] if centre else row[j]
        for t in loop(k):
            row, offset = sums.target(t), mean_offset(sums.target(t)[p], sums.weight) if centre else 0.0
            shift[p + t], offsets[p + t], rounding[p + t] = sums.shift[p + t], offset, unit_error * row[rows.shape.q]
            squares[t] = row[p + 1] - offset * row[p] if centre else row[p]
            for j in loop(p):
                products[j, p + t] = row[j] - offset * linear[j] if centre else row[j]


def scatter(block: Block, centre: bool) -> Scatter:
    (count, n, p), m = block.x.shape, block.width
    # Members are the fastest axis, so that NumPy's later work on these short rows runs in long loops.
    arrays = [np.empty((count, *shape), order="F") for shape in [(), (), (m,), (m,), (p, m), (m - p,), (m,)]]
    rows = Rows.of(block, centre, False, MOST_SUMMED_UNROLLED)
    run(_scatter_members, block.x, count, rows, summation_error(n), tuple(arrays), cost=n * m)
    return Scatter._make([*arrays, SMALLEST_NORMAL])


def _pooled(runs: Scatter) -> Scatter:
    """Of all the members' rows together."""
    _, weights, shifts, offsets, products, squares, rounding = map(to_host, runs[:-1])
    weight, p, heaviest = weights.sum(keepdims=True), products.shape[1], weights.argmax()
    anchor = shifts[heaviest] + offsets[heaviest]
    gaps = np.where(weights[:, None] != 0, (shifts - anchor) + offsets, 0.0)
    gaps -= (offset := mean_offset(weights @ gaps, weight))
    between = (gaps * weights[:, None]).T @ gaps
    sums = products.sum(0) + between[:p], squares.sum(0) + between.diagonal()[p:]
    fields = *exact_sum(anchor, offset), *sums, rounding.sum(0) + EPS * between.diagonal()
    return Scatter._make(
        [to_host(runs.count).sum(keepdims=True), weight, *(each[None] for each in fields), SMALLEST_NORMAL]
    )


def scatter_of_long(block: Block, centre: bool) -> Scatter:
    """Of one member, whose runs of rows go side by side as if they were members."""
    n, runs = block.x.shape[1], block.x.shape[1] // _RUN_ROWS
    whole = block.rows(slice(runs * _RUN_ROWS))
    stacked = Block._make(None if a is None else to_host(a).reshape(runs, _RUN_ROWS, *a.shape[2:]) for a in whole)
    rest = [block.rows(slice(runs * _RUN_ROWS, n))] * bool(n % _RUN_ROWS)
    return _pooled(concat_members([scatter(each, centre) for each in (stacked, *rest)]))
