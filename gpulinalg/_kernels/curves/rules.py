"""The decisions of a Levenberg-Marquardt iteration with bounds. Each takes arrays and traced values alike.

Sizes are squares, in the units of the weighted fitted values. A parameter's `column` is the squared norm of its
derivatives, and its `gradient` their product with the residuals.
"""

import math
from typing import NamedTuple

from ..._backend import Flag, Integer, Real, namespace
from ..._backend.errors import FAILED, NO_DATA, RANK_DEFICIENT
from ..._backend.noise import FACTOR_NOISE
from .contract import Box, Settings, Sums


class Control(NamedTuple):
    """What steers a member's steps."""

    damping: Real
    growth: Real  # the factor by which a refusal raises it, which doubles with each, as in Nielsen's rule
    predicted: Real  # the decrease, by a step that is being corrected; otherwise 0
    progress: Real  # the decreases that were predicted for the steps taken since the last review
    earlier_progress: Real  # and for those of the review before


FIRST_CONTROL = Control(1e-2, 2.0, 0.0, 0.0, math.inf)
# A fit is given up if so many steps gain under the first share of a point's spread, and over the second of what as many
# gained before.
_REVIEWED_STEPS, _LEAST_PROGRESS, _CONVERGING = 50, 3e-3, 0.2
_LEAST_DAMPING, _MOST_DAMPING = 1e-30, 1e20  # beyond which steps do not change, or move nothing
_POOR_GAIN, _GOOD_GAIN = 0.25, 0.9
_EASING, _FAST_EASING = 0.5, 0.2  # of the damping, after a step whose gain is above those
_CORRECTING = 100.0  # times the damping: a correction goes across the valley, and no further along it
_LEAST_GAIN = 1e-4  # MINPACK's: the share of its predicted decrease for which a step is taken
# What a step leaves of a column's earlier size, and the most times its present one, so that a wild start is forgotten.
_SCALE_MEMORY, _MOST_REMEMBERED = 0.25, 1e8
# A difference of two costs has no digits below this many roundings of the fit. The gradients then tell the decrease.
_COST_NOISE = 1e4
_FIT_NOISE = 8  # roundings of a model's value, relative to its terms
_STALLED = 100.0  # times the tolerance, which will do where rounding stops all progress
_COLLAPSED = 1e-20  # of a column's largest size: the noise of a parameter that has no size of its own
# Of a variance, that rests on the columns' noise. Beyond it a parameter is not determined.
LARGEST_NOISE_SHARE = 1e-4
_HOLDING = 1e40  # a weight, relative to its column, that holds a parameter still
# A step that would cross a bound stops this share short of it, unless it is this near already, relative to the start.
# A model may be degenerate at a bound, as with an amplitude of zero, so one rash step must not end there.
_SHORT_OF_BOUND, _NEAR_BOUND = 0.1, 0.02
# Of each step, sideways. Gauss-Newton steps keep any symmetry of the start, and so could end on a saddle.
_NUDGE, _GOLDEN_RATIO = 1e-5, (1 + 5**0.5) / 2
_LEAST_INLIERS = 8  # for each parameter, or half of all points, without which robust intervals cover too seldom
TINY = 1e-290  # the squared size of a column of zeros, which spares every division a test


def nudge_of(place: Real, explained: Real, column: Real, weight: Real) -> Real:
    """Of a step that explains so much. Multiples of the golden ratio, less their whole parts, are all unlike."""
    xp, multiple = namespace(column), (place + 1) * _GOLDEN_RATIO
    return xp.where(
        column > 2 * TINY, _NUDGE * (multiple - xp.floor(multiple)) * xp.sqrt(explained / (column + weight)), 0.0
    )


def reference_of(sums: Sums, first_spread: Real) -> Real:
    """The size that rounding is relative to. Targets that are all zero have none of their own."""
    return namespace(first_spread).where(sums.reference > 0, sums.reference, first_spread)


def gain_of(before: Sums, after: Sums, along_gradients: Real, predicted: Real, reference: Real, eps: Real) -> Real:
    """The share of the predicted decrease that came about. The step times both gradients is the trapezoidal rule's."""
    xp, decrease = namespace(predicted), before.cost - after.cost
    is_rounding = abs(decrease) <= _COST_NOISE * eps * (before.cost + xp.sqrt(abs(before.cost)) * xp.sqrt(reference))
    return xp.where(predicted > 0, xp.where(is_rounding, along_gradients, decrease) / predicted, 0.0)


def _is_creeping(control: Control, sums: Sums) -> Flag:
    """As along a valley that has no end. Progress that shrinks fast is that of convergence."""
    is_slight = control.progress * sums.nobs < _LEAST_PROGRESS * sums.spread
    return is_slight & (control.progress > _CONVERGING * control.earlier_progress)


def judged(
    control: Control, gain: Real, predicted: Real, is_finite: Flag, before: Sums, steps: Real, settings: Settings
) -> tuple[Control, Flag, Flag]:
    """With whether the step is taken; or else corrected, by one more from where it ended.

    That is a second-order correction, which brings it back to the floor of a curved valley.
    """
    xp, (damping, growth, _, progress, earlier), was_corrected = namespace(gain), control, control.predicted > 0
    taken = is_finite & ((gain > _POOR_GAIN) | (was_corrected & (gain > _LEAST_GAIN)))
    is_review = xp.floor(steps / _REVIEWED_STEPS) * _REVIEWED_STEPS == steps
    corrects = is_finite & (predicted > 0) & (steps < settings.max_iter) & ~(taken | was_corrected | is_review)
    factor = xp.where(gain > _GOOD_GAIN, _FAST_EASING, xp.where(gain > _POOR_GAIN, _EASING, growth))
    damping = damping * xp.where(taken, factor, xp.where(corrects, 1.0, growth))
    damping = xp.where(damping > _LEAST_DAMPING, damping, _LEAST_DAMPING)
    damping = xp.where(is_review & _is_creeping(control, before), math.inf, damping)
    growth = xp.where(taken, FIRST_CONTROL.growth, xp.where(corrects, growth, 2 * growth))
    so_far = xp.where(is_review, 0.0, progress) + xp.where(taken, predicted, 0.0)
    following = damping, growth, xp.where(corrects, predicted, 0.0), so_far, xp.where(is_review, progress, earlier)
    return Control(*following), taken, corrects


def next_scale(scale: Real, column: Real) -> Real:
    xp = namespace(scale)
    return xp.maximum(column, xp.minimum(_SCALE_MEMORY * scale, _MOST_REMEMBERED * column))


def _per_size(params: Real, start: Real) -> Real:
    """1 over a parameter's size, or 0 if it started from zero, and so tells nothing of that."""
    xp = namespace(params)
    return xp.where(start != 0, 1 / xp.maximum(abs(params), abs(start)), 0.0)


def noise_of(column: Real, largest_column: Real, params: Real, box: Box, sums: Sums, first_spread: Real) -> Real:
    """The size below which a column means nothing, since a change by the parameter's own size would not show.

    A linear parameter can grow to any size, so its column must have collapsed too, beyond what an oversized
    start explains.
    """
    xp, per_size = namespace(column), FACTOR_NOISE * _per_size(params, box.start)
    reference = reference_of(sums, first_spread)
    by_size = reference * per_size * per_size
    collapsed = _COLLAPSED * largest_column * xp.where(reference < first_spread, reference / first_spread, 1.0)
    own = xp.where((box.start != 0) & ((box.nonlinearity > 0) | (by_size < collapsed)), by_size, collapsed)
    return xp.maximum(own, FACTOR_NOISE**2 * column) + TINY


def reach_of(column: Real, params: Real, start: Real) -> Real:
    """What a change by the parameter's own size does to the fit."""
    return namespace(column).where(start != 0, column / _per_size(params, start) ** 2, 0.0)


def damping_weight(
    control: Control, scale: Real, params: Real, box: Box, misfit: Real, reaches: tuple[Real, Real]
) -> Real:
    """Marquardt's, and at least enough to hold back a change by a parameter's own size, which could carry it onto a
    plateau. A linear one has none to fear. One with no size is taken to reach as far as the others: the `reaches` are
    the sums over the nonlinear parameters and over all.
    """
    xp, reach = namespace(scale), namespace(scale).where(reaches[0] > 0, *reaches)
    per_square = xp.where(box.start != 0, _per_size(params, box.start) ** 2, xp.where(reach > 0, scale / reach, 0.0))
    damping = xp.where(control.predicted > 0, _CORRECTING * control.damping, control.damping)
    return damping * xp.maximum(scale, box.nonlinearity * misfit * per_square)


def holding_weight(column: Real, noise: Real) -> Real:
    return _HOLDING * (column + noise)


def is_held(params: Real, gradient: Real, lower: Real, upper: Real) -> Flag:
    return ((params <= lower) & (gradient <= 0)) | ((params >= upper) & (gradient >= 0))


def within_bounds(params: Real, trial: Real, box: Box) -> Real:
    xp, (start, lower, upper, _) = namespace(params), box
    bound = xp.where(trial < lower, lower, upper)
    is_near = abs(params - bound) <= _NEAR_BOUND * abs(start - bound)
    stop = xp.where(is_near, bound, bound + _SHORT_OF_BOUND * (params - bound))
    return xp.where((trial < lower) | (trial > upper), stop, trial)


def is_null(pivot: Real, weight: Real, is_held: Flag) -> Flag:
    """By its squared pivot and its noise's weight. The undamped step is then rounding, so the gradient must judge."""
    return ~is_held & (weight >= LARGEST_NOISE_SHARE * pivot)


def is_at_minimum(decrement: Real, terms: Real, sums: Sums, is_stalled: Flag, settings: Settings) -> Flag:
    """By the decrease that an undamped step predicts. `terms` adds each parameter's part to the reference."""
    goal = settings.tolerance**2 * sums.spread / sums.nobs + (_FIT_NOISE * settings.eps) ** 2 * terms
    return decrement <= namespace(goal).where(is_stalled, _STALLED**2 * goal, goal)


def has_stalled(control: Control) -> Flag:
    return control.damping > _MOST_DAMPING


def is_vague(variance: Real, params: Real, start: Real, sums: Sums) -> Flag:
    """Whether a parameter's standard error, from its `variance` at unit noise, is above its own size."""
    return variance * sums.spread * _per_size(params, start) ** 2 > sums.nobs


def status_of(nobs: Real, at_minimum: Flag, is_adrift: Flag, noise_share: Real, settings: Settings) -> Integer:
    """A fit `is_adrift` if it has stalled with some parameter vague."""
    xp = namespace(nobs)
    is_undetermined = (at_minimum & ~(noise_share < LARGEST_NOISE_SHARE)) | (is_adrift & ~at_minimum)
    found = xp.where(at_minimum | is_adrift, xp.astype(is_undetermined, xp.int8) * RANK_DEFICIENT, FAILED)
    return xp.where(nobs >= settings.min_nobs, found, NO_DATA)


def residual_freedom(nobs: Real, free: Real, noise_share: Real) -> Real:
    """The shares of the variances that rest on noise add up to the number of null directions."""
    xp = namespace(nobs)
    left = nobs - free + xp.where(noise_share < math.inf, xp.floor(noise_share + 0.5), 0.0)
    return xp.where(left > 0, left, 0.0)


def dispersion_of(sums: Sums, freedom: Real, is_robust: bool, settings: Settings) -> Real:
    """For a robust loss, Huber's: the scores' variance over the square of their mean slope, per unit of weight.

    The fit draws as many points as it has parameters toward itself, so those say nothing of the slope.
    """
    xp, squares, given = namespace(freedom), sums.residual_squares, settings.dispersion + 0 * freedom
    if is_robust:
        slope = sums.curvature - (sums.nobs - freedom) * (1 - sums.curvature / sums.nobs)
        is_known = (slope > _LEAST_INLIERS * (sums.nobs - freedom)) | (2 * slope > sums.nobs)
        slope, given = xp.where(is_known, slope, math.nan), xp.where(is_known, given, math.nan)
        squares = sums.spread * (sums.nobs / slope) * (sums.loss_weight / slope)
    estimate = squares / xp.where(freedom > 0, freedom, math.nan)
    return xp.where(given >= 0, given, estimate)
