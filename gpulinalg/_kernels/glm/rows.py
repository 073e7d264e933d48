"""What one row adds to each pass. Each rule takes arrays and traced values alike."""

import math
from typing import NamedTuple

from ..._backend import Real, namespace
from ..screening.portable import is_usable, is_weight, weight_without_gap
from .contract import Model, Movement, Observed, Stage, Sums, Survey
from .families import FAMILIES, Fitting, Row, negative_binomial, robust

# These take the observed information, but at least this share of the expected one, which is never negative.
_LEAST_CURVATURE = {"step": 1e-3, "sandwich": 1e-11}
# A row that is far on the wrong side has a score but next to no weight. It gets this much for each unit of score, or
# its working residual would swamp the others in a QR factor.
_LEAST_WEIGHT_PER_SCORE = 1e-12
# Added to every weight, and toward its side to a score, so that a row which is far on that side still pulls.
_FAINT = 1e-150
_PREDICTOR_NOISE = 1e-13  # of a far row's linear predictor, which moves it no further toward any limit
_CANCELLED = 1e-9  # of a row's terms: far above their rounding, and a doubt costs only a test of rank


class Weighted(NamedTuple):
    """A row of the least-squares problem of one step, whose target is the score over the weight."""

    weight: Real
    score: Real
    sums: Sums


def screened(model: Model, given: Observed, size_of_x: Real, drop: Real) -> tuple[Observed, Real]:
    """With 1 for a row that holds a bad value."""
    xp, (y, weight, offset), family = namespace(given.y), given, FAMILIES[model.family_name]
    size = size_of_x + abs(y) + abs(offset)
    weight = xp.where(drop > 0, weight_without_gap(xp.isnan(size), weight), weight)
    is_good = is_weight(weight) & is_usable(size, weight) & (family.contains(y) | (weight == 0))
    if model.tests_separation and family.side:
        y, weight, offset = family.side(y), xp.astype(weight != 0, xp.float64), 0 * y
    return Observed._make(xp.where(weight != 0, each, 0.0) for each in (y, weight, offset)), xp.astype(
        ~is_good, xp.float64
    )


def _side(model: Model, row: Observed) -> Real:
    return 0 * row.y if model.family.side is None else model.family.side(row.y)


def surveyed(model: Model, row: Observed, faults: Real) -> Survey:
    xp = namespace(row.y)
    is_used = xp.astype(row.weight != 0, xp.float64)
    side = is_used * _side(model, row)
    return Survey(is_used, row.weight, row.weight * row.y, row.weight * row.offset, side, abs(side), faults)


def moved(model: Model, row: Observed, linear: Real, change: Real) -> Movement:
    """`linear` is the predictor less the offset. That and its change are zero for a row that is left out."""
    xp, size = namespace(change), abs(change) if model.has_units else abs(change) - _PREDICTOR_NOISE * abs(linear)
    if not model.may_separate:
        return Movement(size)
    side = _side(model, row)
    is_misplaced = xp.astype(~(side * linear > 0) & (row.weight != 0), xp.float64)
    return Movement(size, xp.where(side * change > 0, 0.0, size), is_misplaced)


def contradicts(model: Model, row: Observed, change: Real, terms: Real) -> Real:
    """1 for a row that a step's `leading` part moves away from its side, however little, unless its terms cancel.

    That tells a column with a placeholder, whose other rows move by next to nothing, from one that separates.
    """
    xp = namespace(change)
    return xp.astype(~(_side(model, row) * change > 0) & (abs(change) > _CANCELLED * terms), xp.float64)


def residual_size(row: Observed, eta: Real) -> Real:
    return namespace(eta).where(row.weight != 0, robust.size_of(row.y - eta, row.weight), math.inf)


def _step_sums(model: Model, at: Fitting, terms: Row) -> Sums:
    sums = Sums() if model.is_robust else Sums(at.weight * terms.cost)
    if model.has_units:
        sums = sums._replace(information=at.weight * terms.information, pearson=_pearson(at, terms))
    if not model.estimates_overdispersion:
        return sums
    first, second, third = (
        at.weight * each for each in negative_binomial.terms_by_alpha(at.y, at.mean.value, at.nuisance)
    )
    cost = sums.cost - 2 * at.weight * negative_binomial.saturated_by_alpha(at.y, at.nuisance)
    return sums._replace(cost=cost, first=first, second=second, third=third)


def _pearson(at: Fitting, terms: Row) -> Real:
    if terms.pearson is not None:
        return at.weight * terms.pearson
    return at.weight * terms.score * (terms.score / (terms.information + _FAINT * _FAINT))


def _end_sums(model: Model, at: Fitting, terms: Row, mean_of_y: Real) -> Sums:
    squares = (at.weight * (at.y - each) ** 2 for each in (at.mean.value, mean_of_y))
    cost = terms.cost * abs(model.family.side(at.y)) if model.family.deviance and model.family.side else terms.cost
    sums = Sums(at.weight * cost, 0.0, 0.0, _pearson(at, terms), *squares)
    return sums._replace(first=terms.score_slope, second=terms.score_slope**2) if model.is_robust else sums


def _in_use(row: Observed, value: Real) -> Real:
    return value if type(value) is float else namespace(value).where(row.weight != 0, value, 0.0)


def _first_predictor(model: Model, y: Real, mean_of_y: Real) -> Real:
    return model.link.of_mean(model.family.start(mean_of_y + 0 * y if model.is_bounded else y, mean_of_y))


def from_origin(model: Model, row: Observed, origin: Real) -> Observed:
    return row._replace(y=_in_use(row, row.y - origin)) if model.is_linear else row


def weighted(
    model: Model, stage: Stage, row: Observed, eta: Real, mean_of_y: Real, nuisance: Real, variance: Real = None
) -> Weighted:
    """`variance` is that of the row's predictor, for Firth's step. The start aims at a predictor of its own."""
    xp = namespace(row.y)
    own_eta = _first_predictor(model, row.y, mean_of_y) if stage == "start" else eta
    terms = model.family.row(at := Fitting(row.y, row.weight, nuisance, *model.link.means(own_eta)))
    weight, score = terms.information, row.weight * terms.score
    if stage == "curvature":
        return Weighted(_in_use(row, row.weight * terms.curvature), score, Sums())
    if stage in _LEAST_CURVATURE and not model.is_canonical:
        least = _LEAST_CURVATURE[stage] * weight
        weight = terms.curvature if model.is_robust else xp.where(terms.curvature > least, terms.curvature, least)
    if not model.has_units:
        least = _LEAST_WEIGHT_PER_SCORE * abs(terms.score)
        weight = xp.where(least > weight, least, weight) + _FAINT
        score = row.weight * (terms.score + _FAINT * _side(model, row))
    weight = row.weight * weight
    if stage == "start":
        score = (0 * score if model.is_bounded else score) + weight * (own_eta - eta)
        is_usable = (row.weight != 0) & xp.isfinite(score + 0 * terms.cost)
        weight = xp.where(is_usable, weight, 0.0)
        return Weighted(weight, xp.where(is_usable, score, 0.0), Sums(weight=weight))
    if model.firth and stage == "step":  # as if the row had as many more trials as its leverage, and won half of them
        leverage = weight * variance
        weight, score = weight + leverage * terms.information, score + leverage * (0.5 - at.mean.value)
    sums = _end_sums(model, at, terms, mean_of_y) if stage == "end" else _step_sums(model, at, terms)
    sums = Sums._make(_in_use(row, each) for each in sums._replace(weight=weight))
    return Weighted(sums.weight, _in_use(row, score), sums)


def likelihood_sums(model: Model, row: Observed, eta: Real, dispersion: Real, nuisance: Real) -> Sums:
    """They are zero for a row that has a side."""
    if (saturated := model.family.saturated) is None:
        return Sums()
    sums = Sums(saturated=_in_use(row, saturated(row.y, row.weight, dispersion, nuisance)))
    if model.family.deviance is None:
        return sums
    deviance = row.weight * model.family.deviance(Fitting(row.y, row.weight, nuisance, *model.link.means(eta)))
    return sums._replace(deviance=_in_use(row, namespace(eta).where(_side(model, row) == 0, deviance, 0.0)))
