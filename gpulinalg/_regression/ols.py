"""Linear regression with an intercept, weights and ridge."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from .._backend import Array, Foreign
from .._backend.errors import RANK_DEFICIENT
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import Missing
from .._sources import Call, Problem, enter, posed
from .absorb.fit import fit_absorbing
from .build import build_result
from .covariance import CovType
from .inference.likelihood import log_weight_sums
from .method import Keep, Method, check_method
from .no_regressors import has_no_regressors, with_zero_column, without_zero_column
from .own_constant import about_the_mean
from .penalties import check_by_fit, checked_alphas, fit_penalised, with_unpenalised
from .result import RegressionResult
from .row_keys import with_clusters
from .shared import fit_table, fit_with_covariance
from .solvers import LADDERS, SolverName
from .statistics import report, statistics
from .undefined import warn_of_undefined


def _fit(problem: Problem, method: Method, stacklevel: int) -> RegressionResult:
    call = problem.call
    if "absorb" in call.key_lists:
        return fit_absorbing(problem, method, stacklevel + 1)
    solved = call.run(fit_with_covariance, problem.table(may_part_targets=True), method, problem.precision)
    fits, used, tally, _ = solved = without_zero_column(solved) if has_no_regressors(call) else solved
    if not solved.all_ok:
        report(tally, fits.status, fits.coef[:, 0, :], fits.unit_stderr, problem, method, stacklevel)
    arrays, labels = statistics(fits, method), call.labels.saved()
    if solved.may_hold_nan:
        warn_of_undefined(arrays, method, stacklevel)
    given = problem.batch, used, labels, bool(tally[RANK_DEFICIENT])
    return build_result(problem, method, arrays, *given, _log_weight_sum=log_weight_sums(problem, method))


def _total_norms(problem: Problem, method: Method) -> Array:
    table = problem.table(may_part_targets=True)
    return problem.call.run(fit_table, table, method, problem.precision).fits.total_norm


def _fit_without_regressors(call: Call, method: Method, missing: Missing) -> RegressionResult:
    """Nothing is left to solve for, so the solver that was named makes no difference."""
    with posed(with_zero_column(call), missing) as problem:
        return _fit(with_clusters(problem._replace(call=call)), method._replace(ladder=LADDERS["auto"]), stacklevel=4)


def ols(
    X: Foreign,
    y: Foreign,
    *,
    dim: Hashable = None,
    weights: Foreign = None,
    absorb: Foreign = None,
    fit_intercept: bool = True,
    alpha: Foreign = 0.0,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    cov_type: CovType = "nonrobust",
    maxlags: int | None = None,
    clusters: Foreign = None,
    keep_covariance: Keep = "auto",
    rcond: float | None = None,
    solver: SolverName = "auto",
    device: str | None = None,
    progress: bool = False,
) -> RegressionResult:
    """Fit one linear regression, or a batch of them.

    Parameters
    ----------
    X : array, (..., n, p), or (n,) for one regressor
        Batch axes of length 1 broadcast. With no columns, the fit is of the intercept or the effects alone.
    y : array, (..., n) or (..., n, k)
        With one axis fewer than `X`, one target; with as many, k targets.
    dim : str, optional
        For DataArrays, the dimension of the rows. The others of `X` are its columns, and the others of `y` are
        the targets, in C order. If `X` has several, those that `y` has too are a batch.
    weights : array, (n,), (..., n) or the shape of `y`, optional
        Inverse variances. A zero leaves the row out.
    absorb : array, (n,); or a frame or list of such key columns, optional
        A fixed effect for each level of each key, in place of the intercept. Rows that are alone in a level are left
        out. A column that the effects explain makes the fit ``RANK_DEFICIENT``, and is 0 with NaN as its error.
    fit_intercept : bool
        The intercept is outside the ridge penalty and the minimum norm.
    alpha : float or array, (k,) or (..., k)
        The ridge penalty on the squared norm of the coefficients, in the units of `X`; or one for each target.
    missing : {"raise", "drop"}
        With "drop", each fit leaves out its own rows that hold NaN or masked entries.
    min_nobs : int, optional
        A fit with fewer rows is NaN, with status ``NO_DATA``. The default is 1.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"}
        The kind of standard errors. "HAC" has Bartlett weights and no small-sample factor.
    maxlags : int, optional
        Needed by "HAC" alone. Lags count the rows in use: with `absorb`, those of one level of its first key.
    clusters : array, (n,); or a frame or list of two such key columns, optional
        Needed by "cluster" alone. Tests then have one degree of freedom fewer than there are clusters.
    keep_covariance : {"auto", True, False}
        Whether to keep what tests, intervals and leverages need. "auto" does if that takes at most 64 MB. The
        likelihood of a weighted fit needs True if the fit is large or on a GPU.
    rcond : float, optional
        Singular values of the centred, column-scaled `X` below `rcond` times the largest count as zero.
        By default only those within rounding of zero do.
    solver : {"auto", "precise", "cholesky", "qr", "svd"}
        As in `lstsq`.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.
    progress : bool
        Show a bar for each pass over the data.

    Returns
    -------
    RegressionResult
        In the array type of `X`.

    Warns
    -----
    RankWarning
        Once, with the count, if any fit is rank-deficient or failed.
    UndefinedWarning
        Once, with the causes, if a fit that is ``OK`` has NaN statistics, or if no fit has enough rows.

    Examples
    --------
    >>> fit = gl.ols([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0])
    >>> fit.coef, float(fit.intercept)
    (array([2.]), 1.0)
    """
    if is_transformed(X, y, weights, alpha):
        return transformed(ols, locals())
    alphas = checked_alphas(alpha, "alpha") if np.ndim(alpha) else None
    options = missing, min_nobs, cov_type, maxlags, rcond, solver, clusters, keep_covariance
    method = check_method(fit_intercept, alpha if alphas is None else float(alphas.any()), *options)
    values, key_lists = {"X": X, "y": y, "weights": weights}, {"clusters": clusters, "absorb": absorb}
    with enter(device, values, key_lists=key_lists, dim=dim, flat_is_column=True, progress=progress) as call:
        if has_no_regressors(call) and (fit_intercept or absorb is not None):
            return _fit_without_regressors(call, check_method(fit_intercept, 0.0, *options), missing)
        with posed(call, missing) as problem:
            problem = with_clusters(problem)
            if alphas is None or not check_by_fit(problem, alphas, alpha, "alpha").any():
                found = _fit(problem, method, stacklevel=3)
            else:
                found = fit_penalised(problem, method, alphas, partial(_fit, stacklevel=4))
                if not alphas.all():
                    plain = _fit(problem, check_method(fit_intercept, 0.0, *options), stacklevel=3)
                    found = with_unpenalised(found, plain, alphas == 0)
            return about_the_mean(found, problem, _total_norms, stacklevel=2)
