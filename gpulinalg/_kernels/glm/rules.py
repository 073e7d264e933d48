"""The decisions of iteratively reweighted least squares with step halving. Each takes arrays and traced values alike.

A step is measured by the most that it moves any row's linear predictor, which proves both ways to end. If a full Newton
step moves no row by much, it leaves scores of the same signs whose products with the columns vanish, and then the
estimate exists, by Stiemke's lemma. If a step moves rows only toward their sides, it can be repeated without end.
"""

import math
from typing import NamedTuple

from ..._backend import Flag, Integer, Real, namespace
from ..._backend.errors import NO_DATA, SEPARATED, TRY_NEXT
from ..._backend.noise import EPS, LARGEST_NOISE_SHARE, rounding_of_squares
from .contract import Constants, Figures, Model, Movement, Settings, Sums, Survey

# The last step, in the predictor's unit. Where Newton's method is exact, it leaves the square of the first.
_QUADRATIC_TOLERANCE, _LINEAR_TOLERANCE = 2e-5, 2e-9
_LEFT_BY_STEPS = 1e-8  # at most, of a predictor with no units. The residuals of a perfect fit are no more than that.
_LONGEST_PROOF = 1e-4  # the least that a step can move a row that is separated, by any link, is a thirtieth of that
_TERM_NOISE = 16 * EPS  # of a linear predictor, relative to its terms
_VANISHED = 1e-30  # of the range of y, or of 1 if a fill value makes that larger; for a fit whose terms are all zero
_RECESSION_NOISE = 64 * EPS  # of a step that separates, in the rows that it leaves, beside their own
LEAST_RECESSION, _CLEAR_OF_NOISE = 1e-3, 1e6  # such a step, in the predictor's unit and in that noise
LEADING_SHARE = 1e-6
_SHORT_STEP = 0.01  # over which a quadratic is so near the cost that the two need no comparing
# By a canonical logit or log link, a weight grows at most as the exponential of its row's move, so Newton's method
# descends for certain over this much.
_SAFE_STEP = 1.7
_COST_NOISE = 1e-13
_LEAST_STEP = 1e-12  # that is tried again when it is refused, as it is at the edge of a family's means
_WILD_STEP = 10.0  # beyond four times which a refused step is more than halved
_LEAST_SCALE = 1e-150  # of a target that is all zero, so that nothing is divided by zero
NORMAL_MEDIAN = 0.6744897501960817  # of the size of a standard normal number
# A median can send the scale round a cycle. After so many steps, each turn back leaves this share of its pace, down to
# the last.
UNDAMPED_STEPS, _DAMPING, _LEAST_PACE = 50, 0.7, 0.01
_STEADY = 0.01  # of 1 less the ratio of a scale's steps: if that changes by less, the rest are summed as a series
_LONG_STEP = 0.5  # after which an overdispersion waits, so that it cannot blur a step that separates
# An overdispersion's steps, relative to its sum with 1 over a typical mean: those for which Newton's method is near
# enough, and the most. It falls to no less than the third share of itself, unless it is below that share of that sum.
_NEAR, _MOST_RISE, _LEAST_KEPT = 0.3, 3.0, 0.1
_LEAST_PIVOT = 1e-10  # of a column's squares, for a step to count as determined


class Control(NamedTuple):
    """What steers a member's steps, as of the last that was taken."""

    cost: Real
    unit: Real  # of the predictor: 1, or a typical working residual
    noise: Real  # of the predictor; NaN once the fit has failed
    tolerance: Real  # for the next step to be the last; minus infinity unless that is Newton's in full
    nuisance: Real
    change: Real  # of that, which the next step makes
    drift: Real  # how far that is from its own estimate, in the predictor's units
    gap: Real  # from a robust fit's scale before that, to the one that its residuals gave
    pace: Real  # the share of such a gap that its scale takes
    ratio: Real  # of that gap to the one before


def shift_of(low: Real, high: Real, centre: Real) -> Real:
    """The point of a column's range that is nearest to zero. It takes off any offset, and no outlier moves it."""
    xp = namespace(low)
    return xp.where((centre > 0) & (low <= high), xp.where(low > 0, low, xp.where(high < 0, high, 0.0)), 0.0)


def origin_and_mean(model: Model, survey: Survey, low: Real, high: Real, settings: Settings) -> tuple[Real, Real]:
    """What is taken off y, and its mean from there. A constant's is exact."""
    origin = shift_of(low, high, settings.centre * model.is_linear + 0 * survey.nobs)
    return origin, namespace(low).where(low == high, low, survey.y / survey.weight) - origin


def first_status(model: Model, survey: Survey, settings: Settings) -> Integer:
    """TRY_NEXT for a member that has to be fitted. An intercept, which has no penalty, separates rows of one side."""
    xp = namespace(survey.nobs)
    is_one_sided = (abs(survey.sides) == survey.nobs) & (settings.centre > 0) & model.may_separate
    return xp.where(
        survey.nobs < settings.min_nobs, NO_DATA, TRY_NEXT + (SEPARATED - TRY_NEXT) * xp.astype(is_one_sided, xp.int64)
    )


def null_level(model: Model, survey: Survey, mean: Real, settings: Settings) -> Real:
    """An intercept alone. The first step is from there, and so is drawn toward a mean that the family can have."""
    level = model.link.of_mean(model.family.start(mean, mean)) - survey.offset / survey.weight
    return namespace(level).where(namespace(level).isfinite(level), settings.centre * level, 0.0)


def noise_of(model: Model, terms: Real, range_of_y: Real) -> Real:
    """`terms` adds up each parameter's size times its column's."""
    return _TERM_NOISE * terms + (_VANISHED * namespace(terms).minimum(range_of_y, 1.0) if model.is_linear else 0.0)


def first_control(noise: Real, constants: Constants, settings: Settings) -> Control:
    zero = 0 * constants.penalty
    nuisance = settings.nuisance_factor * constants.nuisance
    return Control(zero + math.inf, zero + 1, noise, zero - math.inf, nuisance, zero, zero, zero, zero + 1, zero)


def may_go_on(control: Control, steps: Real, settings: Settings) -> Flag:
    return namespace(steps).isfinite(control.noise) & (steps < settings.most_steps)


def is_last_step(model: Model, control: Control, size: Real) -> Flag:
    goal = control.tolerance * control.unit + control.noise
    return size + control.drift <= (goal if model.has_units else namespace(goal).minimum(goal, _LONGEST_PROOF))


def verdict(model: Model, control: Control, movement: Movement, constants: Constants) -> Integer:
    """On the next step: OK if the fit ends with it, SEPARATED, or TRY_NEXT."""
    xp, size = namespace(control.noise), movement.size
    status = xp.astype(~is_last_step(model, control, size), xp.int64) * TRY_NEXT
    if not model.may_separate or model.has_units:
        return status
    noise = control.noise + _RECESSION_NOISE
    recedes = (movement.backward <= noise) & (size > LEAST_RECESSION) & (size > _CLEAR_OF_NOISE * noise)
    return xp.where((recedes | (movement.is_misplaced == 0)) & (constants.penalty == 0), SEPARATED, status)


def leading(step: Real, reach: Real, whole: Real) -> Real:
    """A parameter's step, unless what it can move a row by is next to nothing of what they all can."""
    return namespace(step).where(abs(step) * reach > LEADING_SHARE * whole, step, 0.0)


def is_unproved(status: Integer, movement: Movement) -> Flag:
    """Whether it rests on a step alone, which no row may then contradict."""
    return (status == SEPARATED) & (movement.is_misplaced > 0)


def has_safe_steps(model: Model) -> bool:
    return model.is_canonical and not (model.has_units or model.firth or model.tests_separation)


def is_safe(control: Control, size: Real) -> Flag:
    """Such a step needs no cost, and the last that is known stays a bound."""
    return (size <= _SAFE_STEP) & (control.cost < math.inf)


def is_taken(control: Control, cost: Real, size: Real) -> Flag:
    is_lower = cost <= control.cost + _COST_NOISE * abs(control.cost)
    return namespace(cost).isfinite(cost) & (is_lower | (size <= _SHORT_STEP * control.unit))


def after_refusal(control: Control, size: Real) -> tuple[Control, Real]:
    """With the share of the step to try next."""
    xp, wild = namespace(size), _WILD_STEP * control.unit
    share = xp.where((size > 4 * wild) & (control.cost < math.inf), xp.sqrt(wild / size), 0.5)
    noise = xp.where(size > _LEAST_STEP * control.unit, control.noise, math.nan)
    return control._replace(noise=noise, tolerance=share - math.inf, change=share * control.change), share


def scale_of(median: Real, control: Control, survey: Survey) -> Real:
    """From the median size of the residuals. A scale below their rounding would make outliers of exact rows."""
    xp = namespace(median)
    return xp.maximum(median / NORMAL_MEDIAN, control.noise * xp.sqrt(survey.weight / survey.nobs) + _LEAST_SCALE)


def damped(control: Control, wanted: Real) -> Real:
    return (1 - control.pace) * control.nuisance + control.pace * wanted


def _overdispersion_step(alpha: Real, sums: Sums, survey: Survey) -> tuple[Real, Real]:
    """With its relative size. Fisher's scoring comes near, and Newton's method ends."""
    xp, score, observed, expected = namespace(alpha), sums.first, sums.second, sums.third
    width = xp.sqrt(0.5 * survey.weight / expected)
    is_near = abs(score) < _NEAR * width * observed
    is_bolder = (score > 0) & (observed > 0) & (observed < expected)
    step = xp.minimum(score / xp.where(is_near | is_bolder, observed, expected), _MOST_RISE * width)
    step = xp.maximum(step, xp.where(alpha < _LEAST_KEPT * width, -alpha, (_LEAST_KEPT - 1) * alpha))
    return step, xp.abs(step) / width


def after_step(
    model: Model, cost: Real, noise: Real, nuisance: Real, sums: Sums, survey: Survey, size: Real
) -> Control:
    """At a point that was taken, by a step of this size."""
    xp, zero = namespace(noise), 0 * survey.nobs
    unit, change, drift = xp.sqrt(sums.pearson / sums.information) if model.has_units else zero + 1, zero, zero
    is_exact = model.is_canonical and not (model.firth or model.estimates_overdispersion)
    tolerance = _QUADRATIC_TOLERANCE if is_exact else _LINEAR_TOLERANCE
    if model.estimates_overdispersion:
        change, drift = _overdispersion_step(nuisance, sums, survey)
        change, drift = xp.where(size > _LONG_STEP * unit, 0.0, change), drift * unit
    return Control(cost, unit, noise, zero + tolerance, nuisance, change, drift, zero, zero + 1, zero)


def with_old_products(control: Control, moved_since: Real) -> Control:
    """A step that is solved with them leaves about that share of itself."""
    xp = namespace(control.tolerance)
    tolerance = xp.maximum(_QUADRATIC_TOLERANCE**2 / (moved_since / control.unit), _LINEAR_TOLERANCE)
    return control._replace(tolerance=xp.minimum(control.tolerance, tolerance))


def with_scale(control: Control, before: Control, wanted: Real, steps: Real, survey: Survey) -> tuple[Control, Real]:
    """For a robust fit whose residuals give this scale. With a multiple of its next step, by Aitken's extrapolation."""
    xp, gap, is_slow = namespace(wanted), wanted - before.nuisance, steps > UNDAMPED_STEPS
    ratio, drift = gap / before.gap, abs(wanted - control.nuisance) * xp.sqrt(survey.nobs / survey.weight)
    pace = xp.maximum(
        xp.where(is_slow & (ratio < 0) & (before.ratio < 0), _DAMPING * before.pace, before.pace), _LEAST_PACE
    )
    is_steady = is_slow & (pace == 1) & (abs(ratio - before.ratio) < _STEADY * (1 - ratio))
    # The gap that an extrapolation leaves is no part of the series.
    control = control._replace(drift=drift, gap=xp.where(is_steady, math.nan, gap), pace=pace, ratio=ratio)
    return control, xp.where(is_steady, 1 / (1 - ratio), 1.0)


def is_determined(pivot: Real, squares: Real) -> Flag:
    return pivot * pivot > _LEAST_PIVOT * squares


def error_shares(
    variance: Real, squares: Real, weight: Real, shift: Real, noise: Real, penalty: Real
) -> tuple[Real, Real]:
    """A column's part in the error of a Cholesky solve, in roundings; and in the inverse, in units of its own noise."""
    return variance * (squares + penalty), variance * 2 * rounding_of_squares(noise, squares, weight, shift)


def is_accurate(solve_error: Real, noise_share: Real, rounding: Real, largest_error: Real) -> Flag:
    return (rounding * solve_error < largest_error) & (noise_share < LARGEST_NOISE_SHARE)


def _freedom(survey: Survey, rank: Real, settings: Settings) -> Real:
    left = survey.nobs - rank - settings.centre
    return namespace(left).where(left > 0, left, math.nan)


def dispersions(model: Model, survey: Survey, sums: Sums, rank: Real, settings: Settings) -> tuple[Real, Real]:
    """That of the errors, and that of the likelihood, by statsmodels' conventions."""
    xp, is_given = namespace(survey.nobs), settings.dispersion + 0 * rank > 0
    dispersion = xp.where(is_given, settings.dispersion, sums.pearson / _freedom(survey, rank, settings))
    if model.family_name == "gaussian" and model.is_canonical:
        return dispersion, xp.where(is_given, dispersion, sums.pearson / survey.nobs)
    return dispersion, 1 + 0 * rank if model.family_name == "binomial" else dispersion


def figures_of(
    model: Model,
    survey: Survey,
    sums: Sums,
    control: Control,
    rank: Real,
    steps: Real,
    origin: Real,
    constants: Constants,
    settings: Settings,
) -> Figures:
    xp, (dispersion, of_likelihood) = namespace(survey.nobs), dispersions(model, survey, sums, rank, settings)
    deviance, deviation, count = (
        xp.maximum(sums.cost + sums.deviance, 0.0),
        xp.sqrt(dispersion),
        rank + settings.centre,
    )
    if model.is_robust:  # Huber's first covariance, with his correction for small samples
        slope = sums.first / survey.nobs
        deviation = deviation / abs(slope) * (1 + count / survey.nobs * (sums.second / survey.nobs / slope**2 - 1))
    llf = xp.where(of_likelihood == 0, math.inf, sums.saturated - 0.5 * deviance / of_likelihood)
    aic = xp.where(constants.penalty > 0, math.nan, 2 * (count + float(model.estimates_overdispersion) - llf))
    rsquared = xp.where(sums.total_squares > 0, 1 - sums.residual_squares / sums.total_squares, math.nan)
    left = EPS * abs(origin) if model.has_units else _LEFT_BY_STEPS
    noise = (control.noise + left) * xp.sqrt(sums.weight)
    counts = survey.nobs, rank, steps, origin, control.nuisance + control.change, control.cost
    squares = sums.residual_squares, sums.total_squares, rsquared
    return Figures(*counts, deviance, sums.pearson, dispersion, llf, aic, *squares, deviation, noise)
