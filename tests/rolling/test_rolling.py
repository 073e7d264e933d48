import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._backend import namespaces
from gpulinalg._summaries import windows

from ..support import assert_close, assert_equal, exact_fit, host, reference_fit


def assert_each_window_matches(fit, x, y, weights, window, intercept=True, alpha=0.0):
    coef, squares, level, status = map(host, (fit.coef, fit.residual_ss, fit.intercept, fit.status))
    for i, t in np.ndindex(y.shape):
        rows = slice(max(i + 1 - (window or len(x)), 0), i + 1)
        w = (weights * np.isfinite(y))[rows, t]
        if i < (window or 0) - 1 or np.count_nonzero(w) < x.shape[1] + intercept:
            assert status[i, t] == gl.Status.NO_DATA
            assert np.isnan(coef[i, t]).all()
            continue
        expected = reference_fit(x[rows], y[rows, t], w, intercept, alpha)
        for actual, value in zip((coef, level, squares), expected, strict=True):
            assert_close(actual[i, t], value, 1e-9, 1e-11)


@pytest.mark.parametrize("route", ["sums", "scan", "windows"])
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize(("window", "room"), [(7, 2**19), (7, 200), (20, 9), (None, 2**19), (None, 9), (45, 2**19)])
def test_each_window_equals_its_own_fit(on, rng, monkeypatch, window, room, gaps, route):
    for device in ("CPU", "GPU"):
        monkeypatch.setattr(namespaces, f"_{device}_BLOCK_ENTRIES", room)
    monkeypatch.setattr(windows, "_ROWS_PER_SCANNED_WINDOW", 0 if route == "scan" else 1000)
    x, y, weights = rng.normal(size=(45, 2)) + 3, rng.normal(size=(45, 2)), rng.uniform(1, 2, (45, 1))
    y[rng.random(y.shape) < gaps] = np.nan
    solver = "auto" if route == "sums" else "qr"
    fit = gl.rolling_ols(on(x), on(y), window, weights=on(weights[:, 0]), missing="drop", solver=solver)
    assert_each_window_matches(fit, x, y, weights, window)


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_ridge_without_an_intercept(on, rng, monkeypatch, solver):
    monkeypatch.setattr(windows, "_ROWS_PER_SCANNED_WINDOW", 0)
    x, y = rng.normal(size=(30, 2)), rng.normal(size=(30, 3))
    fit = gl.rolling_ols(on(x), on(y), 8, fit_intercept=False, alpha=0.4, solver=solver)
    assert_each_window_matches(fit, x, y, 1.0, 8, intercept=False, alpha=0.4)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_statistics_and_predictions(on, rng, cov_type):
    x, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    fit = gl.rolling_ols(on(x), on(y), 10, cov_type=cov_type)
    each = [gl.ols(x[i - 9 : i + 1], y[i - 9 : i + 1], cov_type=cov_type, device="cpu") for i in range(9, 30)]
    for name in ("stderr", "intercept_stderr", "rsquared", "pvalues"):
        assert_close(host(getattr(fit, name))[9:], [getattr(own, name) for own in each], 1e-10)
    assert_close(host(fit.predict(on(x)))[9:], [own.predict(x[9 + i, None])[0] for i, own in enumerate(each)], 1e-10)


@pytest.mark.parametrize("window", [50, 1000])
def test_timestamps(on, window):
    t = 1.7e9 + np.arange(5000.0)
    fit = gl.rolling_ols(on(t[:, None]), on((t - t[0]) / 2), window)
    assert_close(fit.coef, np.where(t - t[0] < window - 1, np.nan, 0.5)[:, None], 1e-13)


@pytest.mark.parametrize("huge", [1e12, 1e200])
@pytest.mark.parametrize("window", [10, 200])
def test_a_huge_value_leaves_no_trace(on, rng, window, huge):
    x, y = rng.normal(size=(800, 2)), rng.normal(size=800)
    clean = gl.rolling_ols(on(x), on(y), window)
    x[200, 0] = y[207] = huge
    spiked, unaffected = gl.rolling_ols(on(x), on(y), window), np.r_[:200, 207 + window : 800]
    assert_close(host(spiked.coef)[unaffected], host(clean.coef)[unaffected], 0, 1e-13)


def test_ill_conditioned_windows(on, rng):
    u = rng.normal(size=400)
    x = np.c_[u, u + 1e-7 * rng.normal(size=400)]
    y = x @ [1.0, 2]
    assert_close(host(gl.rolling_ols(on(x), on(y), 150).coef)[-1], exact_fit(x[-150:], y[-150:], None, True)[0], 1e-7)


def test_windows_without_variation_are_rank_deficient(on):
    x = np.r_[0.0, 1, 2, 2, 2, 2, 3][:, None]
    with pytest.warns(gl.RankWarning, match="2 of 7"):
        assert_close(gl.rolling_ols(on(x), on(3 * x[:, 0]), 3).coef[:, 0], [np.nan, np.nan, 3, 3, 0, 0, 3])


def test_a_window_longer_than_the_data_never_fills(on, rng):
    with pytest.warns(gl.UndefinedWarning, match="No fit has enough rows.*window of rows must be full"):
        fit = gl.rolling_ols(on(rng.normal(size=(5, 1))), on(rng.normal(size=5)), 9)
    assert_equal(fit.status, np.full(5, gl.Status.NO_DATA))


def test_bad_values_are_named_with_their_place(on, rng):
    x = rng.normal(size=(60, 2))
    x[47, 1] = np.inf
    with pytest.raises(ValueError, match=r"X\[47, 1\] is inf"):
        gl.rolling_ols(on(x), on(x[:, 0]), 5)
