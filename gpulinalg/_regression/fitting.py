"""Every regression: summarise the rows, factor, solve, and pass over the rows again if that is asked for."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from .._backend import HostArray, concat_members, full, is_on_host, namespace, overwrite_members
from .._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT, TRY_NEXT, UnusableValueError
from .._backend.interrupts import check_wanted
from .._backend.threads import run_beside
from .._kernels import sandwich
from .._kernels.statistics import Fits, tally
from .._sources import Reader
from .method import Method
from .row_pass import RowPass
from .solvers import Solvers, most_careful

_FUSED_PARTS = 8  # times the usual size, since the CPU twins make no temporaries of the rows


class Solved(NamedTuple):
    fits: Fits
    solver: str  # the most careful one that solved any
    tally: HostArray  # how many members have each status

    @property
    def all_ok(self) -> bool:
        return bool(self.tally[OK] == self.fits.status.shape[0])


def fit_stack(method: Method, rows: Reader, ladder: Solvers | None = None) -> Solved:
    """Take each member up the method's ladder, or this upper part of it, to the first solver that gets it right."""
    check_wanted()
    options, ladder = method.options, method.ladder.solvers if ladder is None else ladder
    solver, *above = dropwhile(lambda solver: not solver.suits(rows, options), ladder)
    steps = next((twin for twin in solver.twins if twin.suits(rows, options)), solver)
    is_bulky = steps.needs_blocks or (rows.whole is not None and (options.keep_factor or not steps.is_lean))
    if is_bulky and (parts := rows.split(_FUSED_PARTS if steps.is_lean and is_on_host(rows.like) else 1)):
        held = [[part] for part in parts]  # each is let go once it is fitted, and with it its summaries
        return join(list(run_beside(rows.like, lambda one: fit_stack(method, one.pop(), ladder), held)))

    summary = steps.summarise(rows, options)
    factored = steps.factor(summary, options)
    if factored is None:
        return fit_stack(method, rows, above)
    solution = steps.solve(rows, summary, factored, options)
    fits = Fits(*solution.fit, factored.rank)
    if method.covariance.sandwich is not None:
        fits = _with_sandwich(fits, method, RowPass.of(rows, factored, solution.coef, options, bool(above)))

    solved = Solved(fits, solver.name, counts := tally(fits.status))
    if solved.all_ok:
        return solved
    if solver.name_if_deficient and counts[RANK_DEFICIENT]:
        solved = solved._replace(solver=most_careful([solver.name_if_deficient] + [solver.name] * bool(counts[OK])))
    if (factored.is_rough or rows.offers == "scatter") and not options.double:
        method, above = method.with_options(double=True), [solver, *above]  # once more, from float64 sums of the rows
    if not above and factored.scales is None and rows.has_bad_value():  # no pass for scales has looked for one
        raise UnusableValueError
    return _climb(method, rows, above, solved)


def _with_sandwich(fits: Fits, method: Method, row_pass: RowPass) -> Fits:
    """Members whose robust errors need a more accurate factor are left to the next solver."""
    factored, variances_of = row_pass.factored, method.covariance.sandwich
    if variances_of is None or not factored.has_inverse:
        shape = (*fits.coef.shape[:2], fits.spread.shape[1])
        return fits._replace(sandwich=full(shape, np.nan, fits.coef, fits.coef.dtype))
    return sandwich.with_errors(
        fits, factored, variances_of(row_pass), row_pass.spread, row_pass.doubt, row_pass.centre
    )


def _climb(method: Method, rows: Reader, solvers: Solvers, solved: Solved) -> Solved:
    """Hand the members that a solver left to those above it. With none above, they have failed."""
    (fits, name, counts), xp = solved, namespace(solved.fits.status)
    if counts[NO_DATA]:
        fits = fits._replace(rank=xp.where(fits.status == NO_DATA, 0, fits.rank))
    name = method.ladder.least_careful if counts[NO_DATA] + counts[TRY_NEXT] == rows.members else name
    if not counts[TRY_NEXT]:
        return Solved(fits, name, counts)
    left = fits.status == TRY_NEXT
    if solvers:
        all_left = counts[TRY_NEXT] == rows.members
        indices = xp.arange(rows.members, device=left.device) if all_left else xp.nonzero(left)[0]
        above = join([fit_stack(method, part, solvers) for part in rows.select(indices)])
        if all_left:
            return above
        overwrite_members(fits, left, indices, above.fits)
        name, counts = most_careful([name, above.solver]), counts + above.tally
    else:
        fits = fits._replace(status=xp.where(left, FAILED, fits.status), rank=xp.where(left, 0, fits.rank))
        counts[FAILED] += counts[TRY_NEXT]
    counts[TRY_NEXT] = 0
    return Solved(fits, name, counts)


def join(parts: Sequence[Solved]) -> Solved:
    if len(parts) == 1:
        return parts[0]
    fits, solvers, tallies = zip(*parts, strict=True)
    return Solved(concat_members(fits), most_careful(solvers), np.sum(tallies, axis=0))
