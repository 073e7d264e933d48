"""Cross-validated ridge as a scikit-learn estimator."""

import inspect
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer

from .._backend import Foreign, HostArray, to_host
from .._backend.errors import UnusableValueError
from .._backend.validation import check_flag, check_option
from .._regression.ridge.ridge_cv import best_of, grid_of, sets_of, warn_of_ends
from .._regression.ridge.validation import Data, Fitted, Split, Test, splits_of, tests_of, validated
from .._regression.target_sets import on_host
from .._sources import posed
from .boundary import Estimator, ScoredByR2, all_or_nothing, apply, checked, entered, unlabelled


class _Given(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: HostArray) -> HostArray:
        return predictions


def _residuals(test: Test, alpha: int) -> HostArray:
    """(rows, k), unweighted."""
    data, parts = test.fitted.data, []
    for span in data.blocks(1):
        runs = test.unscaled(span, test.fitted.projected(span), slice(alpha, alpha + 1))
        parts.append(np.concatenate([to_host(each)[0] for _, each in runs], axis=1))
    residuals = np.concatenate(parts)
    if test.rows is None:
        residuals *= to_host(test.scale)[alpha] * np.sqrt(residuals.shape[1] / data.weights_of(test.fitted.rows))
    return residuals.T


def _solved(fitted: Fitted, alpha: float) -> list[HostArray]:
    _, mean, coordinates = fitted.projected(slice(None))
    return list(map(to_host, fitted.solved(mean, coordinates, fitted.data.where.put([alpha]))))


def _fitted_ridge(alpha: float, coef: HostArray, intercept: HostArray) -> Ridge:
    model = Ridge(alpha)
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[-1]
    return model


class RidgeCV(ScoredByR2, MultiOutputMixin, RegressorMixin, Estimator):
    """Ridge with its penalty chosen by cross-validation, in place of scikit-learn's. See `ridge_cv`.

    Parameters
    ----------
    alphas : array, (len(alphas),)
    fit_intercept : bool
    scoring : str or callable, optional
        As in scikit-learn: by default the negated mean squared error, or with `cv`, R-squared.
    cv : int, splitter or pairs of index arrays, optional
        By default each row is left out in turn.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Without effect: the data's condition picks the decomposition.
    store_cv_results : bool
        Keep `cv_results_`. Not with `cv`.
    alpha_per_target : bool
    device
        As in `ols`.

    Attributes
    ----------
    coef_ : numpy.ndarray, (p,) or (k, p)
    intercept_, alpha_, best_score_ : float or numpy.ndarray, (k,)
    cv_results_ : numpy.ndarray, (n, len(alphas)) or (n, k, len(alphas))
        Each row's weighted squared error when it is left out, or with `scoring` its prediction.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> gl.RidgeCV([0.1, 10]).fit([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 6.0, 7.0]).alpha_
    0.1
    """

    __module__ = "gpulinalg"

    def __init__(
        self,
        alphas: Foreign = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Foreign = None,
        cv: Foreign = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        device: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.device = device

    def _check_settings(self) -> None:
        for name in "fit_intercept", "store_cv_results", "alpha_per_target":
            check_flag(getattr(self, name), name)
        check_option(self.gcv_mode or "auto", "gcv_mode", ("auto", "svd", "eigen"))
        if self.store_cv_results and self.cv is not None:
            raise ValueError("store_cv_results is True, which needs each row left out in turn; pass cv=None.")

    def _judged(self, test: Test, alphas: HostArray, flat: bool) -> HostArray:
        """By the scorer, on the host: (targets or 1, alphas)."""
        data, rows = test.fitted.data, test.fitted.rows if test.rows is None else test.rows
        y, scorer = to_host(data.targets(rows, slice(None))), get_scorer(self.scoring or "r2")
        takes_weights = "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
        options = {"sample_weight": data.weights_of(rows)} if takes_weights and data.weights is not None else {}
        targets, scores = range(y.shape[1]) if self.alpha_per_target or flat else [slice(None)], []
        for place, alpha in enumerate(alphas):
            if callable(self.scoring) and test.rows is not None:  # as in scikit-learn, it may look at the model
                x, (coef, intercept) = to_host(data.design(rows)), _solved(test.fitted, alpha)
                cases = [(_fitted_ridge(alpha, coef[t], intercept[t]), x, y[:, t]) for t in targets]
            else:
                predictions = y - _residuals(test, place)
                cases = [(_Given(), predictions[:, t], y[:, t]) for t in targets]
            scores.append([scorer(*case, **options) for case in cases])
        return np.array(scores).T

    def _results(self, test: Test, count: int) -> HostArray:
        data, rows = test.fitted.data, test.fitted.rows
        found = np.stack([_residuals(test, alpha) for alpha in range(count)], axis=-1)
        if self.scoring is None:
            found = found * found * data.weights_of(rows)[:, None, None]
        else:
            found = to_host(data.targets(rows, slice(None)))[:, :, None] - found
        results = np.full((data.x.shape[0], *found.shape[1:]), 0.0 if self.scoring is None else np.nan)
        results[slice(None) if rows is None else rows] = found
        return results

    def _fit(self, data: Data, alphas: HostArray, splits: list[Split] | None, flat: bool) -> dict[str, Foreign]:
        is_direct, k = splits is None and self.scoring is None, data.y.shape[1]
        found = validated(data, None if is_direct else [], alphas)
        if not np.isfinite(to_host(found.mean)).all():
            raise UnusableValueError
        alone = (
            Test.of(found.fitted, None, alphas) if splits is None and (self.store_cv_results or not is_direct) else None
        )
        if is_direct:
            scores = -to_host(found.scores)
        else:
            tests = [alone] if alone else tests_of(data, splits or (), alphas)
            scores = np.mean(
                [self._judged(test, alphas, flat) for test in tests] or [np.full((1, len(alphas)), np.nan)], axis=0
            )
        by_target = self.alpha_per_target and k > 1
        scores = scores if by_target else scores.mean(axis=0)
        chosen, best = alphas[best_of(-scores)], np.fmax.reduce(scores, axis=-1)
        coef, intercept = map(to_host, found.solved(data.where.put(np.broadcast_to(chosen, k).copy())))
        results: dict[str, Foreign] = {
            "coef_": coef[0] if k == 1 else coef,
            "intercept_": intercept[0] if flat else intercept,
        }
        results |= {
            "alpha_": chosen if by_target else float(chosen),
            "best_score_": best
            if by_target
            else np.atleast_1d(best)
            if self.alpha_per_target and not flat
            else float(best),
        }
        if alone and self.store_cv_results:
            results["cv_results_"] = self._results(alone, len(alphas))[:, 0 if flat else slice(None)]
        return results

    def fit(self, X: Foreign, y: Foreign, sample_weight: Foreign = None) -> Self:
        """Fit to `X` (n, p) and `y` (n,) or (n, k), with optional weights (n,)."""
        with all_or_nothing(self, afresh=True) as new:
            new._check_settings()
            alphas, given = grid_of(self.alphas), unlabelled(X, y, sample_weight)
            given = checked(new, X, given, reset=True, multi_output=True, y_numeric=True)
            with entered(self, given, y=given.y) as call, posed(call, batched=False) as problem:
                ((_, data),), flat = sets_of(problem, self.fit_intercept), problem.single_target
                splits = splits_of(self.cv, problem.x.shape[0], lambda: on_host(problem.y)[:, 0] if flat else None)
                results = call.run(new._fit, data, alphas, splits, flat)
                dtype = np.float32 if problem.dtype == call.where.xp.float32 else np.float64
            for name in results.keys() & {"coef_", "intercept_", "cv_results_"}:
                results[name] = results[name].astype(dtype)
            vars(new).update(results | ({} if self.fit_intercept else {"intercept_": 0.0}))
            if not np.isnan(results["best_score_"]).all():
                warn_of_ends(alphas, np.atleast_1d(results["alpha_"]), stacklevel=2)
        return self

    def predict(self, X: Foreign) -> Foreign:
        """Predict (m,) or (m, k) from `X` (m, p), in its array type."""
        X = self._checked_for_use(X)
        return apply(
            self, X, np.atleast_2d(self.coef_).T, after=np.asarray(self.intercept_), squeeze=self.coef_.ndim == 1
        )
