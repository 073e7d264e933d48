"""The call."""

import warnings
from collections.abc import Hashable
from functools import partial

import numpy as np

from ..._backend import Foreign, HostArray, concat_members, to_host
from ..._backend.errors import RANK_DEFICIENT, RankWarning
from ..._backend.noise import DOUBLE
from ..._backend.validation import Missing
from ..._sources import Problem, Source, describe_column, enter, noise_in, posed, read_in_pieces
from ..method import Method, check_method
from ..target_sets import gaps_in, on_host, target_sets
from .basis import basis_of
from .columns import ColumnFits
from .result import ScanResult
from .strips import Scan, fit_part


def _scan(problem: Problem, method: Method) -> ColumnFits:
    call, (n, m), y = problem.call, problem.x.shape, on_host(problem.y)
    given = call.inputs.get("covariates")
    covariates = (
        np.empty((n, 0)) if given is None else np.asarray(on_host(given), float).reshape(n, *given.shape[1:] or [1])
    )
    precision = DOUBLE._replace(column_noise=noise_in(call, "covariates"), target_noise=problem.precision.target_noise)
    sets = target_sets(
        Source(y), problem.weights, gaps_in(Source(to_host(covariates)), by_row=True) if problem.drop else None
    )
    bases = list(filter(None, (basis_of(covariates, y, each, method.options.centre, precision) for each in sets)))
    if problem.weights and not bases and not on_host(problem.weights).any():
        raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")
    scan = Scan(covariates, y, bases, method, precision, np.broadcast_to(problem.precision.column_noise, m))
    return concat_members(problem.x.mT.map_parts(call.where, partial(fit_part, scan), [problem.x.mT]))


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
        Once, with the count, if any column is constant or explained by the covariates.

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
        fits = call.run(_scan, problem, method)
        if columns := np.flatnonzero((fits.status == RANK_DEFICIENT).any(axis=1)).tolist():
            cause = (
                "constant or explained by the covariates" if fit_intercept else "zero or explained by the covariates"
            )
            message = f"{describe_column('X', columns, call.columns)} {cause}, and so NaN. See the result's status."
            warnings.warn(message, RankWarning, stacklevel=2)

        def give(array: HostArray, dtype: Foreign = None) -> Foreign:
            array = array[:, 0] if problem.single_target else array
            return call.first.give(array.astype(dtype or array.dtype, copy=False))

        dtype = np.float32 if problem.dtype == call.where.xp.float32 else np.float64
        floats = give(fits.coef, dtype), give(fits.stderr, dtype), give(fits.coef / fits.stderr)
        counts = give(fits.nobs), give(fits.df_resid), give(fits.status)
        return ScanResult(*floats, *counts, call.columns, call.where.name, call.labels.saved())
