"""Linear regression as a scikit-learn estimator."""

from typing import Self

import numpy as np

from .._backend import Array, Foreign, to_host
from .._backend.interrupts import interruptibly
from .._bounded.running import fit_kept_positive
from .._regression import running
from .._regression.method import Method, check_method, check_rcond
from .._regression.solvers import SolverName
from .._summaries import with_rows
from .boundary import Data, Incremental, LinearModel, entered


def _method_for(fit_intercept: bool, tol: float | None, alpha: float, solver: SolverName = "auto") -> Method:
    return check_method(fit_intercept, alpha, "raise", None, "nonrobust", None, check_rcond(tol, "tol"), solver)


class LinearRegression(LinearModel, Incremental):
    """Ordinary least squares, in place of scikit-learn's, with ridge and an exact `partial_fit`.

    Parameters
    ----------
    fit_intercept : bool
    copy_X, n_jobs
        Without effect: `X` is never written to, and threads follow ``OMP_NUM_THREADS``.
    tol : float, optional
        The ``rcond`` of `ols`. By default no real column is dropped.
    positive : bool
        Allow no negative coefficient, as `bounded_lstsq` does. It takes only the default solver.
    alpha, solver, device
        As in `ols`. `partial_fit` takes only the default solver.

    Attributes
    ----------
    coef_ : numpy.ndarray, (p,) or (k, p)
    intercept_ : float or numpy.ndarray, (k,)
    rank_ : int
    singular_ : numpy.ndarray, (min(n, p),)
        Of the centred, weighted design. Not set for wide sparse data.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = gl.LinearRegression().partial_fit([[0.0]], [1.0]).partial_fit([[2.0]], [5.0])
    >>> model.predict([[10.0]]).round(9)
    array([21.])
    """

    __module__ = "gpulinalg"
    _results = ("coef_", "intercept_", "rank_", "singular_")
    _settings = ("fit_intercept", "tol", "alpha", "positive")

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
        alpha: float = 0.0,
        solver: SolverName = "auto",
        device: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.alpha = alpha
        self.solver = solver
        self.device = device

    def _method(self) -> Method:
        if self.positive and self.solver != "auto":
            raise ValueError(f"solver is {self.solver!r}, but positive=True has its own method; use 'auto'.")
        return _method_for(self.fit_intercept, self.tol, self.alpha, self.solver)

    def _set_results(self, coefs: Array, intercepts: Array, ranks: Array, flat: bool) -> None:
        coef, intercept = (to_host(array)[(0, 0) if flat else 0] for array in (coefs, intercepts))
        intercept = intercept if self._fitted_with["fit_intercept"] else 0.0
        results = {"coef_": coef, "intercept_": intercept, "rank_": int(ranks[0])}
        if self._summary is not None:
            r = self._summary["r"][0]
            values = interruptibly(lambda: np.linalg.svdvals(r), r.size) * self._summary.get("root_weight", 1.0)
            values = np.pad(values, (0, r.shape[1]))[: min(self._summary["rows"], r.shape[1])]
            results["singular_"] = values.astype(coef.dtype)
        self.__dict__.update(results)

    def _finish(self) -> None:
        settings = self._fitted_with
        method = _method_for(settings["fit_intercept"], settings["tol"], settings["alpha"])
        if settings.get("positive"):  # which earlier releases did not store
            self._set_results(*fit_kept_positive(self._summary, method.options), self._summary["flat"])
        else:
            fits = running.fit_kept(self._summary, method, self._columns)
            self._set_results(fits.coef, fits.intercept, fits.rank, self._summary["flat"])

    def _add_rows(self, data: Data) -> None:
        kept, centre = self._summary_so_far(), self._method().options.centre
        if kept is not None and kept["centre"] != self.fit_intercept:
            raise ValueError("fit_intercept has changed since the earlier rows; start again with fit or a clone.")
        with entered(self, data) as call:
            kept = with_rows(kept, call, centre, "reduce the columns first, for example with pca")
            kept |= running.weight_range_with(call, kept)
        self._summary = kept | {"centre": self.fit_intercept, "flat": call.inputs["y"].ndim == 1}
        self._note_settings()

    def fit(self, X: Foreign, y: Foreign, sample_weight: Foreign = None) -> Self:
        """Fit to `X` (n, p) and `y` (n,) or (n, k), with optional weights (n,)."""
        method = self._method()
        with self._fitting(X, y, sample_weight, multi_output=True, y_numeric=True) as (new, data):
            if self.positive:
                new._add_rows(data)
                new._finish()
                return self
            with entered(self, data) as call:
                (fits, kept), flat = running.fit_and_keep(call, method), call.inputs["y"].ndim == 1
            new._summary = kept and kept | {"centre": self.fit_intercept, "flat": flat}
            new._note_settings()
            new._set_results(fits.coef, fits.intercept, fits.rank, flat)
        return self

    def partial_fit(self, X: Foreign, y: Foreign, sample_weight: Foreign = None) -> Self:
        """Add rows, of any number, to those seen so far. Shapes are as in `fit`."""
        if self.solver != "auto":
            raise ValueError(f"solver is {self.solver!r}, but partial_fit has only one method; use 'auto'.")
        with self._fitting(X, y, sample_weight, afresh=False, multi_output=True, y_numeric=True) as (new, data):
            new._add_rows(data)
        return self
