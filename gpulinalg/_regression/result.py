"""What a regression gives back."""

from dataclasses import dataclass, field
from typing import Any

from .._backend.arrays import require_real, working_dtype
from .._backend.namespaces import Array, cast, namespace
from .._backend.placement import place
from .._backend.results import Result
from .._backend.validation import check_columns
from .._sources.rowwise import map_rows
from .orthogonal import Solved
from .problem import Problem


@dataclass(frozen=True, repr=False, eq=False)
class RegressionResult(Result):
    """The result of `ols`.

    Below, ``fits`` is the batch shape, followed by k if there are many targets. A statistic that is not
    defined is NaN.

    Attributes
    ----------
    coef, stderr : array, (*fits, p)
    intercept, intercept_stderr : array, fits
    rsquared : array, fits
        About the weighted mean, or about zero without an intercept.
    residual_ss : array, fits
        Weighted, and without the ridge penalty.
    nobs, df_resid : array, fits
        The rows used, and ``nobs - rank - fit_intercept``.
    rank : array, fits
        Without the intercept.
    status : array, fits
        A `Status` for each fit.
    fit_intercept, multi_target : bool
    solver : str
        The most careful solver that ran.
    device : str
        Where it ran.

    Examples
    --------
    >>> fit = gl.ols([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 6.0, 7.0])
    >>> fit.coef, fit.stderr.round(3), float(fit.rsquared.round(3))
    (array([2.2]), array([0.424]), 0.931)
    """

    __module__ = "gpulinalg"

    coef: Array
    intercept: Array
    stderr: Array = field(repr=False)
    intercept_stderr: Array = field(repr=False)
    rsquared: Array
    residual_ss: Array = field(repr=False)
    nobs: Array
    df_resid: Array = field(repr=False)
    rank: Array = field(repr=False)
    status: Array = field(repr=False)
    fit_intercept: bool = field(repr=False)
    multi_target: bool = field(repr=False)
    solver: str
    device: str

    def predict(self, X: Any) -> Array:
        """Predict the targets of new rows, where `X` is.

        Parameters
        ----------
        X : array, (..., m, p)
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> gl.ols([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[10.0]])
        array([21.])
        """
        with place("auto", single_read=True, X=X) as (where, (x,)):
            require_real(X=x)
            coef, intercept = where.put(self.coef), where.put(self.intercept)
            check_columns(x, "X", coef.shape[-1])
            if not self.multi_target:
                coef, intercept = coef[..., None, :], intercept[..., None]
            dtype = working_dtype(where.xp, x, coef)
            coef, intercept = cast(coef, dtype).mT, cast(intercept, dtype)[..., None, :]
            predicted = map_rows(where, x, "X", dtype, coef.shape[:-2], lambda rows: rows @ coef + intercept)
            return where.give(predicted if self.multi_target else predicted[..., 0])


def build_result(problem: Problem, solved: Solved, leading: tuple[int, ...]) -> RegressionResult:
    """From flat members, which hold either all k targets or, k in a row, one each."""
    fit, options, xp = solved.fit, problem.options, namespace(solved.rank)
    p, k = problem.x.shape[-1], problem.y.shape[-1]
    shape = leading if problem.single_target else (*leading, k)

    def per_fit(values: Array) -> Array:
        """From (members, targets or 1, ...)."""
        if values.shape[1] != fit.coef.shape[1]:
            values = xp.repeat(values, k, axis=1)
        return problem.where.give(xp.reshape(values, shape + values.shape[2:]))

    df_resid = (fit.nobs - solved.rank - int(options.centre))[:, None]
    # A ridge estimate is biased, so the usual standard errors would mislead.
    defined = (df_resid > 0) & (not options.alpha)
    noise = xp.where(defined, fit.residual_norm / xp.sqrt(cast(df_resid, problem.dtype)), xp.nan)
    return RegressionResult(
        coef=per_fit(fit.coef),
        intercept=per_fit(fit.intercept),
        stderr=per_fit(noise[:, :, None] * fit.spread[:, None, :p]),
        intercept_stderr=per_fit(noise * fit.spread[:, p:] * (1.0 if options.centre else xp.nan)),
        rsquared=per_fit(xp.where(fit.total_norm > 0, 1 - (fit.residual_norm / fit.total_norm) ** 2, xp.nan)),
        residual_ss=per_fit(fit.residual_norm**2),
        nobs=per_fit(fit.nobs[:, None]),
        df_resid=per_fit(df_resid),
        rank=per_fit(solved.rank[:, None]),
        status=per_fit(fit.status[:, None]),
        fit_intercept=options.centre,
        multi_target=not problem.single_target,
        solver=solved.solver,
        device=problem.where.name,
    )
