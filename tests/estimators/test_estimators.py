import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from sklearn import decomposition, linear_model
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpulinalg as gl

from ..support import assert_close, assert_equal, host

WDBC = load_breast_cancer(as_frame=True)
DIABETES = load_diabetes(return_X_y=True, scaled=False)


def expected_failures(estimator):
    if not isinstance(estimator, gl.PCA) or estimator.n_components:
        return {}
    reason = "repeating rows changes the number of null components, whose directions are arbitrary"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning", "ignore::gpulinalg.GridWarning")
@parametrize_with_checks(
    [
        gl.LinearRegression(),
        gl.PCA(),
        gl.PCA(2),
        gl.PCA(1, missing="fit"),
        gl.PCA(2, missing="drop", center=False, ddof=0),
        gl.CURSelector(),
        gl.CURSelector(standardize=True),
        gl.PCRClassifier(),
        gl.PCRRegressor(),
        gl.LinearRegression(positive=True),
        gl.RidgeCV(),
        gl.RidgeCV(cv=3),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def assert_same_attributes(ours, theirs):
    for name in (name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")):
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-10)


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("intercept", [False, True])
def test_linear_regression_replaces_scikit_learns(on, rng, intercept, targets):
    x, y = DIABETES
    y, weights = y if targets == 1 else np.c_[y, y**0.5], rng.uniform(1, 2, len(y))
    ours = gl.LinearRegression(fit_intercept=intercept).fit(on(x), on(y), on(weights))
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(x, y, weights)
    assert_same_attributes(ours, theirs)
    assert type(ours.coef_) is np.ndarray
    assert type(ours.predict(on(x))) is type(on(x))
    assert_close(ours.score(on(x), on(y)), theirs.score(x, y))


@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "arpack", "randomized"])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_replaces_scikit_learns(on, solver, whiten):
    x = DIABETES[0]
    ours, theirs = (
        gl.PCA(4, svd_solver=solver, whiten=whiten).fit(on(x)),
        decomposition.PCA(4, svd_solver="full", whiten=whiten).fit(x),
    )
    assert_same_attributes(ours, theirs)
    assert_close(ours.transform(on(x)), theirs.transform(x), 0, 1e-8)
    assert_close(ours.inverse_transform(ours.transform(on(x))), theirs.inverse_transform(theirs.transform(x)), 1e-8)
    if not whiten:  # with whitening, scikit-learn's model counts the variances twice
        assert_close(ours.get_precision(), theirs.get_precision(), 0, 1e-10)
        assert_close(ours.score_samples(on(x)), theirs.score_samples(x), 1e-8)


def test_same_constructor_arguments():
    for ours, theirs in [
        (gl.PCA(), decomposition.PCA()),
        (gl.LinearRegression(tol=1e-6), linear_model.LinearRegression()),
    ]:
        assert ours.get_params().items() >= theirs.get_params().items()


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (gl.LinearRegression(positive=True, solver="qr"), "positive"),
        (gl.LinearRegression(tol=-1), "tol"),
        (gl.PCA("most"), "n_components"),
        (gl.PCA(0, missing="fit"), "n_components"),
        (gl.CURSelector(99), "n_features_to_select"),
        (gl.PCRRegressor(penalty=[]), "penalty"),
    ],
)
def test_what_cannot_be_honoured_raises(estimator, name):
    with pytest.raises(ValueError, match=name):
        estimator.fit(*DIABETES)


@pytest.mark.parametrize("method", ["greedy", "norm"])
def test_selector_keeps_the_columns_of_cur(on, method):
    x = WDBC.data.to_numpy()
    selector = gl.CURSelector(5, method=method).fit(on(x))
    assert_equal(selector.indices_, gl.cur(x, 5, method=method).column_indices)
    assert_equal(selector.transform(on(x)), x[:, selector.get_support()])
    captured = np.linalg.norm(np.linalg.qr(x[:, selector.indices_]).Q.T @ x) ** 2 / (x * x).sum()
    assert_close(selector.scores_.sum(), captured if method == "greedy" else 1)
    assert scipy.sparse.issparse(selector.transform(scipy.sparse.coo_array(x)))


def test_pipelines_searches_and_frames():
    steps = gl.CURSelector(12), gl.PCA(standardize=True), gl.LinearRegression()
    search = GridSearchCV(make_pipeline(*steps).set_output(transform="pandas"), {"pca__n_components": [1, 6]}, cv=3)
    best = search.fit(WDBC.data, WDBC.target).best_estimator_
    assert search.best_params_ == {"pca__n_components": 6}
    assert list(best[:1].transform(WDBC.data)) == list(WDBC.data.columns[best[0].get_support()])
    assert list(best[:2].transform(WDBC.data)) == [f"pca{i}" for i in range(6)]
    with pytest.raises(ValueError, match="feature names"):
        best.predict(WDBC.data.iloc[:, ::-1])
    with pytest.raises(TypeError, match="'note'"):
        clone(best).fit(WDBC.data.assign(note="a"), WDBC.target)
    with pytest.raises(ValueError, match="index"):
        gl.LinearRegression().fit(WDBC.data, pd.Series(WDBC.target[::-1]))


def test_pcr_classifier_beats_the_papers_error():
    errors = []
    for seed in range(20):
        x_train, x_test, y_train, y_test = train_test_split(WDBC.data.to_numpy(), WDBC.target, random_state=seed)
        errors.append(1 - gl.PCRClassifier(random_state=seed).fit(x_train, y_train).score(x_test, y_test))
    assert np.mean(errors) < 0.0634


def test_pcr_is_least_squares_on_the_best_subset(on):
    x, y = load_wine(return_X_y=True)
    labels = np.array(["barolo", "grignolino", "barbera"])[y]
    model = gl.PCRClassifier(random_state=0, device=None if isinstance(on(x), np.ndarray) else "cpu").fit(on(x), labels)
    assert model.subsets_.shape == (7, 3)
    assert_equal(
        model.subset_,
        np.flatnonzero(model.subsets_[np.argmin(model.losses_ + 0.002 * model.subsets_.sum(1))]),
    )
    scores = decomposition.PCA(svd_solver="full").fit_transform(StandardScaler().fit_transform(x))[:, model.subset_]
    indicators = linear_model.LinearRegression().fit(scores, labels[:, None] == model.classes_).predict(scores)
    assert_close(model.decision_function(on(x)), indicators, 0, 1e-10)
    assert (host(model.predict(on(x))) == model.classes_[indicators.argmax(1)]).all()


def test_pcr_searches_forward_among_many_candidates_and_picks_its_penalty(rng):
    factors = rng.normal(size=(2000, 12))
    x = np.repeat(factors, np.arange(18, 6, -1), axis=1)
    x += 0.01 * rng.normal(size=x.shape)
    model = gl.PCRRegressor(penalty=[0.02, 5.0], n_splits=2, random_state=0).fit(x, factors[:, 0] + factors[:, 11])
    assert model.subsets_.shape == (12 * 13 // 2, 12)
    assert model.penalty_ == 0.02
    assert {0, 11} <= set(model.subset_)


@pytest.mark.parametrize(
    ("estimator", "changes"),
    [
        (gl.LinearRegression(), {"alpha": 1e3, "fit_intercept": False, "tol": 0.5, "positive": True}),
        (gl.PCA(2), {"n_components": 3, "whiten": True, "standardize": True, "svd_solver": "randomized"}),
        (gl.CURSelector(2), {"n_features_to_select": 3, "method": "norm"}),
        (gl.PCRRegressor(n_splits=1, random_state=0), {"penalty": 9.0}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_set_params_leaves_a_fit_alone(estimator, changes):
    x, y = DIABETES
    use = "predict" if hasattr(estimator, "predict") else "transform"
    for method in filter(lambda name: hasattr(estimator, name), ("fit", "partial_fit")):
        untouched, changed = (getattr(clone(estimator), method)(x, y) for _ in range(2))
        changed.set_params(**changes)
        for model in (pickle.loads(pickle.dumps(changed)), changed):
            assert_equal(getattr(model, use)(x), getattr(untouched, use)(x))


def test_selector_puts_its_columns_back_from_any_device(on):
    x = DIABETES[0]
    selector = gl.CURSelector(3).fit(on(x))
    assert_equal(selector.inverse_transform(selector.transform(on(x))), x * selector.get_support())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_classes_in_any_container():
    x, names = WDBC.data.to_numpy(), WDBC.target_names[WDBC.target]
    expected = gl.PCRClassifier(n_splits=1, random_state=0).fit(x, names)
    for held in (pd.Categorical(names), pl.Series(names), pa.array(names), xr.DataArray(names[:, None])):
        model = clone(expected).fit(x, held)
        assert list(model.predict(x)) == list(expected.predict(x))
        assert model.score(x, held) == expected.score(x, names)
    with pytest.raises(ValueError, match=r"y\[0\] is missing"):
        clone(expected).fit(x, pd.array([None, *names[1:]]))
