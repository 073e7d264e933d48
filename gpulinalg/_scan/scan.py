"""The call."""

import warnings
from collections.abc import Hashable
from functools import partial

import numpy as np

from .._backend import Foreign, HostArray, concat_members, to_host
from .._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT, RankWarning, UndefinedWarning
from .._backend.noise import DOUBLE
from .._backend.validation import Missing
from .._kernels.slopes import Slopes
from .._labels import Names
from .._regression.method import Method, check_method
from .._regression.target_sets import gaps_in, target_sets
from .._sources import Problem, Source, describe_column, enter, noise_in, posed, read_in_pieces
from .basis import basis_of
from .result import ScanResult
from .strips import Scan, fit_part


def _scan(problem: Problem, method: Method) -> tuple[Slopes, bool]:
    """With whether any of the covariates were dropped as noise."""
    call, (n, m), y = problem.call, problem.x.shape, problem.y.on_host()
    given = call.inputs.get("covariates")
    covariates = (
        np.empty((n, 0)) if given is None else np.asarray(given.on_host(), float).reshape(n, *given.shape[1:] or [1])
    )
    precision = DOUBLE._replace(column_noise=noise_in(call, "covariates"), target_noise=problem.precision.target_noise)
    sets = target_sets(
        Source(y), problem.weights, gaps_in(Source(to_host(covariates)), by_row=True) if problem.drop else None
    )
    bases = list(filter(None, (basis_of(covariates, y, each, method.options.centre, precision) for each in sets)))
    if not bases:
        problem.check_some_weight()
    scan = Scan(covariates, y, bases, method, precision, np.broadcast_to(problem.precision.column_noise, m))
    fits = concat_members(problem.x.mT.map_parts(call.where, partial(fit_part, scan), [problem.x.mT]))
    return fits, any(basis.drops_noise for basis in bases)


def _warn_of_rank(fits: Slopes, drops_noise: bool, centre: bool, names: Names | None) -> None:
    causes = {
        RANK_DEFICIENT: f"{'constant' if centre else 'zero'} or explained by the covariates, and so NaN",
        FAILED: "too ill-conditioned to solve, and so NaN",
    }
    notes = [
        f"{describe_column('X', columns, names)} {cause}. See the result's status."
        for kind, cause in (causes.items() if fits.status.any() else ())
        if (columns := np.flatnonzero((fits.status == kind).any(axis=1)).tolist())
    ]
    if drops_noise:
        notes.append(
            "Some covariates are constant or dependent to within their rounding, and were left out to that extent. "
            "If they carry signal, pass them in float64, without any large offset or extreme rows."
        )
    if notes:
        warnings.warn(" ".join(notes), RankWarning, stacklevel=3)


def _warn_of_undefined(fits: Slopes) -> None:
    if not (is_undefined := np.isnan(fits.tvalues)).any():
        return
    is_undefined, notes = is_undefined & (fits.status == OK), []
    if (fits.status == NO_DATA).all():
        notes.append("No fit has enough rows, so all results are NaN; check the gaps, weights and min_nobs.")
    if count := np.count_nonzero(is_undefined & (fits.df_resid == 0)):
        notes.append(f"{count} fits have no more rows than parameters, so their errors are NaN; use fewer covariates.")
    if count := np.count_nonzero(is_undefined & (fits.df_resid > 0)):
        notes.append(f"{count} fits have a constant target, so their t and p values are NaN; leave that out.")
    if notes:
        warnings.warn(" ".join(notes), UndefinedWarning, stacklevel=3)


def scan_ols(
    X: Foreign,
    y: Foreign,
    covariates: Foreign = None,
    *,
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> ScanResult:
    """Fit one linear regression for each column of `X`: of `y` on that column and the covariates.

    Parameters
    ----------
    X : array, (n, m)
        Of any real dtype, in memory, on disk or on Dask. It is read once, and converted a block at a time.
    y : array, (n,) or (n, k)
    covariates : array, (n, c) or (n,), optional
        In every regression. They need not be independent.
    missing : {"raise", "drop"}
        With "drop", each column and target leaves out its own rows that hold NaN or masked entries.
    dim, weights, fit_intercept, min_nobs, device, progress
        As in `ols`.

    Returns
    -------
    ScanResult
        In the array type of `X`, with classical standard errors.

    Warns
    -----
    RankWarning
        Once, with the count, if any column is constant or explained by the covariates, or if covariates are left
        out as rounding.
    UndefinedWarning
        If no fit has data, or if some have no t value.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> genotypes, age = rng.integers(0, 3, (500, 1000), dtype="int8"), rng.uniform(20, 80, 500)
    >>> trait = 0.5 * genotypes[:, 42] + 0.1 * age + rng.normal(size=500)
    >>> int(gl.scan_ols(genotypes, trait, age).pvalues.argmin())
    42
    """
    method = check_method(fit_intercept, 0.0, missing, min_nobs, "nonrobust", None, None, "auto")
    values = {"X": read_in_pieces(X), "y": y, "covariates": covariates, "weights": weights}
    with (
        enter(device, values, dim=dim, flat_is_column=True, single_read=True, progress=progress) as call,
        posed(call, missing, batched=False) as problem,
    ):
        fits, drops_noise = call.run(_scan, problem, method)
        _warn_of_rank(fits, drops_noise, fit_intercept, call.columns)
        _warn_of_undefined(fits)

        def give(array: HostArray, dtype: Foreign = None) -> Foreign:
            array = array[:, 0] if problem.single_target else array
            return call.first.give(array.astype(dtype or array.dtype, copy=False))

        dtype = np.float32 if problem.dtype == call.where.xp.float32 else np.float64
        floats = give(fits.coef, dtype), give(fits.stderr, dtype), give(fits.tvalues)
        counts = give(fits.nobs), give(fits.df_resid), give(fits.status)
        return ScanResult(*floats, *counts, call.columns, call.where.name, call.labels.saved())
