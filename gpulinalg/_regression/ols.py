"""Linear regression with an intercept, weights and ridge."""

from collections.abc import Hashable

from .._backend import Foreign
from .._backend.validation import Missing
from .._sources import enter, posed
from .covariance import CovType
from .method import check_method
from .result import RegressionResult, build_result
from .shared import fit_table
from .solvers import SolverName
from .statistics import report, statistics


def ols(
    X: Foreign,
    y: Foreign,
    *,
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    alpha: float = 0.0,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    cov_type: CovType = "nonrobust",
    maxlags: int | None = None,
    rcond: float | None = None,
    solver: SolverName = "auto",
    device: str | None = None,
    progress: bool = False,
) -> RegressionResult:
    """Fit one linear regression, or a batch of them.

    Parameters
    ----------
    X : array, (..., n, p), or (n,) for one regressor
        Batch axes of length 1 broadcast.
    y : array, (..., n) or (..., n, k)
        With one axis fewer than `X`, one target; with as many, k targets.
    dim : str, optional
        For DataArrays, the dimension of the rows. The others of `X` are its columns, and the others of `y` are
        the targets, in C order. If `X` has several, those that `y` has too are a batch.
    weights : array, (n,), (..., n) or the shape of `y`, optional
        Inverse variances. A zero leaves the row out.
    fit_intercept : bool
        The intercept is outside the ridge penalty and the minimum norm.
    alpha : float
        The ridge penalty on the squared norm of the coefficients, in the units of `X`.
    missing : {"raise", "drop"}
        With "drop", each fit leaves out its own rows that hold NaN or masked entries.
    min_nobs : int, optional
        A fit with fewer rows is NaN, with status ``NO_DATA``. The default is 1.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC"}
        The kind of standard errors. "HAC" has Bartlett weights and no small-sample factor.
    maxlags : int, optional
        Needed by "HAC" alone. Lags count the rows in use.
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

    Examples
    --------
    >>> fit = gl.ols([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0])
    >>> fit.coef, float(fit.intercept)
    (array([2.]), 1.0)
    """
    method = check_method(fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver)
    values = {"X": X, "y": y, "weights": weights}
    with (
        enter(device, values, dim=dim, flat_is_column=True, progress=progress) as call,
        posed(call, missing) as problem,
    ):
        fits, used, tally = solved = call.run(
            fit_table, problem.table(may_part_targets=True), method, problem.precision
        )
        if not solved.all_ok:
            report(tally, fits.status, fits.coef[:, 0, :], fits.spread, problem, method, stacklevel=2)
        return build_result(problem, method, statistics(fits, method), problem.batch, used, call.labels.saved())
