"""Linear regression as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._backend.deferred import is_sparse
from .._backend.validation import check_non_negative
from .._kernels.normal_equations.contract import Options
from .._regression import running
from .._regression.ols import ols
from .._regression.problem import check_options
from .boundary import (
    Incremental,
    ScoredByR2,
    all_or_nothing,
    apply,
    checked,
    checked_weights,
    device_for,
    on_host,
)


class LinearRegression(ScoredByR2, MultiOutputMixin, RegressorMixin, Incremental):
    """Ordinary least squares, in place of scikit-learn's, with ridge and an exact `partial_fit`.

    Parameters
    ----------
    fit_intercept : bool
    copy_X, n_jobs
        Without effect: `X` is never written to, and threads follow ``OMP_NUM_THREADS``.
    tol : float, optional
        The ``rcond`` of `ols`. By default no real column is dropped.
    positive : bool
        Must be False.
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

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
        alpha: float = 0.0,
        solver: str = "auto",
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

    def _options(self) -> Options:
        if self.positive:
            raise ValueError("positive is True, which is not supported; use scikit-learn's LinearRegression for that.")
        rcond = None if self.tol is None else check_non_negative(self.tol, "tol")
        return check_options(self.fit_intercept, self.alpha, "raise", None, "nonrobust", None, rcond, self.solver)

    def _add(self, stored: dict[str, Any] | None, X: Any, y: Any, weights: Any) -> None:
        if stored is not None and stored["centre"] != self.fit_intercept:
            raise ValueError("fit_intercept has changed since the earlier rows; start again with fit or a clone.")
        summary = running.add_rows(stored, X, y, weights, self._options(), device_for(self, X))
        self._summary = summary | {"centre": self.fit_intercept, "flat": len(np.shape(y)) == 1}

    def _set_results(self, coef: Any, intercept: Any, rank: Any) -> None:
        results = {
            "coef_": coef,
            "intercept_": intercept[()] if self.fit_intercept else 0.0,
            "rank_": int(rank),
        }
        if self._summary is not None:
            r = self._summary["r"][0]
            values = np.pad(np.linalg.svdvals(r), (0, r.shape[1]))[: min(self._summary["rows"], r.shape[1])]
            results["singular_"] = values.astype(coef.dtype)
        self.__dict__.update(results)

    def _finish(self) -> None:
        fit, rank, _ = running.solve_rows(self._summary, self._options())
        index = (0, 0, ...) if self._summary["flat"] else 0
        self._set_results(fit.coef[index], fit.intercept[index], rank[0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X` (n, p) and `y` (n,) or (n, k), with optional weights (n,)."""
        with all_or_nothing(self, afresh=True) as new:
            new._options()
            X, y = checked(new, X, y, reset=True, multi_output=True, y_numeric=True)
            weights = checked_weights(sample_weight, X)
            options: dict[str, Any] = {
                "fit_intercept": self.fit_intercept,
                "alpha": self.alpha,
                "rcond": self.tol,
                "solver": self.solver,
            }
            fit = ols(X, y, weights=weights, device=device_for(self, X), **options)
            new._summary = None
            if not (is_sparse(X) and X.shape[0] < X.shape[1]):  # whose summary would be all of it, dense
                new._add(None, X, y, weights)
            new._set_results(on_host(fit.coef), on_host(fit.intercept), on_host(fit.rank).max())
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, of any number, to those seen so far. Shapes are as in `fit`."""
        if self.solver != "auto":
            raise ValueError(f"solver is {self.solver!r}, but partial_fit keeps no rows to choose for; use 'auto'.")
        with all_or_nothing(self, afresh=False) as new:
            X, y = checked(new, X, y, reset="_summary" not in vars(new), multi_output=True, y_numeric=True)
            new._add(new._summary_so_far(), X, y, checked_weights(sample_weight, X))
        return self

    def predict(self, X: Any) -> Any:
        """Predict (m,) or (m, k) from `X` (m, p), in its array type."""
        X = self._checked_for_use(X)
        coef = np.atleast_2d(self.coef_).T
        return apply(self, X, coef, after=np.asarray(self.intercept_), squeeze=self.coef_.ndim == 1)
