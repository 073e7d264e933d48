"""Counts whose variance is their mean."""

from ...._backend import namespace
from ..special import log_factorial_remainder
from .family import Family, Fitting, Row, side_of_count, start_of_count


def _row(at: Fitting) -> Row:
    xp, y, mean = namespace(at.y), at.y, at.mean
    residual, information = y - mean.value, mean.slope * mean.rate
    cost = 2 * (y * xp.where(y > 0, xp.log(y / mean.value), mean.log) - residual)
    return Row(cost, residual * mean.rate, information - residual * mean.rate_slope, information)


FAMILY = Family(
    _row,
    ("log", "identity"),
    canonical="log",
    start=start_of_count,
    contains=lambda y: y >= 0,
    range_in_words="not negative",
    side=side_of_count,
    saturated=lambda y, weight, dispersion, _: -weight / dispersion * log_factorial_remainder(y),
)
