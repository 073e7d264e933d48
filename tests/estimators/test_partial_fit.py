import pickle

import numpy as np
import pytest
import scipy.sparse

import gpulinalg as gl
from gpulinalg._summaries import running

from ..support import (
    assert_close,
    exact_fit,
    reference_pca,
    scaled_error,
    walsh,
    with_condition,
    with_singular_values,
)

CUTS = [1, 2, 60, 61, 250]


def chunks(*arrays):
    return list(zip(*(np.split(array, CUTS) for array in arrays), strict=True))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("condition", [2, 1e7])
def test_regression_equals_one_fit(on, rng, condition, step):
    x = with_condition(rng, 400, 4, condition)
    y, weights = x @ [1.0, 2, 3, 4] + 5, rng.uniform(0, 2, 400)
    weights[1] = 0
    model = gl.LinearRegression()
    for chunk in chunks(x, y, weights)[::step]:
        model.partial_fit(*map(on, chunk))
    coef, intercept, _ = exact_fit(x, y, weights, intercept=True)
    assert scaled_error(model.coef_, coef, x) < 1e-14 * condition
    assert_close(model.intercept_, intercept, 1e-12)


def test_a_drifting_mean_costs_nothing(on):
    t = 1.7e9 + np.arange(400.0)
    regression, pca = gl.LinearRegression(), gl.PCA()
    for x, y in chunks(t[:, None], (t - t[0]) / 2):
        regression.partial_fit(on(x), on(y))
        pca.partial_fit(on(x))
    assert_close(regression.coef_, [0.5], 1e-14)
    assert_close(pca.explained_variance_, [400 * 401 / 12], 1e-14)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
def test_pca_equals_one_fit(rng, standardize, sparse):
    x, counts = (
        rng.normal(size=(400, 5)) * (rng.random((400, 5)) < 0.4) * np.arange(1, 6),
        rng.integers(0, 4, 400),
    )
    model = gl.PCA(3, standardize=standardize)
    for chunk, weights in chunks(x, counts):
        model.partial_fit(scipy.sparse.csc_array(chunk) if sparse else chunk, sample_weight=weights)
    rows = np.repeat(x, counts, axis=0)
    variances, components = reference_pca(rows / rows.std(0, ddof=1) if standardize else rows)
    assert_close(model.explained_variance_, variances[:3])
    assert_close(model.components_, components[:3], 0, 1e-11)
    assert model.n_samples_ == 400


def test_pca_keeps_tiny_components_in_one_pass(on, rng):
    values = 10.0 ** -np.arange(0, 12, 2)
    model = gl.PCA()
    for (chunk,) in chunks(with_singular_values(rng, 400, 6, values)):
        model.partial_fit(on(chunk))
    assert_close(model.singular_values_, values, 1e-5)


@pytest.mark.parametrize("singular", [False, True])
def test_partial_fit_goes_on_from_fit_and_from_a_pickle(singular):
    x = walsh(64, 3) * [3, 2, 1 - singular]
    for model in (gl.PCA(2), gl.LinearRegression(alpha=1)):
        whole = type(model)(**model.get_params()).fit(x, x[:, 0])
        resumed = pickle.loads(pickle.dumps(model.fit(x[:21], x[:21, 0]).partial_fit(x[21:30], x[21:30, 0])))
        name = "coef_" if hasattr(whole, "coef_") else "explained_variance_"
        assert_close(getattr(resumed.partial_fit(x[30:], x[30:, 0]), name), getattr(whole, name), 1e-12, 1e-14)


@pytest.mark.parametrize("model", [gl.PCA(), gl.LinearRegression()])
def test_a_rejected_or_interrupted_chunk_changes_nothing(rng, monkeypatch, model):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = rng.normal(size=(20, 3))
    for _ in range(2):  # as the first chunk, and as a later one
        before = pickle.dumps(model)
        with pytest.raises(ValueError, match=r"X\[0, 0\] is inf"):
            model.partial_fit(np.r_[[[np.inf, 0, 0]], x[1:]], x[:, 0])
        assert pickle.dumps(model) == before
        model.partial_fit(x, x[:, 0])
    before = pickle.dumps(model)
    monkeypatch.setattr(running, "merge_triangles", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(x, x[:, 0])
    assert pickle.dumps(model) == before


def test_state_does_not_grow_and_results_wait_until_read(rng):
    model = gl.PCA().partial_fit(rng.normal(size=(50, 8)))
    size = len(pickle.dumps(model))
    for _ in range(20):
        model.partial_fit(rng.normal(size=(500, 8)))
    assert len(pickle.dumps(model)) < size + 100
    assert "components_" not in vars(model)
    assert model.components_.shape == (8, 8)


def test_more_components_than_a_fit_resolved_are_warned_of_or_refused(rng):
    x = with_singular_values(rng, 200, 3, [1, 0.5, 1e-6])
    expected = reference_pca(x)[0]
    assert_close(
        gl.PCA(1).fit(x[:100]).set_params(n_components=2).partial_fit(x[100:]).explained_variance_, expected[:2]
    )
    with pytest.warns(gl.ConvergenceWarning, match=r"as few as [34] digits from component 3"):
        rough = gl.PCA(1).fit(x[:100]).set_params(n_components=3).partial_fit(x[100:])
    assert_close(rough.explained_variance_, expected, 1e-3)
    lost = with_singular_values(rng, 200, 3, [1, 0.5, 3e-8])
    with pytest.raises(ValueError, match=r"component 3.*partial_fit from the start"):
        gl.PCA(1).fit(lost[:100]).set_params(n_components=3).partial_fit(lost[100:])
    model = gl.PCA(1).partial_fit(x[:100]).set_params(n_components=3).partial_fit(x[100:])
    assert_close(model.explained_variance_, expected, 1e-8)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}], ids=str)
@pytest.mark.parametrize(("dtype", "goal"), [("f8", 1e-9), ("f4", 1e-5)])
def test_rows_can_follow_a_fit_of_more_components_than_the_rank(on, rng, dtype, goal, options):
    low_rank = (rng.normal(size=(1500, 4)) * [30, 9, 3, 1] @ rng.normal(size=(4, 40))).astype(dtype)
    x, weights = np.r_[low_rank, rng.normal(size=(2, 40)).astype(dtype)], rng.integers(3, size=1502) + 1.0
    model = gl.PCA(8, **options).fit(on(x[:1000]), sample_weight=on(weights[:1000]))
    assert model._summary["r"].shape == (1, 4, 40)
    for rows, rank in (slice(1000, 1500), 4), (slice(1500, 1502), 6):
        model.partial_fit(on(x[rows]), sample_weight=on(weights[rows]))
        expected = gl.pca(x[: rows.stop].astype(float), rank, weights=weights[: rows.stop], solver="svd", **options)
        assert_close(model.explained_variance_, np.r_[expected.explained_variance, np.zeros(8 - rank)], 10 * goal)
