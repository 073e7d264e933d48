"""The whole iteration as one traced kernel. A member's rows are read once, and stay in its lane or team."""

import math
from functools import partial
from typing import NamedTuple

from ..._backend import Foreign
from ..._backend.errors import FAILED, OK, SEPARATED, TRY_NEXT
from ..._backend.noise import DOUBLE
from ..._codegen import (
    Operand,
    Value,
    Variable,
    View,
    all_over,
    any_lane,
    astype,
    at_run_time,
    each,
    forever,
    forget_offsets,
    isfinite,
    larger,
    log,
    loop,
    members,
    scratch,
    splat,
    sqrt,
    sum_over,
    when,
    where,
)
from ..block import Block
from ..traced import ColumnNoise
from ..triangles import Lower, scratch_for_rows
from . import rules
from .contract import Constants, Estimates, Model, Settings, Sums
from .median import median_of
from .table import Table


class Noise(NamedTuple):
    """Relative."""

    columns: ColumnNoise
    sums: Foreign


class _Fit:
    """`taken` are the last parameters that were, and `params` those plus the `step`."""

    def __init__(self, model: Model, q: Operand, block: Foreign, settings: Settings, member: Operand) -> None:
        self.model, self.settings, self.table = model, settings, Table(model, block.x.shape[1], q)
        self.q = q = at_run_time(q)
        self.products, self.inverse_root, vectors = scratch_for_rows(q + 1, q), scratch_for_rows(q, q), scratch(8, q)
        self.low, self.high, self.shift, self.taken, self.step, self.params, self.squares = (
            vectors[i] for i in range(7)
        )
        self.lower = Lower(self.products, q, vectors[7])
        forget_offsets()
        self.constants = Constants._make(block.constants[member, 0, i] for i in range(len(Constants._fields)))
        self.survey = self.table.load(block, member, None, settings.centre, settings.drop)
        for j in each(q):
            self.low[j], self.high[j] = math.inf, -math.inf
        self.table.widen(self.low, self.high)
        for j in each(q):
            self.shift[j] = where(j > 0, rules.shift_of(self.low[j], self.high[j], settings.centre), 0.0)
        self.origin, self.mean_of_y = rules.origin_and_mean(model, self.survey, self.low[0], self.high[0], settings)
        self.table.take_off(self.shift, self.origin)

    def _penalty(self, j: Operand) -> Operand:
        """With no intercept, one holds the first parameter at zero."""
        return where(j > 0, self.constants.penalty, 1 - self.settings.centre)

    def _factor(self) -> None:
        self.table.multiply(self.products)
        for j in each(self.q):
            self.squares[j] = self.products[j, j]
            self.products[j, j] += self._penalty(j)
        self.lower.factor()

    def _solve(self, weight: Operand) -> tuple[View, Operand]:
        """The step from the `params`, and the predictor's noise after it. `weight` is the rows' total."""
        self._factor()
        step = self.products.run(self.q, 1)
        for j in each(self.q):
            step[0, j] -= self._penalty(j) * self.params[j]
        self.lower.forward(step, 1)
        self.lower.back(step, 1)
        terms = sum_over(self.q, lambda j: abs(self.params[j] + step[0, j]) * sqrt(self.squares[j] / weight))
        return step[0], rules.noise_of(self.model, terms, self.high[0] - self.low[0])

    def start(self) -> None:
        level = rules.null_level(self.model, self.survey, self.mean_of_y, self.settings)
        for j in each(self.q):
            self.taken[j] = self.params[j] = where(j == 0, level, 0.0)
        for i in each(self.table.length):
            self.table.eta[i] = level + self.table.observed.offset[i]
        nuisance = self.settings.nuisance_factor * self.constants.nuisance
        step, noise = self._solve(self.table.weigh("start", self.mean_of_y, nuisance).weight)
        for j in each(self.q):
            self.step[j] = step[j]
        self.control = rules.Control._make(map(Variable, rules.first_control(noise, self.constants, self.settings)))
        self.is_determined = Variable(splat(True))

    def move(self) -> Operand:
        for j in each(self.q):
            self.params[j] = self.taken[j] + self.step[j]
        return self.table.move_to(self.params, self.step)

    def is_contradicted(self) -> Operand:
        def reach(j: Operand) -> Operand:
            return where(j > 0, larger(self.high[j] - self.shift[j], self.shift[j] - self.low[j]), 1.0)

        whole, leading = sum_over(self.q, lambda j: abs(self.step[j]) * reach(j)), self.squares
        for j in each(self.q):
            leading[j] = rules.leading(self.step[j], reach(j), whole)
        return self.table.contradiction(leading).backward > 0

    def _scales(self, is_busy: Operand) -> tuple[Operand, Operand]:
        """The one to use, and the residuals' own."""
        table, sizes = self.table, self.table.score
        for i in each(table.length):
            sizes[i] = table.residual_size(i)
        median = median_of(sizes, table.length, self.survey.nobs, rules.NORMAL_MEDIAN * self.control.nuisance, is_busy)
        wanted = rules.scale_of(median, self.control, self.survey)
        return rules.damped(self.control, wanted), wanted

    def _weigh(self, penalty: Operand, nuisance: Operand, size: Operand, is_busy: Operand) -> Sums:
        """With the penalty in the cost. Its logarithms take half of a pass, so they are left out if they can be."""
        weigh = partial(
            self.table.weigh, "step", self.mean_of_y, nuisance, self.inverse_root if self.model.firth else None
        )
        if not rules.has_safe_steps(self.model):
            return (sums := weigh())._replace(cost=penalty + sums.cost)
        is_safe, cost, weight = rules.is_safe(self.control, size), Variable(self.control.cost), Variable(0.0)
        with when(has_cost := any_lane(is_busy & ~is_safe)):
            weight.set((sums := weigh()).weight)
            cost.set(where(is_safe, cost, penalty + sums.cost))
        with when(~has_cost):
            weight.set(weigh(has_cost=False).weight)
        return Sums(cost, weight)

    def advance(self, size: Operand, steps: Operand, is_busy: Operand) -> None:
        """From the `params`, if the step of this size is taken."""
        model, control = self.model, self.control
        nuisance, wanted = self._scales(is_busy) if model.is_robust else (control.nuisance + control.change, 0.0)
        cost = self.constants.penalty * sum_over(self.q, lambda j: self.params[j] ** 2, start=1)
        if model.firth:
            self.table.weigh("information", self.mean_of_y, nuisance)
            self._factor()
            self.lower.invert_transpose(self.inverse_root)
            cost -= 2 * sum_over(self.q, lambda j: log(self.products[j, j]))
        sums = self._weigh(cost, nuisance, size, is_busy)
        (step, noise), cost = self._solve(sums.weight), sums.cost
        is_taken, (refused, share) = rules.is_taken(control, cost, size), rules.after_refusal(control, size)
        taken = rules.after_step(model, cost, noise, nuisance, sums, self.survey, size)
        taken, multiple = (
            rules.with_scale(taken, control, wanted, steps, self.survey) if model.is_robust else (taken, 1.0)
        )
        following = [where(is_taken, *both) for both in zip(taken, refused, strict=True)]
        with when(is_busy):
            self.is_determined.set(
                all_over(self.q, lambda j: rules.is_determined(self.products[j, j], self.squares[j]))
            )
            for own, value in zip(control, following, strict=True):
                own.set(value)
            for j in each(self.q):
                self.taken[j] = where(is_taken, self.params[j], self.taken[j])
                self.step[j] = where(is_taken, multiple * step[j], share * self.step[j])

    def _write_errors(self, weight: Operand, noise: Noise, out: Estimates, member: Operand) -> Operand:
        """Gives whether they have their digits. The factor's later rows are those of the centred columns."""
        p, root, errors, shares = self.q - 1, self.inverse_root, Variable(0.0), Variable(0.0)
        self.lower.invert_transpose(root)
        for j in loop(self.q):
            variance = sum_over(self.q, lambda k: root[j, k] ** 2)
            own = where(j > 0, noise.columns.at(where(j > 0, j - 1, 0)), 0.0)
            error, share = rules.error_shares(variance, self.squares[j], weight, self.shift[j], own, self._penalty(j))
            errors += error
            shares += share
            with when(j > 0):
                out.unit_stderr[member, j - 1] = sqrt(variance)
        at_origin = sum_over(
            self.q, lambda k: (root[0, k] - sum_over(self.q, lambda j: self.shift[j] * root[j, k])) ** 2
        )
        out.unit_stderr[member, p] = self.settings.centre * sqrt(at_origin)
        if out.inverse is not None:
            packed = out.inverse[member]
            for j in each(p):
                for k in loop(p):
                    packed[j, k] = root[j + 1, k + 1]
                packed[j, p], packed[p, j] = 0.0, self.shift[j + 1] + self.products[j + 1, 0] * root[0, 0]
            packed[p, p] = self.settings.centre * root[0, 0]
        return rules.is_accurate(errors, shares, noise.sums, DOUBLE.stderr_error)

    def finish(self, status: Operand, steps: Operand, noise: Noise, out: Estimates, member: Operand) -> None:
        nuisance, rank = self.control.nuisance + self.control.change, astype(self.q - 1, float)
        sums = self.table.weigh("end", self.mean_of_y, nuisance)
        self._factor()
        is_sound = self._write_errors(sums.weight, noise, out, member) & self.is_determined & isfinite(sums.cost)
        saturated, deviance = Variable(0.0), Variable(0.0)
        with when(self.survey.one_sided < self.survey.nobs):
            found = self.table.likelihood_sums(
                rules.dispersions(self.model, self.survey, sums, rank, self.settings)[1], nuisance
            )
            saturated.set(found.saturated)
            deviance.set(found.deviance)
        sums = sums._replace(saturated=saturated, deviance=deviance)
        figures = rules.figures_of(
            self.model, self.survey, sums, self.control, rank, steps, self.origin, self.constants, self.settings
        )
        for i, figure in enumerate(figures):
            out.figures[member, i] = figure
        for j in each(self.q):
            receded = self.step[j] * (self.high[j] - self.low[j])
            out.params[member, j], out.shift[member, j] = (
                where(status == SEPARATED, receded, self.params[j]),
                self.shift[j],
            )
        has_run_out = (status == TRY_NEXT) & (steps >= self.settings.most_steps) & (not self.model.may_separate)
        status = where(has_run_out, FAILED, status)
        out.status[member] = where(((status == OK) & ~is_sound) | (self.survey.faults > 0), TRY_NEXT, status)


def fit_members(model: Model, q: int | Value, block: Block, settings: Settings, noise: Noise, out: Estimates) -> None:
    """Lanes go on together until the last has ended."""
    for member in members():
        fit = _Fit(model, q, block, settings, member)
        fit.start()
        status, steps = Variable(rules.first_status(model, fit.survey, settings)), Variable(0.0)
        is_busy = Variable((status == TRY_NEXT) & (fit.survey.faults == 0))
        with forever() as leave_if:
            movement = fit.move()
            is_busy &= rules.may_go_on(fit.control, steps, settings)
            with when(is_busy):
                status.set(rules.verdict(model, fit.control, movement, fit.constants))
                steps += 1
            is_unproved = is_busy & rules.is_unproved(status, movement)
            is_busy &= status == TRY_NEXT
            if model.may_separate:
                with when(is_unproved):  # a doubt is left to the host, which can find a rank
                    status.set(where(fit.is_contradicted(), TRY_NEXT, status))
            leave_if(~any_lane(is_busy))
            fit.advance(movement.size, steps, is_busy)
        fit.finish(status, steps, noise, out, member)
