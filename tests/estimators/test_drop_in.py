"""Options of scikit-learn's estimators that programs use, against scikit-learn's own answers."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import decomposition, linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import gpulinalg as gl

from ..support import assert_close, host


@pytest.mark.parametrize("seed", range(30))
def test_the_most_likely_count(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 25)
    x = rng.normal(size=(rng.integers(p + 2, 200), p)) * (1 + 3 * 0.6 ** np.arange(p))
    ours, theirs = gl.PCA("mle").fit(x), decomposition.PCA("mle").fit(x)
    assert ours.n_components_ == theirs.n_components_ == gl.PCA("mle").fit(1e-30 * x).n_components_
    assert_close(ours.noise_variance_, theirs.noise_variance_, 1e-9)
    assert_close(ours.score(x), theirs.score(x), 1e-9)


def test_the_most_likely_count_in_other_settings(on, rng):
    x, counts = rng.normal(size=(60, 8)) * [9, 5, 1.6, 1, 1, 1, 1, 1], rng.integers(1, 9, 60)
    expected = decomposition.PCA("mle").fit(np.repeat(x, counts, axis=0)).explained_variance_
    assert_close(gl.PCA("mle").fit(on(x), sample_weight=on(counts)).explained_variance_, expected, 1e-9)
    chunked = gl.PCA("mle").partial_fit(on(x[:3])).partial_fit(on(x[3:]))
    assert_close(abs(host(chunked.transform(on(x)))), abs(decomposition.PCA("mle").fit_transform(x)), 1e-7)
    assert gl.PCA("mle").fit(on(x[:, :3] @ x[:3])).n_components_ == 3
    with pytest.raises(ValueError, match="as many rows as columns"):
        gl.PCA("mle").fit(on(x.T))


@pytest.mark.parametrize("shape", [(30, 4), (5, 9), (9, 1)])
def test_no_components(on, rng, shape):
    x = rng.normal(size=shape)
    ours, theirs = gl.PCA(0).fit(on(x)), decomposition.PCA(0, svd_solver="full").fit(x)
    assert_close(ours.get_covariance(), theirs.get_covariance())
    assert_close(ours.score(on(x)), theirs.score(x))
    assert ours.transform(on(x)).shape == (shape[0], 0)
    assert_close(ours.inverse_transform(x[:, :0]), np.broadcast_to(x.mean(axis=0), shape))


def test_a_share_that_ties_is_exceeded_by_the_estimator_and_reached_by_the_function(rng):
    share = gl.pca(x := rng.normal(size=(40, 5)), 2).explained_variance_ratio.sum()
    assert (gl.PCA(share).fit(x).n_components_, gl.pca(x, share).n_components) == (3, 2)


def test_the_tuning_of_the_randomized_solver_is_accepted(rng):
    x = rng.normal(size=(300, 80)) / np.arange(1, 81)
    ours = gl.PCA(3, svd_solver="randomized", iterated_power=0, n_oversamples=1, power_iteration_normalizer="none")
    assert_close(ours.fit(x).singular_values_, np.linalg.svdvals(x - x.mean(axis=0))[:3], 1e-8)


@pytest.mark.filterwarnings("ignore::gpulinalg.GridWarning")
@pytest.mark.parametrize("weighs_scores", [None, False, True])
def test_metadata_is_routed(rng, weighs_scores):
    x, groups, weights = rng.normal(size=(60, 9)), pd.Series(np.arange(60) % 7), rng.uniform(0.1, 9, 60)
    y = x[:, 0] + rng.normal(size=60)
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = None if weighs_scores is None else get_scorer("r2").set_score_request(sample_weight=weighs_scores)
        ours, theirs = (
            kind([1, 30, 300, 3000], cv=GroupKFold(3), scoring=scoring).fit(x, y, weights, groups=groups)
            for kind in (gl.RidgeCV, linear_model.RidgeCV)
        )
        assert_close(ours.best_score_, theirs.best_score_, 1e-9)
        assert_close(ours.coef_, theirs.coef_, 1e-9)
        nested = [
            cross_validate(make_pipeline(kind(cv=GroupKFold(3))), x, y, cv=GroupKFold(2), params={"groups": groups})
            for kind in (gl.RidgeCV, linear_model.RidgeCV)
        ]
        assert_close(*(each["test_score"] for each in nested), 1e-9)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        gl.RidgeCV(cv=GroupKFold(3)).fit(x, y, groups=groups)


@pytest.mark.filterwarnings("ignore::gpulinalg.GridWarning")
def test_a_splitter_sees_the_frame(rng):
    class ByYear:
        def get_n_splits(self, *_, **__):
            return 1

        def split(self, X, y=None, groups=None):
            yield np.flatnonzero(X.index < 2020), np.flatnonzero(X.index >= 2020)

    x = pd.DataFrame(rng.normal(size=(30, 2)), range(2000, 2030))
    ours, theirs = (kind(cv=ByYear()).fit(x, x[0] ** 3) for kind in (gl.RidgeCV, linear_model.RidgeCV))
    assert_close(ours.best_score_, theirs.best_score_, 1e-9)
