"""Fits whose estimate does not exist, against a linear programme."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special

import gpulinalg as gl
from gpulinalg._glm import ladder

from ..hard.data import draw
from ..support import assert_close, assert_equal, host
from .data import ignoring_statuses, is_separated, planted

DESIGNS = {
    "normal": lambda rng, members: rng.normal(size=(members, 12, 3)),
    "ties": lambda rng, members: rng.integers(-1, 2, (members, 15, 3)) * 1.0,
    "dummies": lambda rng, members: (rng.random((members, 25, 3)) < 0.25) * 1.0,
    "heavy tails": lambda rng, members: rng.standard_cauchy((members, 20, 3)),
}


def drawn(rng, design, family, members):
    x = DESIGNS[design](rng, members)
    eta = 1.5 * (x @ rng.normal(size=(members, 3, 1)))[..., 0]
    y = eta > rng.logistic(size=eta.shape) if family == "binomial" else rng.poisson(np.exp(np.minimum(eta - 2, 4)))
    sides = (y == 1) * float(family == "binomial") - (y == 0)
    return x, y * 1.0, np.array(list(map(is_separated, x, sides)))


@ignoring_statuses
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("binomial", "logit"),
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("poisson", "log"),
        ("negative_binomial", "log"),
    ],
)
def test_separation_is_what_a_linear_programme_finds(on_each_route, rng, design, family, link):
    x, y, expected = drawn(rng, design, family, 24)
    status = host(gl.glm(on_each_route(x), on_each_route(y), family, link=link).status)
    assert_equal(status == gl.Status.SEPARATED, expected)
    assert (status[~expected] <= gl.Status.RANK_DEFICIENT).all()


@ignoring_statuses
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_barrier_decides_where_the_steps_have_not(on_each_route, rng, monkeypatch, design, family):
    monkeypatch.setattr(ladder, "_whole", lambda *_: None)
    monkeypatch.setattr(ladder, "_briefly", lambda *_: None)
    monkeypatch.setattr(ladder, "_MOST_STEPS", 0.0)
    x, y, expected = drawn(rng, design, family, 16)
    with pytest.warns(gl.ConvergenceWarning):
        status = host(gl.glm(on_each_route(x * [1, 1e-6, 1e6]), on_each_route(y), family).status)
    assert_equal(status == gl.Status.SEPARATED, expected)


@pytest.mark.parametrize("overlap", [1e-2, 1e-9])
def test_the_least_overlap_gives_an_estimate(on, overlap):
    x, y = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 3]), np.arange(8) // 4 * 1.0
    fit = gl.glm(on(x), on(y), "binomial")
    residuals = y - host(fit.predict(on(x)))
    assert host(fit.status) == gl.Status.OK
    assert abs(residuals @ x) < 1e-5 * overlap


def test_a_separated_fit_spoils_no_other(on, either_way, rng):
    x, y = planted(rng, "binomial", 60, batch=(6,))
    y[1], y[4] = x[1, :, 0] > 0.5, 1
    with pytest.warns(gl.SeparationWarning, match="2 of 6 fits have no finite estimate.*firth=True"):
        fit = gl.glm(on(x), on(y), "binomial", cov_type="HC0")
    alone = gl.glm(x[[0, 2, 3, 5]], y[[0, 2, 3, 5]], "binomial", cov_type="HC0")
    assert_equal(fit.status, [0, 4, 0, 0, 4, 0])
    assert_equal(fit.nobs, 60)
    for name in "coef", "intercept", "stderr", "pvalues", "deviance", "llf", "rsquared":
        assert np.isnan(host(getattr(fit, name))[[1, 4]]).all()
        assert_close(host(getattr(fit, name))[[0, 2, 3, 5]], getattr(alone, name), 1e-7)
    assert np.isnan(host(fit.t_test([1, 0, 0]).stderr)[[1, 4]]).all()
    assert "SEPARATED 2" in fit.summary()


@pytest.mark.parametrize("holder", [np.asarray, scipy.sparse.csr_array])
def test_a_level_of_only_zeros_among_many_is_named(rng, holder):
    levels = rng.integers(0, 80, 8000)
    x, y = np.eye(80)[levels, 1:], rng.poisson(2, 8000) * (levels != 31)
    with pytest.warns(gl.SeparationWarning, match=r"only zero counts \(X's column 30 is involved\)"):
        assert gl.glm(holder(x), y, "poisson").status == gl.Status.SEPARATED
    assert gl.glm(holder(x), y, "poisson", alpha=0.1).status == gl.Status.OK


def test_a_column_is_named_by_its_label(rng):
    x = pd.DataFrame({"age": rng.normal(size=50), "rare": np.arange(50) < 4})
    with pytest.warns(gl.SeparationWarning, match="column 'rare' is involved"):
        gl.glm(x, (rng.random(50) < 0.5) | x.rare, "binomial")


def test_a_penalty_leaves_only_the_intercept_to_separate(on):
    x, y = np.arange(4.0)[:, None], np.array([[0, 0, 1, 1], [0, 0, 0, 0.0]]).T
    with pytest.warns(gl.SeparationWarning, match="1 of 2"):
        assert_equal(gl.glm(on(x), on(y), "binomial", alpha=1).status, [0, 4])


@pytest.mark.parametrize("placeholder", [999999999999, 1e20])
@pytest.mark.parametrize("slope", [1, -1])
def test_a_placeholder_does_not_separate(on, either_way, rng, placeholder, slope):
    x = rng.normal(size=(200, 2))
    y = 1.0 * (x @ [slope, 0.5] > rng.logistic(size=200))
    x[0, 0], y[0] = placeholder, 0
    fit, rest = gl.glm(on(x), on(y), "binomial"), gl.glm(x[1:, int(slope > 0) :], y[1:], "binomial")
    assert_equal(fit.status, 0)
    assert_close(host(fit.coef)[1], rest.coef[-1], 1e-7)


@ignoring_statuses
@pytest.mark.parametrize("fill", [1e4, 1e8, 9.97e36])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_copied_column_whose_fill_values_mark_zeros_separates(on, either_way, rng, family, fill):
    x, y = planted(rng, family)
    x = np.c_[x, x[:, 0]]
    x[:4, -1], y[:4] = fill, 0
    assert_equal(gl.glm(on(x), on(y), family).status, gl.Status.SEPARATED)


def test_a_row_of_placeholders_beside_similar_columns_does_not_separate(on, either_way):
    x, _, weights, traits = draw(seed := 22, rows=(40, 120), columns=(2, 8), dtypes=["f8"])
    assert {"correlated", "placeholder_row"} <= set(traits)
    y = np.random.default_rng(seed).random(len(x)) < 0.5
    fit = gl.glm(on(x), on(y * 1.0), "binomial", weights=on(weights))
    assert_equal(fit.status, gl.Status.OK)
    # The scores vanish along every direction that leaves the placeholders' row where it is.
    steps = np.diff(x)
    terms = (weights * (y - scipy.special.expit(host(fit.intercept) + x @ host(fit.coef))))[:, None] * steps
    assert np.all(abs(terms.sum(axis=0)) < 1e-6 * abs(terms).sum(axis=0))
