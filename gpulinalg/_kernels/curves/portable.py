"""The definition of the curve kernel."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from ..._backend import (
    Array,
    Flag,
    Real,
    add,
    as_float64,
    block_entries,
    cast,
    chosen_members,
    full,
    identity,
    map_fields,
    namespace,
    nan_unless,
    spans,
    take,
)
from ..._backend.errors import RANK_DEFICIENT
from ..._backend.linalg import diagonal, invert_upper, row_squares, solve_upper, triangular_factor
from ..iteration import until_done
from . import rules
from .contract import Box, Curves, Fitted, Settings, Sums, sums_of_row
from .losses import Loss


class Linearised(NamedTuple):
    upper: Array  # (members, p + 1, p + 1): the QR factor of the weighted [derivatives | residuals]
    sums: Sums


# Of some members' places in the stack, and their parameters.
Linearise: TypeAlias = Callable[[Array, Array], Linearised]
# Of those, and some rows of the columns of x: the model's values and each derivative, which broadcast against y.
Evaluate: TypeAlias = Callable[[Array, Array, list[Array]], list[Array]]


def merged(upper: Array, rows: Array) -> Array:
    """A factor, with more rows. One that is not finite becomes NaN, whatever a library would make of it."""
    xp = namespace(upper)
    both = xp.concat([upper, rows], axis=1)
    is_finite = xp.all(xp.isfinite(both), axis=(1, 2), keepdims=True)
    return xp.where(is_finite, triangular_factor(xp.where(is_finite, both, 0.0)), xp.nan)


def linearised(
    evaluate: Evaluate, curves: Curves, loss: Loss, scale: float, most_rows: int, places: Array, params: Array
) -> Linearised:
    xp, (members, p) = namespace(params), params.shape
    upper, scales, parts = full((members, p + 1, p + 1), 0, params), full((), scale, params), []

    def own(array: Array, span: slice) -> Array:
        return as_float64(array[span] if array.ndim == 1 else take(array[:, span], places))

    for span in spans(curves.y.shape[1], most_rows):
        y = own(curves.y, span)
        weight = xp.ones_like(y) * (1.0 if curves.weights is None else own(curves.weights, span))
        is_used, found = weight != 0, evaluate(places, params, [own(x, span) for x in curves.x])
        y, fitted, *derivatives = (xp.where(is_used, each, 0.0) for each in (y, *found))
        row = loss(y, fitted, scales)
        root = xp.sqrt(weight * row.weight)
        upper = merged(
            upper, xp.stack([*(each * (root * row.unit) for each in derivatives), row.residual * root], axis=2)
        )
        sums = sums_of_row(as_float64(is_used), weight, y, fitted, row)
        parts.append(
            Sums._make(full((members,), 0, y) if type(each) is float else xp.sum(each, axis=1) for each in sums)
        )
    return Linearised(upper, reduce(partial(map_fields, add), parts))


def rows_at_a_time(curves: Curves, p: int) -> int:
    return block_entries(curves.y) // (int(curves.y.shape[0]) * (p + 1)) + p


class _State(NamedTuple):
    """Of the members that are still at work. Fields are (members,) or (members, p)."""

    box: Box
    params: Array
    point: Linearised
    first_spread: Array
    scale: Array
    largest: Array  # of each column so far
    control: rules.Control


def _columns(point: Linearised) -> Array:
    return row_squares(point.upper.mT)[:, :-1]


def _gradient(point: Linearised) -> Array:
    return (point.upper[:, :, -1:].mT @ point.upper[:, :, :-1])[:, 0, :]


def _by_member(sums: Sums) -> Sums:
    return map_fields(lambda each: each[:, None], sums)


def _noise(state: _State) -> Real:
    sizes = _by_member(state.point.sums), state.first_spread[:, None]
    return rules.noise_of(_columns(state.point), state.largest, state.params, state.box, *sizes)


def _penalised(point: Linearised, weights: Array, aims: Array | None = None) -> Array:
    """The factor, with a penalty on each step's distance from its aim. Those rows come first, as they may be heavy."""
    xp, p, root = namespace(weights), weights.shape[1], namespace(weights).sqrt(weights)[:, :, None]
    rows = xp.concat([root * identity(p, root), root * (0.0 if aims is None else aims[:, :, None])], axis=2)
    upper = merged(rows, point.upper)[:, :p, :]
    return xp.where(xp.isnan(upper), identity(p + 1, root)[:p, :], upper)


def _solved(upper: Array) -> Array:
    return solve_upper(upper[:, :, :-1], upper[:, :, -1:])[:, :, 0]


def _is_finite(point: Linearised) -> Array:
    xp = namespace(point.upper)
    return xp.isfinite(point.sums.cost + xp.sum(point.upper * point.upper, axis=(1, 2)))


def _is_held(state: _State) -> Flag:
    return rules.is_held(state.params, _gradient(state.point), state.box.lower, state.box.upper)


def _undamped(state: _State) -> Array:
    """The weights that every step has: each column's noise, and what holds a parameter at its bound."""
    xp, noise = namespace(state.params), _noise(state)
    return xp.where(_is_held(state), rules.holding_weight(_columns(state.point), noise), noise)


def _is_at_minimum(state: _State, weights: Array, settings: Settings) -> Flag:
    xp, point, columns = namespace(weights), state.point, _columns(state.point)
    terms = rules.reference_of(point.sums, state.first_spread) + xp.sum(columns * state.params**2, axis=1)
    factor, by_gradient = _penalised(point, weights), xp.sum(_gradient(point) ** 2 / (columns + weights), axis=1)
    has_null = xp.any(rules.is_null(diagonal(factor) ** 2, weights, _is_held(state)), axis=1)
    decrement = xp.where(has_null, by_gradient, row_squares(factor[:, :, -1]))
    return _is_finite(point) & rules.is_at_minimum(
        decrement, terms, point.sums, rules.has_stalled(state.control), settings
    )


def _trial(state: _State, undamped: Array) -> Array:
    xp, params = namespace(undamped), state.params
    misfit, columns = row_squares(state.point.upper[:, :, -1])[:, None], _columns(state.point)
    reach = rules.reach_of(state.scale, params, state.box.start)
    reaches = xp.sum(reach * state.box.nonlinearity, axis=1, keepdims=True), xp.sum(reach, axis=1, keepdims=True)
    control = map_fields(lambda each: each[:, None], state.control)
    weights = undamped + rules.damping_weight(control, state.scale, params, state.box, misfit, reaches)
    step = _solved(factor := _penalised(state.point, weights))
    places = xp.arange(params.shape[1], dtype=xp.float64, device=params.device)
    wanted = params + (step + rules.nudge_of(places, row_squares(factor[:, :, -1])[:, None], columns, weights))
    trial = rules.within_bounds(params, wanted, state.box)
    is_held = _is_held(state)
    trial = xp.where(is_held, params, trial)
    if not xp.any(crosses := (trial != wanted) & ~is_held):
        return trial
    weights = xp.where(crosses, rules.holding_weight(columns, weights), weights)
    step = _solved(_penalised(state.point, weights, xp.where(crosses, trial - params, 0.0)))
    is_free = xp.any(crosses, axis=1, keepdims=True) & ~(crosses | is_held)
    return xp.where(is_free, rules.within_bounds(params, params + step, state.box), trial)


def _advanced(state: _State, trial: Array, new: Linearised, steps: int, settings: Settings) -> tuple[_State, _State]:
    """With the state that the next step starts from, which is at the trial if that is to be corrected."""
    xp, step, gradient, old = namespace(trial), trial - state.params, _gradient(state.point), state.point
    own = 2 * xp.sum(gradient * step, axis=1) - row_squares((old.upper[:, :, :-1] @ step[:, :, None])[:, :, 0])
    predicted = xp.where(state.control.predicted > 0, state.control.predicted, own)
    along = xp.sum((gradient + _gradient(new)) * step, axis=1)
    gain = rules.gain_of(
        old.sums, new.sums, along, predicted, rules.reference_of(old.sums, state.first_spread), settings.eps
    )
    steps_taken = full(gain.shape, steps, gain)
    control, taken, corrects = rules.judged(
        state.control, gain, predicted, _is_finite(new), old.sums, steps_taken, settings
    )
    state = state._replace(control=control)
    scale = rules.next_scale(state.scale, columns := _columns(new))
    moved = state._replace(params=trial, point=new, scale=scale, largest=xp.maximum(state.largest, columns))
    if xp.all(taken):
        return moved, moved
    return chosen_members(taken, moved, state), chosen_members(taken | corrects, moved, state)


def _finished(state: _State, at_minimum: Array, steps: int, is_robust: bool, settings: Settings) -> Fitted:
    xp, sums, noise = namespace(at_minimum), state.point.sums, _noise(state)
    is_fixed = state.box.lower == state.box.upper
    weights = xp.where(is_fixed, rules.holding_weight(_columns(state.point), noise), noise)
    root = xp.where(is_fixed[:, :, None], 0.0, invert_upper(_penalised(state.point, weights)[:, :, :-1]))
    share = xp.sum(shares := row_squares(root * xp.sqrt(noise)[:, :, None]), axis=1)
    is_vague = xp.any(rules.is_vague(row_squares(root), state.params, state.box.start, _by_member(sums)), axis=1)
    status = cast(
        rules.status_of(sums.nobs, at_minimum, is_vague & rules.has_stalled(state.control), share, settings), xp.int8
    )
    freedom = rules.residual_freedom(sums.nobs, xp.sum(as_float64(~is_fixed), axis=1), share)
    deviation = nan_unless(
        at_minimum & (status <= RANK_DEFICIENT), xp.sqrt(rules.dispersion_of(sums, freedom, is_robust, settings))
    )
    root = root * xp.where(shares < rules.LARGEST_NOISE_SHARE, deviation[:, None], xp.nan)[:, :, None]
    has_values = _is_finite(state.point) & (sums.nobs >= settings.min_nobs)
    params, squares = (nan_unless(has_values, each) for each in (state.params, sums.residual_squares))
    counts = [cast(each, xp.int64) for each in (sums.nobs, xp.where(has_values, freedom, 0.0), 0 * sums.nobs + steps)]
    return Fitted(status, params, xp.sqrt(row_squares(root)), root, squares, *counts)


class _Turn(NamedTuple):
    places: Array
    best: _State
    origin: _State  # where the next step starts
    undamped: Array
    at_minimum: Array


def iterate(linearise: Linearise, box: Box, is_robust: bool, settings: Settings) -> Fitted:
    """In float64."""
    xp, (members, _) = namespace(box.start), box.start.shape

    def turn_at(places: Array, best: _State, origin: _State) -> _Turn:
        at_minimum = _is_at_minimum(origin, weights := _undamped(origin), settings) & (best.control.predicted == 0)
        return _Turn(places, best, origin, weights, at_minimum)

    def is_done(turn: _Turn, steps: int) -> Flag:
        is_hopeless = ~_is_finite(turn.best.point) | (turn.best.point.sums.nobs < settings.min_nobs)
        return turn.at_minimum | is_hopeless | rules.has_stalled(turn.best.control) | (steps == settings.max_iter)

    def advance(turn: _Turn, steps: int) -> _Turn:
        new = linearise(turn.places, trial := _trial(turn.origin, turn.undamped))
        return turn_at(turn.places, *_advanced(turn.best, trial, new, steps + 1, settings))

    def finish(turn: _Turn, steps: int) -> Fitted:
        return _finished(turn.best, turn.at_minimum, steps, is_robust, settings)

    point = linearise(places := xp.arange(members, device=box.start.device), box.start)
    control = rules.Control._make(full((members,), each, box.start) for each in rules.FIRST_CONTROL)
    state = _State(box, box.start, point, point.sums.spread, _columns(point), _columns(point), control)
    return until_done(turn_at(places, state, state), is_done, advance, finish)
