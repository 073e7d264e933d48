"""A few rows of overwhelming weight among hard data, and other fits that cannot be refined."""

from functools import partial
from itertools import product

import numpy as np
import pytest

import gpulinalg as gl

from ..support import assert_close, host
from . import data, exact, sandwiches, test_inference
from .sandwiches import COV_TYPES

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning", "ignore::gpulinalg.UndefinedWarning")

SEEDS = 296, 392, 450, 524, 548, 579, 810, 831, 1161, 1252, 1486, 1497, 1666, 1835, 2056, 2058, 2101, 4372, 4475, 5106
MILDER_SEEDS = 450, 956, 1130, 1240, 1252, 1255, 1989, 2644, 3071, 3683, 3756


def stiff_weights(span, rng, n):
    kind, digits = rng.integers(3), rng.uniform(*span)
    if not kind:
        return 10 ** rng.uniform(-digits, 0, n)
    return np.where(rng.permutation(n) < rng.integers(1, 8), 10**digits, 1.0) * (kind == 1 or rng.uniform(0.5, 2, n))


@pytest.mark.parametrize(
    ("digits", "seed"),
    [*product([(10, 24)], SEEDS), *product([(6, 13)], MILDER_SEEDS), *product([(14, 34)], [7700, 8204, 9818])],
)
def test_errors_and_tests_are_right_or_nan(monkeypatch, digits, seed):
    """Each of these seeds has a way of its own to lose every digit."""
    monkeypatch.setattr(data, "draw_weights", partial(stiff_weights, digits))
    assert test_inference.is_compared(seed, COV_TYPES[seed % len(COV_TYPES)]) is not None


@pytest.mark.parametrize("seed", [109, 143, 669, 893, 3448, 4036])
def test_errors_and_tests_that_take_leverage_beside_a_placeholder(monkeypatch, seed):
    monkeypatch.setattr(data, "draw_weights", lambda rng, n: rng.uniform(0.5, 2, n))
    monkeypatch.setattr(
        data, "TRAITS", [data._correlated, data._dummy, data._offset, data._units, data._placeholder_row]
    )
    monkeypatch.setattr(data.draw, "__defaults__", (*data.draw.__defaults__[:2], ["f8"]))
    assert test_inference.is_compared(seed, COV_TYPES[seed % len(COV_TYPES)]) is not None


def test_constraints_that_differ_only_in_a_column_with_a_large_offset(on, rng):
    x, y, weights = rng.normal(size=(26, 2)), rng.normal(size=26), np.r_[np.full(3, 1e20), np.ones(23)]
    x[:, 1] = 7e8 + x[:, 0] + 1e-5 * x[:, 1]
    x[2, 1] = x[0, 1] + (x[1, 1] - x[0, 1]) * (x[2, 0] - x[0, 0]) / (x[1, 0] - x[0, 0])
    fit = gl.ols(on(x), on(y), weights=on(weights))
    assert int(fit.status) == gl.Status.OK
    assert_close(fit.coef, exact.rounded(exact.fit(x, y, weights).terms[:2]), 1e-6)


@pytest.mark.parametrize("heavy", [[1e13], [1e13, 2e13]], ids=str)
def test_the_rounding_of_heavy_rows_makes_no_float32_fit_perfect(on, rng, heavy):
    x, weights = rng.normal(size=(40, 2)).astype("f4"), np.r_[heavy, np.ones(40 - len(heavy))]
    x[:, 1] = np.arange(40) > 20
    y = (30 + 0.01 * x[:, 1] + 0.02 * rng.normal(size=40) + 5 * x[:, 0]).astype("f4")
    fit = gl.ols(on(np.stack([x, x])), on(y[None]), weights=on(weights))
    expected = sandwiches.errors(sandwiches.covariance(exact.fit(x, y, weights), "nonrobust"))
    assert_close(host(fit.stderr)[0], expected[:2], 1e-4)


def test_wide_ridge_cannot_share_between_huge_equal_columns(on, rng):
    x, y = rng.normal(size=(8, 13)), rng.normal(size=8)
    for unit, status in (1e3, gl.Status.OK), (1e9, gl.Status.RANK_DEFICIENT):
        x[:, 0] = unit * rng.normal(size=8)
        x[:, 1] = x[:, 0] * 2
        x[:, 2] *= 1e-3
        assert int(gl.ols(on(x), on(y), alpha=1e-3).status) == status


def test_absorbed_columns_that_rounding_would_tell_apart(rng):
    x, keys, y = rng.normal(size=(60, 2)), np.arange(60) % 5, rng.normal(size=60)
    for gap, status in (1e-8, gl.Status.OK), (3e-12, gl.Status.RANK_DEFICIENT):
        assert gl.ols(np.c_[x[:, 0], x[:, 0] + gap * x[:, 1]], y, absorb=keys).status == status


def test_a_batch_of_which_only_some_members_can_be_factored_twice(rng):
    x, y = rng.normal(size=(2, 4200, 3)), rng.normal(size=(2, 4200))
    x[:, :, 1] = x[:, :, 0] + np.array([[1e-5], [1e-9]]) * x[:, :, 1]
    assert_close(gl.ols(x, y).coef, gl.ols(x, y, solver="precise").coef, 1e-6)
