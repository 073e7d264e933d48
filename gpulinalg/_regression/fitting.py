"""Every regression: summarise the rows, factor, solve, and pass over the rows again if that is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, HostArray, concat_members, full, is_on_host, namespace
from .._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT, TRY_NEXT, UnusableValueError
from .._backend.threads import run_beside
from .._kernels import as_fit, sandwich
from .._kernels.statistics import Fits, tally, tally_and_screen
from .._sources import Answer, Reader, climb
from .covariance.checked import checked_sums
from .heavy_rows import beside_heavy_rows
from .method import Method
from .perturbation import LARGEST_ERROR, is_inaccurate
from .row_pass import RowPass
from .solvers import Solver, Solvers, most_careful

_FUSED_PARTS = 8  # times the usual size, since the CPU twins make no temporaries of the rows


class Solved(NamedTuple):
    fits: Fits
    solver: str  # the most careful one that solved any
    tally: HostArray  # how many members have each status
    may_hold_nan: bool = True  # in the statistics of a member that is OK; otherwise nothing need look for it

    @property
    def all_ok(self) -> bool:
        return bool(self.tally[OK] == self.fits.status.shape[0])


_Answer: TypeAlias = Answer[Fits, Solved, Solver]


def put_together(fits: Fits, parts: Sequence[Solved]) -> Solved:
    """For fits that were assembled from these parts' own."""
    if len(parts) == 1:
        return Solved(fits, *parts[0][1:])
    _, solvers, tallies, may_hold_nan = zip(*parts, strict=True)
    return Solved(fits, most_careful(solvers), np.sum(tallies, axis=0), any(may_hold_nan))


def join(parts: Sequence[Solved]) -> Solved:
    return put_together(concat_members([part.fits for part in parts]), parts)


def fit_stack(method: Method, rows: Reader, ladder: Solvers | None = None) -> Solved:
    """Take each member up the method's ladder, or this part of it, to the first solver that gets it right."""
    return put_together(*climb(rows, ladder or method.ladder.solvers, partial(_attempt, method)))


def _attempt(method: Method, rows: Reader, solver: Solver, above: Solvers) -> _Answer | None:
    options = method.options._replace(double=True) if solver.in_double else method.options
    if not solver.suits(rows, options):
        return None
    version = solver.version_for(rows, options)
    is_bulky = version.needs_blocks or (rows.whole is not None and (options.keep_factor or not version.is_lean))
    if is_bulky and (parts := rows.split(_FUSED_PARTS if version.is_lean and is_on_host(rows.like) else 1)):
        held = [[part] for part in parts]  # each is let go once it is fitted, and with it its summaries
        solved = join(list(run_beside(rows.like, lambda one: fit_stack(method, one.pop(), [solver, *above]), held)))
        return Answer(solved.fits, [solved])

    if (solution := version.solve(rows, options)) is None:
        return None
    (fit, coef, factored), xp = solution, namespace(rows.like)
    fits = Fits(*fit, factored.rank)
    if method.is_robust:
        fits = _with_sandwich(fits, method, RowPass.of(rows, factored, coef, options, bool(above)), solver.name)
    elif options.keep_inverse:
        fits = fits._replace(inverse=sandwich.packed(factored, options.centre))

    solved = _tallied(fits, solver.name, method)
    may_be_stiff = (
        options.statistics and options.precision.has_weights and rows.offers == "rows" and rows.windows is None
    )
    if may_be_stiff and (solved.may_hold_nan or (method.is_robust and factored.scales is not None)):
        solved = _tallied(fits := beside_heavy_rows(fits, rows, factored, options.centre), solver.name, method)
    if solver.leaves_inaccurate and solved.tally[OK] and rows.offers == "rows":
        is_left = (fits.status == OK) & is_inaccurate(solution, options.precision.stderr_error)
        solved = _tallied(fits._replace(status=xp.where(is_left, TRY_NEXT, fits.status)), solver.name, method)
    elif (method.absorbed or rows.offers != "rows") and factored.scales is not None and factored.upper is not None:
        # Rows that are gone, or were rounded when their effects were taken out, cannot refine a solution.
        is_lost = (fits.status == OK) & is_inaccurate(solution, LARGEST_ERROR)
        solved = _tallied(fits._replace(status=xp.where(is_lost, RANK_DEFICIENT, fits.status)), solver.name, method)
    if solved.all_ok:
        return Answer(solved.fits, [solved])
    may_retry = (factored.is_rough and not options.double) or rows.offers == "scatter"
    if not (above or may_retry) and factored.scales is None and rows.has_bad_value():  # which scales would have shown
        raise UnusableValueError
    answer = _sorted_out(solved, solver, method.ladder.name, is_last=not (above or may_retry))
    return answer._replace(first=(replace(solver, in_double=True),)) if may_retry else answer


def _sorted_out(solved: Solved, solver: Solver, if_none: str, is_last: bool) -> _Answer:
    """The members that a solver has left go on, or have failed if it is the last. `if_none` is the name for no work."""
    (fits, name, counts, may_hold_nan), xp = solved, namespace(solved.fits.status)
    members, count = fits.status.shape[0], int(counts[TRY_NEXT])
    if counts[NO_DATA] + count == members:
        name = if_none
    elif solver.name_if_deficient and counts[RANK_DEFICIENT]:
        name = most_careful([solver.name_if_deficient] + [name] * bool(counts[OK]))
    if counts[NO_DATA]:
        fits = fits._replace(rank=xp.where(fits.status == NO_DATA, 0, fits.rank))
    if count and is_last:
        failed = fits.status == TRY_NEXT
        fits = fits._replace(status=xp.where(failed, FAILED, fits.status), rank=xp.where(failed, 0, fits.rank))
        counts[FAILED] += count
    counts[TRY_NEXT] = 0
    left = False if is_last or not count else count == members or fits.status == TRY_NEXT
    return Answer(fits, [Solved(fits, name, counts, may_hold_nan)], left)


def _tallied(fits: Fits, solver: str, method: Method) -> Solved:
    options = method.options
    if not options.statistics:
        return Solved(fits, solver, tally(fits.status), may_hold_nan=False)
    least_left = options.centre + method.absorbed + (not method.has_growing_windows)
    return Solved(fits, solver, *tally_and_screen(fits, 0 if options.alpha else least_left, options.centre))


def _without_errors(fits: Fits, method: Method) -> Fits:
    """With the fields that the method adds to a solution, for members that have no standard errors."""
    (members, k, p), like, is_robust = fits.coef.shape, fits.coef, method.is_robust
    if is_robust:
        fits = fits._replace(sandwich=full((members, k, p + 1), np.nan, like, like.dtype))
    if is_robust and method.covariance.takes_clusters:
        fits = fits._replace(clusters=full((members,), 0, like, namespace(like).int64))
    if method.options.keep_inverse:
        fits = fits._replace(inverse=full((members, p + 1, p + 1), np.nan, like))
    if is_robust and method.options.keep_inverse:
        fits = fits._replace(meat=full((members, k, p + 1, p + 1), np.nan, like), meat_unit=full((members, k), 1, like))
    return fits


def unsolved(method: Method, like: Array, shape: tuple[int, int, int], status: int, nobs: int = 0) -> Solved:
    """Members that no solver is asked about. `shape` is that of their coefficients."""
    xp, (members, k, p) = namespace(like), shape
    floats = [full(each, np.nan, like) for each in (shape, *[(members, k)] * 3, (members, p + 1), (members, k))]
    fit = as_fit(like, full((members,), status, like, xp.int8), floats, full((members,), nobs, like))
    fits = Fits(*fit, full((members,), 0, like, xp.int32))
    by_status = members * (np.arange(TRY_NEXT + 1) == status)
    return Solved(_without_errors(fits, method), method.ladder.name, by_status, may_hold_nan=False)


def _with_sandwich(fits: Fits, method: Method, rows: RowPass, solver: str) -> Fits:
    """Members whose robust errors need a more accurate factor are left to the next solver."""
    if not rows.factored.has_inverse:
        return _without_errors(fits, method)
    fits = fits._replace(inverse=rows.packed)
    sums = checked_sums(method, fits, rows, solver, lambda *given: fit_stack(*given).fits)
    return sandwich.with_errors(fits, rows.factored, sums, rows.unit_stderr, rows.least_share, rows.centre)
