"""Noise of one variance about the mean."""

import math

from ...._backend import Real, namespace
from .family import Family, Fitting, Row


def _row(at: Fitting) -> Row:
    residual, slope = at.y - at.mean.value, at.mean.slope
    curvature = slope * (slope - residual * at.mean.bend)
    return Row(residual * residual, residual * slope, curvature, slope * slope, pearson=residual * residual)


def _saturated(y: Real, weight: Real, dispersion: Real, _: Real) -> Real:
    return 0.5 * namespace(y).log(weight / (2 * math.pi * dispersion))


FAMILY = Family(
    _row,
    ("identity", "log", "inverse"),
    canonical="identity",
    not_concave=("log", "inverse"),
    start=lambda y, mean_of_all: 0.5 * (y + mean_of_all),
    saturated=_saturated,
    has_dispersion=True,
)
