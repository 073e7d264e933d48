"""Principal component analysis as a scikit-learn estimator."""

import re
import warnings
from numbers import Integral
from typing import Literal, Self, get_args

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from .._backend import Foreign, HostArray, map_fields, to_host
from .._backend.arrays import as_scalar
from .._backend.errors import FAILED, OK, ConvergenceWarning, GapWarning
from .._backend.interrupts import interruptibly
from .._backend.noise import DOUBLE
from .._backend.validation import MissingOrFit, check_flag, check_non_negative, check_option
from .._labels import axis_of_names, check_same_order, is_displaced, take_off
from .._pca import probabilistic, running
from .._pca.evidence import most_likely_count
from .._pca.fitting import warn_of
from .._pca.projection import to_scores, unweighted
from .._pca.request import Components, Request, request_for
from .._pca.result import Axes, PCAResult
from .._pca.rotated import RotatedPCAResult, rotated
from .._pca.rotation import Rotation
from .._pca.weights import column_weights_of
from .._sources import Call, as_source, posed
from .._summaries import with_rows
from .boundary import Incremental, apply, entered, entered_to_apply, on_host, seed_of

_BY_COMPONENT = "components", "explained_variance", "explained_variance_ratio", "singular_values"
_ARRAYS = *_BY_COMPONENT, "mean", "scale"
_SOLVERS = {
    "auto": "auto",
    "arpack": "auto",
    "full": "svd",
    "covariance_eigh": "covariance",
    "randomized": "randomized",
}


def _in_own_words(message: str) -> str:
    """A message of `pca`, with the names that its solvers have here."""
    own = {solver: name for name, solver in _SOLVERS.items()} | {"auto": "auto", "gram": "auto"}
    return re.sub(r"\bsolver='(\w+)'", lambda found: f"svd_solver={own[found[1]]!r}", message)


def _is_zero(count: Foreign) -> bool:
    return isinstance(count, Integral) and not isinstance(count, bool) and not count


def _widened(used: HostArray, matrix: HostArray) -> HostArray:
    whole = np.full((len(used), len(used)), np.nan)
    whole[np.ix_(used, used)] = matrix
    return whole


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Incremental):
    """Principal component analysis, in place of scikit-learn's, with weights and an exact `partial_fit`.

    Parameters
    ----------
    n_components : int, float, "mle" or "kaiser", optional
        As in `pca`, but as in scikit-learn it may be 0, a share is exceeded and not just reached, and "mle" chooses
        the count by Minka's method.
    copy : bool
        Without effect: `X` is never written to.
    whiten : bool
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}
        "arpack" is the same as "auto". `partial_fit` is exact whatever the solver.
    tol : float
        For "arpack", whose exact answer meets any tolerance.
    iterated_power, n_oversamples, power_iteration_normalizer
        "randomized" iterates until it has about six digits. Setting either of the first two gives the exact answer.
    random_state : int or numpy.random.RandomState, optional
    standardize, center, ddof, column_weights, missing, device
        As in `pca`. With ``missing="fit"``, `transform` takes rows with gaps, and there is no `partial_fit`.

    Attributes
    ----------
    components_ : numpy.ndarray, (k, p)
    explained_variance_, explained_variance_ratio_, singular_values_ : numpy.ndarray, (k,)
    mean_ : numpy.ndarray, (p,)
    scale_ : numpy.ndarray, (p,), or None
    noise_variance_ : float
        The mean variance of the components left out.
    status_ : int
        A `Status`, as in `PCAResult`.
    nobs_ : int
        How many of the `n_samples_` rows were in use.
    n_components_, n_samples_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = np.array([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
    >>> gl.PCA(1).partial_fit(X[:1]).partial_fit(X[1:]).explained_variance_.round(9)
    array([6.])
    """

    __module__ = "gpulinalg"
    _results = (*(f"{name}_" for name in _ARRAYS), "noise_variance_", "n_components_", "nobs_", "_deviation")
    _settings = ("n_components", "standardize", "whiten", "center", "ddof", "missing")
    # What 0.1.0 did not store.
    center: bool = True
    ddof: float = 1
    column_weights: Foreign = None
    missing: MissingOrFit = "raise"
    status_: int = OK
    _column_weights: HostArray | None = None
    _doubt: HostArray | None = None
    _precise_mean: HostArray | None = None

    def __init__(
        self,
        n_components: Components | Literal["mle"] = None,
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
        center: bool = True,
        ddof: float = 1,
        column_weights: Foreign = None,
        missing: MissingOrFit = "raise",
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
        self.center = center
        self.ddof = ddof
        self.column_weights = column_weights
        self.missing = missing
        self.device = device

    def __setstate__(self, state: dict[str, Foreign]) -> None:
        super().__setstate__(state)
        if "components_" in state and "nobs_" not in state:  # stored by 0.1.0
            self.nobs_ = int(self._summary["count"][0]) if self._summary else self.n_samples_

    def __sklearn_tags__(self) -> Foreign:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = self.missing in ("drop", "fit")
        return tags

    @property
    def _n_features_out(self) -> int:
        return int(self.n_components_)

    def _check_parameters(self) -> None:
        check_option(self.svd_solver, "svd_solver", _SOLVERS)
        check_non_negative(self.tol, "tol")
        check_flag(self.whiten, "whiten")
        check_option(self.missing, "missing", get_args(MissingOrFit))
        count = as_scalar(self.n_components, "n_components")
        if self.missing == "fit" and (_is_zero(count) or count == "mle"):
            raise ValueError(f"n_components is {count!r}, which missing='fit' cannot take; pass a count above 0.")

    def _count_to_keep(self, axes: Axes, rows: int, columns: int) -> int:
        """`pca` has found all components for "mle", and one for 0."""
        if (count := self._setting("n_components")) != "mle":
            return 0 if _is_zero(count) else axes.components.shape[1]
        if rows < columns:
            raise ValueError(
                f"n_components='mle' needs as many rows as columns, but X has {rows} and {columns}; pass a count."
            )
        singular, deviation = (float(each[0, 0]) for each in (axes.singular_values, axes.deviation))
        weight = (singular / deviation) ** 2 + self._setting("ddof") if deviation else rows
        return most_likely_count(to_host(axes.explained_variance_ratio)[0, :columns], weight)

    def _set_results(self, axes: Axes) -> None:
        mean = to_host(axes.mean)[0]
        rows = self.n_samples_ if self._setting("missing") == "raise" else int(axes.nobs[0])
        count = self._count_to_keep(axes, rows, columns := int(np.count_nonzero(~np.isnan(mean))))
        results = {f"{name}_": getattr(axes, name)[0, :count] for name in _BY_COMPONENT}
        results |= {"mean_": mean.astype(to_host(axes.deviation).dtype), "_precise_mean": mean}
        results["scale_"] = None if axes.scale is None else axes.scale[0]
        noise = float(to_host(axes.explained_variance)[0, count:].sum(dtype=float))
        if min(rows, columns) > axes.components.shape[1]:
            noise += running.left_over(axes, self._all_kept_axes)
        results |= {"noise_variance_": noise / max(min(rows, columns) - count, 1), "n_components_": count}
        self.__dict__.update(results, nobs_=int(axes.nobs[0]), _deviation=axes.deviation[0, :count])

    def _setting(self, name: str) -> Foreign:
        return self._fitted_with.get(name, getattr(PCA, name, None))

    def _request(self, **rest: Foreign) -> Request:
        """Of the last fit."""
        count, standardize, center, ddof = map(self._setting, ("n_components", "standardize", "center", "ddof"))
        count = None if count == "mle" else 1 if _is_zero(count) else count
        return request_for(count, standardize, center, ddof, self._column_weights, exceeds_share=True, **rest)

    def _take_settings(self, call: Call, rng: Foreign = None) -> Request:
        self._note_settings()
        self._column_weights = column_weights_of(call, self.column_weights)
        is_tuned = self.svd_solver == "randomized" and (self.iterated_power, self.n_oversamples) != ("auto", 10)
        return self._request(missing=self.missing, solver="auto" if is_tuned else _SOLVERS[self.svd_solver], rng=rng)

    def _all_kept_axes(self) -> Axes:
        return running.axes_of_kept(self._summary, self._request()._replace(n_components=None))

    def _finish(self) -> None:
        self._set_results(running.axes_of_kept(self._summary, self._request()))

    def fit(self, X: Foreign, y: Foreign = None, sample_weight: Foreign = None) -> Self:
        """Fit to `X` (n, p), with optional frequencies (n,). `y` is ignored."""
        self._check_parameters()
        with self._fitting(X, None, sample_weight, ensure_min_samples=2) as (new, data):
            try:
                with (
                    entered(self, data) as call,
                    posed(call, self.missing, batched=False, may_fit_gaps=True) as problem,
                ):
                    request = new._take_settings(call, seed_of(self.random_state))
                    outcome, new._summary = running.fit_and_keep(problem, request)
                    warn_of(outcome, problem, 2, _in_own_words)
                    axes, new.n_samples_ = map_fields(to_host, outcome.axes), call.first.shape[0]
                    new._set_results(axes)
            except ValueError as error:
                error.args = (_in_own_words(str(error)),)
                raise
            new.status_ = int(axes.status[0])
            new._doubt = None if axes.noise_ratio is None else to_host(axes.noise_ratio)[0]
        return self

    def _takes_chunks(self) -> bool:
        if self.missing == "fit" or self._doubt is not None:
            raise AttributeError("A fit with missing='fit' needs all its rows at once; use fit, or missing='drop'.")
        return True

    @available_if(_takes_chunks)
    def partial_fit(self, X: Foreign, y: Foreign = None, sample_weight: Foreign = None) -> Self:
        """Add rows, of any number, to those seen so far. Shapes are as in `fit`."""
        self._check_parameters()
        with self._fitting(X, None, sample_weight, afresh=False) as (new, data):
            p, kept = new.n_features_in_, new._summary_so_far()
            with entered(self, data) as call:
                request = new._take_settings(call).for_data(p, p, DOUBLE)  # so that a bad count fails now
                if kept is not None and request.centre != self._setting("center"):
                    raise ValueError("center has changed since the earlier rows; start again with fit or a clone.")
                new._summary = with_rows(
                    kept, call, request.centre, "use fit, with svd_solver='randomized'", self.missing
                )
                if running.may_hide_components(new._summary):
                    with posed(call, self.missing, batched=False) as problem:
                        new._summary = call.run(running.with_log_sums, new._summary, *problem.table().stacks())
            new.n_samples_ = new._summary["rows"]
            if self.missing == "drop" and data.weights.values is None:
                used, before = int(new._summary["count"][0]), self.n_samples_ if kept else 0
                if 2 * used < new.n_samples_ and not (kept and 2 * kept["count"][0] < before):
                    warnings.warn(
                        f"missing='drop' keeps {used} of the {new.n_samples_} rows so far.", GapWarning, stacklevel=2
                    )
            is_alike = kept is None or (
                all(new._setting(name) == self._setting(name) for name in ("n_components", "standardize"))
                and np.array_equal(np.asarray(new._column_weights), np.asarray(self._column_weights))
            )
            if not is_alike:
                new.status_ = OK
            if not is_alike and (shortfall := running.check_resolves(new._summary, request)):
                new.status_ = FAILED
                warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
        return self

    def _column_scale(self) -> Foreign:
        """What the columns are divided by, which is infinite for a weight of zero."""
        with np.errstate(divide="ignore"):
            scale = np.ones_like(self.mean_) if self.scale_ is None else self.scale_
            return scale if self._column_weights is None else (scale / self._column_weights).astype(scale.dtype)

    def _mean_correction(self, matrix: HostArray, used: HostArray | slice = slice(None)) -> HostArray | None:
        """What a product of the centred rows lacks, since a float32 `mean_` is rounded."""
        if self._precise_mean is None or self.mean_.dtype == self._precise_mean.dtype:
            return None
        return np.asarray((self.mean_ - self._precise_mean)[used] @ matrix)

    def _result(self) -> PCAResult:
        self._check_fitted()
        arrays = {name: getattr(self, f"{name}_") for name in (*_ARRAYS, "n_components")}
        arrays |= {"deviation": self._deviation, "column_weights": self._column_weights, "_doubt": self._doubt}
        arrays["_precise_mean"] = self._precise_mean
        return PCAResult(**arrays, status=np.int8(self.status_), feature_names=self._columns, solver="", device="cpu")

    def transform(self, X: Foreign) -> Foreign:
        """Project `X` (m, p) to (m, k), in its array type."""
        self._check_fitted()
        if self._setting("missing") != "raise":
            with entered_to_apply(self, self._checked_for_use(X, "allow-nan")) as call:
                return to_scores(self._result(), call, self._setting("whiten"))
        axes = (self.components_ / self._column_scale()).T
        if self._setting("whiten"):
            axes = axes / np.where(self._deviation > 0, self._deviation, np.inf)
        given = self._checked_for_use(X, finite=False)
        scores = apply(self, given, axes, before=self.mean_, after=self._mean_correction(axes))
        # A bad value spoils its row's scores, which are far fewer to look through than X.
        if isinstance(scores, np.ndarray) and not (np.isfinite(scores).all() and axes.any(axis=1).all()):
            self._checked_for_use(X)
        return scores

    def inverse_transform(self, X: Foreign) -> Foreign:
        """Map scores (m, k) back to (m, p)."""
        self._check_fitted()
        X, axes = take_off(X, "X"), self.components_
        if self._column_weights is not None:
            axes = to_host(unweighted(axes, self._column_weights, self._deviation)).astype(axes.dtype)
        axes = axes if self.scale_ is None else axes * self.scale_
        check_same_order("X", X.columns, [axis_of_names(self.get_feature_names_out(), "component")], is_displaced)
        return apply(self, X, axes * self._deviation[:, None] if self._setting("whiten") else axes, after=self.mean_)

    def rotate(self, method: Rotation = "varimax", *, normalize: bool = True) -> RotatedPCAResult:
        """As `PCAResult.rotate`, with loadings (k, p). The estimator itself stays as it is."""
        return rotated(self._result(), method, normalize)

    def _used(self) -> HostArray:
        """The mask of the columns that have data and a weight."""
        self._check_fitted()
        return np.asarray(~np.isnan(self.mean_) & ~np.isinf(self._column_scale()))

    def _modelled(self) -> tuple[HostArray, HostArray]:
        """That mask, and those columns' covariance."""
        used = self._used()
        axes, scale = self.components_[:, used], self._column_scale()[used]
        return used, probabilistic.covariance(axes, self.explained_variance_, self.noise_variance_, scale)

    def get_covariance(self) -> Foreign:
        """The covariance (p, p) of the probabilistic PCA model, in the data's units. NaN without data or a weight."""
        return _widened(*self._modelled())

    def get_precision(self) -> Foreign:
        """The inverse (p, p) of `get_covariance`."""
        used, covariance = self._modelled()
        return _widened(used, interruptibly(lambda: np.linalg.inv(covariance), covariance.size))

    def score_samples(self, X: Foreign) -> Foreign:
        """The log-likelihood (m,) of each row of `X` under the probabilistic PCA model, as a NumPy array."""
        used = self._used()
        X = self._checked_for_use(X, self._setting("missing") == "raise" or "allow-nan")
        X = X if used.all() else as_source(X, "X").keep_columns(np.asarray(np.flatnonzero(used), int))
        model = self.components_[:, used], self._deviation, self.noise_variance_, self._column_scale()[used]
        matrix, log_determinant = interruptibly(lambda: probabilistic.whitening(*model), used.size**2)
        whitened = on_host(apply(self, X, matrix, before=self.mean_[used], after=self._mean_correction(matrix, used)))
        return log_determinant - 0.5 * ((whitened**2).sum(1) + len(matrix) * np.log(2 * np.pi))

    def score(self, X: Foreign, y: Foreign = None) -> float:
        """The mean of `score_samples`, which are NaN for rows with gaps. Those are left out if the fit allowed them."""
        scores = self.score_samples(X)
        if self._setting("missing") != "raise" and not len(scores := scores[~np.isnan(scores)]):
            raise ValueError(
                "Every row of X has a gap, and only complete ones are scored; score complete rows, or compare "
                "inverse_transform(transform(X)) with X."
            )
        return float(scores.mean())
