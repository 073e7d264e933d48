"""The CPU twin of the kernel for column sums: a tile is converted, shifted and multiplied while it is in the cache."""

from functools import partial

import numpy as np

from ..._backend import HostArray, spans, to_host
from ..compiler import compiled
from .contract import ColumnSums, Rows

_TILE_ENTRIES, _LONGEST_SIDE = 2**16, 2**10
_ENTRIES_PER_TARGET = 2**9  # with many, a tile must be longer to repay adding its products
_summing = partial(compiled, fastmath={"reassoc", "contract"})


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


def column_sums(x: HostArray, shift: HostArray, rows: Rows) -> ColumnSums:
    (n, m), table, by_column = x.shape, to_host(rows.table), abs(x.strides[0]) < abs(x.strides[1])
    root, width = np.ones(n) if rows.root is None else to_host(rows.root), table.shape[1]
    entries = max(_TILE_ENTRIES, min(_ENTRIES_PER_TARGET * width, 8 * _TILE_ENTRIES))
    side = min(n if by_column else m, _LONGEST_SIDE)
    height, length = (side, entries // side) if by_column else (entries // side, side)
    memory, products, lost = np.empty(entries), np.zeros((width + 1, m)), None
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
