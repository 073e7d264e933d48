"""All the data sets of one call, by the ladder that suits them, and the warnings that follow."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import chain
from numbers import Integral

import numpy as np

from .._backend import concat_members, is_on_host, map_fields, to_host
from .._backend.errors import FAILED, RANK_DEFICIENT, ConvergenceWarning, GapWarning, RankWarning
from .._backend.threads import run_beside
from .._sources import Problem, Reader
from .gaps import alternation
from .gaps.fit import decompose_with_gaps
from .request import Request
from .route import TALL, Ladder, Outcome, decompose, gathered, ladder_for

_PART_SIZE = 4  # times a temporary of the rows, which repays a part's steps while its results stay in the cache
_BY_CARE = "randomized", "gram", "covariance", "svd", "als"


def _in_parts(of_stack: Callable[[Reader], Outcome], rows: Reader) -> list[Outcome]:
    parts = rows.split(_PART_SIZE) if is_on_host(rows.like) else None
    return list(run_beside(rows.like, of_stack, list(parts or [rows])))


def _decomposer(problem: Problem, request: Request) -> tuple[Callable[[Reader], Outcome], Ladder]:
    x, weighted = problem.x, None if problem.batch else problem.weights is not None
    request = request.for_data(x.shape[-2], x.shape[-1], problem.precision)

    def ladder_of(p: int) -> Ladder:
        return ladder_for(request, x[..., :p], may_iterate=problem.call.where.name == "cpu")

    if request.missing != "fit":
        ladder = ladder_of(x.shape[-1])
        return partial(decompose, ladder, request, weighted), ladder
    ladder = ladder_of(x.shape[-1]) if problem.batch else TALL
    choose = (lambda _: ladder) if problem.batch else ladder_of  # a batch's work may go to workers, but x must not
    return partial(decompose_with_gaps, choose, request, weighted), ladder


def fit(problem: Problem, request: Request) -> Outcome:
    call, table = problem.call, (problem := gathered(problem, request)).table()
    if not math.prod(table.batch):
        raise ValueError(f"X has shape {table.x.shape}; the batch needs at least one data set.")
    if table.batch and not isinstance(request.n_components, Integral | None):
        raise ValueError(
            f"n_components is {request.n_components!r}; a batch needs a count, the same for every data set."
        )
    of_stack, ladder = _decomposer(problem, request)
    if ladder.one_at_a_time:
        outcomes = [call.run(of_stack, rows) for rows in table.stacks(1)]
    else:
        most = max(call.where.load_entries() // (table.p * min(table.n, table.p)), 1)
        outcomes = list(chain.from_iterable(call.run(table.map_stacks, partial(_in_parts, of_stack), most)))
    if len(outcomes) == 1:
        return outcomes[0]
    axes = concat_members([map_fields(call.where.put, each.axes) for each in outcomes])
    return Outcome(
        axes, max((each.solver for each in outcomes), key=_BY_CARE.index), max(each.shortfall for each in outcomes)
    )


def _dropped_most(outcome: Outcome, problem: Problem) -> str:
    """A row of weight zero was never in use."""
    used, n = to_host(outcome.axes.nobs).reshape(problem.batch), problem.x.shape[-2]
    if (2 * used >= n).all():
        return ""
    given = np.count_nonzero(to_host(problem.weights.read()), axis=(-2, -1)) if problem.weights else n
    if not (is_short := 2 * used < given).any():
        return ""
    what = (
        f"under half of the rows in {is_short.sum()} of {used.size} data sets"
        if problem.batch
        else f"{used} of {given} rows"
    )
    return f"missing='drop' keeps {what}; to use every entry, pass missing='fit' with a count of components."


def warn_of(outcome: Outcome, problem: Problem, stacklevel: int, in_own_words: Callable[[str], str] = str) -> None:
    notes: dict[type[UserWarning], str] = {ConvergenceWarning: outcome.shortfall}
    if problem.drop:
        notes[GapWarning] = _dropped_most(outcome, problem)
    if outcome.solver == "als":
        status = to_host(outcome.axes.status)
        causes = {
            (
                FAILED,
                ConvergenceWarning,
            ): f"had not converged after {alternation.MOST_STEPS} steps, or no two starts led to the same optimum, "
            "and holds the best so far; ask for fewer components, or leave out the columns with the fewest entries",
            (
                RANK_DEFICIENT,
                RankWarning,
            ): "has no more entries than parameters, for some column or for all, or blocks that share too few rows and "
            "columns, so other models fit as well; ask for fewer components, or leave out the columns with few entries",
        }
        for (kind, category), cause in causes.items():
            if count := np.count_nonzero(status == kind):
                whose = f"In {count} of {status.size} data sets, the" if problem.batch else "The"
                notes[category] = f"{whose} fit with gaps {cause}."
    for category, note in notes.items():
        if note:
            warnings.warn(in_own_words(note), category, stacklevel=stacklevel + 1)
