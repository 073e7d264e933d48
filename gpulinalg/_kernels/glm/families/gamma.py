"""Positive amounts whose spread is in proportion to their mean."""

from ...._backend import Real, namespace
from ..special import log1p_remainder, log_factorial_remainder
from .family import Family, Fitting, Row


def _row(at: Fitting) -> Row:
    mean = at.mean
    ratio, relative, information = at.y / mean.value, (at.y - mean.value) / mean.value, mean.rate * mean.rate
    cost = 2 * relative * relative * log1p_remainder(relative, ratio)
    return Row(cost, relative * mean.rate, information * ratio - relative * mean.rate_slope, information)


def _saturated(y: Real, weight: Real, dispersion: Real, _: Real) -> Real:
    shape = weight / dispersion
    return namespace(y).log(shape / y) - log_factorial_remainder(shape)


FAMILY = Family(
    _row,
    ("inverse", "log", "identity"),
    canonical="inverse",
    not_concave=("identity",),
    contains=lambda y: y > 0,
    range_in_words="positive; for amounts that may be zero, use 'poisson' with dispersion='pearson'",
    saturated=_saturated,
    has_dispersion=True,
)
