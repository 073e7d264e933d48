"""`glm` against statsmodels, scikit-learn and exact arithmetic."""

import mpmath
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import gpulinalg as gl
from gpulinalg._kernels.glm import special
from gpulinalg._kernels.glm.families import FAMILIES, negative_binomial

from ..support import assert_close, assert_equal, host
from .data import assert_agrees, by_statsmodels, ignoring_statuses, planted, terms

NAMES = "binomial", "poisson", "negative_binomial", "gamma", "gaussian"
MODELS = [(family, link) for family in NAMES for link in FAMILIES[family].links]


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_each_family_and_link(on, rng, family, link):
    x, y = planted(rng, family, 500, batch=(3,))
    weights, offset = rng.integers(0, 4, y.shape) * 1.0, rng.uniform(0, 0.02, y.shape)
    fit = gl.glm(on(x), on(y), family, link=link, weights=on(weights), offset=on(offset))
    for i, used in enumerate(weights > 0):
        alpha = None if fit.overdispersion is None else host(fit.overdispersion)[i]
        model = {"var_weights": weights[i, used], "offset": offset[i, used]}
        expected = by_statsmodels(x[i, used], y[i, used], family, link, alpha, model=model)
        assert_agrees(fit, expected, i)
        assert_close(host(fit.aic)[i], expected.aic + 2 * (alpha is not None), 1e-9)
        assert_close(host(fit.dispersion)[i], expected.scale, 1e-8)
        assert_close(host(fit.predict(on(x), offset=on(offset)))[i, used], expected.mu, 1e-7)


REAL = {
    "spector": ("binomial", "probit"),
    "star98": ("binomial", "logit"),
    "cpunish": ("poisson", "log"),
    "randhie": ("poisson", "log"),
    "scotland": ("gamma", "inverse"),
    "longley": ("gaussian", "identity"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_data(on_each_route, name):
    data, (family, link), on = getattr(sm.datasets, name).load(), REAL[name], on_each_route
    x, given = np.asarray(data.exog, float)[:2500], np.asarray(data.endog, float)[:2500]
    trials = given.sum(axis=1) if given.ndim == 2 else np.ones(len(x))
    y = given[:, 0] / trials if given.ndim == 2 else given
    assert_agrees(gl.glm(on(x), on(y), family, link=link, weights=on(trials)), by_statsmodels(x, given, family, link))


@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("poisson", "identity"), ("gamma", "identity")]
)
@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HAC", "cluster", "two keys"])
def test_robust_errors(on, rng, family, link, cov_type):
    x, y = planted(rng, family, 300)
    keys = np.c_[rng.integers(0, 30, 300), rng.integers(0, 40, 300)]
    ours, theirs = {
        "HAC": ({"maxlags": 3}, {"maxlags": 3}),
        "cluster": ({"clusters": keys[:, 0]}, {"groups": keys[:, 0]}),
        "two keys": ({"clusters": list(keys.T)}, {"groups": keys}),
    }.get(cov_type, ({}, {}))
    name = "cluster" if cov_type == "two keys" else cov_type
    fit = gl.glm(on(x), on(y), family, link=link, cov_type=name, **ours)
    expected = by_statsmodels(x, y, family, link, cov_type=name, cov_kwds=theirs).cov_params()
    expected = expected * (300 / 296 if cov_type == "HC1" else 1)  # which statsmodels leaves out
    rtol = 0.02 if cov_type == "two keys" else 1e-6  # for which it has a factor for each key, and `ols` has the least's
    assert_close(terms(fit, "stderr"), np.sqrt(expected.diagonal()), rtol)
    assert_close(fit.cov_params(intercept=True), expected, rtol, rtol * expected.diagonal().min())


@pytest.mark.parametrize("power", [1, 2])
def test_errors_that_allow_for_leverage(on, rng, power):
    x, y = planted(rng, "poisson", 30)
    plain, design = by_statsmodels(x, y, "poisson"), np.c_[np.ones(30), x]
    bread = plain.cov_params()
    scores = design * ((y - plain.mu) / (1 - plain.mu * np.vecdot(design @ bread, design)) ** (power / 2))[:, None]
    fit = gl.glm(on(x), on(y), "poisson", cov_type=f"HC{power + 1}")
    assert_close(fit.cov_params(intercept=True), bread @ scores.T @ scores @ bread, 1e-6)


@pytest.mark.parametrize(("family", "dispersion"), [("poisson", "pearson"), ("binomial", "pearson"), ("gamma", 0.3)])
def test_dispersion(on, either_way, rng, family, dispersion):
    x, y = planted(rng, family)
    expected = by_statsmodels(x, y, family, scale="X2" if dispersion == "pearson" else dispersion)
    assert_agrees(gl.glm(on(x), on(y), family, dispersion=dispersion), expected)


def test_a_saturated_table_has_errors(on):
    fit = gl.glm(on(np.array([0.0, 1.0])), on(np.array([0.25, 0.6])), "binomial", weights=on(np.array([20.0, 30.0])))
    assert_close(fit.coef, [np.log(18 * 15 / (12 * 5))], 1e-8)
    assert_close(fit.stderr, [np.sqrt(1 / 5 + 1 / 15 + 1 / 18 + 1 / 12)], 1e-8)
    assert_close(fit.cov_params(), host(fit.stderr)[None] ** 2)
    assert_close(fit.t_test([1]).pvalues, 2 * scipy.stats.norm.sf(host(fit.tvalues)[0]))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_no_intercept_and_no_columns(on, either_way, rng, cov_type):
    x, y = planted(rng, "poisson")
    fit = gl.glm(on(x), on(y), "poisson", fit_intercept=False, cov_type=cov_type)
    assert_agrees(fit, expected := by_statsmodels(x, y, "poisson", intercept=False, cov_type=cov_type))
    assert_close(fit.cov_params(), expected.cov_params(), 1e-6)
    fit = gl.glm(on(x[:, :0]), on(y), "poisson", cov_type=cov_type)
    assert_agrees(fit, by_statsmodels(x[:, :0], y, "poisson", cov_type=cov_type))
    assert_close(fit.intercept, np.log(y.mean()), 1e-9)


@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
def test_offsets_and_units_cost_no_digits(on, either_way, rng, family):
    x, y = planted(rng, family)
    x, units = np.round(x * 1024), 2.0 ** np.array([0, -60, 40])
    plain, moved = gl.glm(x, y, family), gl.glm(on((x + np.array([1.7e12, -4e9, 0])) * units), on(y), family)
    assert_equal(moved.status, 0)
    for name in "coef", "stderr":
        assert_close(host(getattr(moved, name)) * units, getattr(plain, name), 1e-9)
    assert_close(moved.llf, plain.llf, 1e-12)


@pytest.mark.parametrize("gap", [1e-5, 1e-9])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_columns_that_nearly_repeat(on, rng, gap, link):
    x, y = planted(rng, "binomial")
    x, gap = np.round(x * 1024) / 1024, 2.0 ** np.round(np.log2(gap))
    plain, mixing = gl.glm(x, y, "binomial", link=link), np.array([[1, 1, 0], [0, gap, 0], [0, 0, 1]])
    fit = gl.glm(on(x @ mixing), on(y), "binomial", link=link)
    assert_equal(fit.status, 0)
    assert_close(mixing @ host(fit.coef), plain.coef, 1e-6, 1e-14 / gap)
    assert_close(host(fit.stderr)[1:] * [gap, 1], plain.stderr[1:], 1e-6)


def test_dependent_columns(on, rng):
    x, y = planted(rng, "poisson")
    expected = by_statsmodels(x, y, "poisson")
    with pytest.warns(gl.RankWarning, match="1 of 1 problems are rank-deficient"):
        fit = gl.glm(on(np.c_[x, 2 * x[:, 0]]), on(y), "poisson")
    assert (int(fit.status), int(fit.rank), int(fit.df_resid)) == (gl.Status.RANK_DEFICIENT, 3, 116)
    assert_close(fit.coef, np.r_[expected.params[1] / 5, expected.params[2:], expected.params[1] * 2 / 5], 1e-7)
    assert_close(fit.stderr, [np.nan, *expected.bse[2:], np.nan], 1e-7)
    assert_close(fit.aic, expected.aic)
    assert_close(fit.t_test([1, 0, 0, 2]).stderr, expected.bse[1], 1e-7)


@pytest.mark.parametrize("call", [gl.rlm, lambda x, y: gl.glm(x, y, "gaussian")], ids=["rlm", "glm"])
def test_a_copied_column_costs_no_digits_beside_a_row_of_placeholders(on, rng, call):
    x, y = rng.normal(size=(200, 4)), rng.normal(size=200)
    x[0] = 1e10 - 1
    expected = call(x, y).coef
    with pytest.warns(gl.RankWarning):
        fit = call(on(np.c_[x, x[:, 0]]), on(y))
    assert_close(fit.coef, np.r_[expected[0] / 2, expected[1:], expected[0] / 2], 1e-7)


@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("poisson", "log")])
def test_a_placeholder_that_agrees_with_the_fit_changes_nothing(on, either_way, rng, family, link):
    x, y = planted(rng, family)
    plain = gl.glm(x, y, family, link=link)
    far = np.r_[-9999999999 * np.sign(plain.coef[0]), 0, 0]
    fit = gl.glm(on(np.r_[x, [far]]), on(np.r_[y, 0]), family, link=link)
    assert_equal(fit.status, 0)
    for name in "coef", "stderr", "llf":
        assert_close(getattr(fit, name), getattr(plain, name), 1e-7)


def test_a_row_far_on_the_wrong_side_keeps_its_pull(on_each_route, rng):
    x = np.r_[rng.normal(size=9000), 50.0]
    y = np.r_[x[:-1] * 9 > rng.normal(size=9000), 0.0]
    fit, sign = gl.glm(on_each_route(x), on_each_route(y), "binomial", link="probit"), 2 * y - 1
    eta = sign * (host(fit.intercept) + x * host(fit.coef))
    scores = sign * np.exp(scipy.stats.norm.logpdf(eta) - scipy.stats.norm.logcdf(eta))
    assert eta[-1] < -40
    assert_close([scores.sum(), scores @ x], 0, atol=1e-6)
    assert_close(fit.llf, scipy.stats.norm.logcdf(eta).sum())


@pytest.mark.parametrize("shape", [(120, 3), (30, 80)])
def test_ridge(on, rng, shape):
    x, y = planted(rng, "binomial", *shape)
    fit = gl.glm(on(x), on(y), "binomial", alpha=0.25)
    expected = LogisticRegression(C=4, solver="newton-cholesky", tol=1e-14).fit(x, y)
    assert_close(terms(fit), np.r_[expected.intercept_, expected.coef_[0]], 1e-7, 1e-9)
    assert np.isnan([*host(fit.stderr), host(fit.aic)]).all()
    noisy = rng.normal(size=len(x))
    assert_close(gl.glm(on(x), on(noisy), "gaussian", alpha=2).coef, gl.ols(x, noisy, alpha=2).coef, 1e-8)


def test_a_penalty_for_each_target(on, either_way, rng):
    x, y = planted(rng, "poisson")
    fit = gl.glm(on(x), on(np.c_[y, y, y]), "poisson", alpha=[3.0, 0.0, 50.0])
    assert_agrees(fit, by_statsmodels(x, y, "poisson"), 1)
    for i, alpha in (0, 3.0), (2, 50.0):
        expected = PoissonRegressor(alpha=alpha / len(x), solver="newton-cholesky", tol=1e-14).fit(x, y)
        assert_close(host(fit.coef)[i], expected.coef_, 1e-7)
    assert_close(np.isnan(host(fit.t_test([1, 0, 0]).stderr)), [True, False, True])


def test_an_estimated_overdispersion_is_that_of_the_joint_maximum(on, either_way, rng):
    x, y = planted(rng, "negative_binomial")
    offset = rng.normal(size=len(y)) / 3
    fit = gl.glm(on(x), on(y), "negative_binomial", offset=on(offset))
    model = sm.NegativeBinomial(y, sm.add_constant(x), offset=offset)
    expected = model.fit(model.fit(disp=0, maxiter=500).params, method="newton", tol=1e-13, disp=0)
    assert_close(np.r_[terms(fit), host(fit.overdispersion)], expected.params, 1e-7)
    assert_close([host(fit.llf), host(fit.aic)], [expected.llf, expected.aic], 1e-11)


@ignoring_statuses
def test_no_overdispersion_on_a_grid_is_likelier_than_each_genes(on_each_route, rng):
    x, offset, alphas = (
        np.c_[np.arange(14) % 2, rng.normal(size=14)],
        rng.normal(size=14) / 3,
        10 ** rng.uniform(-4, 1, 60),
    )
    means = np.exp(x @ rng.normal(size=(2, 60)) * 1.5 + rng.uniform(0, 8, 60) + offset[:, None])
    y = rng.poisson(means * rng.gamma(1 / alphas, alphas, means.shape))
    fit = gl.glm(on_each_route(x), on_each_route(y), "negative_binomial", offset=on_each_route(offset))
    grid, is_ok = np.r_[0, np.geomspace(1e-6, 100, 30)][:, None], host(fit.status) == 0
    fixed = gl.glm(x[None], y[None][[0] * len(grid)], "negative_binomial", offset=offset, overdispersion=grid)
    assert is_ok.sum() > 55
    assert (host(fit.llf) >= fixed.llf - 1e-8)[:, is_ok].all()
    is_poisson, poisson = host(fit.overdispersion) == 0, gl.glm(x, y, "poisson", offset=offset)
    assert is_poisson.sum() > 5
    for name in "coef", "stderr", "llf":
        assert_close(host(getattr(fit, name))[is_poisson], getattr(poisson, name)[is_poisson], 1e-7, 1e-9)


@pytest.mark.parametrize("alpha", [0.0, 1e-14, 1e-7, 1e-3, 0.09, 0.11, 4.0, 500.0])
def test_the_likelihood_and_its_slope_keep_their_digits_at_any_overdispersion(alpha):
    def likelihood(y, mean, alpha):
        of_gammas = mpmath.loggamma(y + 1 / alpha) - mpmath.loggamma(1 / alpha) - mpmath.loggamma(y + 1)
        return of_gammas + y * mpmath.log(alpha * mean) - (y + 1 / alpha) * mpmath.log1p(alpha * mean)

    for y, mean in (0, 0.3), (1, 20.0), (7, 6.5), (100_000, 99_000.0):
        with mpmath.workdps(120), np.errstate(all="ignore"):
            at, step = mpmath.mpf(alpha or 1e-40), mpmath.mpf(1e-45)
            slope = (likelihood(y, mean, at + step) - likelihood(y, mean, at)) / step
            assert_close(negative_binomial.terms_by_alpha(*np.array([y, mean, alpha]))[0], float(slope), 1e-10)
            fit = gl.glm(
                [[0.0]],
                [y],
                "negative_binomial",
                offset=[np.log(mean)],
                overdispersion=alpha,
                fit_intercept=False,
                alpha=1,
            )
            assert_close(fit.llf, float(likelihood(y, mean, at)), 1e-9)


def test_the_normal_tail():
    z = np.r_[0, np.geomspace(1e-3, 1e8, 200)]
    assert_close(special.mills_ratio(z), scipy.special.erfcx(z / 2**0.5) * (np.pi / 2) ** 0.5, 2e-14)


@pytest.mark.parametrize("is_separated", [False, True])
def test_firth(on, either_way, rng, is_separated):
    x, y = planted(rng, "binomial", 25)
    y, design, trials = (
        (x[:, 0] > 0.5) * 1.0 if is_separated else y,
        np.c_[np.ones(25), x],
        rng.integers(1, 3, 25) * 1.0,
    )

    def information(params):
        mean = scipy.special.expit(design @ params)
        return design.T * (trials * mean * (1 - mean)) @ design

    def cost(params):
        eta = design @ params
        return trials @ (np.logaddexp(0, eta) - y * eta) - np.linalg.slogdet(information(params))[1] / 2

    fit = gl.glm(on(x), on(y), "binomial", weights=on(trials), firth=True)
    expected = scipy.optimize.minimize(cost, np.zeros(4), jac="3-point", tol=1e-9).x
    assert_equal(fit.status, 0)
    assert_close(terms(fit), expected, 1e-5, 1e-6)
    assert_close(fit.cov_params(intercept=True), np.linalg.inv(information(terms(fit))), 1e-7)


@ignoring_statuses
def test_firth_adds_a_half_to_each_cell_of_a_table_whatever_repeats_its_column(on):
    x, y, trials = np.array([[0.0, 0.0], [1.0, 1.0]]), on(np.array([0.0, 0.7])), on(np.array([8.0, 10.0]))
    for columns in x[:, :1], x:
        fit = gl.glm(on(columns), y, "binomial", weights=trials, firth=True)
        assert_close(host(fit.coef).sum(), np.log(7.5 * 8.5 / (3.5 * 0.5)), 1e-7)


def test_a_mean_at_the_edge_of_its_family_fails(on):
    x, y = np.arange(8.0), np.array([0, 0, 0, 0, 1, 5, 9, 14.0])
    with pytest.warns(gl.ConvergenceWarning, match="1 of 1 fits did not converge.*edge of the family's range"):
        fit = gl.glm(on(x), on(y), "poisson", link="identity")
    assert host(fit.status) == gl.Status.FAILED
    assert np.isnan([*host(fit.coef), host(fit.llf)]).all()


@pytest.mark.parametrize(("family", "link"), [("gamma", "inverse"), ("gamma", "identity"), ("poisson", "identity")])
def test_a_constant_column_serves_as_an_intercept(on, rng, family, link):
    x = rng.normal(size=(80, 2))
    y = np.ceil(rng.gamma(4, 4 * np.exp(x[:, :1] / 2), (80, 12)))
    fit = gl.glm(on(np.c_[np.ones(80), x]), on(y), family, link=link, fit_intercept=False)
    assert_equal(fit.status, 0)
    assert_close(fit.coef, terms(gl.glm(x, y, family, link=link)), 1e-6, 1e-9)


@ignoring_statuses
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_rounding_is_never_significant(on, rng, family, cov_type):
    x = np.c_[rng.normal(size=40), np.arange(40) % 2]
    y = np.arange(3.0, 15) + np.outer(x[:, 1], np.arange(12) % 2)
    fit = gl.glm(on(x), on(y), family, link="log", cov_type=cov_type)
    assert (host(fit.pvalues)[:, 0] > 0.3).all()
    assert (host(fit.t_test([2, 0]).pvalues) > 0.3).all()


def test_a_mean_that_decays_to_nothing_leaves_its_rows_in_the_dispersion(on, rng):
    t = np.arange(1000.0)
    y = 10 * np.exp(-t / 2) + rng.normal(0, 0.1, 1000)
    fit = gl.glm(on(t), on(y), "gaussian", link="log")
    assert_close(fit.dispersion, (host(fit.residuals(on(t), on(y))) ** 2).sum() / 998, 1e-9)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_deviance_of_huge_counts(on, either_way, family):
    counts, trials = 2.0**48 + 2.0**24 * np.array([1, -1, 2, -2]), 2.0**49
    y, weights = (counts / trials, np.full(4, trials)) if family == "binomial" else (counts, np.ones(4))
    fit = gl.glm(on(np.ones((4, 0))), on(y), family, weights=on(weights))
    assert_close(fit.deviance, 20 if family == "binomial" else 10, 1e-7)
