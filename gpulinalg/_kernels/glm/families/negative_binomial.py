"""Counts of variance `mean + alpha * mean**2`. No formula loses digits as alpha goes to zero."""

from ...._backend import Real, namespace
from ..special import digamma_remainder, log1p_remainder, log_factorial_remainder, stirling_remainder
from . import poisson
from .family import Fitting, Row, divergence

_DIFFERENCE = 1e-6  # of the distance over which a row's score changes


def _shrunk(y: Real, mean: Real, alpha: Real) -> tuple[Real, Real, Real]:
    """The residual over `1 + alpha * mean`; `1 + alpha * y` over the same; and the `log1p_remainder` of that ratio."""
    share = 1 / (1 + alpha * mean)
    residual, ratio = (y - mean) * share, (1 + alpha * y) * share
    return residual, ratio, log1p_remainder(alpha * residual, ratio)


def _row(at: Fitting) -> Row:
    y, _, alpha, mean, _ = at
    (residual, ratio, remainder), information = _shrunk(y, mean.value, alpha), mean.slope * mean.rate
    information = information * (1 / (1 + alpha * mean.value))
    cost = 2 * (divergence(y, residual, mean.value * ratio) + alpha * residual * residual * remainder) + 0 * mean.log
    return Row(cost, residual * mean.rate, information * ratio - residual * mean.rate_slope, information)


def saturated_by_alpha(y: Real, alpha: Real) -> Real:
    """The part of the saturated log-likelihood that depends on alpha."""
    growth = 1 + alpha * y
    return stirling_remainder(alpha / growth) - stirling_remainder(alpha) - 0.5 * namespace(y).log(growth)


def _saturated(y: Real, weight: Real, dispersion: Real, alpha: Real) -> Real:
    return weight / dispersion * (saturated_by_alpha(y, alpha) - log_factorial_remainder(y))


def _score_by_alpha(y: Real, mean: Real, alpha: Real) -> Real:
    (residual, _, remainder), share = _shrunk(y, mean, alpha), 1 / (1 + alpha * y)
    of_gammas = digamma_remainder(alpha) - share * share * digamma_remainder(alpha * share)
    return residual * residual * remainder - 0.5 * y * share + of_gammas


def terms_by_alpha(y: Real, mean: Real, alpha: Real) -> tuple[Real, Real, Real]:
    """The score, the observed information, and what the expected one would be if counts were normal."""
    score, step = _score_by_alpha(y, mean, alpha), _DIFFERENCE * (alpha + 1 / (1 + y + mean))
    return score, (score - _score_by_alpha(y, mean, alpha + step)) / step, 0.5 * (mean / (1 + alpha * mean)) ** 2


FAMILY = poisson.FAMILY._replace(row=_row, canonical="", not_concave=("identity",), saturated=_saturated)
