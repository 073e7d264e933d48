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
    take,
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
from .panel import Panel, links_of

_SAMPLE_ROWS = 255
# Exact arithmetic needs at most a step for each level, and rounding delays that a few times over.
_LEAST_STEPS, _STEPS_PER_LEVEL = 1000, 10
_FIRST_LOOK = 8  # at a GPU's progress, after this many steps and then each time that they double
# What the iteration may leave of the part of a column that it takes out. See TOLERANCE.
_ITERATION_NOISE = 1e-9
_LARGEST_GRADIENT_NOISE = 1e-8  # relative to the column; weights that are very unlike can give more
_CANCELLED = 1e-6  # a difference of sums of squares below this share of them is summed afresh


class Columns(NamedTuple):
    """[x | y], less a typical row, so that an offset costs no digits."""

    where: Placement  # of the work on them
    sources: tuple[Source, Source]
    shift: HostArray
    unit: HostArray  # powers of two: 1, unless the squares would be out of range

    @classmethod
    def of(cls, where: Placement, x: Source, y: Source, weights: HostArray | None) -> "Columns":
        used = range(x.shape[0]) if weights is None else np.flatnonzero(weights)
        rows = np.array(
            used[: _SAMPLE_ROWS if x.is_stored else None : 1 if x.is_stored else len(used) // _SAMPLE_ROWS + 1]
        )
        sample = to_host(where.xp.concat([where.put(each.take(rows, 0), where.xp.float64) for each in (x, y)], axis=1))
        shift, size = np.sort(sample, axis=0)[len(rows) // 2], abs(sample).max(axis=0)
        if not np.isfinite(size).all():
            raise UnusableValueError
        is_safe = (size > SAFE_SIZES[0]) & (size < SAFE_SIZES[1])
        return cls(where, (x, y), shift, np.where(is_safe, 1.0, to_host(power_of_two_near(size))))

    def part(self, which: int) -> slice:
        return slice(self.sources[0].shape[1], None) if which else slice(self.sources[0].shape[1])

    def shifted(self, which: int, rows: slice) -> Array:
        """Of x or y, in float64."""
        where, unit = self.where, self.unit[self.part(which)]
        values = where.put(self.sources[which][rows, :].read(), where.xp.float64) - where.put(
            self.shift[self.part(which)]
        )
        return values if (unit == 1).all() else values / where.put(unit)

    def runs(self) -> Iterator[tuple[slice, Array]]:
        n, is_gpu = self.sources[0].shape[0], self.where.on_gpu
        for rows in spans(n, n if is_gpu else block_entries(self.shift) // len(self.shift)):
            check_wanted()
            yield rows, self.where.xp.concat([self.shifted(0, rows), self.shifted(1, rows)], axis=1)


class Effects(NamedTuple):
    """Of `Columns`, in their units. The norms are on the host, weighted, and one for each column."""

    columns: Columns
    rows: LevelSums
    # (levels, m + 1). The last column is a random change that no row's sum of effects shows.
    table: Array
    centred: HostArray
    raw: HostArray
    left: HostArray  # without the effects; good to a few digits
    noise: HostArray  # what is left of a column that they explain
    has_converged: bool


def less_effects(values: Array, table: Array, index: Array) -> Array:
    """In place."""
    for key in range(index.shape[1]):
        values -= take(table, index[:, key])
    return values


def _squares(values: Array, weights: Array | None, rows: slice) -> Array:
    if weights is None:
        return sum_rows(values * values)
    return weights[rows] @ namespace(values).where(weights[rows, None] != 0, values * values, 0.0)


def _descend(panel: Panel, rows: LevelSums, table: Array, gradient: Array, per_weight: Array, typical: Array) -> Array:
    """Improves the table until this gradient of the later keys' effects is gone. Gives `Descent.progress`."""
    xp, (links, diagonal), split = namespace(table), links_of(panel), panel.levels.bounds[1]
    first, later, every = range(1), range(1, links.index.shape[1]), range(links.index.shape[1])
    sums, all_rows = demeaning.level_sums(links, table, table.shape[1]), [(slice(None), None)]
    preconditioner = np.where(diagonal > 0, 1 / diagonal, 0.0)
    by_level = from_host(np.stack([preconditioner, panel.totals[split:] ** 2 * preconditioner]), table)
    direction, change, progress = xp.zeros_like(table), xp.zeros_like(table), full((3, table.shape[1]), 0, table)
    descent = Descent(
        change[split:, :], gradient, direction[split:, :], progress, by_level[0, :], by_level[1, :], typical
    )
    demeaning.step(descent, None)
    for done in range(_LEAST_STEPS + _STEPS_PER_LEVEL * len(diagonal)):
        check_wanted()
        if (is_on_host(table) or (done >= _FIRST_LOOK and done.bit_count() == 1)) and not xp.any(progress[0, :] > 0):
            break
        sums.sums(first, later, direction, all_rows, per_weight, out=direction[:split, :])
        demeaning.step(descent, sums.sums(later, every, direction, all_rows))
    rows.sums(first, later, change, all_rows, per_weight, out=change[:split, :])
    table += change
    return progress


def _has_bad_value(columns: Columns, weights: Array | None) -> bool:
    xp = columns.where.xp
    return any(
        xp.any(~xp.all(xp.isfinite(values), axis=1) & (True if weights is None else weights[rows] != 0))
        for rows, values in columns.runs()
    )


def effects_of(columns: Columns, panel: Panel) -> Effects:
    where, m, (index, _, bounds), split = columns.where, len(columns.shift), panel.levels, panel.levels.bounds[1]
    xp, first, later, every = where.xp, range(1), range(1, index.shape[1]), range(index.shape[1])
    table, totals, weight = (
        xp.zeros((bounds[-1], m + 1), dtype=xp.float64),
        panel.totals[:split],
        panel.totals[:split].sum(),
    )
    rows, by_level = (
        demeaning.level_sums(panel.levels, table, m),
        where.put(np.stack([totals, np.where(totals > 0, 1 / totals, 0.0)])),
    )
    table[split:, m] = where.put(np.random.default_rng(0).normal(size=bounds[-1] - split))
    held, squares = (
        list(columns.runs()) if where.on_gpu else [],
        full((m + 1,), weight, table) * (xp.arange(m + 1) == m),
    )

    def measured() -> Iterator[tuple[slice, Array]]:
        for span, values in held or columns.runs():
            squares[:m] += _squares(values, rows.weights, span)
            yield span, values

    means = rows.sums(first, later, table, measured(), by_level[1, :], out=table[:split, :])
    found = [squares, by_level[0, :] @ means, by_level[0, :] @ (means * means)]
    if later:
        gradient = rows.sums(later, every, table, held or columns.runs())
        progress = _descend(panel, rows, table, xp.asarray(gradient, copy=True), by_level[1, :], squares / weight)
        found += [sum_rows(gradient * table[split:, :]), progress[0, :], progress[2, :]]
    total, linear, by_first, by_later, unsolved, noise = (*all_to_host(*found), *np.zeros((3, m + 1)))[:6]
    if not np.isfinite(total).all() and _has_bad_value(columns, rows.weights):
        raise UnusableValueError
    has_converged = (
        np.isfinite(total).all() and not unsolved.any() and (noise <= _LARGEST_GRADIENT_NOISE**2 * total).all()
    )
    total, mean, left, by_later = total[:m], linear[:m] / weight, (total - by_first - by_later)[:m], abs(by_later[:m])
    if (left < _CANCELLED * total).any():
        own = xp.asarray(table[:, :m], copy=True)
        runs = ((span, less_effects(values, own, rows.index[span, :])) for span, values in held or columns.runs())
        left = np.sum([to_host(_squares(values, rows.weights, span)) for span, values in runs], axis=0)
    centred = np.sqrt(np.maximum(total - weight * mean * mean, 0))
    raw = np.hypot(centred, weight**0.5 * (mean + columns.shift / columns.unit))
    error = FACTOR_NOISE * np.sqrt(total) + _ITERATION_NOISE * np.sqrt(by_later)
    return Effects(columns, rows, table, centred, raw, np.sqrt(left), error, bool(has_converged))
