"""Reading the rows of four problems at once into sums of products, for the CPU twins.

A `Rows` is (x, y, weights, n, p, k, centre, drop). Rows pass through a tile whose columns are
[x | y | 1] - shift, times the root of the weight, padded with zeros to a multiple of three. The column of
ones is there only with centring.
"""

from typing import TypeAlias

from .block import Block
from .lanes import (
    WIDTH,
    Lanes,
    Members,
    Pointer,
    View,
    advanced,
    any_lane,
    inlined,
    load,
    prefetch,
    splat,
    sqrt,
    view_of,
    where,
)

Rows: TypeAlias = tuple[View, View, View, int, int, int, bool, bool]

TILE_ROWS = 32  # a tile then stays in the first-level cache up to about 30 columns
_CACHE_LINE = 64


def rows_of(block: Block, centre: bool, drop: bool) -> Rows:
    x, y, weights = block
    return view_of(x), view_of(y), view_of(weights), x.shape[1], x.shape[2], y.shape[2], centre, drop


def scratch_lanes(block: Block, vectors: int) -> int:
    """Room for a tile, a matrix of products, and this many vectors."""
    width = block.width + 3
    return width * (TILE_ROWS + width + vectors)


@inlined
def tile_width(rows: Rows) -> int:
    return (rows[4] + rows[5] + rows[6] + 2) // 3 * 3


@inlined
def _load_row(rows: Rows, members: Members, i: int, row: Pointer) -> Lanes:
    """Copy one row as it is, and give its weight: zero if it is dropped."""
    x, y, weights, _, p, k, _, drop = rows
    weight = load(weights, members, i, 0) if weights[0] else splat(1.0)
    whole = weight == weight
    for j in range(p):
        row[j] = value = load(x, members, i, j)
        whole &= value == value
    for j in range(k):
        row[p + j] = value = load(y, members, i, j)
        whole &= value == value
    return where(whole, weight, 0.0) if drop else weight


@inlined
def find_shift(rows: Rows, members: Members, shift: Pointer, spare_row: Pointer) -> None:
    """Each member's first row in use. It is as near the mean as any row, and needs no pass over the data."""
    n, p, k, centre = rows[3:7]
    for j in range(p + k):
        shift[j] = splat(0.0)
    searching = splat(1.0) > 0
    for i in range(n if centre else 0):
        found = searching & (_load_row(rows, members, i, spare_row) != 0)
        for j in range(p + k):
            shift[j] = where(found, spare_row[j], shift[j])
        searching &= ~found
        if not any_lane(searching):
            break


@inlined
def load_tile(
    rows: Rows, members: Members, begin: int, end: int, shift: Pointer, tile: Pointer
) -> tuple[Lanes, Lanes]:
    """Gives the number of rows in use and their weight."""
    x, y, weights, _, p, k, centre, drop = rows
    width = tile_width(rows)
    if not (drop or weights[0]):
        for i in range(begin, end):
            row = advanced(tile, (i - begin) * width)
            for j in range(p):
                row[j] = load(x, members, i, j) - shift[j]
            for j in range(k):
                row[p + j] = load(y, members, i, j) - shift[p + j]
            if centre:
                row[p + k] = splat(1.0)
        return splat(end - begin), splat(end - begin)
    count, total = splat(0.0), splat(0.0)
    for i in range(begin, end):
        row = advanced(tile, (i - begin) * width)
        weight = _load_row(rows, members, i, row)
        used, root = weight != 0, sqrt(weight) if weights[0] else weight
        for j in range(p + k):
            row[j] = where(used, (row[j] - shift[j]) * root, 0.0)
        if centre:
            row[p + k] = root
        count += where(used, 1.0, 0.0)
        total += weight
    return count, total


@inlined
def _add_products(
    tile: Pointer, height: int, width: int, products: Pointer, upcoming: int, share: int
) -> None:
    """Add to the 3 x 3 blocks on and below the diagonal, each summed in registers.

    Meanwhile ask for `share` bytes per step from `upcoming` on, so that arithmetic hides the memory's latency.
    """
    for i in range(0, width, 3):
        for j in range(0, i + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = splat(0.0)
            left, right = advanced(tile, i), advanced(tile, j)
            for _ in range(height):
                prefetch(upcoming)
                upcoming += share
                b0, b1, b2 = right[0], right[1], right[2]
                a = left[0]
                s00, s01, s02 = s00 + a * b0, s01 + a * b1, s02 + a * b2
                a = left[1]
                s10, s11, s12 = s10 + a * b0, s11 + a * b1, s12 + a * b2
                a = left[2]
                s20, s21, s22 = s20 + a * b0, s21 + a * b1, s22 + a * b2
                left, right = advanced(left, width), advanced(right, width)
            out = advanced(products, i * width + j)
            out[0], out[1], out[2] = out[0] + s00, out[1] + s01, out[2] + s02
            out = advanced(out, width)
            out[0], out[1], out[2] = out[0] + s10, out[1] + s11, out[2] + s12
            out = advanced(out, width)
            out[0], out[1], out[2] = out[0] + s20, out[1] + s21, out[2] + s22


@inlined
def sum_rows(
    rows: Rows, members: Members, shift: Pointer, tile: Pointer, products: Pointer
) -> tuple[Lanes, Lanes]:
    """Fill `shift` and the lower triangle of `products`. Gives the number of rows in use and their weight."""
    x, n, width = rows[0], rows[3], tile_width(rows)
    find_shift(rows, members, shift, tile)
    for i in range(width):
        for j in range(i // 3 * 3 + 3):
            products[i * width + j] = splat(0.0)
    # In C order the next four members follow these, and each tile fetches its part of them.
    upcoming, row_bytes = x[0] + (members[0] + WIDTH) * x[1], WIDTH * rows[4] * x[4]
    share = min(-(-row_bytes // (width // 3 * (width // 3 + 1) // 2)), _CACHE_LINE)
    count, weight = splat(0.0), splat(0.0)
    for begin in range(0, n, TILE_ROWS):
        end = min(begin + TILE_ROWS, n)
        tile_count, tile_weight = load_tile(rows, members, begin, end, shift, tile)
        count, weight = count + tile_count, weight + tile_weight
        _add_products(tile, end - begin, width, products, upcoming + begin * row_bytes, share)
    return count, weight
