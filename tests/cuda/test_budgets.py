"""Launches and waits on the CUDA route: within their budgets, and no more for larger data."""

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._kernels import demeaning
from gpulinalg._pca.gaps import start
from gpulinalg._pca.gaps.halves import Halves

from ..stand_in import counting
from ..support import assert_close

pytestmark = [pytest.mark.stand_in, pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")]

SIZES = 1, 4
PICKS = 50


def data(size):
    """A name that starts with a capital is a design, and its target has the same name in lower case."""
    rng, members, n = np.random.default_rng(0), 12 * size, 1500 * size
    shapes = {
        "B": (members, 64, 8),
        "C": (size + 1, 90, 40),
        "T": (n, 12),
        "W": (n // 10 + 150, 100),
        "V": (n // 10 + 400, 140),
    }
    arrays = {name: rng.normal(size=shape) for name, shape in (shapes | {"P": (200 * size + 31, 12)}).items()}
    arrays |= {name.lower(): rng.normal(size=design.shape[:-1]) for name, design in arrays.items()}
    return arrays | {
        "singular": arrays["B"] * (np.arange(members)[:, None, None] % 12 + np.arange(8) > 0),
        "targets": rng.normal(size=(n, 20)),
        "gaps": np.where(rng.random((64, members)) < 0.2, np.nan, arrays["b"].T),
        "land": np.where(np.arange(12) == 5, np.nan, arrays["T"]),
        "field": np.where(
            rng.random((n // 10, 12)) < 0.1, np.nan, arrays["T"][: n // 10] + np.arange(n // 10)[:, None] % 9
        ),
        "single": rng.normal(size=(members // 4, 40, 20)).astype("f4"),
        "keys": rng.geometric(0.1 / size, n),
        "periods": np.arange(n) % 7,
        "A": rng.normal(size=(100 + 80 * size, 80)) / np.arange(1, 81) @ rng.normal(size=(80, 120)),
    }


# call: the most launches and waits. docs/contributing/cuda.md has the same table.
BUDGETS = {
    "gl.lstsq(B, b).solution": (5, 1),
    "gl.lstsq(singular, b).solution": (30, 3),
    "gl.lstsq(B.mT, B[:, 0]).solution": (15, 2),
    "gl.ols(B.mT, B[:, 0], alpha=1.0).coef": (15, 2),
    "gl.ols(B, b).stderr": (8, 1),
    "gl.ols(B, b, cov_type='HC1').stderr": (12, 1),
    "gl.ols(B, b, cov_type='HC3', weights=B[0, :, 0] ** 2).stderr": (12, 1),
    "gl.ols(B, b, cov_type='HAC', maxlags=5).stderr": (12, 1),
    "gl.scan_ols(B[0], gaps, missing='drop').tvalues": (40, 3),
    "gl.ols(B, b).pvalues": (12, 1),
    "gl.ols(B, B[..., :3] ** 2).stderr": (25, 2),
    "gl.ols(C, c).stderr": (25, 2),
    "gl.ols(T, t).stderr": (25, 2),
    "gl.ols(T, t, cov_type='HC1', missing='drop').stderr": (25, 2),
    "gl.ols(W, w).stderr": (25, 2),
    "gl.ols(V, v).stderr": (25, 2),
    "gl.ols(T, targets).stderr": (25, 2),
    "gl.ols(B[0], gaps, missing='drop').stderr": (25, 2),
    "gl.ols(P, p).stderr": (60, 3),
    "gl.grouped_ols(T[:, :3], t, keys, min_nobs=8).stderr": (40, 3),
    "gl.grouped_ols(T[:, :3], t, keys, min_nobs=8, cov_type='HC1').stderr": (40, 3),
    "gl.rolling_ols(T[:, :3], t, 60).stderr": (30, 2),
    "gl.rolling_ols(T[:, :3], t, 252, missing='drop').stderr": (30, 2),
    "gl.rolling_ols(T[:, :3], t, None).stderr": (30, 2),
    "gl.rolling_ols(T[:, :3], t, 60, groups=np.arange(len(t)) % (len(t) // 200)).stderr": (30, 2),
    "gl.rolling_ols(T[:, :3], t, 40, groups=periods, times=np.arange(len(t)) // 9 / 9, min_nobs=9).stderr": (30, 2),
    "gl.rolling_ols(T[:, :3], t, None, halflife=10, min_nobs=9).stderr": (40, 3),
    "gl.rolling_ols(T[:, :3], t, 150, groups=periods, halflife=20, weights=t**2 + 1).stderr": (40, 3),
    "gl.rolling_ols(T[:, :3], t, 150, groups=periods, halflife=20, cov_type='HC1').stderr": (40, 3),
    "gl.ols(B, b, cov_type='HC1').t_test([1] * 8).pvalues": (12 + 40, 1),
    "gl.ols(B, b).f_test([[1] * 8, range(8)]).pvalue": (8 + 40, 1),
    "gl.ols(B, b, cov_type='HC1').f_pvalue": (12 + 40, 1),
    "gl.ols(B, b, cov_type='HC1').cov_params()": (12 + 40, 1),
    "gl.ols(B, b).aic": (8 + 40, 1),
    "gl.ols(B, b).leverage(B)": (8 + 40, 1),
    "gl.ols(B, b, cov_type='HC1').predict_interval(B, observation=True)": (12 + 80, 2),
    "gl.ols(T, t, cov_type='cluster', clusters=[keys, periods]).stderr": (40, 3),
    "gl.grouped_ols(T[:, :3], t, periods, cov_type='cluster', clusters=keys).stderr": (40, 3),
    "gl.rolling_ols(T[:, :3], t, 60, cov_type='cluster', clusters=periods).stderr": (40, 3),
    "gl.ols(T, t, absorb=periods).stderr": (65, 3),
    "gl.scan_ols(V, v, V[:, :3] ** 2).pvalues": (40, 3),
    "gl.bounded_lstsq(B, b, upper=0.3, total=1).solution": (40, 3),
    "gl.bounded_lstsq(B, b, weights=b**2).solution": (40, 3),
    "gl.bounded_lstsq(T, targets).solution": (40, 3),
    "gl.curve_fit(lambda x, a, k: a * np.exp(k * x), B[..., 0], np.exp(B[..., 0]) + b / 9, [1, 0]).stderr": (40, 3),
    "gl.glm(B[..., :3], b > 0, 'binomial').pvalues": (40, 3),
    "gl.glm(B[..., :3], b > 0, 'binomial', firth=True).stderr": (40, 3),
    "gl.glm(B[..., :3], b > 0, 'binomial', link='probit', cov_type='HC1').stderr": (40, 3),
    "gl.glm(B[0, :, :3], 9 * gaps**2, 'negative_binomial', offset=b[0] / 9, missing='drop').stderr": (40, 3),
    "gl.rlm(B[..., :3], b).stderr": (40, 3),
    "gl.ridge_cv(T, targets, [1, 100]).coef": (40, 3),
    "gl.ridge_cv(T.T, T[:9].T, [1, 100]).coef": (40, 3),
    "gl.ols(T, targets, alpha=np.arange(1, 21)).coef": (40, 3),
    "gl.ols(B, B**2, alpha=np.arange(1, 9)).coef": (40, 3),
    "gl.pca(T, 3).components": (25, 2),
    "gl.pca(V, 3, standardize=True).components": (25, 2),
    "gl.pca(B[..., :3]).components": (25, 2),
    "gl.pca(single, 3, standardize=True).explained_variance": (25, 2),
    "gl.pca(T, 3, center=False, ddof=0, column_weights=range(12)).components": (25, 2),
    "gl.pca(B, 3, column_weights=range(8), missing='drop').components": (40, 3),
    "gl.pca(land, 3, missing='fit').components": (40, 3),
    "gl.pca(T, 3).rotate().loadings": (25 + 40, 2 + 3),
    "gl.influence_scores(A).rows": (8, 1),
    "gl.cur(A, PICKS, method='influence').U": (80, 4),
    "gl.cur(A, PICKS).column_indices": (200 + 6 * PICKS, 12),
}


def counted(call, size):
    """With the result, and the CPU's."""
    import cupy

    names = {"gl": gl, "np": np, "PICKS": PICKS} | (on_host := data(size))
    there = {name: cupy.asarray(array) for name, array in on_host.items() if name != "periods"}
    with counting() as counts:
        found = eval(call, names | there)
    return counts, found, eval(call, names)


@pytest.mark.parametrize("call", BUDGETS)
def test_budget(call):
    (small, *_), (large, found, expected) = (counted(call, size) for size in SIZES)
    assert_close(found, expected, 1e-5 if expected.dtype == "f4" else 1e-7, 1e-10)
    assert large.launches <= small.launches <= BUDGETS[call][0]
    assert large.waits <= small.waits <= BUDGETS[call][1]


@pytest.mark.parametrize("tol", [0.3, 0.2, 0.1])
def test_a_search_for_a_tolerance_has_twice_the_budget_of_the_count_that_it_ends_with(tol):
    counts, found, expected = counted(f"gl.cur(A, tol={tol})", 1)
    assert_close(found.column_indices, expected.column_indices)
    assert_close(found.row_indices, expected.row_indices)
    assert found.relative_error <= tol
    assert counts.launches <= 2 * (200 + 6 * max(found.U.shape))
    assert counts.waits <= 2 * 12


@pytest.mark.parametrize("size", SIZES)
def test_effects_of_two_keys_take_five_launches_a_step(size, monkeypatch):
    steps, real = [], demeaning.cuda.step
    monkeypatch.setattr(demeaning.cuda, "step", lambda *given: steps.append(real(*given)))
    call = "gl.ols(T, t, absorb=[np.arange(len(t)) // 5, periods], cov_type='cluster', clusters=periods).stderr"
    counts, found, expected = counted(call, size)
    assert_close(found, expected, 1e-9)
    assert counts.launches <= 100 + 5 * len(steps)
    assert counts.waits <= 2 + len(steps).bit_length()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("given", ["field", "field.T, weights=T[0] ** 2 + 1, standardize=True"])
def test_a_fit_with_gaps_takes_six_launches_and_a_wait_a_step(size, given, monkeypatch):
    steps, real = [], Halves.step
    monkeypatch.setattr(
        Halves, "step", lambda own, *rest: steps.append(type(own._x) is not np.ndarray) or real(own, *rest)
    )
    counts, found, expected = counted(f"gl.pca({given}, n_components=1, missing='fit').components", size)
    assert_close(found, expected, 0, 1e-7)
    assert counts.launches <= 40 + 6 * (start.PASSES + sum(steps))
    assert counts.waits <= 8 + start.PASSES + sum(steps)


def test_a_long_curve_takes_a_few_launches_for_each_step(rng):
    import cupy

    t = np.linspace(0, 1, 5000)
    x, y = cupy.asarray(t), cupy.asarray(np.exp(t) + rng.normal(size=5000) / 9)
    with counting() as counts:
        fit = gl.curve_fit(lambda x, a, k: a * np.exp(k * x), x, y, [2, 0])
    assert counts.launches <= 40 + 6 * int(fit.iterations)
    assert counts.waits <= 12 + int(fit.iterations)


@pytest.mark.parametrize(
    ("call", "launches", "waits"), [("gl.glm(x, y > 0, 'binomial')", 6, 1), ("gl.rlm(x, y)", 10, 3)]
)
def test_a_tall_generalised_fit_takes_a_few_launches_for_each_step(rng, call, launches, waits):
    import cupy

    arrays = {"x": cupy.asarray(rng.normal(size=(14_000, 3))), "y": cupy.asarray(rng.standard_t(3, 14_000))}
    with counting() as counts:
        fit = eval(call, {"gl": gl} | arrays)
    assert counts.launches <= 40 + launches * int(fit.iterations)
    assert counts.waits <= 6 + waits * int(fit.iterations)
