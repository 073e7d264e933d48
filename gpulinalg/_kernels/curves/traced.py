"""The whole iteration as one traced kernel. A lane or a thread whose member has finished takes up the next."""

import math
from typing import NamedTuple

from ..._codegen import (
    Operand,
    Value,
    Variable,
    View,
    any_lane,
    any_over,
    astype,
    at_run_time,
    dot,
    forever,
    forget_offsets,
    from_lanes,
    in_lane,
    isfinite,
    lane_count,
    loop,
    maximum,
    members,
    scratch,
    smaller,
    splat,
    sqrt,
    sum_over,
    when,
    where,
)
from . import rules
from .contract import Box, Curves, Fitted, Settings, Sums
from .givens import Triangle
from .losses import ROBUST
from .rows import MOST_UNROLLED, Fit, for_rows, linearise, rows_of


def _vectors(p: Operand, count: int) -> list[View]:
    """In one piece of memory, since a GPU holds each piece's address in its registers."""
    matrix = scratch(p, count).mT
    return [matrix[i] for i in range(count)]


class _Point(NamedTuple):
    """Some parameters, and what a pass over the rows has found there. Each view has an entry for each parameter."""

    triangle: Triangle
    sums: Sums
    params: View
    columns: View
    gradient: View
    scale: View
    largest: View  # of each column so far

    @classmethod
    def in_scratch(cls, p: Operand) -> "_Point":
        sums = Sums._make(Variable(0.0) for _ in Sums._fields)
        return cls(Triangle.in_scratch(p), sums, *_vectors(p, len(cls._fields[2:])))

    def set_sums(self, sums: Sums) -> None:
        for own, other in zip(self.sums, sums, strict=True):
            own.set(other)

    def copy(self, other: "_Point") -> None:
        self.triangle.copy(other.triangle)
        self.set_sums(other.sums)
        for j in loop(self.triangle.p):
            for own, given in zip(self[2:], other[2:], strict=True):
                own[j] = given[j]


class _Iteration:
    """`best` is the last point that was taken. `here` is the trial, and then where the next step starts."""

    def __init__(self, fit: Fit, settings: Settings) -> None:
        # A GPU's registers are left to the pass over the rows.
        self.p = p = fit.p if fit.p <= MOST_UNROLLED and lane_count() > 1 else at_run_time(fit.p)
        self.fit, self.settings, self.of_rows, self.penalised = fit, settings, for_rows(fit.p), Triangle.in_scratch(p)
        self.best, self.here = (_Point.in_scratch(p) for _ in range(2))
        self.box = Box._make(_vectors(p, len(Box._fields)))
        self.undamped, self.weights, self.step, self.aims, self.trial = _vectors(p, 5)
        self.first_spread, self.steps = Variable(0.0), Variable(0.0)
        self.control = rules.Control._make(map(Variable, rules.FIRST_CONTROL))

    def _box_of(self, j: Operand) -> Box:
        return Box._make(each[j] for each in self.box)

    def start(self, box: Box, member: Operand) -> None:
        for j in loop(self.p):
            for own, given in zip(self.box, box, strict=True):
                own[j] = given[member, j]
            self.here.params[j], self.best.scale[j], self.best.largest[j] = self.box.start[j], 0.0, 0.0
        self.steps.set(0.0)

    def evaluate(self, rows: Curves) -> Operand:
        """Gives whether all is finite."""
        here, params = self.here, [self.here.params[j] for j in range(self.fit.p)]
        here.set_sums(linearise(self.fit, rows, params, self.of_rows, rows.y.shape[0]))
        forget_offsets()
        here.triangle.copy(self.of_rows)
        for j in loop(self.p):
            here.columns[j], here.gradient[j] = here.triangle.product(j, j), here.triangle.product(j, self.p)
            here.scale[j] = rules.next_scale(self.best.scale[j], here.columns[j])
            here.largest[j] = maximum(self.best.largest[j], here.columns[j])
        return isfinite(
            here.sums.cost + sum_over(self.p, here.columns.__getitem__) + here.triangle.product(self.p, self.p)
        )

    def judge(self, is_finite: Operand) -> None:
        best, here, is_first = self.best, self.here, self.steps == 0
        self.first_spread.set(where(is_first, here.sums.spread, self.first_spread))
        for j in loop(self.p):
            self.step[j] = here.params[j] - best.params[j]
        before, after = (dot(each.gradient, self.step) for each in (best, here))
        own, reference = (
            2 * before - best.triangle.squares_of(self.step),
            rules.reference_of(best.sums, self.first_spread),
        )
        predicted = where(self.control.predicted > 0, self.control.predicted, own)
        gain = rules.gain_of(best.sums, here.sums, before + after, predicted, reference, self.settings.eps)
        judged = rules.judged(self.control, gain, predicted, is_finite, best.sums, self.steps, self.settings)
        taken, corrects = judged[1] | is_first, judged[2] & ~is_first
        for variable, first, later in zip(self.control, rules.FIRST_CONTROL, judged[0], strict=True):
            variable.set(where(is_first, first, later))
        with when(taken):
            best.copy(here)
        with when(~(taken | corrects)):
            here.copy(best)

    def _noise(self, j: Operand) -> Operand:
        here = self.here
        return rules.noise_of(
            here.columns[j], here.largest[j], here.params[j], self._box_of(j), here.sums, self.first_spread
        )

    def _is_held(self, j: Operand) -> Operand:
        return rules.is_held(self.here.params[j], self.here.gradient[j], self.box.lower[j], self.box.upper[j])

    def _is_fixed(self, j: Operand) -> Operand:
        return self.box.lower[j] == self.box.upper[j]

    def _undamped(self, j: Operand, is_held: Operand) -> Operand:
        noise = self._noise(j)
        return where(is_held, rules.holding_weight(self.here.columns[j], noise), noise)

    def is_at_minimum(self) -> Operand:
        here, p, undamped, entries = self.here, self.p, self.undamped, self.penalised.entries
        for j in loop(p):
            undamped[j] = self._undamped(j, self._is_held(j))
        self.penalised.copy(here.triangle)
        self.penalised.penalise(undamped)
        has_null = any_over(p, lambda j: rules.is_null(entries[j, j], undamped[j], self._is_held(j)))
        by_gradient = sum_over(p, lambda j: here.gradient[j] ** 2 / (here.columns[j] + undamped[j]))
        terms = rules.reference_of(here.sums, self.first_spread) + sum_over(
            p, lambda j: here.columns[j] * here.params[j] ** 2
        )
        decrement = where(has_null, by_gradient, self.penalised.explained())
        is_minimum = rules.is_at_minimum(decrement, terms, here.sums, rules.has_stalled(self.control), self.settings)
        return is_minimum & (self.control.predicted == 0)

    def _within_bounds(self, j: Operand, step: Operand) -> Operand:
        return rules.within_bounds(self.here.params[j], self.here.params[j] + step, self._box_of(j))

    def find_trial(self) -> None:
        """After `is_at_minimum`, whose factor it damps."""
        here, weights, reaches = self.here, self.weights, (Variable(0.0), Variable(0.0))
        misfit = here.triangle.product(self.p, self.p)
        for j in loop(self.p):
            reach = rules.reach_of(here.scale[j], here.params[j], self.box.start[j])
            reaches[0].set(reaches[0] + reach * self.box.nonlinearity[j])
            reaches[1].set(reaches[1] + reach)
        for j in loop(self.p):
            weights[j] = rules.damping_weight(
                self.control, here.scale[j], here.params[j], self._box_of(j), misfit, reaches
            )
        self.penalised.penalise(weights)
        self.penalised.solve(self.step)
        explained = self.penalised.explained()
        for j in loop(self.p):
            weight, is_held = self.undamped[j] + weights[j], self._is_held(j)
            step = self.step[j] + rules.nudge_of(astype(j, float), explained, here.columns[j], weight)
            self.trial[j] = trial = where(is_held, here.params[j], self._within_bounds(j, step))
            crosses = (trial != here.params[j] + step) & ~is_held
            weights[j], self.aims[j] = (
                where(crosses, rules.holding_weight(here.columns[j], weight), 0.0),
                trial - here.params[j],
            )
        with when(any_over(self.p, lambda j: weights[j] != 0)):
            self.penalised.penalise(weights, self.aims)
            self.penalised.solve(self.step)
            for j in loop(self.p):
                is_free = (weights[j] == 0) & ~self._is_held(j)
                self.trial[j] = where(is_free, self._within_bounds(j, self.step[j]), self.trial[j])

    def advance(self) -> None:
        for j in loop(self.p):
            self.here.params[j] = self.trial[j]
        self.steps += 1

    def finish(self, at_minimum: Operand, is_finite: Operand, out: Fitted, member: Operand) -> None:
        here, sums, root, variances = self.here, self.here.sums, self.best.triangle.entries, self.aims
        for j in loop(self.p):
            self.weights[j], variances[j] = self._undamped(j, self._is_fixed(j)), 0.0
        self.penalised.copy(here.triangle)
        self.penalised.penalise(self.weights)
        for j in loop(self.p):
            self.penalised.invert_column(j, self.step)
            for i in loop(self.p):
                root[i, j] = value = where(self._is_fixed(i), 0.0, self.step[i])
                variances[i] += value * value
        is_vague = any_over(self.p, lambda j: rules.is_vague(variances[j], here.params[j], self.box.start[j], sums))
        share, free = dot(variances, self.weights), sum_over(self.p, lambda j: where(self._is_fixed(j), 0.0, 1.0))
        status = rules.status_of(
            sums.nobs, at_minimum, is_vague & rules.has_stalled(self.control), share, self.settings
        )
        freedom = rules.residual_freedom(sums.nobs, free, share)
        deviation = sqrt(rules.dispersion_of(sums, freedom, self.fit.loss in ROBUST, self.settings))
        has_values = is_finite & (sums.nobs >= self.settings.min_nobs)
        for i in loop(self.p):
            is_known = at_minimum & has_values & (variances[i] * self.weights[i] < rules.LARGEST_NOISE_SHARE)
            unit = where(is_known, deviation, math.nan)
            out.params[member, i] = where(has_values, here.params[i], math.nan)
            out.stderr[member, i] = unit * sqrt(variances[i])
            for j in loop(self.p):
                out.root[member, i, j] = unit * root[i, j]
        out.status[member], out.residual_ss[member] = status, where(has_values, sums.residual_squares, math.nan)
        out.nobs[member], out.iterations[member] = sums.nobs, self.steps
        out.df_resid[member] = where(has_values, freedom, 0.0)


def _in_lanes(integers: list[Operand]) -> Operand:
    return from_lanes(integers) if integers[1:] else integers[0]


def fit_curves(fit: Fit, curves: Curves, box: Box, settings: Settings, run: Value, out: Fitted) -> None:
    """Each task is a `run` of members. The lanes of a vector share theirs, as one queue."""
    iteration, lanes = _Iteration(fit, settings), range(lane_count())
    for task in members():
        first, end = in_lane(task, 0) * run, smaller((in_lane(task, lanes[-1]) + 1) * run, curves.y.shape[0])
        member = Variable(_in_lanes([smaller(first + lane, end - 1) for lane in lanes]))
        waiting, is_busy, is_new = Variable(first + len(lanes)), Variable(splat(True)), Variable(splat(True))
        with forever() as leave_if:
            with when(is_new):
                iteration.start(box, member)
            iteration.judge(is_finite := iteration.evaluate(rows_of(curves, member)))
            is_finite |= iteration.steps > 0  # since a later point that is not finite is never taken
            at_minimum = is_finite & iteration.is_at_minimum()
            is_hopeless = (
                ~is_finite | (iteration.here.sums.nobs < settings.min_nobs) | rules.has_stalled(iteration.control)
            )
            is_done = is_busy & (at_minimum | is_hopeless | (iteration.steps >= settings.max_iter))
            with when(is_busy & ~is_done):
                iteration.find_trial()
                iteration.advance()
            with when(is_done):
                iteration.finish(at_minimum, is_finite, out, member)
            following = []
            for lane in lanes:
                takes = in_lane(is_done, lane) & (waiting < end)
                following.append(where(takes, waiting, in_lane(member, lane)))
                waiting += astype(takes, int)
            is_new.set((successor := _in_lanes(following)) != member)
            is_busy.set((is_busy & ~is_done) | is_new)
            member.set(successor)
            leave_if(~any_lane(is_busy))
