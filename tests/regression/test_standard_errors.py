"""The accuracy of standard errors, against rational arithmetic, and what a perfect fit makes significant."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._kernels import careful
from gpulinalg._summaries import cholesky_qr2

from ..support import assert_close, exact_inverse, host, rational, with_condition

ROBUST = [{"cov_type": "HC0"}, {"cov_type": "HC3"}, {"cov_type": "HAC", "maxlags": 20}]


def exact_errors(x, y, cov_type="nonrobust", maxlags=0, root_weights=1):
    """With the intercept's last. The residuals, leverages and influences are exact, and their sums cancel little."""
    a, b = rational(np.c_[x, np.ones(len(x))]), rational(y)
    a, b = (a.T * root_weights).T, b * root_weights
    inverse = exact_inverse(a.T @ a)
    influence = a @ inverse
    residual = b - a @ (b @ influence)
    if cov_type == "nonrobust":
        return np.sqrt((np.diagonal(inverse) * (residual @ residual) / (len(a) - len(a.T))).astype(float))
    if cov_type == "HC3":
        residual = residual / (Fraction(1) - (influence * a).sum(1))
    scores = influence.astype(float) * residual.astype(float)[:, None]
    lags = np.abs(np.subtract.outer(*[np.arange(len(a))] * 2))
    return np.sqrt(np.einsum("ij,ij->j", scores, np.maximum(1 - lags / (maxlags + 1), 0) @ scores))


def errors_of(fit):
    return np.concatenate([host(fit.stderr), host(fit.intercept_stderr)[..., None]], axis=-1)


@pytest.mark.parametrize("options", [{}, *ROBUST], ids=str)
@pytest.mark.parametrize("condition", [30, 3e3, 3e5])
def test_seven_digits_in_batches_groups_and_windows(on, rng, condition, options):
    x, y = with_condition(rng, 60, 3, condition), rng.normal(size=60)
    expected, stacked = exact_errors(x, y, **options), (on(np.tile(x, (9, 1))), on(np.tile(y, 9)))
    assert_close(errors_of(gl.ols(on(np.stack([x] * 9)), on(y[None]), **options))[4], expected, 1e-7)
    assert_close(errors_of(gl.grouped_ols(*stacked, np.arange(540) // 60, **options))[4], expected, 1e-7)
    assert_close(
        errors_of(gl.rolling_ols(on(np.r_[x[::2], x]), on(np.r_[y[::2], y]), 60, **options))[-1], expected, 1e-7
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, *ROBUST, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("condition", [1e5, 1e6])
def test_a_tall_problem_gets_them_from_cholesky_twice(on, rng, monkeypatch, condition, options, weighted):
    monkeypatch.setattr(careful, "_MOST_WORK", 0)  # which on a GPU takes problems as small as this
    x = with_condition(rng, 3000, 5, condition) + 1e-2
    y = x @ rng.normal(size=(5, 2)) + [1, 1e-4] * rng.normal(size=(3000, 2))
    weights = rng.uniform(0, 2, 3000) * (rng.random(3000) < 0.9) if weighted else np.ones(3000)
    fit = gl.ols(on(x), on(y), weights=on(weights) if weighted else None, **options)
    exact = gl.ols(x, y, weights=weights, solver="precise", device="cpu", **options)
    assert fit.solver == "cholesky"
    assert_close(errors_of(fit), errors_of(exact), 1e-8)
    assert_close(fit.coef, exact.coef, 1e-14 * condition * 100)
    assert_close(fit.residual_ss, exact.residual_ss, 1e-10)


@pytest.mark.parametrize("options", ROBUST, ids=str)
@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-4), ("f8", 1e-7)])
@pytest.mark.parametrize("row", [0, 77])
def test_one_outlier(on, rng, row, dtype, rtol, options):
    x = with_condition(rng, 150, 3, 300)
    x[row] *= 2e4
    x, y = x.astype(dtype), (x @ [1, 2, 3] + rng.normal(size=150)).astype(dtype)
    assert_close(
        errors_of(gl.ols(on(np.stack([x] * 9)), on(y[None]), **options))[0], exact_errors(x, y, **options), rtol
    )


@pytest.mark.parametrize("options", ROBUST, ids=str)
@pytest.mark.parametrize("size", [1e4, 1e6, 1e9])
def test_outliers_that_the_fit_passes_through(on, rng, size, options):
    x = rng.normal(size=(40, 3))
    x[7, 0], x[30, 2] = size, -size / 7
    y = x @ [1, 2, 3] + rng.normal(size=40)
    expected, goal = exact_errors(x, y, **options), max(1e-7, 1e-15 * size)
    assert_close(errors_of(gl.ols(on(x), on(y), **options)), expected, goal)
    assert_close(errors_of(gl.ols(on(np.stack([x[::-1], x] * 5)), on(y[None]), **options))[3], expected, goal)
    assert_close(errors_of(gl.rolling_ols(on(np.r_[x, x]), on(np.r_[y, y]), 40, **options))[-1], expected, goal)
    assert_close(errors_of(gl.ols(da.from_array(x, (15, 3)), y, device="cpu", **options)), expected, goal)


@pytest.mark.filterwarnings("ignore::gpulinalg.UndefinedWarning")
def test_a_leverage_of_exactly_one_leaves_no_hc3_errors(on, rng):
    x, y = np.c_[rng.normal(size=30), np.arange(30) == 4], rng.normal(size=30)
    assert np.isnan(errors_of(gl.ols(on(x), on(y), cov_type="HC3"))).all()
    assert_close(errors_of(gl.ols(on(x), on(y), cov_type="HC0")), exact_errors(x, y, "HC0"), 1e-9)


def test_one_outlier_in_tall_float32_data(on, rng):
    x = rng.normal(size=(20_000, 3))
    x[0, 0] = 99_999
    x, y = x.astype("f4"), (x @ [1, 2, 3] + 1000 * rng.normal(size=len(x))).astype("f4")
    expected = gl.ols(x.astype(float), y.astype(float), cov_type="HC3", solver="precise", device="cpu")
    assert_close(gl.ols(on(x), on(y), cov_type="HC3").stderr, expected.stderr, 1e-4)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "precise"])
@pytest.mark.parametrize("options", [{}, *ROBUST], ids=str)
def test_they_do_not_depend_on_an_offset(on, rng, options, solver):
    """One clock against another in Unix seconds, with a microsecond of jitter and an idle column."""
    clock = 1.7e9 + np.arange(4000.0) + rng.random(4000)
    x, y = np.c_[clock, rng.normal(size=4000)], clock + 1e-6 * rng.normal(size=4000)
    expected = gl.ols(x - [1.7e9, 0], y - 1.7e9, solver="precise", device="cpu", **options).stderr
    assert_close(gl.ols(on(x), on(y), solver=solver, **options).stderr, expected, 1e-6)


@pytest.mark.parametrize("members", [1, 9])
@pytest.mark.parametrize("options", ROBUST, ids=str)
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "weight"), [(1e-80, 1e80, 1), (1e80, 1e-80, 1), (1e-120, 1, 1e200), (1e200, 1e200, 1)]
)
def test_they_follow_the_units(on, rng, x_unit, y_unit, weight, options, members):
    x, y = rng.normal(size=(members, 3600 // members, 3)), rng.normal(size=(members, 3600 // members))
    expected = errors_of(gl.ols(x, y, device="cpu", **options)) * y_unit / [x_unit, x_unit, x_unit, 1]
    fit = gl.ols(on(x * x_unit), on(y * y_unit), weights=on(np.full(y.shape[1], weight * 1.0)), **options)
    assert_close(errors_of(fit), expected, 1e-9)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"cov_type": "HAC", "maxlags": 3}], ids=str)
@pytest.mark.parametrize("power", [17, 19, 25, 30, 60])
def test_beside_rows_that_serve_as_constraints(on, rng, power, options):
    """Robust errors are right, or NaN once the heavy rows' residuals are lost."""
    x, y, root = (rng.normal(size=(40, 3)) + 100).astype("f4"), rng.normal(size=40), np.ones(40, object)
    root[[5, 9]] = 2**power
    fit = gl.ols(on(x), on(y), weights=on((root**2).astype(float)), **options)
    assert_close(
        errors_of(fit), np.nan if options and power > 25 else exact_errors(x, y, root_weights=root, **options), 1e-7
    )


@pytest.mark.parametrize("maxlags", [3, 40, 148, 149, 150, 10**9, 10**30])
def test_any_number_of_lags(on, rng, monkeypatch, maxlags):
    monkeypatch.setattr("gpulinalg._backend.namespaces._CPU_BLOCK_ENTRIES", 200)
    x, y = rng.normal(size=(150, 2)), rng.normal(size=(150, 2))
    fit = gl.ols(on(x), on(y), cov_type="HAC", maxlags=maxlags)
    # Scores sum to zero, so once every row is within reach the variance falls as 1 / (maxlags + 1).
    within = min(maxlags, 150)
    expected = [exact_errors(x, column, "HAC", within) * ((within + 1) / (maxlags + 1)) ** 0.5 for column in y.T]
    assert_close(errors_of(fit), expected, 1e-7, 1e-8 * (maxlags > 1000))


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"solver": "qr"}, {"solver": "cholesky"}], ids=str)
@pytest.mark.parametrize(("x_dtype", "y_dtype"), [("f8", "f8"), ("f4", "f4"), ("f4", "f8"), ("f8", "f4"), ("f2", "f2")])
@pytest.mark.parametrize("offset", [0, 50])
def test_a_perfect_fit_makes_only_real_terms_significant(on, rng, offset, x_dtype, y_dtype, options):
    x = rng.normal(size=(40, 30, 3)) + offset
    x[..., 2] = x[..., 0] > offset  # whose rounding need not be independent of y's
    y = (x[..., 0] - x[..., 1]) / 3
    fit = gl.ols(on(x.astype(x_dtype)), on(y.astype(y_dtype)), **options)
    assert (host(fit.pvalues)[:, 2] > 0.05).all()
    assert (abs(host(fit.intercept)) <= 2 * host(fit.intercept_stderr)).all()
    assert (host(fit.pvalues)[:, :2] < 1e-6).all()


def test_nor_does_it_in_long_fits_groups_or_windows(rng):
    x = np.c_[rng.normal(size=(200_000, 2)).round(1), np.arange(200_000) % 7 < 2]
    y = x[:, 0] / 3 + 0.7 * x[:, 1] + 0.1 * np.pi
    for solver in ("auto", "qr", "svd"):
        assert gl.ols(x, y, solver=solver).pvalues[2] > 0.05
    assert (gl.grouped_ols(x, y, np.arange(len(y)) // 500).pvalues[:, 2] > 0.05).all()
    assert (gl.rolling_ols(x[:9000], y[:9000], 3000).pvalues[2999:, 2] > 0.05).all()


@pytest.mark.parametrize("unseen", [1, 1e6], ids=["like the sample", "with rows that it misses"])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_long_problem_that_a_sample_whitens(rng, monkeypatch, intercept, unseen):
    monkeypatch.setattr(cholesky_qr2, "_LEAST_SAMPLED_WORK", 0)
    x = with_condition(rng, 20_000, 5, 1e5) * 100 + 3 * intercept
    x[1] *= unseen
    y = x @ rng.normal(size=5) + 1e-3 * rng.normal(size=len(x))
    fit, exact = (gl.ols(x, y, fit_intercept=intercept, solver=solver) for solver in ("auto", "precise"))
    by_qr = gl.ols(x, y, fit_intercept=intercept, solver="qr")
    for name in "coef", "intercept":
        error, of_qr = (np.linalg.norm(getattr(each, name) - getattr(exact, name)) for each in (fit, by_qr))
        assert error <= max(10 * of_qr, 1e-11 * np.linalg.norm(exact.coef))
    assert_close(fit.stderr, exact.stderr, 1e-7)
    assert fit.nobs == len(x)
