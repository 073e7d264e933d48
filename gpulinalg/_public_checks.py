"""Every public call on a GPU beside the same call on the CPU, on small data that reaches each of its routes."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import numpy as np

import gpulinalg as gl

from ._backend import Foreign, HostArray
from ._backend.arrays import to_numpy

_Call = Callable[[Foreign], Foreign]
_KEYS = np.arange(600) % 23 // 3 * (np.arange(600) % 5)
_TIMES = np.arange(600) // 20

# Each takes the arrays of `_data`.
CALLS: dict[str, _Call] = {
    "lstsq, a batch": lambda d: gl.lstsq(d.batch, d.batch_y).solution,
    "lstsq, a singular member": lambda d: gl.lstsq(d.singular, d.batch_y).solution,
    "ols, small": lambda d: gl.ols(d.x, d.y, weights=d.weights).stderr,
    "ols, tall": lambda d: gl.ols(d.tall, d.y, cov_type="HC1").stderr,
    "ols, wide": lambda d: gl.ols(d.tall[:20], d.y[:20]).coef,
    "ols, many targets": lambda d: gl.ols(d.x, d.tall).coef,
    "ols, targets with gaps": lambda d: gl.ols(d.x, d.gaps, missing="drop").pvalues,
    "ols, HC3": lambda d: gl.ols(d.batch, d.batch_y, cov_type="HC3").conf_int(),
    "ols, HAC": lambda d: gl.ols(d.batch, d.batch_y, cov_type="HAC", maxlags=3).stderr,
    "ols, residuals": lambda d: gl.ols(d.x, d.y, alpha=1.0).residuals(d.x, d.y),
    "ols, contrasts": lambda d: gl.ols(d.batch, d.batch_y, cov_type="HC1").t_test([[1, -1, 0], [0, 1, 1]]).pvalues,
    "ols, a Wald test": lambda d: gl.ols(d.singular, d.batch_y, cov_type="HC1").f_pvalue,
    "ols, clusters": lambda d: gl.ols(d.x, d.y, cov_type="cluster", clusters=[_KEYS, _TIMES]).stderr,
    "ols, fixed effects": lambda d: gl.ols(d.x, d.y, absorb=[_KEYS, _TIMES]).cov_params(),
    "scan_ols": lambda d: gl.scan_ols(d.gaps, d.y, d.x, missing="drop").stderr,
    "grouped_ols": lambda d: gl.grouped_ols(d.x, d.y, _KEYS).predict(d.x, _KEYS),
    "rolling_ols": lambda d: gl.rolling_ols(d.x, d.y, 150).stderr,
    "rolling_ols, expanding": lambda d: gl.rolling_ols(d.x, d.gaps, None, missing="drop", min_nobs=9).coef,
    "rolling_ols, a panel": lambda d: gl.rolling_ols(d.x, d.y, 9, groups=_KEYS % 2, times=_TIMES, halflife=4).stderr,
    "bounded_lstsq": lambda d: gl.bounded_lstsq(d.batch, d.batch_y, upper=0.6, total=1).solution,
    "curve_fit": lambda d: gl.curve_fit(lambda x, a, k: a * np.exp(k * x), d.batch[..., 0], d.growth, [1, 0]).stderr,
    "glm, a batch": lambda d: gl.glm(d.batch, d.growth**2, "negative_binomial", overdispersion=0.1).pvalues,
    "glm, wide": lambda d: gl.glm(d.tall[:20], d.y[:20] ** 2, "poisson", alpha=1.0).predict(d.tall),
    "rlm": lambda d: gl.rlm(d.x, d.gaps, missing="drop").stderr,
    "ridge_cv": lambda d: gl.ridge_cv(d.tall, d.x**2, [0.1, 10]).scores,
    "RidgeCV": lambda d: gl.RidgeCV([0.1, 10], cv=2).fit(d.tall[:30], d.y[:30]).predict(d.tall),
    "pca, tall": lambda d: gl.pca(d.tall, 3).transform(d.tall),
    "pca, wide": lambda d: gl.pca(d.tall.T, 3).explained_variance,
    "pca, a batch": lambda d: gl.pca(d.batch, standardize=True).explained_variance,
    "pca, a wider batch": lambda d: gl.pca(d.tall[:, :12].reshape(6, 100, 12), 2).components,
    "pca, gaps": lambda d: gl.pca(d.field, 1, missing="fit", column_weights=np.arange(36)).transform(d.field),
    "pca, rotated": lambda d: gl.pca(d.tall, 3, center=False, ddof=0).rotate().transform(d.tall),
    "influence_scores": lambda d: gl.influence_scores(d.tall).rows,
    "cur": lambda d: gl.cur(d.tall[:60], 4).reconstruct(),
    "cur_error_curve": lambda d: gl.cur_error_curve(d.tall, 4, method="influence"),
    "PCA": lambda d: gl.PCA(2).fit(d.x[:300]).partial_fit(d.x[300:]).transform(d.x),
    "LinearRegression": lambda d: gl.LinearRegression().fit(d.x, d.y).predict(d.x),
    "CURSelector": lambda d: gl.CURSelector(2).fit_transform(d.tall[:60]),
    "PCRRegressor": lambda d: gl.PCRRegressor(n_splits=2, random_state=0).fit(d.x, d.y).predict(d.x),
    "PCRClassifier": lambda d: gl.PCRClassifier(n_splits=2, random_state=0).fit(d.x, _KEYS % 2).decision_function(d.x),
}


def _data(dtype: str) -> dict[str, HostArray]:
    rng = np.random.default_rng(0)
    batch, tall = rng.normal(size=(9, 30, 3)) + 1, rng.normal(size=(600, 36)) / np.arange(1, 37) + 1
    arrays = {"batch": batch, "batch_y": rng.normal(size=(9, 30)), "tall": tall, "x": tall[:, :3]}
    arrays |= {"y": tall[:, 0] + rng.normal(size=600), "weights": rng.uniform(1, 2, 600)}
    arrays["singular"] = np.concatenate([batch[1:], batch[:1, :, [0, 1, 1]]])
    arrays["growth"] = np.exp(batch[..., 0] / 2) + arrays["batch_y"] / 9
    arrays["gaps"] = np.where(rng.random((600, 2)) < 0.1, np.nan, rng.normal(size=(600, 2)))
    arrays["field"] = np.where(rng.random((30, 36)) < 0.1, np.nan, tall[:30] + np.arange(30)[:, None])
    return {name: array.astype(dtype) for name, array in arrays.items()}


def comparisons(
    device: str, put: Callable[[HostArray], Foreign], dtype: str
) -> Iterator[tuple[str, Callable[[], Foreign]]]:
    """For each call, a function that gives its result on that device and on the CPU."""
    on_host = _data(dtype)

    def run(call: _Call, where: str) -> Foreign:
        arrays = {name: array if where == "cpu" else put(array) for name, array in on_host.items()}
        with gl.use_device(where), warnings.catch_warnings(action="ignore", category=gl.RankWarning):
            return to_numpy(call(SimpleNamespace(**arrays)))

    def on_both(call: _Call) -> Foreign:
        return run(call, device), run(call, "cpu")

    return ((name, partial(on_both, call)) for name, call in CALLS.items())
