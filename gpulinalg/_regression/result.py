"""What a regression gives back."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from .._backend import Array, Foreign
from .._backend.placement import Placement
from .._backend.results import Result
from .._kernels.statistics import student_tails
from .._labels import Backend, Saved
from .._sources import Call, Problem, enter_to_apply
from . import tables
from .method import Method
from .prediction import predicted, residuals
from .statistics import critical_t
from .summary import summarize
from .tables import Field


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
        The labels of a grouped fit, sorted by value: tuples for several keys, and UTC for times with a zone.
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
    _labels: Saved | None = field(default=None, repr=False)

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
        return self._like_coef(lambda _, t, df: student_tails(t, df), self.tvalues, self.df_resid)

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
        X : array, (..., m, p), or (m,) for one regressor
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN. A rolling result
            predicts row i with fit i.
        groups : array, (m,), or key columns, optional
            For a grouped result, each row's label. A null gives NaN.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> gl.ols([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[10.0]])
        array([21.])
        """
        with _entered(self, {"X": X}, groups) as call:
            return predicted(self, call)

    def residuals(self, X: Foreign, y: Foreign, groups: Foreign = None) -> Foreign:
        """Subtract the predictions from targets.

        Parameters
        ----------
        X, groups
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
        with _entered(self, {"X": X, "y": y}, groups) as call:
            return residuals(self, call)

    def to_frame(self, field: Field = "coef", *, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each fit, indexed by its group, input row, place in the batch and target.

        Parameters
        ----------
        field : {"coef", "stderr", "tvalues", "pvalues", "statistics"}
            The first four have a column for each term, with any ``"intercept"`` first. "statistics" has
            ``rsquared``, ``residual_ss``, ``nobs``, ``df_resid``, ``rank`` and ``status``.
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
        return tables.to_frame(self.__getstate__(), field, backend)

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
        return tables.to_xarray(self.__getstate__())


def _entered(fit: RegressionResult, values: dict[str, Foreign], groups: Foreign) -> AbstractContextManager[Call]:
    if (groups is None) != (fit.groups is None):
        raise ValueError("groups is needed to predict from a grouped fit, and only from that.")
    keys = {} if groups is None else {"groups": groups}
    return enter_to_apply(values, keys=keys, fitted=(fit.feature_names, fit._labels))


def build_result(
    problem: Problem,
    method: Method,
    arrays: dict[str, Array],
    leading: tuple[int, ...],
    solver: str,
    labels: Saved | None,
    **extras: Foreign,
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
        _labels=labels,
        **extras,
    )
