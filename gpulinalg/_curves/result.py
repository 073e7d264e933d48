"""The result of a curve fit."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.arrays import to_numpy
from .._backend.errors import Status
from .._backend.results import Result
from .._backend.validation import check_flag, check_option
from .._labels import NOTHING, Backend, Saved, SavedAxis, as_dataset, as_frame, axes_or_positions, axis_of_names
from .._regression.statistics import critical_t
from .._regression.summary import Summary, count_of_each, quartile_lines, table_lines
from .._sources import as_source, numbers_on_host
from .prediction import StoredModel, labelled_curves, predicted

Field: TypeAlias = Literal["params", "stderr", "statistics", "table"]

_STATISTICS = "residual_ss", "nobs", "df_resid", "iterations", "status"


@dataclass(frozen=True, repr=False, eq=False)
class CurveResult(Result):
    """Nonlinear fits of a model with p parameters. Each field has the batch's axes first.

    Attributes
    ----------
    params, stderr : array, (..., p)
        The error is 0 for a parameter that its bounds fix, and NaN for one that the data do not determine.
    residual_ss : array, (...)
        The weighted sum of the squared residuals, whatever the loss.
    nobs, df_resid : array, (...)
        The points in use, and those less the parameters that they determine.
    iterations : array, (...)
        The steps that were tried.
    status : array, (...)
        A `Status`. A fit that is ``FAILED`` has its last step, and no errors.
    param_names : tuple of str
        From the model's signature.
    loss, device : str

    Examples
    --------
    >>> fit = gl.curve_fit(lambda x, a, b: a * x**b, [1.0, 2.0, 3.0, 4.0], [2.0, 8.1, 17.9, 32.0], [1.0, 1.0])
    >>> fit.param_names, fit.params.round(2)
    (('a', 'b'), array([2.01, 2.  ]))
    """

    params: Foreign
    stderr: Foreign = field(repr=False)
    residual_ss: Foreign
    nobs: Foreign
    df_resid: Foreign = field(repr=False)
    iterations: Foreign = field(repr=False)
    status: Foreign = field(repr=False)
    param_names: tuple[str, ...] = field(repr=False)
    loss: str
    device: str
    _root: Foreign = field(repr=False)  # (..., p, p): the covariance is this times its transpose
    _is_absolute: bool = field(repr=False)  # the dispersion was given
    _model: StoredModel = field(repr=False)
    _labels: Saved | None = field(repr=False)

    def _give(self, values: HostArray) -> Foreign:
        return as_source(self.params, "params").give(values.astype(to_numpy(self.params[..., :0]).dtype))

    def _critical(self, level: float) -> HostArray:
        """(..., 1)."""
        return critical_t(level, np.where(self._is_absolute, np.inf, to_numpy(self.df_resid)))

    def cov_params(self) -> Foreign:
        """Give the covariance of the parameters.

        Returns
        -------
        array, (..., p, p)

        Examples
        --------
        >>> gl.curve_fit(lambda x, a: a * x, [1.0, 2.0], [1.0, 3.0], [1.0], dispersion=1).cov_params().round(9)
        array([[0.2]])
        """
        root = numbers_on_host(self._root, "root")
        return self._give(root @ root.mT)

    def conf_int(self, level: float = 0.95) -> Foreign:
        """Give each parameter's confidence interval, from Student's t, or the normal law if the dispersion is known.

        Parameters
        ----------
        level : float

        Returns
        -------
        array, (..., p, 2)

        Examples
        --------
        >>> gl.curve_fit(lambda x, a: a * x, [1.0, 2.0], [1.0, 3.0], [1.0], dispersion=1).conf_int().round(3)
        array([[0.523, 2.277]])
        """
        margin = self._critical(level) * to_numpy(self.stderr)
        return self._give(to_numpy(self.params)[..., None] + margin[..., None] * [-1, 1])

    def predict(self, x: Foreign, *, labelled: bool = False) -> Foreign:
        """Give each fit's curve. A model that could be recorded is as it was then, whatever has changed since.

        Parameters
        ----------
        x : array, (m,) or (..., m); or a tuple of such arrays
        labelled : bool
            Give a series or DataArray, with the points' labels and the fit's.

        Returns
        -------
        array, (..., m)
            In the array type of `params`.

        Examples
        --------
        >>> gl.curve_fit(lambda x, a: a * x, [1.0, 2.0], [1.0, 3.0], [1.0]).predict([0.0, 10.0]).round(6)
        array([ 0., 14.])
        """
        values = predicted(self._model, self.params, self._labels, x)
        return labelled_curves(self._model, self._labels, x, values) if check_flag(labelled, "labelled") else values

    def _axes(self) -> list[SavedAxis]:
        return axes_or_positions((self._labels or NOTHING)["batch"], self.status.shape, "batch")

    def to_frame(self, field: Field = "params", *, level: float = 0.95, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each fit.

        Parameters
        ----------
        field : {"params", "stderr", "statistics", "table"}
            The first two have a column for each parameter. "statistics" has ``residual_ss``, ``nobs``, ``df_resid``,
            ``iterations`` and ``status``. "table" has a row for each fit and parameter, with the first two and the
            interval's ``lower`` and ``upper``.
        level : float
            Of that interval.
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> fit = gl.curve_fit(lambda x, slope: slope * x, [1.0, 2.0], [[1.0, 2.0], [2.0, 4.0]], [1.0])
        >>> fit.to_frame()["slope"].round(9).tolist()
        [1.0, 2.0]
        """
        check_option(field, "field", get_args(Field))
        if field == "table":
            table = {name: to_numpy(getattr(self, name)) for name in ("params", "stderr")}
            table["lower"], table["upper"] = np.moveaxis(to_numpy(self.conf_int(level)), -1, 0)
            return as_frame(backend, [*self._axes(), axis_of_names(self.param_names, "term")], table)
        target = (self._labels or NOTHING)["target"]
        rows = self._axes() or [axis_of_names([0 if target is None else target], "target")]
        if field == "statistics":
            return as_frame(backend, rows, {name: to_numpy(getattr(self, name)) for name in _STATISTICS})
        return as_frame(backend, rows, to_numpy(getattr(self, field)), [axis_of_names(self.param_names, "term")])

    def to_xarray(self) -> Foreign:
        """Make a Dataset with the dimensions and coordinates of the batch.

        Returns
        -------
        xarray.Dataset
            With ``params`` and ``stderr`` over a last dimension ``term``, and the statistics of `to_frame`.

        Examples
        --------
        >>> import xarray as xr
        >>> t = xr.DataArray([1.0, 2.0], dims="time")
        >>> y = t * xr.DataArray([3.0, 4.0], coords={"well": ["A1", "A2"]})
        >>> fit = gl.curve_fit(lambda t, slope: slope * t, t, y, [1.0], dim="time")
        >>> float(fit.to_xarray().params.sel(well="A2", term="slope").round(9))
        4.0
        """
        fits, terms = self._axes(), axis_of_names(self.param_names, "term")
        variables = {name: ([*fits, terms], to_numpy(getattr(self, name))) for name in ("params", "stderr")}
        variables |= {name: (fits, to_numpy(getattr(self, name))) for name in _STATISTICS}
        return as_dataset(variables, (self._labels or NOTHING)["coords"])

    def summary(self) -> str:
        """Describe one fit by a table of its parameters, or many by their statuses and quartiles.

        Returns
        -------
        str

        Examples
        --------
        >>> print(gl.curve_fit(lambda x, a: a * x, [1.0, 2.0], [1.0, 3.0], [1.0]).summary())
        1 fit: OK, squared loss
        2 points, 1 residual degrees of freedom, residual sum of squares 0.2
                 value       stderr         2.5%        97.5%
        a          1.4          0.2     -1.14124      3.94124
        """
        status, names = np.ravel(to_numpy(self.status)), list(self.param_names)
        params = to_numpy(self.params).reshape(-1, len(names))
        if status.size == 1:
            nobs, df_resid, squares = (to_numpy(each).item() for each in (self.nobs, self.df_resid, self.residual_ss))
            lower, upper = to_numpy(self.conf_int()).reshape(-1, 2).T
            columns = {"value": params[0], "stderr": to_numpy(self.stderr).ravel(), "2.5%": lower, "97.5%": upper}
            lines = [
                f"1 fit: {Status(status[0]).name}, {self.loss} loss",
                f"{nobs} points, {df_resid} residual degrees of freedom, residual sum of squares {squares:.6g}",
            ]
            return Summary("\n".join(lines + table_lines(names, columns)))
        lines = [f"{status.size:,} fits, {self.loss} loss", count_of_each(status)]
        return Summary("\n".join(lines + quartile_lines(names, params[status == Status.OK])))
