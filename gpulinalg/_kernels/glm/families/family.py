"""What a family is. Each of its functions takes arrays and traced values alike."""

from collections.abc import Callable
from typing import NamedTuple

from ...._backend import Flag, Real, namespace
from ..links import Mean
from ..special import log1p_remainder


class Row(NamedTuple):
    """A row at some linear predictor. Derivatives are by that, and all are for a weight of 1."""

    cost: Real  # its deviance, up to a constant; NaN for a mean that the family cannot have
    score: Real  # the slope of the log-likelihood, which is -1/2 of the cost's
    curvature: Real  # the observed information
    information: Real  # the expected one
    score_slope: Real = 0.0  # of a robust loss
    pearson: Real = None  # the squared score over the information, if those can both vanish


class Fitting(NamedTuple):
    """What a row's terms may depend on."""

    y: Real
    weight: Real
    nuisance: Real  # an overdispersion, or a robust loss's scale
    mean: Mean
    complement: Mean | None


class Family(NamedTuple):
    row: Callable[[Fitting], Row]
    links: tuple[str, ...] = ("identity",)  # the default comes first
    canonical: str = ""  # the link for which both kinds of information are the same
    not_concave: tuple[str, ...] = ()  # links for which a row's observed information can be negative
    start: Callable[[Real, Real], Real] = lambda y, mean_of_all: y  # a first mean
    contains: Callable[[Real], Flag] = lambda y: y == y
    range_in_words: str = ""
    # 1 or -1 for a y that is the likelier the higher or lower its mean is, without end. Otherwise 0.
    side: Callable[[Real], Real] | None = None
    # The log-likelihood of a mean that equals y. From y, the weight, the dispersion and the nuisance.
    saturated: Callable[[Real, Real, Real, Real], Real] | None = None
    deviance: Callable[[Fitting], Real] | None = None  # of a row with no side, if it is too slow to be its cost
    has_dispersion: bool = False  # which is then estimated by default


def divergence(y: Real, difference: Real, mean: Real) -> Real:
    """`y * log(y / mean) - difference`, where that is `y - mean`, with no cancellation."""
    relative = -difference / y
    return namespace(y).where(y > 0, y * relative * relative * log1p_remainder(relative, mean / y), -difference)


def side_of_count(y: Real) -> Real:
    xp = namespace(y)
    return -xp.astype(y == 0, xp.float64)


def start_of_count(y: Real, mean_of_all: Real) -> Real:
    return y + 0.5 * namespace(y).where((mean_of_all > 0) & (mean_of_all < 1), mean_of_all, 1.0)
