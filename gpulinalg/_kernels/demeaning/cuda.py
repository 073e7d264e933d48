"""The CUDA twin of the demeaning kernel. Rows are sorted by level once, so that sums need no atomics and repeat."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..._backend import Array, from_host
from ..launch import Kernel, dense, launch_teams, room, strided
from ..ordering import order_of
from . import portable
from .contract import SUM_NOISE, TOLERANCE, Descent, Levels, Runs

_SOURCE = Path(__file__).with_name("demeaning.cu")
KERNELS = [Kernel(_SOURCE, name) for name in ("sum_pieces", "sum_levels", "subtract_effects", "take_step")]
_PIECES, _LEVELS, _SUBTRACT, _STEP = KERNELS
_LEAST_PIECE_ROWS, _STEP_THREADS = 64, 256


class LevelSums(portable.LevelSums):
    """A thread sums a piece of a level, and another its pieces, so a level of n rows has about sqrt(n) of them."""

    def __init__(self, levels: Levels, like: Array) -> None:
        entries = levels.index.ravel()
        counts = np.bincount(entries, minlength=levels.bounds[-1])
        self.levels, self.index = levels, from_host(levels.index, like)
        self.weights = None if levels.weights is None else from_host(levels.weights, like)
        lengths = np.maximum(np.sqrt(counts).astype(int), _LEAST_PIECE_ROWS)
        pieces = -(-counts // lengths)
        self._first_pieces, owners = np.r_[0, np.cumsum(pieces)], np.repeat(np.arange(len(counts)), pieces)
        starts = (np.cumsum(counts) - counts)[owners] + (np.arange(len(owners)) - self._first_pieces[owners]) * lengths[
            owners
        ]
        order = order_of(entries, np.r_[0, counts])
        self._tables = from_host(np.r_[self._first_pieces, starts, len(entries), order], like)
        self._order = self._tables[self._tables.shape[0] - len(entries) :]

    def sums(
        self, by: range, of: range, effects: Array, runs: Runs, factor: Array | None = None, out: Array | None = None
    ) -> Array:
        ((_, values),), span, m, split = runs, self.levels.span(by), effects.shape[1], len(self._first_pieces)
        first, stop = int(self._first_pieces[span.start]), int(self._first_pieces[span.stop])
        (by_piece,), count = room(effects, (max(stop - first, 1), m)), span.stop - span.start
        result = room(effects, (count, m))[0] if out is None else out
        rows = (
            self._order,
            self.index,
            self.index.shape[1],
            self.weights,
            *dense(values),
            0 if values is None else values.shape[1],
        )
        arguments = [stop - first, m, self._tables[split + first :], *rows, effects, of.start, of.stop, by_piece]
        launch_teams(_PIECES, arguments, by_piece.shape[0] * m)
        launch_teams(_LEVELS, [count, m, self._tables[span.start :], by_piece, factor, result], count * m)
        return result

    def subtract(self, parts: Sequence[Array], shift: Array, effects: Array | None, rows: slice) -> Array:
        """Of one matrix or two."""
        index, m = self.index[rows, :], shift.shape[0]
        (out,), given = (
            room(shift, (index.shape[0], m)),
            [*strided(parts[0], 2), *strided(parts[-1], 2), parts[0].shape[1]],
        )
        launch_teams(_SUBTRACT, [*out.shape, *given, shift, index, index.shape[1], effects, out], index.shape[0] * m)
        return out


def step(descent: Descent, change: Array | None) -> None:
    levels, m = descent.effects.shape
    launch_teams(_STEP, [levels, m, TOLERANCE, SUM_NOISE, change, *descent], m, _STEP_THREADS)
