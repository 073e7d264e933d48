"""Principal component analysis as a scikit-learn estimator."""

import re
import warnings
from typing import Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._backend import Foreign, to_host
from .._backend.errors import ConvergenceWarning
from .._backend.interrupts import interruptibly
from .._backend.noise import DOUBLE
from .._backend.validation import check_flag, check_non_negative, check_option
from .._labels import axis_of_names, check_same_order, is_displaced, take_off
from .._pca import running
from .._pca.request import Components, request_for
from .._pca.result import Axes
from .._summaries import with_rows
from .boundary import Incremental, all_or_nothing, apply, checked, entered, on_host, seed_of, unlabelled

_ARRAYS = "components", "explained_variance", "explained_variance_ratio", "singular_values", "mean", "scale"
_SOLVERS = {
    "auto": "auto",
    "arpack": "auto",
    "full": "svd",
    "covariance_eigh": "covariance",
    "randomized": "randomized",
}
_RANDOMIZED_DEFAULTS = {"iterated_power": "auto", "n_oversamples": 10, "power_iteration_normalizer": "auto"}


def _in_own_words(message: str) -> str:
    """A message of `pca`, with the names that its solvers have here."""
    own = {solver: name for name, solver in _SOLVERS.items()} | {"auto": "auto", "gram": "auto"}
    return re.sub(r"\bsolver='(\w+)'", lambda found: f"svd_solver={own[found[1]]!r}", message)


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Incremental):
    """Principal component analysis, in place of scikit-learn's, with weights and an exact `partial_fit`.

    Parameters
    ----------
    n_components : int, float or "kaiser", optional
        As in `pca`. "mle" is not supported.
    copy : bool
        Without effect: `X` is never written to.
    whiten : bool
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}
        "arpack" is the same as "auto". `partial_fit` is exact whatever the solver.
    tol : float
        For "arpack", whose exact answer meets any tolerance.
    iterated_power, n_oversamples, power_iteration_normalizer
        With "randomized", which iterates to a tolerance instead, these must keep their defaults.
    random_state : int or numpy.random.RandomState, optional
    standardize, device
        As in `pca`.

    Attributes
    ----------
    components_ : numpy.ndarray, (k, p)
    explained_variance_, explained_variance_ratio_, singular_values_ : numpy.ndarray, (k,)
    mean_ : numpy.ndarray, (p,)
    scale_ : numpy.ndarray, (p,), or None
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = np.array([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
    >>> gl.PCA(1).partial_fit(X[:1]).partial_fit(X[1:]).explained_variance_.round(9)
    array([6.])
    """

    __module__ = "gpulinalg"
    _results = (*(f"{name}_" for name in _ARRAYS), "noise_variance_", "n_components_", "_deviation")
    _settings = ("n_components", "standardize", "whiten")

    def __init__(
        self,
        n_components: Components = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: Literal["auto", "full", "covariance_eigh", "arpack", "randomized"] = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Foreign = None,
        standardize: bool = False,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.standardize = standardize
        self.device = device

    def __sklearn_tags__(self) -> Foreign:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return int(self.n_components_)

    def _check_parameters(self) -> None:
        check_option(self.svd_solver, "svd_solver", _SOLVERS)
        check_non_negative(self.tol, "tol")
        check_flag(self.whiten, "whiten")
        check_flag(self.standardize, "standardize")
        for name, default in _RANDOMIZED_DEFAULTS.items():
            if self.svd_solver == "randomized" and getattr(self, name) != default:
                raise ValueError(
                    f"{name} is {getattr(self, name)!r}, but our solver iterates to a tolerance; leave it out."
                )

    def _set_results(self, axes: Axes) -> None:
        results = {f"{name}_": None if (a := getattr(axes, name)) is None else a[0] for name in _ARRAYS}
        variances, shares = to_host(axes.explained_variance)[0], to_host(axes.explained_variance_ratio)[0]
        left_out = min(self.n_samples_, self.n_features_in_) - len(variances)
        rest = variances[0] / shares[0] * max(1 - shares.sum(dtype=float), 0) if left_out and shares[0] else 0.0
        results |= {"noise_variance_": rest / max(left_out, 1), "n_components_": len(variances)}
        self.__dict__.update(results, _deviation=axes.deviation[0])

    def _finish(self) -> None:
        count, standardize = self._fitted_with["n_components"], self._fitted_with["standardize"]
        self._set_results(running.axes_of_kept(self._summary, count, standardize))

    def fit(self, X: Foreign, y: Foreign = None, sample_weight: Foreign = None) -> Self:
        """Fit to `X` (n, p), with optional frequencies (n,). `y` is ignored."""
        self._check_parameters()
        with all_or_nothing(self, afresh=True) as new:
            data = checked(new, X, unlabelled(X, None, sample_weight), reset=True, ensure_min_samples=2)
            settings = self.n_components, self.standardize, _SOLVERS[self.svd_solver]
            with entered(self, data) as call:
                try:
                    axes, new._summary, shortfall = running.fit_and_keep(
                        call, *settings, lambda: seed_of(self.random_state)
                    )
                except ValueError as error:
                    error.args = (_in_own_words(str(error)),)
                    raise
            if shortfall:
                warnings.warn(_in_own_words(shortfall), ConvergenceWarning, stacklevel=2)
            new.n_samples_ = call.first.shape[0]
            new._note_settings()
            new._set_results(axes)
        return self

    def partial_fit(self, X: Foreign, y: Foreign = None, sample_weight: Foreign = None) -> Self:
        """Add rows, of any number, to those seen so far. Shapes are as in `fit`."""
        self._check_parameters()
        with all_or_nothing(self, afresh=False) as new:
            data = checked(new, X, unlabelled(X, None, sample_weight), reset="_summary" not in vars(new))
            p = new.n_features_in_
            request_for(self.n_components, p, p, False, DOUBLE)  # a bad count fails now
            with entered(self, data) as call:
                new._summary = with_rows(new._summary_so_far(), call, True, "use fit, with svd_solver='randomized'")
            new.n_samples_ = new._summary["rows"]
            before = vars(self).get("_fitted_with", {})
            has_changed = any(before.get(name) != getattr(self, name) for name in ("n_components", "standardize"))
            if has_changed and (shortfall := running.check_resolves(new._summary, self.n_components, self.standardize)):
                warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
            new._note_settings()
        return self

    def _column_scale(self) -> Foreign:
        return np.ones_like(self.mean_) if self.scale_ is None else self.scale_

    def transform(self, X: Foreign) -> Foreign:
        """Project `X` (m, p) to (m, k), in its array type."""
        self._check_fitted()
        axes = (self.components_ / self._column_scale()).T
        if self._fitted_with["whiten"]:
            axes = axes / np.where(self._deviation > 0, self._deviation, np.inf)
        return self._mapped(X, axes, before=self.mean_)

    def inverse_transform(self, X: Foreign) -> Foreign:
        """Map scores (m, k) back to (m, p)."""
        self._check_fitted()
        X, axes = take_off(X, "X"), self.components_ * self._column_scale()
        check_same_order("X", X.columns, [axis_of_names(self.get_feature_names_out(), "component")], is_displaced)
        return apply(
            self, X, axes * self._deviation[:, None] if self._fitted_with["whiten"] else axes, after=self.mean_
        )

    def get_covariance(self) -> Foreign:
        """The covariance (p, p) of the probabilistic PCA model, in the data's units."""
        self._check_fitted()
        excess = np.maximum(self.explained_variance_ - self.noise_variance_, 0)
        covariance = self.components_.T * excess @ self.components_ + self.noise_variance_ * np.eye(self.n_features_in_)
        return covariance * np.outer(self._column_scale(), self._column_scale())

    def get_precision(self) -> Foreign:
        """The inverse (p, p) of `get_covariance`."""
        self._check_fitted()
        return interruptibly(lambda: np.linalg.inv(self.get_covariance()), self.n_features_in_**2)

    def score_samples(self, X: Foreign) -> Foreign:
        """The log-likelihood (m,) of each row of `X` under the probabilistic PCA model, as a NumPy array."""
        X = self._checked_for_use(X)
        values, vectors = interruptibly(lambda: np.linalg.eigh(self.get_covariance()), self.n_features_in_**2)
        values = np.maximum(values, np.finfo(float).eps * values[-1])  # the model may be singular
        whitened = on_host(apply(self, X, vectors / np.sqrt(values), before=self.mean_))
        return -0.5 * ((whitened**2).sum(1) + np.log(2 * np.pi * values).sum())

    def score(self, X: Foreign, y: Foreign = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())
