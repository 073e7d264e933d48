"""Counts whose variance is their mean."""

from ..special import log_factorial_remainder
from .family import Family, Fitting, Row, divergence, side_of_count, start_of_count


def _row(at: Fitting) -> Row:
    y, mean = at.y, at.mean
    residual, information = y - mean.value, mean.slope * mean.rate
    cost = 2 * divergence(y, residual, mean.value) + 0 * mean.log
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
