"""Curves against planted answers, SciPy at tight tolerances, other peers, and the coverage of their intervals."""

import numpy as np
import pytest
import statsmodels.api as sm

import gpulinalg as gl

from ..support import assert_close, assert_equal, host
from .models import GRID, SPOT_START, T, by_scipy, decay, decays, spot


@pytest.mark.quick
def test_as_scipy_with_weights(on, rng):
    (_, y), weights = decays(rng), rng.uniform(0.3, 3, (11, 24))
    fit = gl.curve_fit(decay, on(T), on(y), [1, 1, 1], weights=on(weights))
    assert_equal(fit.status, gl.Status.OK)
    assert fit.param_names == ("amplitude", "rate", "background")
    for member in 0, 5, 10:
        params, covariance = by_scipy(decay, T, y[member], [1, 1, 1], weights[member])
        assert_close(host(fit.params)[member], params, 1e-7)
        assert_close(host(fit.cov_params())[member], covariance, 1e-6)
        assert_close(host(fit.stderr)[member], np.sqrt(covariance.diagonal()), 1e-6)
        assert_close(host(fit.residual_ss)[member], weights[member] @ (y[member] - decay(T, *params)) ** 2)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-9, 1e-12), (1, 1e-20), (1e6, 1e19)])
def test_exact_data_in_any_units(on, rng, x_unit, y_unit):
    planted, y = decays(rng, noise=0)
    units = np.array([y_unit, 1 / x_unit, y_unit])
    fit = gl.curve_fit(decay, on(T * x_unit), on(y * y_unit), [1, 1 / x_unit, 0])
    assert_equal(fit.status, gl.Status.OK)
    assert_close(fit.params, planted * units, 1e-11)


def test_a_peak_at_a_timestamp_has_the_errors_of_one_at_zero(on_each_route, rng):
    def peak(t, height, centre, width):
        return height * np.exp(-(((t - centre) / width) ** 2))

    t = np.arange(-20.0, 20)
    y = on_each_route(peak(t, 3, 0.4, 5) + 0.1 * rng.normal(size=40))
    near, far = (gl.curve_fit(peak, on_each_route(t + origin), y, [1, origin + 2, 3]) for origin in (0, 1.7e9))
    assert_close(host(far.params) - [0, 1.7e9, 0], host(near.params), 0, 1e-5)
    assert_close(far.stderr, host(near.stderr), 1e-5)


@pytest.mark.parametrize("p", [8, 20])
def test_many_parameters_as_a_linear_fit(on_each_route, rng, p):
    x, y = np.linspace(-1, 1, 60), rng.normal(size=(3, 60))
    fit = gl.curve_fit(lambda x, *c: np.polyval(c, x), on_each_route(x), on_each_route(y), np.zeros(p))
    peer = gl.ols(np.vander(x, p)[:, :-1], y.T)
    assert fit.param_names[:2] == ("c0", "c1")
    assert_close((host(fit.params)[:, :-1] - peer.coef) / peer.stderr, 0, 0, 1e-6)
    assert_close(host(fit.stderr)[:, :-1], peer.stderr, 1e-6)


def test_bounds_for_each_fit(on, rng):
    planted, y = decays(rng)
    lower, upper = np.zeros((11, 3)), planted * rng.choice([0.9, 3], (11, 3))
    lower[:4, 1], upper[:4, 1] = 1.2 * planted[:4, 1], np.inf
    fit = gl.curve_fit(decay, on(T), on(y), [1, 1, 1], bounds=(on(lower), on(upper)))
    assert_equal(fit.status, gl.Status.OK)
    for found, own, low, high in zip(host(fit.params), y, lower, upper, strict=True):
        expected = by_scipy(decay, T, own, np.minimum(low + 0.01, high), bounds=(low, high))[0]
        assert_close(found, expected, 1e-6)
        assert_equal((found == low) | (found == high), np.isclose(expected, low) | np.isclose(expected, high))


def test_equal_bounds_fix_a_parameter(on, rng):
    y = decays(rng)[1][0]
    fit = gl.curve_fit(decay, on(T), on(y), [1, 1, 9], bounds=({"background": 0.5}, {"background": 0.5}))
    params, covariance = by_scipy(lambda t, a, k: decay(t, a, k, 0.5), T, y, [1, 1])
    assert_close(fit.params, [*params, 0.5], 1e-7)
    assert_close(fit.cov_params(), np.pad(covariance, (0, 1)), 1e-6)
    assert int(fit.df_resid) == 22


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_robust_losses_as_scipy(on, rng, loss):
    planted, y = decays(rng, 2)
    y[:, [3, 17]] += 2
    fit = gl.curve_fit(decay, on(T), on(y), [1, 1, 1], loss=loss, loss_scale=0.05)
    assert_close(host(fit.params)[1], by_scipy(decay, T, y[1], planted[1], loss=loss, f_scale=0.05)[0], 1e-6)


def test_counts_as_a_poisson_regression(on, rng):
    y = rng.poisson(np.exp(2 - T), (3, 24))
    fit = gl.curve_fit(lambda t, a, b: np.exp(a + b * t), on(T), on(y), [0, 0], loss="poisson")
    peer = sm.GLM(y[2], sm.add_constant(T), sm.families.Poisson()).fit(tol=1e-13)
    assert_close(host(fit.params)[2], peer.params, 1e-7)
    assert_close(host(fit.conf_int())[2], peer.conf_int(), 1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "soft_l1", "cauchy", "poisson"])
def test_intervals_cover(rng, loss):
    planted, t = np.array([60, 1, 10]), np.linspace(0, 4, 80)
    noise = rng.normal(size=(4000, 80)) if loss == "squared" else rng.standard_t(3, (4000, 80))
    y = rng.poisson(decay(t, *planted), noise.shape) if loss == "poisson" else decay(t, *planted) + noise
    low, high = np.moveaxis(gl.curve_fit(decay, t, y, [30, 2, 5], loss=loss, loss_scale=1.5).conf_int(0.9), -1, 0)
    assert_close(((low < planted) & (planted < high)).mean(axis=0), 0.9, 0, 0.02)


@pytest.mark.quick
@pytest.mark.parametrize("n", [4099])
def test_long_curves(on, rng, n):
    t = np.linspace(0, 4, n)
    y, weights = decays(rng, 2, t=t)[1], rng.integers(3, size=n) * 1.0
    fit, used = gl.curve_fit(decay, on(t), on(y), [1, 1, 1], weights=on(weights)), weights > 0
    params, covariance = by_scipy(decay, t[used], y[1, used], [1, 1, 1], weights[used])
    assert_close(host(fit.params)[1], params, 1e-8)
    assert_close(host(fit.cov_params())[1], covariance, 1e-6)
    assert_equal(fit.nobs, used.sum())


def test_a_lane_takes_up_the_next_member(rng):
    """The members differ in their steps, and there are many to a lane."""
    y = decays(rng, 3001)[1] * 10 ** rng.uniform(-3, 3, (3001, 1))
    fit, backwards = (gl.curve_fit(decay, T, each, [1, 1, 1]) for each in (y, y[::-1]))
    assert fit.iterations.max() > 2 * fit.iterations.min()
    for field in "params", "stderr", "iterations":
        assert_equal(getattr(fit, field), getattr(backwards, field)[::-1])


@pytest.mark.parametrize("kind", [np.asarray, float], ids=["traced", "not"])
def test_a_start_whose_height_is_far_off(on_each_route, rng, kind):
    def peak(x, height, centre, width, background):
        return kind(height) * np.exp(-(((x - centre) / width) ** 2)) + background

    x, heights = np.linspace(-10, 10, 40), np.logspace(-3, 6, 5)
    planted = np.c_[heights, rng.uniform(-2, 2, 5), rng.uniform(2, 4, 5), heights / 3]
    y = np.array([peak(x, *each) for each in planted])
    assert_close(
        abs(host(gl.curve_fit(peak, on_each_route(x), on_each_route(y), [1, 0, 1, 0]).params)), abs(planted), 1e-8
    )


def bell(x, height, centre, width, background=0):
    return height * np.exp(-((x - centre) ** 2) / (2 * width**2)) + background


@pytest.mark.parametrize("stray", [50, 54, 90])
def test_a_stray_count_in_a_tail(on_each_route, rng, stray):
    """The likelihood's maximum has the counts' own moments."""
    x = np.arange(100.0)
    y = rng.poisson(bell(x, 50, 30, 2)) + (x == stray)
    centre = np.average(x, weights=y)
    width = np.average((x - centre) ** 2, weights=y) ** 0.5
    fit = gl.curve_fit(bell, on_each_route(x), on_each_route(y), [40, 31, 2], loss="poisson")
    assert_close(fit.params, [y.sum() / width / (2 * np.pi) ** 0.5, centre, width], 1e-7)


@pytest.mark.parametrize("background", [0, 2])
def test_counts_whose_background_starts_from_zero(on_each_route, rng, background):
    x = np.arange(100.0)
    given = bell, on_each_route(x), on_each_route(rng.poisson(bell(x, 50, 30, 2, background)))
    fit, other = (gl.curve_fit(*given, [40, 31, 2, each], loss="poisson", bounds=(0, np.inf)) for each in (0, 5))
    assert_close(fit.params, host(other.params), 1e-6)
    assert (host(fit.params)[3] == 0) == (background == 0)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
@pytest.mark.parametrize("fill", [1e20, 9.97e36])
def test_a_fill_value_is_just_another_outlier(on_each_route, rng, loss, fill):
    y = np.tile(decays(rng, 1)[1], (2, 1))
    y[:, 9] = fill, 1e9
    fit = gl.curve_fit(decay, on_each_route(T), on_each_route(y), [1, 1, 0], loss=loss, loss_scale=0.06)
    assert_close(*host(fit.params), 1e-7)
    assert_close(*host(fit.stderr), 1e-6)


def test_a_loss_scale_far_below_the_noise_leaves_no_errors(on_each_route, rng):
    with pytest.warns(gl.UndefinedWarning, match="loss_scale"):
        fit = gl.curve_fit(
            decay, *map(on_each_route, (T, decays(rng, 2)[1])), [2, 1, 0.5], loss="soft_l1", loss_scale=1e-3
        )
    assert np.isnan(host(fit.stderr)).all()


@pytest.mark.parametrize(
    ("model", "start"),
    [
        (lambda x, a, b: a * x / (b + x), [0, 0]),
        (lambda x, a, b: a * np.exp(-b * x), [0, 0]),
        (lambda x, a, b: a * np.maximum(x - b, 0) ** 1.5, [1, 1]),
    ],
)
def test_starts_at_which_a_derivative_is_zero_or_undefined(on_each_route, model, start):
    x = np.arange(4, 21) / 4
    assert_close(gl.curve_fit(model, on_each_route(x), on_each_route(model(x, 2, 1.3)), start).params, [2, 1.3], 1e-9)


def test_a_curved_valley_from_far_away(on_each_route):
    x, planted = np.arange(50.0, 130, 5), [0.0056, 6181, 345]
    fit = gl.curve_fit(
        lambda x, a, b, c: a * np.exp(b / (x + c)),
        *map(on_each_route, (x, 0.0056 * np.exp(6181 / (x + 345)))),
        [0.1, 9000, 600],
    )
    assert_close(fit.params, planted, 1e-9)


def test_a_symmetric_start_does_not_end_on_a_saddle(on_each_route):
    x = np.linspace(-6, 6, 49)
    y = np.exp(-((x - 1.5) ** 2)) + np.exp(-((x + 1.5) ** 2))
    fit = gl.curve_fit(lambda x, a, m: a * np.exp(-((x - m) ** 2)), on_each_route(x), on_each_route(y), [1, 0])
    assert_close(abs(host(fit.params)[1]), 1.5, 0.05)


def test_hard_members_spoil_no_other(on, rng):
    y = spot(GRID, 100, 3.3, 2.8, 1.1, 10) + rng.normal(size=(7, 49))
    start, clean = np.tile(SPOT_START, (7, 1)), y[:1].copy()
    y[1], y[2], y[3], start[4, 3], start[5, 1], start[6, 0] = 10, 0, np.nan, 0, 300, np.nan
    with (
        pytest.warns(gl.RankWarning, match="3 of 7"),
        pytest.warns(gl.ConvergenceWarning, match="2 of 7 .* not finite"),
    ):
        fit = gl.curve_fit(spot, tuple(map(on, GRID)), on(y), start, missing="drop")
    names = ["OK", "RANK_DEFICIENT", "RANK_DEFICIENT", "NO_DATA", "FAILED", "RANK_DEFICIENT", "FAILED"]
    assert [gl.Status(each).name for each in host(fit.status)] == names
    assert_close(host(fit.params)[0], by_scipy(spot, GRID, clean[0], SPOT_START)[0], 1e-7)
    assert np.isnan(host(fit.params)[[3, 4, 6]]).all()
    assert np.isnan(host(fit.stderr)[1:, 1]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_noise_alone_is_at_a_minimum_or_not_ok(rng):
    y = 10 + rng.normal(size=(700, 49))
    fit = gl.curve_fit(spot, GRID, y, SPOT_START)
    assert np.quantile(fit.iterations, 0.9) < 500
    for member in np.flatnonzero(fit.status == gl.Status.OK)[:30]:
        moved = by_scipy(spot, GRID, y[member], fit.params[member])[0] - fit.params[member]
        assert (abs(moved) < 1e-5 * fit.stderr[member]).all()


def test_parameters_that_only_count_together(on_each_route, rng):
    y = 2 * T + 1 + rng.normal(size=24)
    with pytest.warns(gl.RankWarning):
        fit = gl.curve_fit(lambda x, a, b, c: a * b * x + c, on_each_route(T), on_each_route(y), [1, 3, 0])
    peer = gl.ols(T, y)
    assert_close(fit.stderr, [np.nan, np.nan, peer.intercept_stderr], 1e-6)
    assert_close(host(fit.params)[:2].prod(), peer.coef[0], 1e-7)


def test_steps_that_run_out_leave_the_last(on, rng):
    y = decays(rng)[1]
    with pytest.warns(gl.ConvergenceWarning, match="11 of 11 fits had not converged after 2 steps"):
        fit = gl.curve_fit(decay, on(T), on(y), [1, 1, 1], max_iter=2)
    assert_equal(fit.iterations, 2)
    assert np.isnan(host(fit.stderr)).all()
    assert_close(fit.residual_ss, ((y - host(fit.predict(on(T)))) ** 2).sum(axis=1))


def test_as_many_points_as_parameters(on):
    t, y = on(T[:3]), on(decay(T[:3], 2, 1, 0.5))
    with pytest.warns(gl.UndefinedWarning, match="too few points"):
        assert_close(gl.curve_fit(decay, t, y, [1, 2, 1]).params, [2, 1, 0.5], 1e-9)
    assert np.isfinite(host(gl.curve_fit(decay, t, y, [1, 2, 1], dispersion=1).stderr)).all()


def test_a_known_dispersion_gives_no_robust_errors_with_too_few_inliers():
    t = np.linspace(0, 8, 200)
    y = decay(t, 50, 1, 5) + np.random.default_rng(0).normal(size=t.size)
    options = {"loss": "huber", "dispersion": 1}
    assert np.isfinite(host(gl.curve_fit(decay, t, y, [40, 1, 4], loss_scale=1.5, **options).stderr)).all()
    with pytest.warns(match="loss_scale"):
        fit = gl.curve_fit(decay, t, y, [40, 1, 4], loss_scale=0.03, **options)
    assert np.isnan(host(fit.stderr)).all()
