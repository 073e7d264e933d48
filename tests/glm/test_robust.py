"""`rlm` against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

import gpulinalg as gl

from ..support import assert_close, assert_equal, host
from .data import ignoring_statuses, terms

LOSSES = "huber", "bisquare"


def by_statsmodels(design, y, loss):
    norm = sm.robust.norms.HuberT() if loss == "huber" else sm.robust.norms.TukeyBiweight()
    return sm.RLM(y, design, norm).fit(tol=1e-13, conv="coefs", maxiter=2000)


def assert_agrees(fit, expected, index=()):
    assert host(fit.status)[index] == 0
    assert_close((terms(fit)[index] - expected.params) / expected.bse, 0, atol=1e-6)
    assert_close(terms(fit, "stderr")[index], expected.bse, 1e-6)
    assert_close(host(fit.scale)[index], expected.scale, 1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_stack_loss_data(on, either_way, loss):
    x, y = (np.asarray(each, float) for each in (sm.datasets.stackloss.load().exog, sm.datasets.stackloss.load().endog))
    fit, expected = gl.rlm(on(x), on(y), loss=loss), by_statsmodels(sm.add_constant(x), y, loss)
    assert_agrees(fit, expected)
    assert_close(fit.pvalues, expected.pvalues[1:], 1e-5)
    assert_close(fit.cov_params(intercept=True), expected.cov_params(), 1e-6)
    assert_close(fit.row_weights(on(x), on(y)), expected.weights, 0, 1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_targets_with_their_own_gaps_and_weights(on, either_way, rng, loss):
    x, weights = rng.normal(size=(41, 2)), rng.uniform(0.2, 5, (41, 7))
    y = x @ rng.normal(size=(2, 7)) + rng.standard_t(2, (41, 7)) / np.sqrt(weights)
    y[rng.random(y.shape) < 0.2] = np.nan
    fit = gl.rlm(on(x), on(y), loss=loss, weights=on(weights), missing="drop")
    row_weights = host(fit.row_weights(on(x), on(y), weights=on(weights)))
    assert_equal(np.isnan(row_weights), np.isnan(y))
    for j, (used, root) in enumerate(zip(~np.isnan(y.T), np.sqrt(weights.T), strict=True)):
        expected = by_statsmodels((sm.add_constant(x) * root[:, None])[used], (y[:, j] * root)[used], loss)
        assert_agrees(fit, expected, j)
        assert_close(row_weights[used, j], expected.weights, 0, 1e-6)
    with pytest.raises(ValueError, match="Pass weights"):
        fit.row_weights(on(x), on(y))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fill", [9999999999, 9.96921e36])
def test_ties_offsets_and_placeholders(on, rng, loss, fill):
    x = np.repeat(np.arange(10.0), 6)
    y = np.round(x / 2 + rng.normal(size=60))
    y[[3, 40]] = 9999
    expected = by_statsmodels(sm.add_constant(x), y, loss)
    y[[3, 40]] = fill
    fit = gl.rlm(on(x + 1.7e9), on(y + 1.7e15 * (fill > 1e20)), loss=loss)
    assert_close([*host(fit.coef), *host(fit.stderr)], [expected.params[1], expected.bse[1]], 1e-6)


@ignoring_statuses
@pytest.mark.parametrize("loss", LOSSES)
def test_a_line_that_most_rows_lie_on_exactly(on, either_way, loss):
    x, is_off = np.arange(30.0) / 7, np.arange(30) % 9 == 4
    y = np.c_[1 + 2 * x + 5 * is_off, 3.0 * is_off, 0 * x, 0 * x + 0.1]
    fit = gl.rlm(on(x[:, None]), on(y), loss=loss)
    assert_equal(fit.status, 0)
    assert_close(terms(fit), [[1, 2], [0, 0], [0, 0], [0.1, 0]], 0, 1e-12)
    assert_close(host(fit.row_weights(on(x), on(y))), np.c_[~is_off, ~is_off, np.ones((30, 2))], 0, 0.02)
    assert not (host(fit.pvalues)[1:] < 0.05).any()


def test_a_term_whose_rows_are_all_rejected_is_not_determined(on, rng):
    x = np.c_[rng.normal(size=40), np.arange(40) < 2]
    y = x[:, 0] + rng.normal(size=40) + np.r_[50, -50, np.zeros(38)]
    with pytest.warns(gl.RankWarning):
        assert host(gl.rlm(on(x), on(y), loss="bisquare").status) == gl.Status.RANK_DEFICIENT


def test_short_series_end_although_their_scales_go_round(on_each_route, rng):
    x, y = rng.normal(size=(7, 3)), rng.standard_t(3, (7, 3000)) + 20 * (rng.random((7, 3000)) < 0.1)
    y = y[:, gl.rlm(x, y, loss="bisquare").iterations.argsort()[-20:-8]]
    fit = gl.rlm(on_each_route(x), on_each_route(y), loss="bisquare")
    residuals, weights = (host(each(on_each_route(x), on_each_route(y))) for each in (fit.residuals, fit.row_weights))
    assert_close(fit.scale, np.median(abs(residuals), axis=0) / 0.6744897501960817, 1e-6, 1e-12)
    assert_close(sm.add_constant(x).T @ (weights * residuals), 0, atol=1e-6)


def test_exact_rows_beside_years_are_no_outliers(on):
    years = np.arange(2000.0, 2020)
    y = 0.1 * (years - 2000) + 5 * (years == 2003)
    weights = gl.rlm(on(years), on(y), loss="bisquare").row_weights(on(years), on(y))
    assert_close(weights, years != 2003, 0, 0.1)


def test_a_scale_that_shrinks_slowly_ends_at_zero(on, either_way):
    fit = gl.rlm(on(np.arange(6.0) % 2), on(np.array([0, 1, 0, 0, 1, 0.0])))
    assert_equal(fit.status, 0)
    assert_close([*terms(fit), host(fit.scale)], 0, atol=1e-12)
