"""The CPU twin of the kernel for column sums: a tile is converted, shifted and multiplied while it is in the cache."""

from functools import partial

import numpy as np

from ..._backend import HostArray, spans, to_host
from ..compiler import compiled
from .contract import ColumnSums, Rows

_TILE_ENTRIES, _LONGEST_SIDE = 2**18, 2**10
_TILE_BYTES, _HELD_COLUMNS = 2**18, 2**9  # which stay in the second-level cache, and nearly in the first
_MOST_NARROW, _LEAST_LONG = 24, 32  # columns of the table and of x, for our own products
_LINE = 8  # entries
_OWN_DTYPES = "bBf"  # any other is converted first, which saves a compile for each
_summing = partial(compiled, fastmath={"reassoc", "contract"})


@_summing
def _sum_narrow(
    tile: HostArray, shift: HostArray, root: HostArray, table: HostArray, held: HostArray, sums: HostArray
) -> None:
    """Four rows by two of the table's columns at a time, so both must be padded with zeros. BLAS would spend as long
    on packing a tile as on so few products. The last of the sums are the squares.
    """
    m, width = tile.shape[1], table.shape[1]
    a, b, c, d, squares = held[0], held[1], held[2], held[3], sums[width]
    for i in range(0, len(tile), 4):
        for step in range(4):
            row, out, factor = tile[min(i + step, len(tile) - 1)], held[step], root[i + step]
            for j in range(m):
                value = (row[j] - shift[j]) * factor if factor != 0 else 0.0
                out[j] = value
                squares[j] += value * value
        for t in range(0, width, 2):
            a0, b0, c0, d0 = table[i, t], table[i + 1, t], table[i + 2, t], table[i + 3, t]
            a1, b1, c1, d1 = table[i, t + 1], table[i + 1, t + 1], table[i + 2, t + 1], table[i + 3, t + 1]
            first, second = sums[t], sums[t + 1]
            for j in range(m):
                p, q, r, s = a[j], b[j], c[j], d[j]
                first[j] += a0 * p + b0 * q + c0 * r + d0 * s
                second[j] += a1 * p + b1 * q + c1 * r + d1 * s


@_summing
def _shift_rows(tile: HostArray, shift: HostArray, root: HostArray, squares: HostArray) -> None:
    for i in range(tile.shape[0]):
        row, factor = tile[i], root[i]
        for j in range(len(row)):
            value = (row[j] - shift[j]) * factor if factor != 0 else 0.0
            row[j] = value
            squares[j] += value * value


@_summing
def _shift_columns(columns: HostArray, shift: HostArray, root: HostArray, squares: HostArray) -> None:
    for j in range(columns.shape[0]):
        column, origin, total = columns[j], shift[j], 0.0
        for i in range(len(column)):
            value = (column[i] - origin) * root[i] if root[i] != 0 else 0.0
            column[i] = value
            total += value * value
        squares[j] += total


@_summing
def _close_gaps(tile: HostArray, table: HostArray, squares: HostArray, lost: HostArray) -> None:
    """In the columns whose squares show one, which are then summed again."""
    c, width = lost.shape[1] - 1, table.shape[1]
    for j in range(tile.shape[1]):
        if squares[j] == squares[j]:
            continue
        total = 0.0
        for i in range(tile.shape[0]):
            if tile[i, j] != tile[i, j]:
                tile[i, j], row = 0.0, table[i]
                for b in range(c):
                    sums, factor = lost[j, b], row[b]
                    for t in range(b, width):
                        sums[t] += factor * row[t]
                for t in range(width):
                    lost[j, c, t] += row[t] * row[t]
                lost[j, c, width] += 1
            total += tile[i, j] * tile[i, j]
        squares[j] = total


def _aligned_rows(count: int, length: int) -> HostArray:
    """Zeros. Rows start on lines of the cache, an odd number apart so that they do not compete for its sets."""
    pitch = (-(-length // _LINE) | 1) * _LINE
    memory = np.zeros(count * pitch + _LINE)
    return memory[-memory.ctypes.data // 8 % _LINE :][: count * pitch].reshape(count, pitch)


def _by_own_products(x: HostArray, shift: HostArray, rows: Rows) -> HostArray:
    (n, m), width = x.shape, rows.table.shape[1]
    dtype = x.dtype if x.dtype.char in _OWN_DTYPES and x.dtype.isnative else np.dtype(float)
    table, root, parts = np.zeros((n + 3, width + width % 2)), np.zeros(n + 3), []
    table[:n, :width], root[:n] = rows.table, 1.0 if rows.root is None else rows.root
    for columns in spans(m, -(-m // -(-m // _HELD_COLUMNS))):
        length, origin = columns.stop - columns.start, shift[columns].copy()
        height = _TILE_BYTES // (4 * length * dtype.itemsize) * 4
        tile, room = np.empty((min(height, n), length), dtype), _aligned_rows(table.shape[1] + 5, length)
        held, sums = room[:4], room[4:]
        for run in spans(n, height):
            np.copyto(own := tile[: run.stop - run.start], x[run, columns], "unsafe")
            _sum_narrow(own, origin, root[run.start :], table[run.start :], held, sums)
        parts.append(sums[[*range(width), -1], :length])
    return np.concatenate(parts, axis=1).T


def _by_blas(x: HostArray, shift: HostArray, rows: Rows, by_column: bool) -> ColumnSums:
    (n, m), table = x.shape, to_host(rows.table)
    root, width = np.ones(n) if rows.root is None else to_host(rows.root), table.shape[1]
    side = min(n if by_column else m, _LONGEST_SIDE)
    height, length = (side, _TILE_ENTRIES // side) if by_column else (_TILE_ENTRIES // side, side)
    memory, products, lost = np.empty(min(_TILE_ENTRIES, x.size)), np.zeros((width + 1, m)), None
    for columns in spans(m, length):
        origin, total = shift[columns].copy(), products[:, columns]
        for run in spans(n, height):
            piece = x[run, columns]
            tile, squares = (
                memory[: piece.size].reshape(piece.shape, order="F" if by_column else "C"),
                np.zeros(piece.shape[1]),
            )
            np.copyto(tile, piece, "unsafe")
            (_shift_columns if by_column else _shift_rows)(tile.T if by_column else tile, origin, root[run], squares)
            if rows.drop and np.isnan(squares).any():
                lost = np.zeros((m, rows.c + 1, width + 1)) if lost is None else lost
                _close_gaps(tile, table[run], squares, lost[columns])
            total[:-1] += table[run].T @ tile
            total[-1] += squares
    if lost is not None:
        lost[:, : rows.c, : rows.c] += np.triu(lost[:, : rows.c, : rows.c], 1).mT
    return ColumnSums(products.T, lost)


def column_sums(x: HostArray, shift: HostArray, rows: Rows) -> ColumnSums:
    by_column, may_have_gaps = abs(x.strides[0]) < abs(x.strides[1]), rows.drop and x.dtype.kind == "f"
    if by_column or may_have_gaps or rows.table.shape[1] > _MOST_NARROW or x.shape[1] < _LEAST_LONG:
        return _by_blas(x, shift, rows, by_column)
    return ColumnSums(_by_own_products(x, shift, rows))
