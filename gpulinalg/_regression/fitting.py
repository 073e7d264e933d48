"""Every regression: summarise the rows, factor, solve, and pass over the rows again if that is asked for."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from .._backend import Array, cast, concat_members, full, is_on_host, namespace, nan_unless, overwrite_members
from .._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT, TRY_NEXT, UnusableValueError
from .._backend.interrupts import check_wanted
from .._backend.threads import run_beside
from .._sources import Reader
from .._summaries import all_usable
from .method import Method
from .row_pass import RowPass
from .solvers import Solvers, most_careful

_FUSED_PARTS = 8  # times the usual size, since the CPU twins make no temporaries of the rows


class Fits(NamedTuple):
    """A `Fit` with its rank, and with the roots of any `sandwich`, (members, k, p + 1)."""

    status: Array
    coef: Array
    residual_norm: Array
    intercept: Array
    total_norm: Array
    nobs: Array
    spread: Array
    residual_noise: Array
    rank: Array
    sandwich: Array | None = None


class Solved(NamedTuple):
    fits: Fits
    solver: str  # the most careful one that solved any
    all_ok: bool


def fit_stack(method: Method, rows: Reader, ladder: Solvers | None = None) -> Solved:
    """Take each member up the method's ladder, or this upper part of it, to the first solver that gets it right."""
    check_wanted()
    options, ladder = method.options, method.ladder.solvers if ladder is None else ladder
    solver, *above = dropwhile(lambda solver: not solver.suits(rows, options), ladder)
    fused = solver.fused if solver.fused and solver.fused.suits(rows, options) else None
    needs_temporaries = fused is None or options.keep_factor
    if needs_temporaries and (parts := rows.split(_FUSED_PARTS if fused and is_on_host(rows.like) else 1)):
        held = [[part] for part in parts]  # each is let go once it is fitted, and with it its summaries
        return join(list(run_beside(rows.like, lambda one: fit_stack(method, one.pop(), ladder), held)))

    steps = fused or solver
    summary = steps.summarise(rows, options)
    factored = steps.factor(summary, options)
    if factored is None:
        return fit_stack(method, rows, above)
    solution = steps.solve(rows, summary, factored, options)
    fits = Fits(*solution.fit, factored.rank)
    if method.covariance.sandwich is not None:
        fits = _with_sandwich(fits, method, RowPass.of(rows, factored, solution.coef, options, bool(above)))

    if not namespace(fits.status).any(fits.status):
        return Solved(fits, solver.name, all_ok=True)
    if (factored.is_rough or rows.offers == "scatter") and not options.double:
        method, above = method.with_options(double=True), [solver, *above]  # once more, from float64 sums of the rows
    if not above and factored.scales is None and not all_usable(rows):  # no pass for scales has looked for bad values
        raise UnusableValueError
    return _climb(method, rows, above, fits, solver.name)


def _with_sandwich(fits: Fits, method: Method, row_pass: RowPass) -> Fits:
    """Members whose robust errors need a more accurate factor are left to the next solver."""
    xp, factored, sandwich = namespace(fits.coef), row_pass.factored, method.covariance.sandwich
    if sandwich is None or not factored.has_inverse:
        return fits._replace(
            sandwich=full((*fits.coef.shape[:2], fits.spread.shape[1]), xp.nan, fits.coef, fits.coef.dtype)
        )
    relative = xp.sqrt(xp.maximum(sandwich(row_pass), 0.0))
    if row_pass.doubt is not None:
        # An error in the inverse gives each row's residual a share in every term, however small its true one.
        usual = (fits.residual_norm / xp.sqrt(cast(fits.nobs, xp.float64))[:, None])[:, :, None]
        least = row_pass.doubt * usual
        sure = xp.all(relative[:, :, : relative.shape[2] - (not method.options.centre)] >= least, axis=(1, 2))
        fits = fits._replace(
            status=xp.where((fits.status == OK) & ~sure & (row_pass.doubt[:, 0, 0] > 0), TRY_NEXT, fits.status)
        )
    errors = factored.in_callers_units(relative * row_pass.spread)
    if factored.has_residuals is not None:
        errors = nan_unless(factored.has_residuals, errors)
    if factored.scales is not None:
        errors = errors * factored.scales.y[:, :, None]
    return fits._replace(sandwich=cast(nan_unless(fits.status <= RANK_DEFICIENT, errors), fits.coef.dtype))


def _climb(method: Method, rows: Reader, solvers: Solvers, fits: Fits, name: str) -> Solved:
    """Hand the members that a solver left to those above it. With none above, they have failed."""
    xp, left = namespace(fits.status), fits.status == TRY_NEXT
    unsolved, (indices,) = left | (fits.status == NO_DATA), xp.nonzero(left)
    fits = fits._replace(rank=xp.where(unsolved, 0, fits.rank))
    name = method.ladder.least_careful if xp.all(unsolved) else name
    if indices.shape[0] and solvers:
        above = join([fit_stack(method, part, solvers) for part in rows.select(indices)])
        if indices.shape[0] == rows.members:
            return above
        overwrite_members(fits, left, indices, above.fits)
        name = most_careful([name, above.solver])
    elif indices.shape[0]:
        fits = fits._replace(status=xp.where(left, FAILED, fits.status))
    return Solved(fits, name, all_ok=False)


def join(parts: Sequence[Solved]) -> Solved:
    if len(parts) == 1:
        return parts[0]
    fits, solvers, all_ok = zip(*parts, strict=True)
    return Solved(concat_members(fits), most_careful(solvers), all(all_ok))
