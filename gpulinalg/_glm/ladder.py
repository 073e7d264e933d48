"""The estimates of a stack: in one kernel, or else in passes, with a test for separation where those do not end."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import all_from_host, cast, chosen_members, concat_members, from_host, namespace
from .._backend.errors import FAILED, RANK_DEFICIENT, SEPARATED, TRY_NEXT
from .._backend.noise import Precision
from .._backend.threads import run_beside
from .._kernels import glm
from .._kernels.glm import Estimates, Figures, Model, Settings
from .._kernels.statistics import tally
from .._sources import Answer, Reader, climb
from .iteration import Iteration
from .passes import Passes

# A separated fit shows in about 35 steps, and one that exists takes under 15, unless it converges linearly.
_FEW_STEPS, _MOST_STEPS, _MOST_ROBUST_STEPS = 60.0, 1000.0, 5000.0
_BARRIER_STEPS = 200.0  # which double a predictor until any other is lost in its rounding, with as many again to spare
_HIGHER_PEAK = 1e-9  # in the log-likelihood


class Job(NamedTuple):
    """All that is the same for every stack. It can be sent to a worker."""

    model: Model
    settings: Settings
    precision: Precision
    keeps_inverse: bool
    is_penalised: bool

    @property
    def most_steps(self) -> float:
        return _MOST_ROBUST_STEPS if self.model.is_robust else _MOST_STEPS

    def within(self, steps: float) -> Settings:
        return self.settings._replace(most_steps=steps)


_Rung: TypeAlias = Callable[[Job, Reader], "_Answer | None"]
_Answer: TypeAlias = Answer[Estimates, bool, _Rung]  # a note tells whether a solver beyond Cholesky's was needed


def figures_in(estimates: Estimates) -> Figures:
    return Figures._make(estimates.figures[:, i] for i in range(len(Figures._fields)))


def _whole(job: Job, rows: Reader) -> _Answer | None:
    if rows.whole is None or not glm.suits_whole(job.model, rows.whole):
        return None
    found = glm.fit_whole(job.model, rows.whole, job.within(job.most_steps), job.precision, job.keeps_inverse)
    return Answer(found, [False], bool(tally(found.status)[TRY_NEXT]) and found.status == TRY_NEXT)


def _in_passes(job: Job, rows: Reader, steps: float, status_of: Callable[[np.ndarray], np.ndarray]) -> _Answer:
    def of_part(part: Reader) -> tuple[Estimates, bool]:
        iteration = Iteration(Passes(job.model, job.within(steps), part), job.precision)
        return iteration.fit(job.keeps_inverse), iteration.was_careful

    parts, notes = zip(*run_beside(rows.like, of_part, list(rows.split() or [rows])), strict=True)
    found: Estimates = concat_members(parts)
    status = status_of(found.status)
    given = all_from_host(rows.like, *(each for each in (status.astype(float), *found[1:]) if each is not None))
    found = Estimates(cast(given[0], namespace(rows.like).int8), *given[1:], *[None] * (found.inverse is None))
    return Answer(found, list(notes), bool((status == TRY_NEXT).any()) and from_host(status == TRY_NEXT, rows.like))


def _briefly(job: Job, rows: Reader) -> _Answer | None:
    return (
        _in_passes(job, rows, _FEW_STEPS, lambda status: status)
        if job.model.may_separate and not job.is_penalised
        else None
    )


def _tested(job: Job, rows: Reader) -> _Answer | None:
    if not job.model.may_separate or job.is_penalised:
        return None
    barrier = job._replace(model=Model(job.model.family_name, tests_separation=True))
    return _in_passes(barrier, rows, _BARRIER_STEPS, lambda status: np.where(status == SEPARATED, status, TRY_NEXT))


def _patiently(job: Job, rows: Reader) -> _Answer:
    return _in_passes(job, rows, job.most_steps, lambda status: np.where(status == TRY_NEXT, FAILED, status))


def _attempt(job: Job, rows: Reader, rung: _Rung, _: Sequence[_Rung]) -> _Answer | None:
    return rung(job, rows)


def _climbed(job: Job, rows: Reader) -> tuple[Estimates, list[bool]]:
    return climb(rows, [_whole, _briefly, _tested, _patiently], partial(_attempt, job))


def estimate(job: Job, rows: Reader) -> tuple[Estimates, bool]:
    """With whether a solver beyond Cholesky's was needed.

    A likelihood may have a second peak at or near no overdispersion, so an estimate of that also starts from there.
    """
    found, notes = _climbed(job, rows)
    if job.model.estimates_overdispersion:
        second, more = _climbed(job._replace(settings=job.settings._replace(nuisance_factor=0.0)), rows)
        is_higher = figures_in(second).cost < figures_in(found).cost - 2 * _HIGHER_PEAK
        is_better = (second.status <= RANK_DEFICIENT) & (is_higher | (found.status == FAILED))
        found, notes = chosen_members(is_better, second, found), notes + more
    return found, any(notes)
