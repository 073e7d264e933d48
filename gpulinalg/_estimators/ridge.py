"""Cross-validated ridge as a scikit-learn estimator."""

import inspect
import warnings
from typing import Self, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._backend import Foreign, HostArray, to_host
from .._backend.errors import RANK_DEFICIENT, RankWarning
from .._backend.validation import check_flag, check_option
from .._ridge.fitted import Data
from .._ridge.folds import Fold, rows_of_folds
from .._ridge.left_out import LeftOut
from .._ridge.ridge_cv import (
    DEFICIENT,
    WHY_NO_SCORE,
    best_of,
    grid_of,
    sets_of,
    warn_of_ends,
    warn_of_unscored,
)
from .._ridge.splits import Split, splits_of
from .._ridge.validation import validated
from .._sources import is_plain, posed
from .boundary import Estimator, LinearModel, entered

Params: TypeAlias = dict[str, Foreign]


class _Given(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: HostArray) -> HostArray:
        return predictions


def _residuals(test: Fold | LeftOut, alpha: int) -> HostArray:
    """(rows, k), unweighted."""
    data, parts = test.fitted.data, []
    for span in data.blocks(1):
        runs = test.unscaled(span, test.fitted.projected(span), slice(alpha, alpha + 1))
        parts.append(np.concatenate([to_host(each)[0] for _, each in runs], axis=1))
    residuals = np.concatenate(parts)
    if isinstance(test, LeftOut):
        residuals *= to_host(test.scale)[alpha] * np.sqrt(residuals.shape[1] / data.weights_of(test.fitted.rows))
    return residuals.T


def _solved(fold: Fold, place: int) -> list[HostArray]:
    """The coefficients and intercepts."""
    if (models := fold.refits.get(place)) is None:
        _, mean, coordinates = fold.fitted.projected(slice(None))
        models = fold.fitted.solved(mean.value, coordinates, np.full(coordinates.shape[0], place))
    return [to_host(models.coef), to_host(models.intercept)]


def _of_rows(value: Foreign, rows: HostArray | None, n: int) -> Foreign:
    """Metadata with an entry for each row follows its rows."""
    return np.asarray(value)[rows] if rows is not None and np.shape(value)[:1] == (n,) else value


def _fitted_ridge(alpha: float, coef: HostArray, intercept: HostArray) -> Ridge:
    model = Ridge(alpha)
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[-1]
    return model


class RidgeCV(LinearModel, Estimator):
    """Ridge with its penalty chosen by cross-validation, in place of scikit-learn's. See `ridge_cv`.

    Parameters
    ----------
    alphas : array, (len(alphas),)
    fit_intercept : bool
    scoring : str or callable, optional
        As in scikit-learn: by default the negated mean squared error, or with `cv`, R-squared. That is
        undefined for a fold of one row, so if there is one, all folds go by the mean squared error.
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

    def _default_scoring(self, data: Data, splits: list[Split] | None) -> str:
        has_lone_row = any(len(test) < 2 for _, test in rows_of_folds(data, splits or ()))
        return "neg_mean_squared_error" if has_lone_row else "r2"

    def _judged(self, test: Fold | LeftOut, scoring: Foreign, flat: bool, routed: Params | None) -> HostArray:
        """By the scorer, on the host: (targets or 1, alphas)."""
        data, rows, alphas = test.fitted.data, test.rows, test.fitted.alphas
        y, scorer = to_host(data.targets(rows, slice(None))), get_scorer(scoring)
        takes_weights = "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
        options = {"sample_weight": data.weights_of(rows)} if takes_weights and data.weights is not None else {}
        if routed is not None:
            options = {name: _of_rows(value, rows, data.x.shape[0]) for name, value in routed.items()}
        targets, scores = range(y.shape[1]) if self.alpha_per_target or flat else [slice(None)], []
        for place, alpha in enumerate(alphas):
            if callable(scoring) and isinstance(test, Fold):  # as in scikit-learn, it may look at the model
                x, (coef, intercept) = to_host(data.design(rows)), _solved(test, place)
                cases = [(_fitted_ridge(alpha, coef[t], intercept[t]), x, y[:, t]) for t in targets]
                is_known = np.isfinite(coef).all()
            else:
                predictions = y - _residuals(test, place)
                cases = [(_Given(), predictions[:, t], y[:, t]) for t in targets]
                is_known = np.isfinite(predictions).all()
            scores.append([scorer(*case, **options) if is_known else np.nan for case in cases])
        return np.array(scores).T

    def _results(self, test: LeftOut, count: int) -> HostArray:
        data, rows = test.fitted.data, test.fitted.rows
        found = np.stack([_residuals(test, alpha) for alpha in range(count)], axis=-1)
        if self.scoring is None:
            found = found * found * data.weights_of(rows)[:, None, None]
        else:
            found = to_host(data.targets(rows, slice(None)))[:, :, None] - found
        results = np.full((data.x.shape[0], *found.shape[1:]), 0.0 if self.scoring is None else np.nan)
        results[slice(None) if rows is None else rows] = found
        return results

    def _why_no_score(self, data: Data, splits: list[Split] | None) -> str:
        if (rows := np.count_nonzero(data.weights_of(None))) < 2 or not (
            splits is None or any(rows_of_folds(data, splits))
        ):
            return f"with n_samples = {rows} in use, no fold has rows both to fit and to test"
        if self.scoring is not None:
            return "scoring is undefined on some fold, as R-squared is on one row; try 'neg_mean_squared_error'"
        return f"{WHY_NO_SCORE}; rescale it or leave out the extreme rows"

    def _fit(
        self, data: Data, alphas: HostArray, splits: list[Split] | None, flat: bool, dtype: str, routed: Params | None
    ) -> tuple[HostArray, HostArray]:
        """Sets the attributes. For the warnings, gives all scores and the targets' statuses."""
        is_direct, k = splits is None and self.scoring is None, data.y.shape[1]
        found = validated(data, None if is_direct else [], alphas)
        alone = LeftOut.of(found.fitted) if splits is None and (self.store_cv_results or not is_direct) else None
        if is_direct:
            scores = -found.scores
        else:
            scoring = self.scoring or self._default_scoring(data, splits)
            folds = (Fold.of(data, train, test, alphas) for train, test in rows_of_folds(data, splits or ()))
            judged = [self._judged(test, scoring, flat, routed) for test in ([alone] if alone else folds)]
            scores = np.mean(judged or [np.full((1, len(alphas)), np.nan)], axis=0)
            scores[:, found.fitted.is_beyond] = np.nan
            scores[found.is_faint if len(scores) == k else found.is_faint.any()] = np.nan
        by_target = self.alpha_per_target and k > 1
        scores = scores if by_target else scores.mean(axis=0)
        if not np.isfinite(scores).any(axis=-1).all():
            raise ValueError(f"No penalty has a finite score: {self._why_no_score(data, splits)}.")
        places, best = best_of(-scores), np.fmax.reduce(scores, axis=-1)
        models, chosen = found.solved(np.broadcast_to(places, k)), alphas[places]
        self.coef_ = to_host(models.coef)[0 if k == 1 else slice(None)].astype(dtype)
        self.intercept_ = to_host(models.intercept)[0 if flat else slice(None)].astype(dtype) if data.centre else 0.0
        self.alpha_ = chosen if by_target else float(chosen)
        self.best_score_ = np.atleast_1d(best) if self.alpha_per_target and not flat else float(best)
        if alone and self.store_cv_results:
            self.cv_results_ = self._results(alone, len(alphas))[:, 0 if flat else slice(None)].astype(dtype)
        return np.atleast_2d(scores), models.status

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn that `fit` passes metadata on to `cv` and `scoring`."""
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router.add(
            scorer=get_scorer(self.scoring), method_mapping=MethodMapping().add(caller="fit", callee="score")
        )

    def _routed(self, sample_weight: Foreign, params: Params) -> tuple[Params, Params | None]:
        """For the splitter; and for the scorer, or None if that just takes any weights."""
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"fit got {', '.join(params)}, which it passes on only after "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            return {}, None
        routed = process_routing(
            self, "fit", **params, **({} if sample_weight is None else {"sample_weight": sample_weight})
        )
        return routed.splitter.split, None if self.scoring is None else routed.scorer.score

    def fit(self, X: Foreign, y: Foreign, sample_weight: Foreign = None, **params: Foreign) -> Self:
        """Fit to `X` (n, p) and `y` (n,) or (n, k), with optional weights (n,).

        With scikit-learn's metadata routing, `params` such as ``groups`` go to `cv` and `scoring`.
        """
        self._check_settings()
        for_splitter, for_scorer = self._routed(sample_weight, params)
        alphas = grid_of(self.alphas)
        with self._fitting(X, y, sample_weight, multi_output=True, y_numeric=True) as (new, given):
            with entered(self, given) as call, posed(call, batched=False) as problem:
                ((_, data),), flat = sets_of(problem, self.fit_intercept), problem.single_target
                x = X if is_plain(given.X) or given.X.library in ("pandas", "polars") else None
                splits = splits_of(
                    self.cv, problem.x.shape[0], lambda: problem.y.on_host()[:, 0] if flat else None, x, **for_splitter
                )
                dtype = "f4" if problem.dtype == call.where.xp.float32 else "f8"
                scores, status = call.run(new._fit, data, alphas, splits, flat, dtype, for_scorer)
            if (status == RANK_DEFICIENT).any():
                warnings.warn(f"The fit chose {DEFICIENT}.", RankWarning, stacklevel=2)
            warn_of_unscored(alphas, scores, stacklevel=2)
            warn_of_ends(alphas, np.atleast_1d(new.alpha_), stacklevel=2)
        return self
