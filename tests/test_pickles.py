"""What a release stored must load whole in every later one.

Never rewrite a file in tests/pickles. A release that stores more adds files under a new version, with
`python -m tests.test_pickles`.
"""

import pickle
import pickletools
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpulinalg as gl

from .support import assert_close

FOLDER = Path(__file__).with_name("pickles")
X = np.sin(np.arange(120.0) ** 2).reshape(40, 3) * [1, 2, 3]
Y = X @ [1.0, 2, 3] + np.cos(np.arange(40.0) ** 2)
GAPS = np.where(np.arange(120).reshape(40, 3) % 11, X[:, :1] * [9, 8, 7] + X, np.nan)
GROUPS = np.tile(["a", "b"], 20)

# name: (make it, use it)
STORED = {
    "lstsq": (lambda: gl.lstsq(X, Y), lambda fit: fit.solution),
    "ols": (lambda: gl.ols(X, Y), lambda fit: np.r_[fit.predict(X), fit.pvalues]),
    "grouped_ols": (lambda: gl.grouped_ols(X, Y, GROUPS), lambda fit: fit.predict(X, GROUPS)),
    "rolling_ols": (lambda: gl.rolling_ols(X, Y, 9), lambda fit: fit.predict(X)),
    "pca": (lambda: gl.pca(X, 2, standardize=True), lambda fit: fit.transform(X, whiten=True)),
    "cur": (lambda: gl.cur(X, 2), lambda fit: fit.reconstruct()),
    "influence_scores": (lambda: gl.influence_scores(X), lambda scores: scores.rows),
    "LinearRegression": (lambda: gl.LinearRegression().fit(X, Y), lambda model: model.predict(X)),
    "LinearRegression-stream": (
        lambda: gl.LinearRegression().partial_fit(X, Y),
        lambda m: m.partial_fit(X, -Y / 2).predict(X),
    ),
    "PCA-estimator": (lambda: gl.PCA(2, whiten=True).fit(X), lambda model: model.transform(X)),
    "PCA-stream": (lambda: gl.PCA(2).partial_fit(X), lambda model: model.partial_fit(X + 1).transform(X)),
    "CURSelector": (lambda: gl.CURSelector(2).fit(X), lambda model: model.transform(X)),
    "PCRClassifier": (
        lambda: gl.PCRClassifier(random_state=0).fit(X, Y > 0),
        lambda model: model.decision_function(X),
    ),
    "PCRRegressor": (lambda: gl.PCRRegressor(random_state=0).fit(X, Y), lambda model: model.predict(X)),
    "ols-labelled": (
        lambda: gl.ols(pd.DataFrame(X, columns=list("abc")), Y, cov_type="HC1"),
        lambda fit: np.r_[fit.to_frame().b, fit.t_test({"a": 1, "b": -1}).pvalues, fit.cov_params().ravel()],
    ),
    "ols-effects": (
        lambda: gl.ols(X, Y, absorb=[GROUPS, np.arange(40) // 8], cov_type="cluster", clusters=np.arange(40) // 4),
        lambda fit: np.r_[fit.predict(X, absorb=[GROUPS, np.arange(40) // 8]), fit.pvalues],
    ),
    "t_test": (lambda: gl.ols(X, Y).t_test([1, -1, 0]), lambda test: test.pvalues),
    "f_test": (lambda: gl.ols(X, Y).f_test(np.eye(3)), lambda test: test.fvalue),
    "scan_ols": (lambda: gl.scan_ols(X, Y), lambda scan: scan.to_frame().to_numpy(float)),
    "rolling_ols-panel": (
        lambda: gl.rolling_ols(X, Y, None, groups=GROUPS, halflife=9),
        lambda fit: np.r_[fit.residuals(X, Y), fit.t_test([1, -1, 0]).stderr],
    ),
    "bounded_lstsq": (lambda: gl.bounded_lstsq(X, Y, upper=2), lambda fit: fit.solution),
    "ridge_cv": (lambda: gl.ridge_cv(X, Y, [0.1, 10]), lambda fit: fit.predict(X)),
    "RidgeCV": (lambda: gl.RidgeCV([0.1, 10]).fit(X, Y), lambda model: model.predict(X)),
    "pca-gaps": (
        lambda: gl.pca(GAPS, 1, missing="fit", column_weights=[1, 2, 3]),
        lambda fit: fit.inverse_transform(fit.transform(GAPS)).round(5),
    ),
    "pca-rotated": (lambda: gl.pca(X, 2).rotate("promax"), lambda rotated: rotated.transform(X)),
    "PCA-estimator-gaps": (lambda: gl.PCA(1, missing="fit").fit(GAPS), lambda model: model.transform(GAPS).round(5)),
    "PCA-options": (
        lambda: gl.PCA(2, center=False, ddof=0, column_weights=[1, 2, 3]).fit(X),
        lambda model: model.partial_fit(X + 1).transform(X),
    ),
    "ols-weighted": (
        lambda: gl.ols(X, Y, weights=Y**2),
        lambda fit: np.r_[fit.aic, fit.leverage(X, weights=Y**2), fit.predict_interval(X).ravel()],
    ),
    "lstsq-labelled": (lambda: gl.lstsq(pd.DataFrame(X, columns=list("abc")), Y), lambda fit: fit.to_frame().b.values),
    "glm": (
        lambda: gl.glm(X, np.round(abs(Y)), "negative_binomial"),
        lambda fit: np.r_[fit.predict(X), fit.pvalues, fit.bic].round(6),
    ),
    "rlm": (lambda: gl.rlm(X, Y), lambda fit: np.r_[fit.row_weights(X, Y), fit.t_test([1, -1, 0]).stderr].round(6)),
    "curve_fit": (
        lambda: gl.curve_fit(lambda x, a, b: a * np.exp(b * x), X[:, 0], np.exp(X[:, 0]) + Y / 99, [1, 0]),
        lambda fit: np.r_[fit.predict(X[:, 1]), fit.conf_int().ravel()].round(6),
    ),
    "PCA-mle": (lambda: gl.PCA("mle").fit(X), lambda model: model.partial_fit(X + 1).transform(X)),
}


@pytest.mark.parametrize("name", STORED)
def test_stored_objects_load_whole_and_work(name):
    make, use = STORED[name]
    paths = list(FOLDER.glob(f"*/{name}.pickle"))
    assert paths
    for path in paths:
        loaded, fresh = pickle.loads(path.read_bytes()), make()
        names = [field.name for field in fields(fresh)] if is_dataclass(fresh) else vars(fresh)
        assert all(hasattr(loaded, attribute) for attribute in names)
        assert_close(use(loaded), use(fresh), 1e-9, 1e-12)


@pytest.mark.parametrize("name", STORED)
def test_pickles_name_nothing_private(name):
    words = [argument for _, argument, _ in pickletools.genops(pickle.dumps(STORED[name][0]()))]
    assert [word for word in words if isinstance(word, str) and word.startswith("gpulinalg")] == ["gpulinalg"]


def test_results_unpickle_with_numpy_arrays(on):
    fit = gl.ols(on(X), on(Y))
    loaded = pickle.loads(pickle.dumps(fit))
    assert type(loaded.coef) is np.ndarray
    assert_close(loaded.predict(X), fit.predict(on(X)))


if __name__ == "__main__":
    (FOLDER / gl.__version__).mkdir()
    for name, (make, _) in STORED.items():
        (FOLDER / gl.__version__ / f"{name}.pickle").write_bytes(pickle.dumps(make()))
