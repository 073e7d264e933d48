"""The losses of `rlm`, as families whose nuisance is the residuals' scale.

Their curvature is the weight of iteratively reweighted least squares, whose steps always descend, and so need no cost.
"""

from collections.abc import Callable
from functools import partial

from ...._backend import Real, namespace
from .family import Family, Fitting, Row

_HUBER, _BISQUARE = 1.345, 4.685  # in scales. Each loses 5% of the efficiency of least squares on normal noise.


def huber(size: Real, scale: Real) -> tuple[Real, Real]:
    """The weight of a residual of this size, and the slope of its score."""
    xp, is_inlier = namespace(size), size <= _HUBER * scale
    return xp.where(is_inlier, 1.0, _HUBER * scale / size), xp.astype(is_inlier, xp.float64)


def bisquare(size: Real, scale: Real) -> tuple[Real, Real]:
    share = (size * (1 / (_BISQUARE * scale))) ** 2
    rest = namespace(size).where(share >= 1, 0.0, 1 - share)
    return rest * rest, rest * (5 * rest - 4)


def size_of(residual: Real, weight: Real) -> Real:
    return abs(residual) * namespace(residual).sqrt(weight)


def _row(loss: Callable[[Real, Real], tuple[Real, Real]], at: Fitting) -> Row:
    residual = at.y - at.mean.value
    weight, slope = loss(size_of(residual, at.weight), at.nuisance)
    return Row(0.0, weight * residual, weight, 1.0, slope)


LOSSES = {"huber": huber, "bisquare": bisquare}
FAMILIES = {name: Family(partial(_row, loss), has_dispersion=True) for name, loss in LOSSES.items()}
