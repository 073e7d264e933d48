"""The definition of the demeaning kernel, on the host."""

import numpy as np

from ..._backend import Array, HostArray, namespace, to_host
from ..._backend.linalg import sum_rows
from .contract import SUM_NOISE, TOLERANCE, Descent, Levels, Runs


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
