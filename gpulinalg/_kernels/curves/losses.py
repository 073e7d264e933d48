"""What a row adds to a curve's cost, and its weight in a Gauss-Newton step. Each takes arrays and traced values alike.

Robust losses are SciPy's, and are minimised by iteratively reweighted least squares. For the Poisson likelihood that is
Fisher's scoring.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from ..._backend import Real, namespace

_LEAST_MEAN = 1e-150  # whose reciprocal is a weight that cannot overflow a sum


class Row(NamedTuple):
    cost: Real  # which falls with the fitted value by twice the weight times the residual
    weight: Real
    curvature: Real = None  # half of the cost's second derivative, for a robust loss


def squared(y: Real, fitted: Real, scale: Real) -> Row:
    return Row((y - fitted) * (y - fitted), 1.0)


def huber(y: Real, fitted: Real, scale: Real) -> Row:
    xp, size = namespace(fitted), abs(y - fitted)
    inner = xp.minimum(size, scale)
    return Row(inner * (2 * size - inner), scale / xp.maximum(size, scale), xp.astype(size <= scale, xp.float64))


def soft_l1(y: Real, fitted: Real, scale: Real) -> Row:
    root = namespace(fitted).sqrt(1 + ((y - fitted) / scale) ** 2)
    return Row(2 * (y - fitted) ** 2 / (1 + root), 1 / root, 1 / root**3)


def cauchy(y: Real, fitted: Real, scale: Real) -> Row:
    weight = 1 / (1 + (squares := ((y - fitted) / scale) ** 2))
    return Row(scale * scale * namespace(fitted).log1p(squares), weight, weight * (2 * weight - 1))


def poisson(y: Real, fitted: Real, scale: Real) -> Row:
    """The deviance. A negative mean has none."""
    xp = namespace(fitted)
    mean = xp.where(fitted < _LEAST_MEAN, _LEAST_MEAN, fitted)
    deviance = 2 * (fitted - y + y * xp.log(xp.where(y > 0, y / mean, 1.0)))
    return Row(xp.where(fitted >= 0, deviance, math.nan), 1 / mean)


Loss: TypeAlias = Callable[[Real, Real, Real], Row]
LossName: TypeAlias = Literal["squared", "huber", "soft_l1", "cauchy", "poisson"]
LOSSES: dict[str, Loss] = {each.__name__: each for each in (squared, huber, soft_l1, cauchy, poisson)}
ROBUST = "huber", "soft_l1", "cauchy"
