"""What a family is. Each of its functions takes arrays and traced values alike."""

from collections.abc import Callable
from typing import NamedTuple

from ...._backend import Flag, Real, namespace
from ..links import Mean


class Row(NamedTuple):
    """A row at some linear predictor. Derivatives are by that, and all are for a weight of 1."""

    cost: Real  # its deviance, plus any `least_cost`; NaN for a mean that the family cannot have
    score: Real  # the slope of the log-likelihood, which is -1/2 of the cost's
    curvature: Real  # the observed information
    information: Real  # the expected one
    score_slope: Real = 0.0  # of a robust loss


class Fitting(NamedTuple):
    """What a row's terms may depend on."""

    y: Real
    weight: Real
    nuisance: Real  # an overdispersion, or a robust loss's scale
    mean: Mean
    complement: Mean | None


def _nothing(y: Real) -> Real:
    return 0.0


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
    least_cost: Callable[[Real], Real] = _nothing  # what it would be slow to take off at each step
    has_dispersion: bool = False  # which is then estimated by default


def side_of_count(y: Real) -> Real:
    xp = namespace(y)
    return -xp.astype(y == 0, xp.float64)


def start_of_count(y: Real, mean_of_all: Real) -> Real:
    return y + 0.5 * namespace(y).where((mean_of_all > 0) & (mean_of_all < 1), mean_of_all, 1.0)
