"""Fitting one stack of windows, by the route that its device and options allow."""

from collections.abc import Iterable
from dataclasses import replace

from ..._backend import (
    Array,
    Foreign,
    cast,
    concat_members,
    full,
    namespace,
    nan_unless,
    overwrite_members,
    take_members,
)
from ..._backend.errors import NO_DATA
from ..._kernels import decay, scores
from ..._kernels.statistics import Fits, tally
from ..._sources import Reader, Segmented
from ..._summaries import Windows, triangle_of
from ..factored import Solver
from ..fitting import Solved, fit_stack, join
from ..method import Method


def _stacks(method: Method, windows: Windows, by_segments: bool) -> Iterable[Reader]:
    rows: Reader = Segmented(windows.windows, lambda: windows) if by_segments else windows
    has_row_pass = not method.is_robust or (
        method.covariance.slides and windows.twin() and scores.slides(windows.windows)
    )
    # A window with fewer rows than columns is smaller than any summary of it.
    if method.ladder.starts_from == "scatter" and (by_segments or (has_row_pass and rows.n >= rows.p)):
        return [rows]
    return rows.select(namespace(rows.like).arange(rows.members, device=rows.like.device))


def _from_triangles(squared: Windows, given: decay.Squared, indices: Array, centre: bool) -> decay.Spreads:
    """For members whose scatter would lose the digits, as it would have for their fit."""
    done, parts = 0, []
    for rows in squared.select(indices):
        own, (triangle, scales) = (
            take_members(given, indices[done : (done := done + rows.members)]),
            triangle_of(rows, centre, 0.0),
        )
        triangle = triangle.converted(scales)
        whitened = triangle.r @ own.inverse[:, :-1, :-1]
        own = own._replace(weight=triangle.weight, shift=triangle.shift, offset=triangle.offset)
        parts.append(decay.from_whitened(own, whitened.mT @ whitened))
    return concat_members(parts)


def _with_decay(fits: Fits, method: Method, windows: Windows) -> Fits:
    assert fits.inverse is not None
    xp, centre, (members, k, p) = namespace(fits.inverse), method.options.centre, fits.coef.shape
    scatter, totals = (squared := windows.squared()).scatter_and_totals()
    given = decay.Squared(fits.inverse, fits.status, fits.nobs, fits.rank, totals, *scatter[1:5], scatter.rounding)
    found = decay.spreads(given)
    (unsure,) = xp.nonzero(found.is_unsure)
    if unsure.shape[0]:
        overwrite_members(
            found, xp.asarray(found.is_unsure, copy=True), unsure, _from_triangles(squared, given, unsure, centre)
        )
    fits = fits._replace(decayed_freedom=found.freedom, decayed_df=found.df_resid)
    if not method.is_robust:
        errors = xp.broadcast_to(cast(found.factors * fits.spread, fits.coef.dtype)[:, None, :], (members, k, p + 1))
        fits = fits._replace(sandwich=errors)
    if not method.options.keep_inverse:
        return fits._replace(inverse=None, meat=None, meat_unit=None)
    if method.is_robust:
        return fits
    meat = xp.broadcast_to(found.meat[:, None, ...], (members, k, p + 1, p + 1))
    return fits._replace(meat=meat, meat_unit=full((members, k), 1, meat))


def _unless_just_decay(solver: Solver[Foreign, Foreign], windows: Windows) -> Solver[Foreign, Foreign]:
    """The rows that a decay makes light are no constraints, so they need no pivoting."""
    if not solver.is_for_stiff_weights:
        return solver
    return replace(solver, suits=lambda rows, options: solver.suits(rows, options) and windows.has_stiff_weights)


def _with_enough_rows(solved: Solved, least: int) -> Solved:
    xp, fits = namespace(solved.fits.nobs), solved.fits
    enough, floats = (
        fits.nobs >= least,
        ("coef", "residual_norm", "intercept", "total_norm", "spread", "sandwich", "meat_unit"),
    )
    fits = fits._replace(**{name: nan_unless(enough, a) for name in floats if (a := getattr(fits, name)) is not None})
    fits = fits._replace(status=xp.where(enough, fits.status, NO_DATA), rank=xp.where(enough, fits.rank, 0))
    return Solved(fits, solved.solver, tally(fits.status))


def fit_windows(method: Method, windows: Windows, by_segments: bool, older: Array | None, needs_older: bool) -> Solved:
    """`older`, (members,), counts the rows in use that were cut off for their age. Some may need them."""
    decays, least = windows.windows.decay is not None, method.options.min_nobs
    has_decayed_errors = decays and not method.options.alpha
    own = method.with_options(keep_inverse=True) if has_decayed_errors else method
    if needs_older:
        own = own.with_options(min_nobs=min(least, windows.p + method.options.centre))
    ladder = [_unless_just_decay(solver, windows) for solver in own.ladder.solvers] if decays else None
    solved = join([fit_stack(own, rows, ladder) for rows in _stacks(own, windows, by_segments)])
    if older is not None:
        solved = solved._replace(fits=solved.fits._replace(nobs=solved.fits.nobs + older))
        solved = solved if own.options.min_nobs == least else _with_enough_rows(solved, least)
    return solved._replace(fits=_with_decay(solved.fits, method, windows)) if has_decayed_errors else solved
