"""Reading the rows of four problems at once into sums of products, for the CPU twins.

A `Rows` is (x, y, weights, n, p, k, centre, drop). Rows pass through a tile whose columns are
[x | y | 1] - shift, times the root of the weight, padded with zeros to four or a multiple of three. The column of
ones is there only with centring.
"""

import math
from typing import TypeAlias

from .block import Block
from .compiler import inlined
from .lane_views import Members, View, load, load_column, view_of
from .lanes import WIDTH, Lanes, Pointer, advanced, any_lane, pointer_at, prefetch, splat, sqrt, where

Rows: TypeAlias = tuple[View, View, View, int, int, int, bool, bool]

TILE_ROWS = 32  # a tile then stays in the first-level cache up to about 30 columns
_CACHE_LINE = 64


def rows_of(block: Block, centre: bool, drop: bool) -> Rows:
    x, y, weights = block
    return view_of(x), view_of(y), view_of(weights), x.shape[1], x.shape[2], y.shape[2], centre, drop


def scratch_lanes(block: Block, vectors: int) -> int:
    """Room for a tile, a matrix of products, and this many vectors."""
    width = block.width + 3
    return TILE_ROWS + width * (TILE_ROWS + width + vectors)


@inlined
def tile_width(rows: Rows) -> int:
    columns = rows[4] + rows[5] + rows[6]
    return 4 if columns <= 4 else (columns + 2) // 3 * 3


@inlined
def column(tile: Pointer, j: int) -> Pointer:
    return advanced(tile, j * TILE_ROWS)


@inlined
def find_shift(rows: Rows, members: Members, shift: Pointer, spare: Pointer) -> None:
    """Each member's first row in use. It is as near the mean as any row, and needs no pass over the data."""
    x, y, weights, n, p, k, centre, drop = rows
    for j in range(p + k):
        shift[j] = splat(0.0)
    searching = splat(1.0) > 0
    for i in range(n if centre else 0):
        weight = load(weights, members, i, 0) if weights[0] else splat(1.0)
        whole = weight == weight
        for j in range(p + k):
            spare[j] = value = load(x, members, i, j) if j < p else load(y, members, i, j - p)
            whole &= value == value
        found = searching & (weight != 0) & whole if drop else searching & (weight != 0)
        for j in range(p + k):
            # An infinite shift would turn its own row into NaN, and so into a gap.
            shift[j] = where(found & (abs(spare[j]) < math.inf), spare[j], shift[j])
        searching &= ~found
        if not any_lane(searching):
            break


@inlined
def _weigh_tile(rows: Rows, members: Members, begin: int, end: int, tile: Pointer) -> tuple[Lanes, Lanes]:
    _, _, weights, _, p, k, centre, drop = rows
    given = column(tile, -1)
    count, total = splat(0.0), splat(0.0)
    if weights[0]:
        load_column(weights, members, begin, end, 0, splat(0.0), given)
    for i in range(end - begin):
        weight = given[i] if weights[0] else splat(1.0)
        if drop:
            probe = abs(weight)  # NaN if any term is, and never from infinities, which cannot cancel
            for j in range(p + k):
                probe += abs(column(tile, j)[i])
            weight = where(probe == probe, weight, 0.0)
        count, total = count + where(weight != 0, 1.0, 0.0), total + weight
        factor, used = sqrt(weight) if weights[0] else weight, weight != 0
        for j in range(p + k):
            column(tile, j)[i] = where(used, column(tile, j)[i] * factor, 0.0)
        if centre:
            column(tile, p + k)[i] = factor
    return count, total


@inlined
def load_tile(rows: Rows, members: Members, begin: int, end: int, shift: Pointer, tile: Pointer) -> tuple[Lanes, Lanes]:
    """Gives the number of rows in use and their weight."""
    x, y, weights, _, p, k, centre, drop = rows
    for j in range(p):
        load_column(x, members, begin, end, j, shift[j], column(tile, j))
    for j in range(k):
        load_column(y, members, begin, end, j, shift[p + j], column(tile, p + j))
    if y[2] > _CACHE_LINE:  # the members are columns of y, and the processor cannot foresee such strides
        for i in range(begin, end):
            prefetch(y[0] + (members[0] + 2 * WIDTH) * y[1] + i * y[2])
    if drop or weights[0]:
        return _weigh_tile(rows, members, begin, end, tile)
    if centre:
        for i in range(end - begin):
            column(tile, p + k)[i] = splat(1.0)
    return splat(end - begin), splat(end - begin)


@inlined
def _add_products_of_four(tile: Pointer, height: int, products: Pointer, upcoming: int, share: int) -> None:
    s00 = s10 = s11 = s20 = s21 = s22 = s30 = s31 = s32 = s33 = splat(0.0)
    for i in range(height):
        prefetch(upcoming + i * share)
        prefetch(upcoming + i * share + _CACHE_LINE)
        a0, a1, a2, a3 = tile[i], column(tile, 1)[i], column(tile, 2)[i], column(tile, 3)[i]
        s00, s10, s11, s20, s21 = s00 + a0 * a0, s10 + a1 * a0, s11 + a1 * a1, s20 + a2 * a0, s21 + a2 * a1
        s22, s30, s31, s32, s33 = s22 + a2 * a2, s30 + a3 * a0, s31 + a3 * a1, s32 + a3 * a2, s33 + a3 * a3
    products[0] += s00
    products[4], products[5] = products[4] + s10, products[5] + s11
    _add_three(advanced(products, 8), s20, s21, s22)
    _add_three(advanced(products, 12), s30, s31, s32)
    products[15] += s33


@inlined
def _add_three(out: Pointer, a: Lanes, b: Lanes, c: Lanes) -> None:
    out[0], out[1], out[2] = out[0] + a, out[1] + b, out[2] + c


@inlined
def _add_products(tile: Pointer, height: int, width: int, products: Pointer, upcoming: int, share: int) -> None:
    """Add to the 3 x 3 blocks on and below the diagonal, each summed in registers."""
    for i in range(0, width, 3):
        for j in range(0, i + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = splat(0.0)
            left, right = column(tile, i), column(tile, j)
            for r in range(height):
                prefetch(upcoming)
                upcoming += share
                b0, b1, b2 = right[r], column(right, 1)[r], column(right, 2)[r]
                a = left[r]
                s00, s01, s02 = s00 + a * b0, s01 + a * b1, s02 + a * b2
                a = column(left, 1)[r]
                s10, s11, s12 = s10 + a * b0, s11 + a * b1, s12 + a * b2
                a = column(left, 2)[r]
                s20, s21, s22 = s20 + a * b0, s21 + a * b1, s22 + a * b2
            _add_three(advanced(products, i * width + j), s00, s01, s02)
            _add_three(advanced(products, (i + 1) * width + j), s10, s11, s12)
            _add_three(advanced(products, (i + 2) * width + j), s20, s21, s22)


@inlined
def carve(scratch: int, rows: Rows) -> tuple[Pointer, Pointer, Pointer]:
    """The tile, the matrix of products, and the first of the vectors. A spare column precedes the tile."""
    tile, width = column(pointer_at(scratch), 1), tile_width(rows)
    products = column(tile, width)
    return tile, products, advanced(products, width * width)


@inlined
def sum_rows(rows: Rows, members: Members, shift: Pointer, tile: Pointer, products: Pointer) -> tuple[Lanes, Lanes]:
    """Fill `shift` and the lower triangle of `products`. Gives the number of rows in use and their weight."""
    x, n, width = rows[0], rows[3], tile_width(rows)
    find_shift(rows, members, shift, products)
    for i in range(width * width):
        products[i] = splat(0.0)
    # In C order the next four members follow these. The products ask for `share` bytes of them at each step,
    # so that arithmetic hides the memory's latency.
    row_bytes, blocks = WIDTH * rows[4] * x[4], width // 3 * (width // 3 + 1) // 2
    share = row_bytes if width == 4 else min(int(row_bytes / blocks) + 1, _CACHE_LINE)
    count, weight = splat(0.0), splat(0.0)
    for begin in range(0, n, TILE_ROWS):
        end = min(begin + TILE_ROWS, n)
        tile_count, tile_weight = load_tile(rows, members, begin, end, shift, tile)
        count, weight = count + tile_count, weight + tile_weight
        upcoming = x[0] + (members[0] + WIDTH) * x[1] + begin * row_bytes
        if width == 4:
            _add_products_of_four(tile, end - begin, products, upcoming, share)
        else:
            _add_products(tile, end - begin, width, products, upcoming, share)
    return count, weight
