"""The definition of the demeaning kernel, on the host."""

from collections.abc import Sequence

import numpy as np

from ..._backend import Array, HostArray, namespace, take, to_host
from ..._backend.linalg import sum_rows
from .contract import SUM_NOISE, TOLERANCE, Descent, Levels, Runs


def _starts_of_runs(*columns: HostArray) -> HostArray:
    return np.flatnonzero(np.r_[True, np.logical_or.reduce([column[1:] != column[:-1] for column in columns])])


def links(levels: Levels) -> tuple[Levels, HostArray]:
    index, weights, bounds = levels
    rows = np.arange(len(index)) if weights is None else np.flatnonzero(weights)
    rows = rows[np.argsort(index[rows, 0], stable=True)]
    index, weights = index[rows], np.ones(len(rows)) if weights is None else weights[rows]
    starts = _starts_of_runs(*index.T)
    index, weights, diagonal = index[starts], np.add.reduceat(weights, starts), np.zeros(bounds[-1])
    is_link = (np.bincount(index[:, 0]) > 1)[index[:, 0]]
    index, weights = index[is_link], weights[is_link]
    for column in index.T[1:] if len(index) else ():
        starts = _starts_of_runs(index[:, 0], column)
        runs, owners = np.add.reduceat(weights, starts), index[starts, 0]
        diagonal += np.bincount(column[starts], runs * (1 - runs / np.bincount(owners, runs)[owners]), bounds[-1])
    return Levels(index, weights, bounds), diagonal[bounds[1] :]


class LevelSums:
    def __init__(self, levels: Levels) -> None:
        self.levels = levels
        self.index: Array = levels.index  # this and the weights are where the effects are
        self.weights: Array | None = levels.weights

    def _add(
        self, total: HostArray, by: range, of: range, effects: HostArray, rows: slice, values: HostArray | None
    ) -> None:
        index, weights, bounds = self.levels.index[rows], self.levels.weights, self.levels.bounds
        terms = np.zeros((len(index), effects.shape[1]))
        if values is not None:
            terms[:, : values.shape[1]] = values
        for key in of:
            terms -= effects[index[:, key]]
        if weights is not None:
            terms = np.where(weights[rows, None] != 0, terms * weights[rows, None], 0.0)
        for key in by:
            np.add.at(total, index[:, key] - bounds[by.start], terms)

    def sums(
        self, by: range, of: range, effects: Array, runs: Runs, factor: Array | None = None, out: Array | None = None
    ) -> Array:
        """Times any `factor` for each level, and into any `out`."""
        span = self.levels.span(by)
        total = np.zeros((span.stop - span.start, effects.shape[1]))
        for rows, values in runs:
            self._add(total, by, of, to_host(effects), rows, None if values is None else to_host(values))
        result: HostArray = total if out is None else to_host(out)
        np.multiply(total, 1.0 if factor is None else to_host(factor)[:, None], out=result)
        return result

    def change_along(self, direction: Array, per_weight: Array) -> Array:
        """Of the later keys' sums, if their effects move so and the first key's follow. Those of `direction` are
        scratch. The rows must be `links`, and `per_weight` is 1 over the weight of each level of the first key.
        """
        keys, all_rows = self.index.shape[1], [(slice(None), None)]
        self.sums(range(1), range(1, keys), direction, all_rows, per_weight, direction[: self.levels.bounds[1], :])
        return self.sums(range(1, keys), range(keys), direction, all_rows)

    def subtract(self, parts: Sequence[Array], shift: Array, effects: Array | None, rows: slice) -> Array:
        """These rows of some matrices side by side, in float64, less a shift and any effects."""
        values = (parts[0] if len(parts) == 1 else namespace(shift).concat(list(parts), axis=1)) - shift
        if effects is not None:
            for key in range(self.index.shape[1]):
                values -= take(effects, self.index[rows, key])
        return values


def step(descent: Descent, change: Array | None) -> None:
    """`change` is the gradient's along the direction. The first step has none, and only starts the descent."""
    effects, gradient, direction, progress, preconditioner, amplification, typical = descent
    xp, before = namespace(effects), progress[0, :]
    is_active = before > 0
    if change is not None:
        curvature = -sum_rows(direction * change)
        length = xp.where(is_active, xp.where(curvature > 0, before / curvature, xp.nan), 0.0)
        effects += length * direction
        gradient += length * change
    scaled = gradient * preconditioner[:, None]
    after = sum_rows(gradient * scaled)
    if change is None:
        progress[1, :] = after
    progress[2, :] = SUM_NOISE**2 * (amplification @ (effects * effects) + xp.sum(amplification) * typical)
    is_done = after <= xp.maximum(TOLERANCE**2 * progress[1, :], progress[2, :])
    direction *= xp.where(is_active, after / before, 0.0)
    direction += scaled
    progress[0, :] = xp.where(is_done | (~is_active & (change is not None) & xp.isfinite(after)), 0.0, after)
