"""The fixed effects of each column of [x | y].

The first key's follow from the others' in one pass, so they are eliminated. Conjugate gradients solve for the rest.
Where alternating projections need steps by the square of a chain's length, they need about its length.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._backend import (
    Array,
    HostArray,
    all_to_host,
    block_entries,
    from_host,
    full,
    is_on_host,
    namespace,
    spans,
    to_host,
)
from ..._backend.errors import UnusableValueError
from ..._backend.interrupts import check_wanted
from ..._backend.linalg import power_of_two_near, sum_rows
from ..._backend.noise import FACTOR_NOISE, SAFE_SIZES
from ..._backend.placement import Placement
from ..._kernels import demeaning
from ..._kernels.demeaning import Descent, LevelSums
from ..._sources import Source
from .panel import Panel

_SAMPLE_ROWS = 255
# Exact arithmetic needs at most a step for each level, and rounding delays that a few times over.
_LEAST_STEPS, _STEPS_PER_LEVEL = 1000, 10
_FIRST_LOOK = 8  # at a GPU's progress, after this many steps and then each time that they double
# What the iteration may leave of the part of a column that it takes out. See TOLERANCE. Light rows may be all that
# ties heavy ones, so beyond this ratio of weights it grows with the ratio's root, up to what counts as a failure.
_ITERATION_NOISE, _HARMLESS_RATIO, _LARGEST_ITERATION_NOISE = 1e-9, 1e4, 1e-3
_LARGEST_GRADIENT_NOISE = 1e-8  # relative to the column; weights that are very unlike can give more
_CANCELLED = 1e-6  # a difference of sums of squares below this share of them is summed afresh


class Columns(NamedTuple):
    """[x | y], less a typical row, so that an offset costs no digits."""

    where: Placement  # of the work on them
    sources: tuple[Source, ...]
    levels: LevelSums
    shift: HostArray  # in those units
    unit: HostArray  # powers of two: 1, unless the squares would be out of range
    held: Array | None  # on a GPU, all rows

    @classmethod
    def of(cls, where: Placement, x: Source, y: Source, panel: Panel) -> "Columns":
        """The rows that the panel left out as singletons are checked here, since no sum will show them."""
        xp, n, levels = where.xp, x.shape[0], panel.levels
        sources = tuple(Source(each.in_memory(where, xp.float64)) if where.on_gpu else each for each in (x, y))
        rows = (
            np.arange(min(n, _SAMPLE_ROWS)) if levels.weights is None else np.flatnonzero(levels.weights)[:_SAMPLE_ROWS]
        )
        wanted = where.put(np.r_[rows, panel.singletons])
        sample = to_host(xp.concat([where.put(each.take(wanted, 0), xp.float64) for each in sources], axis=1))
        if not np.isfinite(sample).all():
            raise UnusableValueError
        sample = sample[: len(rows)]
        shift, size = np.sort(sample, axis=0)[len(rows) // 2], abs(sample).max(axis=0)
        sums = demeaning.level_sums(levels, xp.empty((0,)), len(shift))
        return cls(where, sources, sums, shift, np.ones_like(shift), None).in_units_for(size)

    def in_units_for(self, sizes: HostArray) -> "Columns":
        """For values of these sizes, in the present units."""
        factor = np.where((sizes > SAFE_SIZES[0]) & (sizes < SAFE_SIZES[1]), 1.0, to_host(power_of_two_near(sizes)))
        columns = self._replace(shift=self.shift / factor, unit=self.unit * factor, held=None)
        return (
            columns._replace(held=columns.less(None, slice(0, self.sources[0].shape[0])))
            if self.where.on_gpu
            else columns
        )

    def less(self, effects: Array | None, rows: slice) -> Array:
        """Some rows in float64, less any effects, (levels, m)."""
        where = self.where
        if effects is None and self.held is not None:
            return self.held
        parts = [where.put(each[rows, :].read(), where.xp.float64) for each in self.sources]
        if (self.unit != 1).any():
            parts = [where.xp.concat(parts, axis=1) / where.put(self.unit)]
        return self.levels.subtract(parts, where.put(self.shift), effects, rows)

    def runs(self, effects: Array | None = None) -> Iterator[tuple[slice, Array]]:
        n = self.sources[0].shape[0]
        for rows in spans(n, n if self.where.on_gpu else block_entries(self.shift) // len(self.shift)):
            check_wanted()
            yield rows, self.less(effects, rows)


class Effects(NamedTuple):
    """Of `Columns`, in their units. The norms are on the host, weighted, and one for each column."""

    columns: Columns
    table: Array  # (levels, m), in C order
    free: HostArray  # (levels,): a random change that no row's sum of effects shows
    centred: HostArray
    raw: HostArray
    left: HostArray  # without the effects; good to a few digits
    noise: HostArray  # what is left of a column that they explain
    has_converged: bool


def _squares(values: Array, weights: Array | None, rows: slice) -> Array:
    if weights is None:
        return sum_rows(values * values)
    return weights[rows] @ namespace(values).where(weights[rows, None] != 0, values * values, 0.0)


def _descend(panel: Panel, table: Array, gradient: Array, per_weight: Array, typical: Array) -> Array:
    """Moves the later keys' effects until this gradient of them is gone. Gives `Descent.progress`."""
    xp, (links, diagonal), split = namespace(table), demeaning.links(panel.levels), panel.levels.bounds[1]
    ties, preconditioner = demeaning.level_sums(links, table, table.shape[1]), np.where(diagonal > 0, 1 / diagonal, 0.0)
    by_level = from_host(np.stack([preconditioner, panel.totals[split:] ** 2 * preconditioner]), table)
    moves, progress = xp.zeros_like(table), full((3, table.shape[1]), 0, table)
    descent = Descent(table[split:, :], gradient, moves[split:, :], progress, by_level[0, :], by_level[1, :], typical)
    demeaning.step(descent, None)
    for done in range(_LEAST_STEPS + _STEPS_PER_LEVEL * len(diagonal)):
        check_wanted()
        if (is_on_host(table) or (done >= _FIRST_LOOK and done.bit_count() == 1)) and not xp.any(progress[0, :] > 0):
            break
        demeaning.step(descent, ties.change_along(moves, per_weight))
    return progress


def _sizes(columns: Columns) -> HostArray:
    """One pass: each column's largest value in the rows in use."""
    xp, weights, sizes = columns.where.xp, columns.levels.weights, np.zeros(len(columns.shift))
    for rows, values in columns.runs():
        used = values if weights is None else xp.where(weights[rows, None] != 0, values, 0.0)
        sizes = np.maximum(sizes, to_host(xp.max(xp.abs(used), axis=0)))
    if not np.isfinite(sizes).all():
        raise UnusableValueError
    return sizes


def _growth(weights: HostArray | None) -> float:
    """Of the iteration's noise."""
    ratio = 1.0 if weights is None else weights.max() / weights.min(where=weights > 0, initial=np.inf)
    return float(max(ratio / _HARMLESS_RATIO, 1.0) ** 0.5)


def _solved(columns: Columns, panel: Panel) -> tuple[Array, list[HostArray]]:
    """The table, with a last column for the free change. Then for each column: its sum and sum of squares; the squares
    that the first key explains, and the later ones; and the squared gradient that is left, with its noise. Last,
    on the host like those, the free change.
    """
    where, rows, m, (index, _, bounds) = columns.where, columns.levels, len(columns.shift), panel.levels
    xp, first, later, split = where.xp, range(1), range(1, index.shape[1]), bounds[1]
    own, table = panel.totals[:split], xp.zeros((bounds[-1], m + 1), dtype=xp.float64)
    by_level = where.put(np.stack([own, np.where(own > 0, 1 / own, 0.0)]))
    totals, per_weight = by_level[0, :], by_level[1, :]
    squares = where.put(np.r_[np.zeros(m), panel.weight])

    def measured() -> Iterator[tuple[slice, Array]]:
        for span, values in columns.runs():
            squares[:m] += _squares(values, rows.weights, span)
            yield span, values

    if later:  # the last column has no values, so all that the descent leaves of this start is free
        table[split:, m] = where.put(np.random.default_rng(0).normal(size=bounds[-1] - split))
    means = rows.sums(first, later, table, measured(), per_weight, table[:split, :])
    found = [totals @ means, squares, totals @ (means * means)]
    if not later:
        return table, [*all_to_host(*found), *np.zeros((3, m + 1)), np.zeros(split)]
    gradient = rows.sums(later, range(index.shape[1]), table, columns.runs())
    progress = _descend(panel, table, xp.asarray(gradient, copy=True), per_weight, squares / panel.weight)
    table[:split, m] = 0.0
    table[:split, :] += rows.sums(first, later, table, [(slice(None), None)], per_weight)
    return table, all_to_host(
        *found, sum_rows(gradient * table[split:, :]), progress[0, :], progress[2, :], table[:, m]
    )


def effects_of(columns: Columns, panel: Panel) -> Effects:
    table, (linear, total, by_first, by_later, unsolved, noise, free) = _solved(columns, panel)
    if not ((total > SAFE_SIZES[0] ** 4) & (total < SAFE_SIZES[1] ** 4)).all():  # which the first rows did not show
        scaled = columns.in_units_for(_sizes(columns))
        if (scaled.unit != columns.unit).any():
            return effects_of(scaled, panel)
    growth = _growth(panel.levels.weights) if len(panel.levels.bounds) > 2 else 1.0
    is_sure = (unsolved == 0) & (noise <= _LARGEST_GRADIENT_NOISE**2 * total) & (total < np.inf)
    is_sure &= _ITERATION_NOISE * growth <= _LARGEST_ITERATION_NOISE
    mean, left, total, by_later = (
        each[:-1] for each in (linear / panel.weight, total - by_first - by_later, total, by_later)
    )
    table = columns.where.xp.asarray(table[:, :-1], copy=True)
    if (left < _CANCELLED * total).any():
        left = np.sum(
            [to_host(_squares(values, columns.levels.weights, span)) for span, values in columns.runs(table)], axis=0
        )
    centred = np.sqrt(np.maximum(total - panel.weight * mean * mean, 0))
    raw = np.hypot(centred, panel.weight**0.5 * (mean + columns.shift))
    error = FACTOR_NOISE * np.sqrt(total) + _ITERATION_NOISE * growth * np.sqrt(abs(by_later))
    return Effects(columns, table, free / growth, centred, raw, np.sqrt(left), error, bool(is_sure.all()))
