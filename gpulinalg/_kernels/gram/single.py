"""When products may be summed in float32.

A run of `SINGLE_RUN_ROWS` varied terms sums to about one rounding, because their errors cancel. They do not cancel if
terms repeat, as those of dummies and counts do, or if one term is so large that the sum swallows the others.
"""

from typing import NamedTuple

from ..._backend import Array, as_float64, namespace
from ..._backend.noise import SINGLE
from ..block import Block
from .contract import SINGLE_RUN_ROWS, Scatter
from .portable import sample_of

# Values within this share of their spread round alike when they are added to a run's sum.
_ALIKE = 1e-4
# A column repeats if more than one in _RARE of its sample is alike to _MANY others.
_MANY, _RARE = 4, 16
# A run whose squares are this many times the sample's holds what the sample missed. The excess is charged the worst
# error there is: a quarter of a rounding for each row.
_UNFORESEEN, _WORST_ROUNDINGS = 4, SINGLE_RUN_ROWS / 4


def _mean_squares(values: Array) -> Array:
    return namespace(values).sum(values * values, axis=0) / values.shape[0]


def repeats(values: Array) -> bool:
    """Whether any column of a float64 sample, (rows, columns) and centred, does. Zeros add up exactly."""
    xp, ordered = namespace(values), namespace(values).sort(values, axis=0, stable=False)
    low, high = ordered[: max(values.shape[0] - _MANY, 0), :], ordered[_MANY:, :]
    alike = (high - low < _ALIKE * xp.sqrt(_mean_squares(values))) & (low != 0)
    return bool(xp.any(xp.count_nonzero(alike, axis=0) * _RARE > values.shape[0]))


class Forecast(NamedTuple):
    """For one member that may be summed in float32."""

    most_squares: Array  # (m,), to expect of a run of [x | y] - shift

    def for_longer_runs(self, factor: float) -> "Forecast":
        return Forecast(self.most_squares * factor)

    def excess(self, run_squares: Array) -> Array:
        """Of the leading columns, for one run or, along a first axis, for many."""
        return namespace(run_squares).maximum(run_squares - self.most_squares[: run_squares.shape[-1]], 0.0)

    def charged(self, scatter: Scatter, excess: Array) -> Scatter:
        scatter.rounding[0, : excess.shape[0]] += SINGLE.eps * _WORST_ROUNDINGS * excess
        return scatter


def forecast(block: Block, shift: Array) -> Forecast | None:
    """None if it needs float64."""
    xp, sample = namespace(shift), sample_of(block)
    values = sample.zero_unused(as_float64(xp.concat([sample.x, sample.y], axis=2)) - shift[:, None, :])[0, ...]
    if sample.weights is not None:
        values = values * xp.sqrt(sample.weights).T
    return None if repeats(values) else Forecast(_UNFORESEEN * SINGLE_RUN_ROWS * _mean_squares(values))
