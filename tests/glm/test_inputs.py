"""Data as people hold it, bad arguments, and what a result gives."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import torch
import xarray as xr

import gpulinalg as gl
from gpulinalg._backend import placement

from ..support import LAYOUTS, Counted, assert_close, assert_equal, host
from .data import assert_agrees, by_statsmodels, ignoring_statuses, planted, terms

X, Y = planted(np.random.default_rng(0), "poisson", 700, 4)
OFFSET, KEYS = np.sin(np.arange(700)) / 3, np.arange(700) % 31
CALLS = {
    "poisson": lambda x, y, **given: gl.glm(x, y, "poisson", offset=OFFSET, **given),
    "clustered": lambda x, y, **given: gl.glm(
        x, y, "poisson", link="identity", cov_type="cluster", clusters=KEYS, **given
    ),
    "negative binomial": lambda x, y, **given: gl.glm(x, y, "negative_binomial", offset=OFFSET, **given),
    "firth": lambda x, y, **given: gl.glm(x, np.minimum(y / 12, 1), "binomial", firth=True, **given),
    "rlm": gl.rlm,
}
HOLDERS = {
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "dask": lambda x: da.from_array(x, (150, 3)),
    "on disk": Counted,
    "sparse": scipy.sparse.coo_array,
    **LAYOUTS,
}


def assert_same(fit, expected, rtol=1e-7):
    for name in "coef", "intercept", "stderr", "intercept_stderr", "rsquared", "nobs", "df_resid", "status":
        assert_close(getattr(fit, name), getattr(expected, name), rtol, rtol / 10)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("call", CALLS)
def test_each_holder_with_gaps(monkeypatch, holder, call):
    x = X.copy()
    x[::9, 1] = np.nan
    expected = CALLS[call](X, Y, weights=np.arange(700) % 9 > 0)
    monkeypatch.setattr(placement, "_CPU_LOAD_ENTRIES", 1000)
    monkeypatch.setattr(placement, "_STORED_LOAD_ENTRIES", 1000)
    assert_same(CALLS[call](HOLDERS[holder](x), Y, missing="drop"), expected)


@pytest.mark.parametrize("call", [*CALLS, "dependent"])
def test_a_sparse_design_is_never_made_dense(on_each_route, rng, monkeypatch, call):
    monkeypatch.setattr("gpulinalg._sources.sparse._LEAST_KEPT_SPARSE", 0)
    x = np.c_[np.round(X[:, 0] * 64) + 2**30, rng.normal(size=(700, 25)) * (rng.random((700, 25)) < 0.04)]
    x[5, 3] = np.nan
    sparse, function = scipy.sparse.csr_array(x), CALLS.get(call, CALLS["poisson"])
    if call == "dependent":
        with pytest.warns(gl.RankWarning):
            expected, found = (function(a[:, [*range(1, 26), 25]], Y, missing="drop") for a in (x, sparse))
    else:
        expected, device = function(x, Y, missing="drop"), "cpu" if isinstance(on_each_route(Y), np.ndarray) else "cuda"
        found = function(sparse, Y, missing="drop", device=device)
    assert_same(found, expected, 1e-6)


@pytest.mark.parametrize("call", ["poisson", "rlm"])
def test_a_file_is_read_about_once_for_each_step(monkeypatch, call):
    monkeypatch.setattr(placement, "_CPU_LOAD_ENTRIES", 1000)
    monkeypatch.setattr(placement, "_STORED_LOAD_ENTRIES", 1000)
    fit = CALLS[call](stored := Counted(X), Y)
    assert len(stored.reads) > 3 * fit.iterations
    assert sum(stop - start for start, stop in stored.reads) <= 700 * (fit.iterations + 6)


@pytest.mark.parametrize(("n", "p"), [(400_000, 2), (3000, 30), (900, 70)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_long_and_wide_members(rng, n, p, dtype):
    x, y = (each.astype(dtype) for each in planted(rng, "poisson", n, p))
    fit, expected = gl.glm(x, y, "poisson"), by_statsmodels(x.astype(float), y.astype(float), "poisson")
    assert fit.coef.dtype == fit.llf.dtype == fit.predict(x).dtype == fit.cov_params().dtype == dtype
    assert_agrees(fit, expected, rtol=1e-6 if dtype == "f8" else 1e-4)


@pytest.mark.parametrize("p", [30, 70])
def test_many_columns_on_each_route(on, either_way, rng, p):
    x, y = planted(rng, "poisson", 200, p)
    assert_agrees(gl.glm(on(x), on(y), "poisson"), by_statsmodels(x, y, "poisson"))


def test_a_long_fit_is_not_misled_by_its_sample(rng):
    x, y = planted(rng, "poisson", 400_000, 1)
    x[7], y[7] = 900, 3
    fit = gl.glm(x, y, "poisson")
    assert host(fit.status) == gl.Status.OK
    assert fit.iterations < 30
    assert_close(np.c_[np.ones(len(x)), x].T @ fit.residuals(x, y), 0, atol=1e-3)


@pytest.mark.parametrize("dtype", [bool, "i1", "u2", "f2"])
def test_targets_of_any_dtype(on, dtype):
    assert_same(gl.glm(on(X), on((Y > 5).astype(dtype)), "binomial"), gl.glm(X, (Y > 5) * 1.0, "binomial"))


def test_tensors():
    fit = gl.glm(torch.tensor(X), torch.tensor(Y), "poisson", offset=torch.tensor(OFFSET))
    assert isinstance(fit.llf, torch.Tensor)
    assert isinstance(fit.predict(torch.tensor(X)), torch.Tensor)
    assert_same(fit, CALLS["poisson"](X, Y))
    assert_close(fit.pvalues, CALLS["poisson"](X, Y).pvalues, 1e-6)


@ignoring_statuses
def test_batches_broadcast_and_each_target_has_its_own_rows(on, rng):
    x, y = planted(rng, "poisson", 30, 2, (2, 1))[0], rng.poisson(4, (1, 3, 30, 2)) * 1.0
    offset, y[0, 1, :5, 0], y[0, 2, 3:, 1] = rng.normal(size=(2, 3, 30, 2)) / 4, np.nan, np.nan
    offset[1, 0, 9, 1] = np.nan
    fit = gl.glm(on(x), on(y), "poisson", offset=on(offset), missing="drop", min_nobs=5)
    assert_equal(host(fit.status)[:, 2, 1], gl.Status.NO_DATA)
    means = host(fit.predict(on(x), offset=on(offset)))
    for a, b, k in zip(*np.nonzero(host(fit.status) != gl.Status.NO_DATA), strict=True):
        used = ~np.isnan(y[0, b, :, k] + offset[a, b, :, k])
        expected = by_statsmodels(x[a, 0, used], y[0, b, used, k], "poisson", model={"offset": offset[a, b, used, k]})
        assert_agrees(fit, expected, (a, b, k))
        assert_close(means[a, b, used, k], expected.mu, 1e-7)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_an_empty_batch(on, cov_type):
    fit = gl.glm(on(np.ones((0, 5, 2))), on(np.ones((0, 5))), "poisson", cov_type=cov_type)
    assert fit.coef.shape == fit.pvalues.shape == (0, 2)
    assert fit.llf.shape == (0,)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_field_by_the_name_of_its_dimension(rng, is_lazy):
    counts = xr.DataArray(rng.poisson(5, (3, 20, 2)), {"lat": [1, 2, 3], "time": range(20), "lon": [7, 8]})
    year, effort = counts.time / 10.0, np.log(counts.copy(data=rng.uniform(1, 2, counts.shape))).T
    given = counts.chunk(lat=1) if is_lazy else counts
    fit, own = gl.glm(year, given, "poisson", offset=effort, dim="time"), {"lat": 2, "lon": 8}
    expected = by_statsmodels(year.values, counts.sel(own).values, "poisson", model={"offset": effort.sel(own).values})
    found = fit.to_xarray().sel(own)
    assert_close(found.coef, expected.params, 1e-7)
    assert_close(found.pvalues, expected.pvalues, 1e-6)
    assert_close(found.deviance, expected.deviance)
    assert_close(np.asarray(fit.residuals(year, given, offset=effort))[1, :, 1], expected.resid_response, 1e-6)
    assert_close(fit.predict(year, offset=effort)[:, 3], expected.mu, 1e-7)
    robust = gl.rlm(year, given, dim="time")
    alone = gl.rlm(year.values, counts.sel(own).values)
    assert_close(
        np.asarray(robust.row_weights(year, given))[1, :, 1],
        alone.row_weights(year.values, counts.sel(own).values),
        1e-6,
    )


def test_predictions_of_a_dask_array_stay_lazy():
    fit, x = gl.glm(X, Y > 5, "binomial", link="probit"), da.from_array(X, (150, 4))
    for offset in OFFSET, da.from_array(OFFSET, 200):
        lazy = fit.predict(x, offset=offset)
        assert isinstance(lazy, da.Array)
        assert_close(lazy.compute(), fit.predict(X, offset=OFFSET))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_tests_and_intervals_are_those_of_statsmodels(on, cov_type):
    fit, expected = (
        gl.glm(on(X), on(Y), "poisson", cov_type=cov_type),
        by_statsmodels(X, Y, "poisson", cov_type=cov_type),
    )
    contrasts = np.array([[1, -1, 0, 0], [0, 1, 2, 0.0]])
    assert_close(fit.conf_int(0.9), expected.conf_int(0.1)[1:], 1e-7)
    assert_close(fit.intercept_pvalue, expected.pvalues[0], 1e-5)
    assert_close(fit.t_test(contrasts).pvalues, expected.t_test(np.c_[[0, 0], contrasts]).pvalue, 1e-6)
    assert_close(fit.f_test(contrasts).pvalue, expected.f_test(np.c_[[0, 0], contrasts]).pvalue, 1e-6)
    assert_close(fit.fvalue, expected.f_test(np.eye(5)[1:]).fvalue, 1e-6)
    assert_close(fit.rsquared, 1 - (expected.resid_response**2).sum() / (700 * Y.var()), 1e-7)
    assert_close(fit.residual_std, np.sqrt((expected.resid_response**2).sum() / 695), 1e-7)


def test_a_fit_that_keeps_no_covariance_has_no_f():
    with pytest.raises(ValueError, match="keep_covariance=True"):
        _ = gl.glm(X, Y, "poisson", keep_covariance=False).fvalue


def test_the_gaussian_family_is_ols(on, rng):
    y = np.c_[rng.normal(size=700), 2 * X[:, 0] + 1]
    fit, expected = gl.glm(on(X), on(y), "gaussian", weights=on(Y)), gl.ols(X, y, weights=Y)
    assert_same(fit, expected)
    assert (host(fit.pvalues)[1, 1:] > 0.05).all()


def test_tables_summaries_and_pickles(on):
    frame = pd.DataFrame(X, columns=list("abcd"))
    fit = gl.glm(frame, pd.Series(Y, name="visits"), "negative_binomial", offset=pd.Series(OFFSET))
    assert_close(fit.to_frame("pvalues").loc["visits", list("abcd")], fit.pvalues)
    assert fit.to_frame("statistics").loc["visits", "overdispersion"] == fit.overdispersion
    assert "negative_binomial family, log link" in fit.summary()
    assert " z " in fit.summary()
    for each in gl.glm(on(X), on(Y), "poisson", cov_type="HC1"), gl.rlm(on(X), on(Y)):
        again = pickle.loads(pickle.dumps(each))
        assert type(again) is type(each)
        assert again.summary() == each.summary()
        assert_close(again.t_test([1, 1, 0, 0]).pvalues, each.t_test([1, 1, 0, 0]).pvalues)
    with pytest.raises(ValueError, match="offset"):
        gl.glm(frame, pd.Series(Y), "poisson", offset=pd.Series(OFFSET)[::-1])


def changed(array, value):
    return np.where(np.arange(len(array)).reshape(-1, *[1] * (array.ndim - 1)) == 17, value, array)


BAD_VALUES = {
    r"y\[17\] is -1.0, but the 'poisson' family needs values that are not negative": {"y": changed(Y, -1)},
    r"y\[17\] is 2.0, but the 'binomial' .* trials as weights": {"y": changed(Y > 5, 2.0), "family": "binomial"},
    r"y\[17, 1\] is 0.0, but the 'gamma' .* positive": {"y": np.c_[Y + 1, changed(Y + 1, 0)], "family": "gamma"},
    r"y\[17\] is nan; pass missing='drop'": {"y": changed(Y, np.nan)},
    r"X\[17, 0\] is inf": {"X": changed(X, np.inf), "missing": "drop"},
    r"X\[17, 0\] is nan": {"X": changed(X, np.nan)},
    r"offset\[17\] is -inf; remove or replace it": {"offset": changed(OFFSET, -np.inf)},
    r"weights\[17\] is -1.0": {"weights": changed(Y, -1)},
}


@pytest.mark.parametrize("message", BAD_VALUES)
def test_a_bad_value_is_named_unless_its_row_has_no_weight(on, message):
    given = {"X": X, "y": Y, "family": "poisson"} | BAD_VALUES[message]
    given = {name: on(each) if isinstance(each, np.ndarray) else each for name, each in given.items()}
    with pytest.raises(ValueError, match=message):
        gl.glm(**given)
    assert np.isfinite(terms(gl.glm(**given | {"weights": on(changed(Y * 0 + 1, 0))}))).all()


BAD_OPTIONS = {
    "family is 'logistic'; use one of 'binomial'": {"family": "logistic"},
    "family is 'barrier'": {"family": "barrier"},
    "link is 'logit', which the 'poisson' family cannot take; use one of 'log', 'identity'": {"link": "logit"},
    "unexpected keyword argument 'absorb'": {"absorb": KEYS},
    "firth=True is for the 'binomial' family": {"firth": True},
    "firth=True has a penalty": {"family": "binomial", "firth": True, "alpha": 1},
    "overdispersion is for the 'negative_binomial'": {"overdispersion": 1},
    "overdispersion is -1.0": {"family": "negative_binomial", "overdispersion": -1},
    r"overdispersion has shape \(2,\)": {"family": "negative_binomial", "overdispersion": [1, 2]},
    "dispersion is 'X2'; pass a positive number, or 'pearson'": {"dispersion": "X2"},
    "dispersion is 0": {"dispersion": 0},
    r"offset has shape \(3,\); use \(700,\)": {"offset": [1, 2, 3]},
    "pass clusters with 'cluster'": {"clusters": KEYS},
}


@pytest.mark.parametrize("message", BAD_OPTIONS)
def test_a_bad_option_is_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        gl.glm(**{"X": X, "y": Y, "family": "poisson"} | BAD_OPTIONS[message])


def test_bad_arguments_of_the_rest():
    with pytest.raises(ValueError, match="loss is 'cauchy'; use one of 'huber', 'bisquare'"):
        gl.rlm(X, Y, loss="cauchy")
    with pytest.raises(ValueError, match=r"offset has shape \(700, 1\); use \(700,\)"):
        gl.glm(X, Y, "poisson").predict(X, offset=OFFSET[:, None])
