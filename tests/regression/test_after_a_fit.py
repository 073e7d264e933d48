"""Likelihoods, leverages, intervals and the tidy table, against statsmodels."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm

import gpulinalg as gl

from ..support import assert_close, assert_equal, host
from ..test_pickles import FOLDER

_rng = np.random.default_rng(0)
X, LATER, W = _rng.normal(size=(60, 3)), _rng.normal(size=(7, 3)), _rng.uniform(0.2, 9, (60, 2))
Y = X @ _rng.normal(size=(3, 2)) + _rng.normal(size=(60, 2))
GAPS, GROUPS = np.where(_rng.random(Y.shape) < 0.1, np.nan, Y), np.arange(60) % 3


def design(x):
    return np.c_[np.ones(len(x)), x]


def peer(x, y, weights=None, **options):
    weights = np.ones(len(y)) if weights is None else weights
    used = ~np.isnan(y) & (weights > 0)
    return sm.WLS(y[used], design(x)[used], weights[used]).fit(use_t=True, **options)


def criteria(fit):
    return np.stack([host(fit.llf), host(fit.aic), host(fit.bic)], axis=-1)


def hat(x, weights):
    return (np.linalg.qr(design(x) * np.sqrt(weights)[:, None]).Q ** 2).sum(axis=1)


@pytest.mark.parametrize("weights", [None, W[:, 0] * (GROUPS > 0), W], ids=["none", "by row", "by target"])
@pytest.mark.parametrize("y", [Y, GAPS], ids=["whole", "gaps"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_many_targets(on, weights, y, cov_type):
    given = None if weights is None else on(weights)
    fit = gl.ols(on(X), on(y), weights=given, missing="drop", cov_type=cov_type, keep_covariance=True)
    mean, new = (host(fit.predict_interval(on(LATER), 0.9, observation=each)) for each in (False, True))
    for k, w in enumerate(np.broadcast_to(1.0 if weights is None else weights.T, (2, 60))):
        other, used = peer(X, y[:, k], w, cov_type=cov_type), ~np.isnan(y[:, k])
        assert_close(criteria(fit)[k], criteria(other))
        assert_close(mean[:, k], other.get_prediction(design(LATER)).conf_int(alpha=0.1), 1e-9)
        assert_close(new[:, k], other.get_prediction(design(LATER)).conf_int(True, 0.1), 1e-9)
        assert_close(host(fit.leverage(on(X), weights=given))[used, k], hat(X[used], w[used]), 1e-9, 1e-15)


@pytest.mark.parametrize("shapes", [((2, 3), (2, 3), ()), ((1, 1), (2, 3), (3,)), ((1, 3), (2, 3), (4, 1, 1))])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_batches_broadcast(on, rng, shapes, targets):
    x, y, later = (rng.normal(size=(*a, *b)) for a, b in zip(shapes, [(20, 2), (20, *targets), (5, 2)], strict=True))
    found = host(gl.ols(on(x), on(y), cov_type="HC0").predict_interval(on(later)))
    x, y, later = (
        np.broadcast_to(a, np.broadcast_shapes(*shapes) + a.shape[len(s) :])
        for a, s in zip((x, y, later), shapes, strict=True)
    )
    for i in np.ndindex(x.shape[:-2]):
        other = peer(x[i], y[i].reshape(20, -1)[:, -1], cov_type="HC0")
        assert_close(found[i].reshape(5, -1, 2)[:, -1], other.get_prediction(design(later[i])).conf_int(), 1e-9)


def test_groups(on):
    keys = np.where(np.arange(60) == 4, np.nan, GROUPS)
    fit = gl.grouped_ols(on(X), on(GAPS), keys, weights=on(W[:, 0]), missing="drop", keep_covariance=True)
    found = host(fit.predict_interval(on(X), groups=keys, observation=True, weights=on(W[:, 0])))
    assert np.isnan(found[4]).all()
    for group, k in np.ndindex(3, 2):
        other = peer(X[rows := keys == group], GAPS[rows, k], W[rows, 0])
        assert_close(criteria(fit)[group, k], criteria(other))
        assert_close(found[rows, k], other.get_prediction(design(X[rows]), weights=W[rows, 0]).conf_int(True), 1e-9)


def test_windows(on):
    fit = gl.rolling_ols(on(X), on(Y[:, 0]), 12, groups=GROUPS, weights=on(W[:, 0]), keep_covariance=True)
    bounds, leverage = host(fit.predict_interval(on(X))), host(fit.leverage(on(X), weights=on(W[:, 0])))
    assert np.isnan(bounds[:33]).all()
    assert np.isnan(criteria(fit)[:33]).all()
    for row in 33, 47, 59:
        other = peer(X[rows := slice(row - 33, row + 1, 3)], Y[rows, 0], W[rows, 0])
        assert_close(criteria(fit)[row], criteria(other))
        assert_close(bounds[row], other.get_prediction(design(X[rows])).conf_int()[-1], 1e-9)
        assert_close(leverage[row], hat(X[rows], W[rows, 0])[-1], 1e-9)


@pytest.mark.parametrize("weights", [None, 1e6 * W])
def test_the_likelihood_with_effects_leaves_singletons_out(on, weights):
    fit = gl.ols(
        on(X),
        on(GAPS),
        absorb=np.r_[9, GROUPS[1:]],
        weights=weights if weights is None else on(weights),
        missing="drop",
    )
    for k in range(2):
        other = peer(np.c_[X, np.eye(3)[GROUPS, 1:]][1:], GAPS[1:, k], weights if weights is None else weights[1:, k])
        assert_close(criteria(fit)[k], criteria(other), 1e-9)


def test_clusters_set_the_degrees_of_freedom():
    fit, keys = gl.ols(X, Y[:, 0], cov_type="cluster", clusters=np.arange(60) // 6), np.arange(60) // 6
    other = peer(X, Y[:, 0], cov_type="cluster", cov_kwds={"groups": keys}).t_test(design(LATER))
    assert_close(fit.predict_interval(LATER), other.conf_int(), 1e-9)


def test_no_intercept_and_a_row_of_zeros():
    fit, other = gl.ols(X, Y[:, 0], fit_intercept=False, cov_type="HC1"), sm.OLS(Y[:, 0], X).fit()
    assert_close(criteria(fit), criteria(other))
    assert_close(fit.leverage(X), other.get_influence().hat_matrix_diag)
    assert_equal(fit.predict_interval(np.zeros((1, 3))), [[0, 0]])
    assert_close(gl.ols(X[:, :0], Y).leverage(X[:, :0]), np.full((60, 2), 1 / 60))


def test_offsets_and_units_cost_no_digits():
    moved = np.round(X * 1024) * [1, 1e-20, 1e20] + [1.7e12, 0, 0]
    assert_close(gl.ols(moved, Y[:, 0]).leverage(moved), hat(np.round(X * 1024), np.ones(60)), 1e-6)


def test_a_row_that_the_design_does_not_determine_is_nan():
    dummies = np.eye(3)[GROUPS]
    with pytest.warns(gl.RankWarning):
        fit = gl.ols(dummies, Y[:, 0])
    assert_close(criteria(fit), criteria(peer(dummies[:, 1:], Y[:, 0])))
    with pytest.warns(gl.UndefinedWarning, match="1 of 3 values") as caught:
        assert_close(fit.leverage([[0, 1, 0], [1, 1, 0], [np.nan, 0, 0]]), [1 / 20, np.nan, np.nan])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "hold", [scipy.sparse.csr_array, pd.DataFrame, lambda a: da.from_array(a, (25, 2)), np.float32]
)
def test_other_containers(hold):
    fit, other = (
        gl.ols(x, y, weights=W, missing="drop", keep_covariance=True) for x, y in [(hold(X), GAPS), (X, GAPS)]
    )
    assert_close(criteria(fit), criteria(other), 1e-6)
    assert_close(fit.predict_interval(hold(X)), other.predict_interval(X), 0, 1e-5)
    assert fit.predict_interval(LATER[:0]).shape == (0, 2, 2)


@pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")
def test_a_wide_fit_says_how_to_get_its_leverages():
    with pytest.warns(gl.UndefinedWarning, match="solver='svd'"):
        gl.ols(X.T, Y[:3, 0]).leverage(X.T)
    assert_close(gl.ols(X.T, Y[:3, 0], solver="svd").leverage(X.T), 1)


def test_a_penalty_leaves_no_likelihood():
    for count in 2, 6:
        fit = gl.ols(X, np.tile(Y, count // 2), alpha=np.arange(count), weights=W[:, 0])
        assert_close(fit.aic, [peer(X, Y[:, 0], W[:, 0]).aic] + [np.nan] * (count - 1))
        assert_equal(np.isnan(fit.leverage(X, weights=W[:, 0])[0]), np.arange(count) > 0)
    assert np.isnan(gl.ols(X, Y, alpha=1).llf).all()


FAMILIES = {
    "binomial probit": (sm.families.Binomial(sm.families.links.Probit()), Y[:, 0] > X @ np.linalg.lstsq(X, Y[:, 0])[0]),
    "poisson log": (sm.families.Poisson(), np.round(Y[:, 0] ** 2)),
    "negative_binomial log": (sm.families.NegativeBinomial(alpha=0.5), np.round(Y[:, 0] ** 2)),
    "gamma inverse": (sm.families.Gamma(), W[:, 1] / 9),
}


@pytest.mark.filterwarnings("ignore:The InversePower", "ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize("name", FAMILIES)
def test_generalised_fits(on, name):
    (family, link), (peer_family, y), offset = name.split(), FAMILIES[name], X[:, 0] ** 2 / 50
    options = {"overdispersion": 0.5} if family == "negative_binomial" else {}
    fit = gl.glm(on(X), on(1.0 * y), family, link=link, offset=on(offset), **options)
    other = sm.GLM(1.0 * y, design(X), peer_family, offset=offset).fit(tol=1e-13)
    expected = np.sort(other.get_prediction(design(X), offset=offset).conf_int(), axis=1)
    assert_close(host(fit.predict_interval(on(X), offset=on(offset))), expected, 1e-5)
    assert_close(host(fit.leverage(on(X), offset=on(offset))), other.get_hat_matrix_diag(observed=False), 1e-5)
    assert_close(host(fit.bic), other.bic_llf, 1e-7)


def test_an_interval_through_the_pole_of_the_inverse_link_has_no_end():
    fit = gl.glm(X[:, 0], W[:, 0], "gamma")
    near = (1e-3 - fit.intercept) / fit.coef
    (lower, upper), (mean,) = fit.predict_interval(near)[0], fit.predict(near)
    assert 0 < lower < mean < upper == np.inf


def test_robust_fits():
    fit, other = gl.rlm(X, Y[:, 0]), sm.RLM(Y[:, 0], design(X)).fit(tol=1e-13, conv="coefs")
    assert_close(fit.predict_interval(LATER), other.t_test(design(LATER)).conf_int(), 1e-5)
    assert_close(fit.leverage(X), hat(X, np.ones(60)))
    assert_close(gl.glm(X, Y[:, 0] > 0, "binomial", cov_type="HC0").leverage(X).sum(), 4, 1e-7)


def test_the_table():
    frame = pd.DataFrame(X, columns=list("abc"))
    table, other = gl.ols(frame, Y[:, 0]).to_frame("table", level=0.9), peer(X, Y[:, 0])
    assert list(table.index) == ["intercept", "a", "b", "c"]
    assert list(table) == ["coef", "stderr", "tvalues", "pvalues", "lower", "upper"]
    assert_close(
        table.to_numpy(), np.c_[other.params, other.bse, other.tvalues, other.pvalues, other.conf_int(0.1)], 1e-9
    )
    fits = gl.grouped_ols(frame, pd.DataFrame(Y, columns=["u", "v"]), pd.Categorical(GROUPS, [2, 0, 1]))
    assert_close(fits.to_frame("table").loc[(2, "v", "b"), "upper"], peer(X[2::3], Y[2::3, 1]).conf_int()[2, 1], 1e-9)
    assert fits.to_frame("table", backend="polars").shape == (24, 9)


LONG = np.resize(X[:, 0], 2**18 + 1)
REFUSED = {
    "absorb does not find": lambda: gl.ols(X, Y, absorb=GROUPS).predict_interval(X),
    "alpha=0": lambda: gl.ols(X, Y, alpha=1).leverage(X),
    "keep_covariance=True": lambda: gl.ols(X, Y, keep_covariance=False).predict_interval(X),
    "likelihood needs": lambda: gl.ols(LONG, LONG**3, weights=LONG**2).aic,
    "fit it again": lambda: pickle.loads((FOLDER / "0.2.0" / "ols.pickle").read_bytes()).llf,
    "pass them as weights": lambda: gl.ols(X, Y, weights=W).leverage(X),
    "in another order": lambda: gl.ols(X, pd.DataFrame(Y)).leverage(X, weights=pd.DataFrame(W)[[1, 0]]),
    "one probability": lambda: gl.ols(X, Y).predict_interval(X, [0.9, 0.95]),
    "negative entry": lambda: gl.ols(X, Y).leverage(X, weights=-W),
    "halflife has no likelihood": lambda: gl.rolling_ols(X, Y, 20, halflife=9).llf,
    "not defined with a halflife": lambda: gl.rolling_ols(X, Y, 20, halflife=9).leverage(X),
    "robust fit has no likelihood": lambda: gl.rlm(X, Y).bic,
    "observation=True": lambda: gl.rlm(X, Y).predict_interval(X, observation=True),
    "between 0 and 1": lambda: gl.ols(X, Y).predict_interval(X, 95),
    "as groups": lambda: gl.grouped_ols(X, Y, GROUPS).leverage(X),
    "observed information": lambda: gl.glm(X, W, "gamma", link="log", cov_type="HC0").leverage(X),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_known_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()
