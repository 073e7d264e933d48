"""What a row adds to a curve's cost, and to a Gauss-Newton step. Each takes arrays and traced values alike.

Robust losses are SciPy's, and are minimised by iteratively reweighted least squares. For the Poisson likelihood that is
Fisher's scoring.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from ..._backend import Real, namespace

# A weighted residual is kept within this many of its usual sizes, or its rounding in QR would swamp the others.
# Its row then gets a little more weight for the same gradient.
_FARTHEST = 1e6
_LEAST_MEAN, _LEAST_MEAN_OF_NO_COUNT = 1e-300, 1e-12  # whose reciprocals cannot overflow a step


class Row(NamedTuple):
    """The cost falls with the fitted value by `2 * weight * residual * unit`."""

    cost: Real
    weight: Real
    residual: Real
    spread: Real  # its share of the noise's squares, which no outlier inflates
    unit: Real = 1.0  # that the derivatives are multiplied by
    curvature: Real = None  # half of the cost's second derivative, for a robust loss


def squared(y: Real, fitted: Real, scale: Real) -> Row:
    residual = y - fitted
    return Row(residual * residual, 1.0, residual, residual * residual)


def _robust(cost: Real, weight: Real, residual: Real, curvature: Real) -> Row:
    score, weight = weight * residual, namespace(weight).where(weight * _FARTHEST**2 > 1, weight, _FARTHEST**-2)
    return Row(cost, weight, score / weight, score * score, curvature=curvature)


def huber(y: Real, fitted: Real, scale: Real) -> Row:
    xp, size = namespace(fitted), abs(y - fitted)
    inner, is_inlier = xp.minimum(size, scale), xp.astype(size <= scale, xp.float64)
    return _robust(inner * (2 * size - inner), scale / xp.maximum(size, scale), y - fitted, is_inlier)


def soft_l1(y: Real, fitted: Real, scale: Real) -> Row:
    weight = 1 / namespace(fitted).sqrt(1 + ((y - fitted) / scale) ** 2)
    return _robust(2 * (y - fitted) ** 2 * weight / (1 + weight), weight, y - fitted, weight**3)


def cauchy(y: Real, fitted: Real, scale: Real) -> Row:
    weight = 1 / (1 + (squares := ((y - fitted) / scale) ** 2))
    cost, score = scale * scale * namespace(fitted).log1p(squares), weight * (y - fitted)
    return Row(cost, weight, y - fitted, score * score, curvature=weight * (2 * weight - 1))


def poisson(y: Real, fitted: Real, scale: Real) -> Row:
    """The deviance, of which a negative mean has none. Its rows are relative to their means, which may be tiny."""
    xp = namespace(fitted)
    mean = xp.where(fitted < _LEAST_MEAN, _LEAST_MEAN, fitted)
    deviance = xp.where(fitted >= 0, 2 * (fitted - y + y * xp.log(xp.where(y > 0, y / mean, 1.0))), math.nan)
    mean = xp.where((y == 0) & (mean < _LEAST_MEAN_OF_NO_COUNT), _LEAST_MEAN_OF_NO_COUNT, mean)
    weight = xp.maximum(mean, y * _FARTHEST**-2)
    return Row(deviance, weight, (y - mean) / weight, xp.abs(deviance), 1 / mean)


Loss: TypeAlias = Callable[[Real, Real, Real], Row]
LossName: TypeAlias = Literal["squared", "huber", "soft_l1", "cauchy", "poisson"]
LOSSES: dict[str, Loss] = {each.__name__: each for each in (squared, huber, soft_l1, cauchy, poisson)}
ROBUST = "huber", "soft_l1", "cauchy"
