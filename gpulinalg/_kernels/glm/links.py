"""How a mean follows from the linear predictor, eta. Each function takes arrays and traced values alike."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from ..._backend import Real, namespace
from .special import mills_ratio

LinkName: TypeAlias = Literal["logit", "probit", "cloglog", "log", "identity", "inverse"]

_LOGIT_PER_PROBIT = 1.7
_CLOGLOG_RANGE = 300.0  # beyond which a probability is 1, or the exponential itself, and products would overflow


class Mean(NamedTuple):
    """With its derivatives by eta. The logarithm and its rate keep their digits where the value underflows."""

    value: Real
    slope: Real
    bend: Real  # the second derivative over the first
    log: Real
    rate: Real  # the slope of the logarithm

    @property
    def rate_slope(self) -> Real:
        return self.rate * (self.bend - self.rate)

    def complement(self) -> "Mean":
        rest = 1 - self.value
        return Mean(rest, -self.slope, self.bend, namespace(rest).log(rest), -self.slope / rest)


class Link(NamedTuple):
    means: Callable[[Real], tuple[Mean, Mean | None]]  # with 1 less the mean, if that needs care
    of_mean: Callable[[Real], Real]  # eta, for a start, so that roughly will do
    has_units: bool = False  # those of y. Otherwise a change of 1 in eta is a large one.


def _logistic(eta: Real) -> tuple[Mean, Mean]:
    xp, is_high = namespace(eta), eta > 0
    odds = xp.exp(-abs(eta))
    larger, log_larger = 1 / (1 + odds), -xp.log(1 + odds)
    yes, no = xp.where(is_high, larger, odds * larger), xp.where(is_high, odds * larger, larger)
    log_yes = log_larger + xp.where(is_high, 0.0, eta)
    log_no = log_larger - xp.where(is_high, eta, 0.0)
    return Mean(yes, yes * no, no - yes, log_yes, no), Mean(no, -(yes * no), no - yes, log_no, -yes)


def _normal(eta: Real) -> tuple[Mean, Mean]:
    xp, log_density = namespace(eta), -0.5 * (eta * eta + math.log(2 * math.pi))
    density, ratio = xp.exp(log_density), mills_ratio(abs(eta))
    smaller = tail, *_ = density * ratio, log_density + xp.log(ratio), 1 / ratio
    larger = 1 - tail, xp.log(1 - tail), density / (1 - tail)

    def towards(sign: float) -> Mean:
        value, log, rate = (
            xp.where((eta > 0) if sign > 0 else (eta <= 0), *each) for each in zip(larger, smaller, strict=True)
        )
        return Mean(value, sign * density, -eta, log, sign * rate)

    return towards(1.0), towards(-1.0)


def _gumbel(eta: Real) -> tuple[Mean, Mean]:
    xp = namespace(eta)
    hazard = xp.exp(xp.minimum(xp.maximum(eta, -_CLOGLOG_RANGE), _CLOGLOG_RANGE))
    yes, no = -xp.expm1(-hazard), xp.exp(-hazard)
    log_yes = xp.where(eta < -_CLOGLOG_RANGE, eta, xp.log(yes))
    return Mean(yes, hazard * no, 1 - hazard, log_yes, hazard * no / yes), Mean(
        no, -hazard * no, 1 - hazard, -hazard, -hazard
    )


def _exponential(eta: Real) -> tuple[Mean, None]:
    value = namespace(eta).exp(eta)
    return Mean(value, value, 1.0, eta, 1.0), None


def _same(eta: Real) -> tuple[Mean, None]:
    return Mean(eta, 1.0, 0.0, namespace(eta).log(eta), 1 / eta), None


def _reciprocal(eta: Real) -> tuple[Mean, None]:
    value = 1 / eta
    return Mean(value, -value * value, -2 * value, namespace(eta).log(value), -value), None


def _log(mean: Real) -> Real:
    return namespace(mean).log(mean)


LINKS = {
    "logit": Link(_logistic, lambda mean: _log(mean / (1 - mean))),
    "probit": Link(_normal, lambda mean: _log(mean / (1 - mean)) / _LOGIT_PER_PROBIT),
    "cloglog": Link(_gumbel, lambda mean: _log(-_log(1 - mean))),
    "log": Link(_exponential, _log),
    "identity": Link(_same, lambda mean: mean, has_units=True),
    "inverse": Link(_reciprocal, lambda mean: 1 / mean, has_units=True),
}
