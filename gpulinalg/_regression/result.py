"""What a regression gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._backend import Array, Foreign, HostArray, block_entries, cast, take
from .._backend.arrays import working_dtype
from .._backend.placement import Placement
from .._backend.results import Result
from .._backend.validation import check_columns, check_matrix
from .._labels import positions_of
from .._sources import Call, Problem, enter_to_apply
from .method import Method
from .statistics import critical_t, two_sided_p
from .summary import summarize


@dataclass(frozen=True, repr=False, eq=False)
class RegressionResult(Result):
    """The result of `ols`, `grouped_ols` or `rolling_ols`.

    Below, ``fits`` is the batch shape, or the number of groups or rows, followed by k if there are many
    targets. A statistic that is not defined is NaN.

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
    feature_names : tuple or None
        The column names, if the design was a data frame.
    groups : numpy.ndarray or None
        The sorted labels of a grouped fit.
    fit_intercept, multi_target, rolling : bool
    cov_type : str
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

    coef: Foreign
    intercept: Foreign
    stderr: Foreign = field(repr=False)
    intercept_stderr: Foreign = field(repr=False)
    rsquared: Foreign
    residual_ss: Foreign = field(repr=False)
    nobs: Foreign
    df_resid: Foreign = field(repr=False)
    rank: Foreign = field(repr=False)
    status: Foreign = field(repr=False)
    fit_intercept: bool = field(repr=False)
    multi_target: bool = field(repr=False)
    solver: str
    device: str
    cov_type: str = field(repr=False)
    feature_names: tuple[Foreign, ...] | None = field(repr=False)
    groups: Foreign | None = field(default=None, repr=False)
    rolling: bool = field(default=False, repr=False)

    def _like_coef(self, function: Callable[..., Array], *arrays: Foreign) -> Foreign:
        """Apply a function to arrays of this result, and give its value their type, device and dtype."""
        with enter_to_apply({"coef": self.coef}) as call:
            where, coef = call.where, call.first
            return coef.give(where.put(function(where, *map(where.put, arrays)), coef.like.dtype))

    @property
    def tvalues(self) -> Foreign:
        """``coef / stderr``, (*fits, p)."""
        return self._like_coef(lambda _, coef, stderr: coef / stderr, self.coef, self.stderr)

    @property
    def pvalues(self) -> Foreign:
        """Two-sided, from Student's t with ``df_resid``, (*fits, p)."""
        return self._like_coef(lambda _, t: two_sided_p(t, self.df_resid), self.tvalues)

    def conf_int(self, level: float = 0.95) -> Foreign:
        """Confidence intervals of the coefficients, from Student's t with ``df_resid``.

        Parameters
        ----------
        level : float
            Between 0 and 1.

        Returns
        -------
        array, (*fits, p, 2)
            The lower and upper bounds.

        Examples
        --------
        >>> gl.ols([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 6.0, 7.0]).conf_int().round(2)
        array([[0.37, 4.03]])
        """

        def bounds(where: Placement, coef: Array, stderr: Array) -> Array:
            margin = stderr * where.put(critical_t(level, self.df_resid))
            return where.xp.stack([coef - margin, coef + margin], axis=-1)

        return self._like_coef(bounds, self.coef, self.stderr)

    def summary(self) -> str:
        """Describe the result: a table of coefficients for one fit, or an overview of many.

        Returns
        -------
        str

        Examples
        --------
        >>> gl.ols([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 6.0, 7.0]).summary()
        1 fit: OK, solver precise, nonrobust standard errors
        4 rows, 2 residual degrees of freedom, R-squared 0.930769
                          coef       stderr            t            p         2.5%        97.5%
        intercept          0.7     0.793725     0.881917      0.47085     -2.71512      4.11512
        x0                 2.2     0.424264      5.18545    0.0352362     0.374539      4.02546
        """
        return summarize(self.__getstate__())

    def predict(self, X: Foreign, groups: Foreign = None) -> Foreign:
        """Predict the targets of new rows, where `X` is.

        Parameters
        ----------
        X : array, (..., m, p)
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN. A rolling result
            predicts row i with fit i.
        groups : array, (m,), optional
            For a grouped result, each row's label.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> gl.ols([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[10.0]])
        array([21.])
        """
        if (groups is None) != (self.groups is None):
            raise ValueError("groups is needed to predict from a grouped fit, and only from that.")
        keys = {} if groups is None else {"groups": groups}
        with enter_to_apply({"X": X}, keys=keys, fitted_columns=self.feature_names) as call:
            coef, intercept = call.where.put(self.coef), call.where.put(self.intercept)
            if not self.multi_target:
                coef, intercept = coef[..., None, :], intercept[..., None]
            if self.groups is None and not self.rolling:
                return call.apply(coef, coef.mT, after=intercept[..., None, :], squeeze=not self.multi_target)
            fits = np.arange(coef.shape[0]) if self.groups is None else positions_of(call.keys["groups"], self.groups)
            predicted = _predict_by_row(call, coef, intercept, fits)
            return call.first.give(predicted if self.multi_target else predicted[..., 0])


def _predict_by_row(call: Call, coef: Array, intercept: Array, fits: HostArray) -> Array:
    x, where, (_, k, p) = call.first, call.where, coef.shape
    call.require_real()
    check_columns(x, "X", p)
    check_matrix(x, "X", batched=False, may_be_empty=True)
    if len(fits) != x.shape[0]:
        each = "label in groups" if call.keys else "rolling fit"
        raise ValueError(f"X has {x.shape[0]} rows; it needs {len(fits)}, one for each {each}.")
    dtype, own = working_dtype(where.xp, x.like, coef), where.put(fits)
    coef, intercept = cast(coef, dtype).mT, cast(intercept, dtype)[..., None, :]
    runs = x.runs(where, dtype, block_entries(coef) // (k * p))
    parts = [run[:, None, :] @ take(coef, own[span]) + take(intercept, own[span]) for span, run in runs]
    return where.xp.concat(parts)[:, 0, :]


def build_result(
    problem: Problem, method: Method, arrays: dict[str, Array], leading: tuple[int, ...], solver: str, **extras: Foreign
) -> RegressionResult:
    """From `statistics`, whose members hold either all k targets or, k in a row, one each. Labels go back on."""
    call, xp = problem.call, problem.call.where.xp
    shape = leading if problem.single_target else (*leading, problem.k)

    def per_fit(values: Array) -> Foreign:
        if values.shape[1] != arrays["coef"].shape[1]:
            values = xp.repeat(values, problem.k, axis=1)
        return call.first.give(xp.reshape(values, shape + values.shape[2:]))

    return RegressionResult(
        **{name: per_fit(values) for name, values in arrays.items()},
        fit_intercept=method.options.centre,
        multi_target=not problem.single_target,
        cov_type=method.covariance.name,
        feature_names=call.columns,
        solver=solver,
        device=call.where.name,
        **extras,
    )
