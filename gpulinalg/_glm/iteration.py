"""The definition of the iteration: its state is on the host, and each step is one pass over the rows."""

from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, Foreign, HostArray, chosen_members, is_on_host, namespace, take_members, to_host
from .._backend.errors import OK, RANK_DEFICIENT, SEPARATED, TRY_NEXT, UnusableValueError
from .._backend.noise import SMALLEST_NORMAL, Precision
from .._kernels.glm import Constants, Estimates, Figures, Linearised, Movement, Point, Stage, Surveyed, Wanted, rules
from .._kernels.iteration import until_done
from .._sources import Loaded
from . import steps as linear_algebra
from .passes import Passes

# A robust fit's pass takes the scale of the pass before, and is made again if the residuals' own is this far from it.
_MOST_LAG = 0.01
# A long fit starts from that of every so many rows, a prime number, which saves about three passes. The sample has at
# least so many rows for each column, and in all; and gets so many steps.
_SAMPLE_STEP, _SAMPLE_PER_COLUMN, _LEAST_SAMPLE, _SAMPLE_STEPS = 23, 200, 2**14, 15.0
# Products cost more than the rest of a pass from so many columns. They are made again once a row may have moved so far.
_LEAST_KEEPING_COLUMNS, _MOST_MOVED = 24, 0.2
_MOST_COST_OF_REST = 2.0  # for each row, relative to the sample's

_Start: TypeAlias = tuple[HostArray, rules.Control, HostArray]  # the first step, and last the design's rank


class _State(NamedTuple):
    places: Foreign
    surveyed: Surveyed
    constants: Constants
    shift: Foreign
    taken: Foreign  # the last parameters that were
    step: Foreign
    control: rules.Control
    status: Foreign
    steps: Foreign
    rank: Foreign  # at the start
    last_rank: Foreign


def _median(sizes: list[Array], count: HostArray) -> HostArray:
    """Of the `count` least in each member."""
    xp, middle = namespace(sizes[0]), np.c_[np.maximum(count - 1, 0) // 2, count // 2].astype(np.int64)
    ordered = xp.sort(sizes[0] if len(sizes) == 1 else xp.concat(sizes, axis=1), axis=1, stable=False)
    between = to_host(ordered[:, int(middle.min()) : int(middle.max()) + 1])
    return np.asarray(np.take_along_axis(between, middle - middle.min(), axis=1).mean(axis=1))


class Iteration:
    """For a stack that is no larger than `split` makes them."""

    def __init__(self, passes: Passes, precision: Precision) -> None:
        self.model, self.settings, self.all, self.precision = passes.model, passes.settings, passes, precision
        self.active, self.was_careful = passes, False
        self.wanted: Wanted = "products" if passes.rows.n >= passes.rows.p or self.model.firth else "sums"
        self.products, self.moved_since = np.empty(0), np.inf  # of a lone member's last pass that made them

    def _point(self, state: _State) -> Point:
        survey, low, high, _ = state.surveyed
        origin, mean = rules.origin_and_mean(self.model, survey, low[:, 0], high[:, 0], self.settings)
        nuisance = state.control.nuisance + state.control.change
        return Point(
            state.shift,
            state.taken + state.step,
            state.step,
            origin,
            mean,
            nuisance,
            0 * mean + self.settings.dispersion,
        )

    def _solve(
        self,
        stage: Stage,
        found: Linearised,
        point: Point,
        state: _State,
        is_wanted: HostArray,
        keeps_inverse: bool = False,
    ) -> linear_algebra.Step:
        solved, was_careful = linear_algebra.solve(
            self.active, stage, found, point, state.constants.penalty, self.precision, is_wanted, keeps_inverse
        )
        self.was_careful |= was_careful
        return solved

    def _noise(self, state: _State, found: Linearised, solved: linear_algebra.Step, params: HostArray) -> Foreign:
        """NaN for a member whose step has failed."""
        sizes = self._reach(state)
        if found.products is not None:
            sizes = np.sqrt(found.products.diagonal(0, 1, 2) / found.sums.weight[:, None])
        terms = np.where(solved.status <= RANK_DEFICIENT, np.vecdot(abs(params + solved.step), sizes), np.nan)
        return rules.noise_of(self.model, terms, state.surveyed.high[:, 0] - state.surveyed.low[:, 0])

    def _reach(self, state: _State) -> HostArray:
        """The largest size in each column."""
        reach: HostArray = np.maximum(state.surveyed.high - state.shift, state.shift - state.surveyed.low)
        reach[:, 0] = self.settings.centre
        return reach

    def _start(self) -> _State:
        surveyed, constants = self.all.survey()
        (survey, low, high, _), (members, q) = surveyed, surveyed.low.shape
        if survey.faults.any():
            raise UnusableValueError
        shift, zeros = rules.shift_of(low, high, self.settings.centre * (np.arange(q) > 0)), np.zeros((members, q))
        shift = shift if surveyed.shift is None else surveyed.shift
        control = rules.first_control(zeros[:, 0], constants, self.settings)
        status, null = rules.first_status(self.model, survey, self.settings), zeros.copy()
        mean = rules.origin_and_mean(self.model, survey, low[:, 0], high[:, 0], self.settings)[1]
        null[:, 0] = rules.null_level(self.model, survey, mean, self.settings)
        state = _State(np.arange(members), surveyed, constants, shift, null, zeros, control, status, *zeros.T[[0] * 3])
        step, control, rank = self._from_sample(state) or self._from_targets(state, self._point(state))
        return state._replace(step=step, control=control, rank=rank, last_rank=rank)

    def _from_targets(self, state: _State, point: Point) -> _Start:
        found = self.all.linearise("start", point, self.wanted)
        solved = self._solve("start", found, point, state, state.status == TRY_NEXT)
        return solved.step, state.control._replace(noise=self._noise(state, found, solved, point.params)), solved.rank

    def _from_sample(self, state: _State) -> _Start | None:
        """For a long member in the host's memory. Rows that the sample lacks may refuse its fit, by their cost."""
        rows, model = self.all.rows, self.model
        is_long = rows.members == 1 and rows.n >= _SAMPLE_STEP * max(_SAMPLE_PER_COLUMN * (rows.p + 1), _LEAST_SAMPLE)
        if (
            not (is_long and rows.whole and is_on_host(rows.like))
            or model.has_units
            or model.firth
            or model.tests_separation
        ):
            return None
        (block,), settings = rows.blocks(), self.settings._replace(most_steps=_SAMPLE_STEPS)
        sample = Passes(model, settings, Loaded(block.rows(slice(None, None, _SAMPLE_STEP))))
        found = Iteration(sample, self.precision).fit(keeps_inverse=False)
        if found.status[0] != OK:
            return None
        figures, params = Figures._make(found.figures.T), found.params
        params[:, 0] += np.vecdot(state.shift - found.shift, params)
        control = state.control._replace(
            cost=_MOST_COST_OF_REST * _SAMPLE_STEP * figures.cost, nuisance=figures.nuisance
        )
        return params - state.taken, control, figures.rank

    def _is_done(self, state: _State, steps: int) -> Foreign:
        has_lost_rank = (state.last_rank < state.rank) & (not self.model.is_robust)
        return (state.status != TRY_NEXT) | has_lost_rank | ~rules.may_go_on(state.control, state.steps, self.settings)

    def _with_leverages(self, state: _State, point: Point) -> tuple[Point, HostArray]:
        """And Firth's penalty, up to a constant. Columns that depend on the others have no part in that."""
        found = self.active.linearise("information", point, "products")
        inverse = self._solve("information", found, point, state, np.isfinite(found.sums.cost), True).inverse
        sizes, matrix = (
            np.where((reach := self._reach(state)) > 0, reach, 1.0),
            linear_algebra.symmetric(found.products),
        )
        values = np.linalg.eigvalsh(np.nan_to_num(matrix / sizes[:, :, None] / sizes[:, None, :]))[:, ::-1]
        counts = np.arange(values.shape[1]) < (state.rank + self.settings.centre)[:, None]
        penalty = -np.log(np.maximum(values, SMALLEST_NORMAL)).sum(axis=1, where=counts)
        return point._replace(inverse_root=linear_algebra.inverse_root_of(inverse, found.products)), penalty

    def _for_step(self, state: _State, point: Point) -> Linearised:
        """A lone member with many columns keeps its products while its predictor stays near."""
        if self.all.rows.members > 1 or self.wanted == "sums" or self.all.rows.p < _LEAST_KEEPING_COLUMNS:
            return self.active.linearise("step", point, self.wanted)
        if self.moved_since + np.vecdot(abs(state.step), self._reach(state)) < _MOST_MOVED * state.control.unit:
            found = self.active.linearise("step", point, "gradient")
            self.moved_since += found.movement.size[0]
            return found._replace(products=np.concatenate([self.products[:, :-1], found.products], axis=1))
        found = self.active.linearise("step", point, "products")
        self.products, self.moved_since = found.products, 0.0
        return found

    def _with_scale(self, state: _State, point: Point, found: Linearised) -> tuple[Point, Linearised, Foreign]:
        """And the scale that the residuals give."""
        survey = state.surveyed.survey
        wanted = rules.scale_of(_median(found.sizes, survey.nobs), state.control, survey)
        better = rules.damped(state.control, wanted)
        is_exact = (state.steps == 1) | (state.steps > rules.UNDAMPED_STEPS - 2)  # as the ratios of its steps must be
        if (lags := (abs(better - point.nuisance) > _MOST_LAG * better) | is_exact).any():
            point = point._replace(nuisance=np.where(lags, better, point.nuisance))
            found = self._for_step(state, point)
        return point, found, wanted

    def _verdict(self, state: _State, point: Point, movement: Movement) -> Foreign:
        status = rules.verdict(self.model, state.control, movement, state.constants)
        if not (is_unproved := rules.is_unproved(status, movement)).any():
            return status
        leading = rules.leading(state.step, reach := self._reach(state), np.vecdot(abs(state.step), reach)[:, None])
        against = self.active.linearise("recession", point._replace(step=leading), "sums").movement.backward
        (doubted,) = np.nonzero(is_unproved & (against > 0))
        if len(doubted):  # a direction that leaves the other rows exactly as they are exists only if they lack rank
            rank = linear_algebra.rank_of_unmoved(self.active.of(doubted), take_members(point, doubted), self.precision)
            status[doubted] = np.where(rank < state.rank[doubted], SEPARATED, TRY_NEXT)
        return status

    def _advance(self, state: _State, _: int) -> _State:
        if len(state.places) < self.active.rows.members:
            self.active = self.all.of(state.places)
        model, state, point, wanted = self.model, state._replace(steps=state.steps + 1), self._point(state), 0.0
        cost = state.constants.penalty * np.vecdot(point.params[:, 1:], point.params[:, 1:])
        if model.firth:
            point, cost = self._with_leverages(state, point)
        found = self._for_step(state, point)
        if model.is_robust:
            point, found, wanted = self._with_scale(state, point, found)
        status, size = self._verdict(state, point, found.movement), found.movement.size
        is_taken = rules.is_taken(state.control, cost := cost + found.sums.cost, size)

        solved = self._solve("step", found, point, state, is_taken & (status == TRY_NEXT))
        noise = self._noise(state, found, solved, point.params)
        control = rules.after_step(model, cost, noise, point.nuisance, found.sums, state.surveyed.survey, size)
        if self.products.size:
            control = rules.with_old_products(control, self.moved_since)
        if model.is_robust:
            control, multiple = rules.with_scale(control, state.control, wanted, state.steps, state.surveyed.survey)
            solved = solved._replace(step=multiple[:, None] * solved.step)
            control = control._replace(change=rules.damped(control, wanted) - point.nuisance)
        # A bound on the next step may spare the pass that would measure it.
        is_last = rules.is_last_step(model, control, np.vecdot(abs(solved.step), self._reach(state)))
        taken = state._replace(
            taken=point.params,
            step=solved.step,
            control=control,
            status=np.where(is_last, OK, status),
            last_rank=solved.rank,
        )
        control, share = rules.after_refusal(state.control, size)
        refused = state._replace(step=share[:, None] * state.step, control=control)
        return chosen_members(
            status == TRY_NEXT, chosen_members(is_taken, taken, refused), state._replace(status=status)
        )

    def _ended(self, state: _State, keeps_inverse: bool) -> Estimates:
        model, point, survey, self.active = self.model, self._point(state), state.surveyed.survey, self.all
        found = self.all.linearise("end", point, self.wanted)
        is_solved = (state.status == OK) & np.isfinite(found.sums.cost)
        solved, sums = self._solve("end", found, point, state, is_solved, keeps_inverse), found.sums
        dispersion = rules.dispersions(model, survey, sums, solved.rank, self.settings)[1]
        if model.family.saturated and (dispersion != point.dispersion).any():
            sums = self.all.linearise("end", point._replace(dispersion=dispersion), "sums").sums
        # Rows that were rejected, or whose weights have vanished, may have been all that determined a term.
        has_lost_rank = np.minimum(state.last_rank, solved.rank) < np.maximum(state.rank, solved.rank)
        status = np.where(has_lost_rank, RANK_DEFICIENT if model.is_robust else TRY_NEXT, solved.status)
        status = np.where(
            state.status == OK, np.where(is_solved & (solved.status <= RANK_DEFICIENT), status, TRY_NEXT), state.status
        )
        figures = rules.figures_of(
            model, survey, sums, state.control, solved.rank, state.steps, point.origin, state.constants, self.settings
        )
        params = np.where(status[:, None] == SEPARATED, state.step * self._reach(state), point.params)
        return Estimates(
            status.astype(np.int8), params, state.shift, solved.unit_stderr, np.stack(figures, axis=1), solved.inverse
        )

    def fit(self, keeps_inverse: bool) -> Estimates:
        """On the host. A member that has not ended is left with TRY_NEXT."""
        return self._ended(
            until_done(self._start(), self._is_done, self._advance, lambda state, _: state), keeps_inverse
        )
