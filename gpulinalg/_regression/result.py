"""What a regression gives back."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self, TypeVar

from .._backend import Array, Foreign
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import check_flag
from .._kernels.statistics import student_tails
from .._labels import Backend
from .._sources import Call, enter_to_apply
from . import tables
from .fields import RegressionFields
from .inference import answers, likelihood, rows
from .inference.results import FTestResult, TTestResult
from .prediction import predicted, residuals
from .statistics import critical_t
from .summary import summarize
from .tables import Field

Answer = TypeVar("Answer")


@dataclass(frozen=True, repr=False, eq=False)
class RegressionResult(RegressionFields):
    """The result of `ols`, `grouped_ols` or `rolling_ols`.

    Below, ``fits`` is the batch shape, or the number of groups or rows, followed by k if there are many
    targets. A statistic that is not defined is NaN.

    Attributes
    ----------
    coef, stderr : array, (*fits, p)
    intercept, intercept_stderr : array, fits
    rsquared : array, fits
        About the weighted mean; or about zero, if there is no intercept and the columns make up no constant.
    residual_ss : array, fits
        Weighted, and without the ridge penalty.
    nobs, df_resid : array, fits
        The rows used; and ``nobs - rank - fit_intercept - df_absorbed``, or with clusters ``n_clusters - 1``.
        With a decay, it is at most what rows of equal weight would leave.
    rank : array, fits
        Without the intercept.
    status : array, fits
        A `Status` for each fit.
    feature_names : tuple or None
        The column names, if the design was a data frame.
    groups : numpy.ndarray or None
        The labels of a grouped fit, sorted by value: tuples for several keys, and UTC for times with a zone.
    n_clusters : array, fits, or None
        The clusters in use, of the key that has fewest.
    cluster_names : tuple or None
        The names of their keys, or else their positions.
    fixed_effects : dict or None
        With ``absorb``: for each key by name, or else by position, an array (*fits, levels). The first key carries
        the intercept, and the others have mean zero over the rows. A level with no row in use is NaN.
    effect_labels : dict or None
        The sorted labels of those levels.
    df_absorbed, rsquared_within : array, fits, or None
        The parameters that the effects count for, and the share of what they leave that `X` explains.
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

    def _on_host(self) -> Self:
        return type(self)(**self.__getstate__())

    def _answer(self, name: str, function: Callable[[answers.Opened], Answer], stacklevel: int = 3) -> Answer:
        """Worked out where `coef` is."""
        if is_transformed(self.coef):
            found: Answer = transformed(self._answer, locals())
            return found
        with answers.opened(self, stacklevel) as result:
            return function(result)

    def _derived(self, name: str, function: Callable[[answers.Opened], Array]) -> Foreign:
        """In the type and dtype of `coef`."""
        return self._answer(name, lambda result: result.give(function(result)), stacklevel=4)

    @property
    def tvalues(self) -> Foreign:
        """``coef / stderr``, (*fits, p)."""
        return self._derived("tvalues", lambda own: own.get("coef") / own.get("stderr"))

    @property
    def pvalues(self) -> Foreign:
        """Two-sided, from Student's t with ``df_resid``, (*fits, p)."""
        return self._derived("pvalues", lambda own: student_tails(own.get("tvalues"), own.get("_t_freedom")))

    @property
    def intercept_tvalue(self) -> Foreign:
        """``intercept / intercept_stderr``, fits."""
        return self._derived("intercept_tvalue", lambda own: own.get("intercept") / own.get("intercept_stderr"))

    @property
    def intercept_pvalue(self) -> Foreign:
        """As `pvalues`, fits."""
        return self._derived(
            "intercept_pvalue",
            lambda own: student_tails(own.get("intercept_tvalue")[..., None], own.get("_t_freedom"))[..., 0],
        )

    @property
    def rsquared_adj(self) -> Foreign:
        """`rsquared`, adjusted for the number of parameters, fits."""
        return self._derived("rsquared_adj", answers.rsquared_adj)

    @property
    def residual_std(self) -> Foreign:
        """The root of `residual_ss` over the rows less the parameters, fits."""
        return self._derived("residual_std", answers.residual_std)

    @property
    def fvalue(self) -> Foreign:
        """The Wald test that all of `coef` but the design's own constant is zero, under ``cov_type``, fits."""
        return self._derived("fvalue", answers.overall_f)

    @property
    def f_pvalue(self) -> Foreign:
        """Of `fvalue`, from the F distribution with ``rank``, less any such constant, and ``df_resid``, fits."""
        return self._derived("f_pvalue", answers.overall_p)

    @property
    def llf(self) -> Foreign:
        """The log-likelihood under normal noise, as in statsmodels, fits. It is NaN with a penalty."""
        return self._derived("llf", likelihood.log_likelihood)

    @property
    def aic(self) -> Foreign:
        """Akaike's information criterion, which counts the rank and any intercept or effects, fits."""
        return self._derived("aic", likelihood.akaike)

    @property
    def bic(self) -> Foreign:
        """The Bayesian information criterion, which counts the same, fits."""
        return self._derived("bic", likelihood.schwarz)

    def cov_params(self, intercept: bool = False) -> Foreign:
        """The covariance of the coefficients, under ``cov_type``.

        Parameters
        ----------
        intercept : bool
            Add a first row and column for the intercept.

        Returns
        -------
        array, (*fits, p, p) or (*fits, p + 1, p + 1)
            NaN for the terms that have no standard error.

        Examples
        --------
        >>> gl.ols([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0]).cov_params(intercept=True).round(2)
        array([[ 0.63, -0.27],
               [-0.27,  0.18]])
        """
        return self._answer("cov_params", lambda own: answers.covariance(own, check_flag(intercept, "intercept")))

    def t_test(self, contrast: Foreign, value: Foreign = 0) -> TTestResult:
        """Test each of some contrasts, in every fit.

        Parameters
        ----------
        contrast : array, (p,) or (q, p); dict; or a list of q dicts
            The multipliers of the coefficients. A dict, or a labelled series or frame, gives them by the names that
            `to_frame` has for the terms, ``"intercept"`` among them.
        value : float or array, (q,)
            What each contrast is under the null hypothesis.

        Returns
        -------
        TTestResult

        Examples
        --------
        >>> fit = gl.ols([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0])
        >>> fit.t_test({"intercept": 1, "x0": 1.5})
        TTestResult(effect=4, stderr=0.474342, tvalues=8.43274, pvalues=0.0137727)
        """
        return self._answer("t_test", lambda own: answers.t_test(own, contrast, value))

    def f_test(self, contrasts: Foreign, value: Foreign = 0) -> FTestResult:
        """Test some contrasts together, in every fit, by Wald's test.

        Parameters
        ----------
        contrasts, value
            As in `t_test`. One that follows from the others does not count.

        Returns
        -------
        FTestResult

        Examples
        --------
        >>> fit = gl.ols([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0])
        >>> fit.f_test([{"intercept": 1}, {"x0": 1}], [0, 2])
        FTestResult(fvalue=2.33333, pvalue=0.3, df_num=2, df_denom=2)
        """
        return self._answer("f_test", lambda own: answers.f_test(own, contrasts, value))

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

        def bounds(own: answers.Opened) -> Array:
            coef, margin = own.get("coef"), own.get("stderr") * own.where.put(critical_t(level, own.fit._t_freedom))
            return own.where.xp.stack([coef - margin, coef + margin], axis=-1)

        return self._derived("conf_int", bounds)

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
        return summarize(self._on_host())

    def predict(self, X: Foreign, groups: Foreign = None, *, absorb: Foreign = None, labelled: bool = False) -> Foreign:
        """Predict the targets of new rows, on the device of `X`.

        Parameters
        ----------
        X : array, (..., m, p), or (m,) for one regressor
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN. A rolling result
            predicts row i with fit i.
        groups : array, (m,), or key columns, optional
            For a grouped result, each row's label. A null gives NaN.
        absorb : array, (m,), or key columns, optional
            For a fit with fixed effects, each row's levels. A row is NaN if the fit cannot tell the sum of its effects:
            for a level that is null, new or out of use, or for levels that no rows connect. All but a null give
            an `UndefinedWarning`.
        labelled : bool
            Give a series, frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> gl.ols([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[10.0]])
        array([21.])
        """
        if is_transformed(X, self.coef):
            return transformed(self.predict, locals())
        with _entered(self, {"X": X}, groups, absorb, needs_effects=True) as call:
            return predicted(self, call, labelled)

    def predict_interval(
        self,
        X: Foreign,
        level: float = 0.95,
        *,
        observation: bool = False,
        groups: Foreign = None,
        weights: Foreign = None,
        labelled: bool = False,
    ) -> Foreign:
        """Give confidence intervals of the predictions under ``cov_type``, or intervals for new observations.

        Parameters
        ----------
        X, groups, labelled
            As in `predict`.
        level : float
            Between 0 and 1.
        observation : bool
            Add the noise of one observation, whose variance is ``residual_std**2`` over its weight.
        weights : array, (m,), (..., m) or (..., m, k), optional
            Those of the new observations. The default is 1.

        Returns
        -------
        array, (..., m, 2) or (..., m, k, 2)
            The lower and upper bounds.

        Examples
        --------
        >>> fit = gl.ols([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0])
        >>> fit.predict_interval([1.5]).round(2), fit.predict_interval([1.5], observation=True).round(2)
        (array([[1.96, 6.04]]), array([[-0.56,  8.56]]))
        """
        with _entered(self, {"X": X, "weights": weights}, groups) as call:
            return rows.interval(self, call, level, check_flag(observation, "observation"), labelled)

    def leverage(
        self, X: Foreign, groups: Foreign = None, *, weights: Foreign = None, labelled: bool = False
    ) -> Foreign:
        """Give each row's leverage, which for the rows that were fitted is the diagonal of the hat matrix.

        Parameters
        ----------
        X, groups, labelled
            As in `predict`.
        weights : array, (m,), (..., m) or (..., m, k)
            The rows' weights, which are needed if the fit had any.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> X = [0.0, 1.0, 2.0, 3.0]
        >>> gl.ols(X, [1.0, 2.0, 6.0, 7.0]).leverage(X).round(9)
        array([0.7, 0.3, 0.3, 0.7])
        """
        with _entered(self, {"X": X, "weights": weights}, groups) as call:
            return rows.leverage(self, call, labelled)

    def residuals(
        self, X: Foreign, y: Foreign, groups: Foreign = None, *, absorb: Foreign = None, labelled: bool = False
    ) -> Foreign:
        """Subtract the predictions from targets.

        Parameters
        ----------
        X, groups, absorb, labelled
            As in `predict`.
        y : array, (..., m) or (..., m, k)

        Returns
        -------
        array
            In the shape of `y` and the array type of `X`, with NaN where a row has a gap. Weights play no part.

        Examples
        --------
        >>> X, y = [0.0, 1.0, 2.0, 3.0], [1.0, 2.0, np.nan, 7.0]
        >>> gl.ols(X, y, missing="drop").residuals(X, y).round(2)
        array([ 0.43, -0.64,   nan,  0.21])
        """
        if is_transformed(X, y, self.coef):
            return transformed(self.residuals, locals())
        with _entered(self, {"X": X, "y": y}, groups, absorb, needs_effects=True) as call:
            return residuals(self, call, labelled)

    def to_frame(self, field: Field = "coef", *, level: float = 0.95, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each fit, indexed by its group, input row, place in the batch and target.

        Parameters
        ----------
        field : {"coef", "stderr", "tvalues", "pvalues", "statistics", "table"}
            The first four have a column for each term, with any ``"intercept"`` first. "statistics" has
            ``rsquared``, ``residual_ss``, ``nobs``, ``df_resid``, ``rank`` and ``status``. "table" has a row for each
            fit and term, or for one fit just the terms, with those four and the interval's ``lower`` and ``upper``.
        level : float
            Of that interval.
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame
            Categorical groups come in the order of their categories.

        Examples
        --------
        >>> fit = gl.grouped_ols([0.0, 0.0, 1.0, 2.0], [1.0, 2.0, 4.0, 3.0], ["b", "a", "b", "a"])
        >>> fit.to_frame()  # doctest: +NORMALIZE_WHITESPACE
               intercept   x0
        group
        a            2.0  0.5
        b            1.0  3.0
        """
        return tables.to_frame(self._on_host(), field, backend, level)

    def to_xarray(self) -> Foreign:
        """Make a Dataset with the inputs' dimensions and coordinates.

        Returns
        -------
        xarray.Dataset
            With ``coef``, ``stderr``, ``tvalues`` and ``pvalues`` over a last dimension ``term``, which has any
            ``"intercept"`` first, and the statistics of `to_frame`.

        Examples
        --------
        >>> import xarray as xr
        >>> year = xr.DataArray([0.0, 1.0, 2.0], dims="time", name="year")
        >>> field = xr.DataArray([[1.0, 2.0]], coords={"lat": [50], "lon": [0, 10]}) * year
        >>> gl.ols(year, field, dim="time").to_xarray().coef.sel(term="year", lon=10).values
        array([2.])
        """
        return tables.to_xarray(self._on_host())


def _entered(
    fit: RegressionResult,
    values: dict[str, Foreign],
    groups: Foreign,
    absorb: Foreign = None,
    needs_effects: bool = False,
) -> AbstractContextManager[Call]:
    groups = None if fit.rolling else groups  # each row has its own fit
    if groups is None and fit.groups is not None:
        raise ValueError("The fit is grouped; pass each row's label as groups.")
    if groups is not None and fit.groups is None:
        raise ValueError("The fit has no groups; leave groups out.")
    if absorb is None and fit.fixed_effects is not None and needs_effects:
        raise ValueError("The fit has fixed effects; pass each row's levels as absorb.")
    if absorb is not None and fit.fixed_effects is None:
        raise ValueError("The fit has no fixed effects; leave absorb out.")
    keys = {} if groups is None else {"groups": groups}
    return enter_to_apply(values, keys=keys, key_lists={"absorb": absorb}, fitted=(fit.feature_names, fit._labels))
