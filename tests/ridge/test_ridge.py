"""A penalty for each target and its choice by cross-validation, beside scikit-learn and refitting."""

import pickle
import tracemalloc
from contextlib import nullcontext

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import gpulinalg as gl
from gpulinalg._backend import namespaces
from gpulinalg._regression import spectrum
from gpulinalg._ridge import fitted, folds
from gpulinalg._ridge.splits import splits_of

from ..hard import exact
from ..support import assert_close, assert_equal, exact_fit, host

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.GridWarning")

ALPHAS = np.logspace(-1, 3, 5)
SHAPES = [(40, 6), (20, 19), (20, 20), (15, 40)]


def data(rng, n, p, k=5):
    x = rng.normal(size=(n, p)) + 3
    return x, x @ (rng.normal(size=(p, k)) * np.geomspace(0.02, 2, k)) + rng.normal(size=(n, k)), rng.uniform(0.5, 2, n)


@pytest.fixture(params=["products", "svd"])
def _each_decomposition(request, monkeypatch):
    if request.param == "svd":
        monkeypatch.setattr(spectrum, "_by_products", lambda *_: None)


@pytest.mark.usefixtures("_each_decomposition")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("intercept", "weighted", "per_target"), [(True, False, True), (True, True, False), (False, True, True)]
)
def test_leaving_one_out(on, rng, shape, intercept, weighted, per_target):
    x, y, weights = data(rng, *shape)
    fit = gl.ridge_cv(
        on(x), on(y), ALPHAS, weights=on(weights) if weighted else None, fit_intercept=intercept, per_target=per_target
    )
    peer = linear_model.RidgeCV(ALPHAS, fit_intercept=intercept, alpha_per_target=per_target, store_cv_results=True)
    peer.fit(x, y, weights if weighted else None)
    assert_close(fit.scores, peer.cv_results_.mean(0).T, 1e-8)
    assert_equal(fit.alpha, peer.alpha_)
    assert_close(fit.coef, peer.coef_, 1e-8)
    assert_close(fit.predict(on(x)), peer.predict(x), 1e-8)


@pytest.mark.usefixtures("_each_decomposition")
@pytest.mark.parametrize("shape", SHAPES[::3])
@pytest.mark.parametrize(
    "cv", [3, KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(2)], ids=["count", "shuffled", "ahead"]
)
def test_folds(on, rng, monkeypatch, shape, cv):
    for module, name in [
        (namespaces, "_CPU_BLOCK_ENTRIES"),
        (fitted, "_LEAST_TARGETS"),
        (folds, "_LEAST_ROWS"),
    ]:
        monkeypatch.setattr(module, name, 2)
    x, y, weights = data(rng, *shape)
    fit, errors = gl.ridge_cv(on(x), on(y), ALPHAS, cv=cv, weights=on(weights)), []
    for train, test in (KFold(3) if cv == 3 else cv).split(x):
        guesses = (
            linear_model.Ridge(alpha).fit(x[train], y[train], weights[train]).predict(x[test]) for alpha in ALPHAS
        )
        errors.append(
            [
                mean_squared_error(y[test], each, sample_weight=weights[test], multioutput="raw_values")
                for each in guesses
            ]
        )
    assert_close(fit.scores, np.mean(errors, axis=0), 1e-9)
    assert_close(fit.coef, linear_model.Ridge(ALPHAS[np.mean(errors, axis=0).argmin(0)]).fit(x, y, weights).coef_, 1e-9)


@pytest.mark.parametrize("case", ["collinear", "units", "lone dummy", "wide", "duplicate rows", "offset"])
def test_hard_designs_beside_exact_refits(on, rng, case):
    x, y = rng.normal(size=(9, 12 if case in ("wide", "duplicate rows") else 4)), rng.normal(size=9)
    x[:, 1] = {"collinear": x[:, 0] + 1e-6 * x[:, 1], "units": x[:, 1] * 1e7, "lone dummy": np.arange(9) == 2}.get(
        case, x[:, 1]
    )
    x[:, 2] += 2.0**30 * (case == "offset")
    x[0] = x[int(case == "duplicate rows")]
    fit, errors = gl.ridge_cv(on(x), on(y), [1e-11]), []
    for i in range(9):
        errors.append(y[i] - exact_fit(x - x[i], y, np.arange(9) != i, True, 1e-11)[1])
    assert_close(fit.scores, [np.mean(np.square(errors))], 1e-7)
    assert_close(fit.coef, exact_fit(x, y, None, True, 1e-11)[0], 1e-7)


@pytest.mark.parametrize("cv", [None, 4])
def test_gaps_and_zero_weights_leave_rows_out(on, rng, cv):
    x, y, weights = data(rng, 40, 3)
    x[3], y[10:13, 1], y[1:, 4], weights[20] = np.nan, np.nan, np.nan, 0
    fit = gl.ridge_cv(on(x), on(y), ALPHAS, cv=cv, weights=on(weights), missing="drop")
    assert_equal(fit.status, [0, 0, 0, 0, gl.Status.NO_DATA])
    assert np.isnan(np.r_[host(fit.coef)[4], host(fit.alpha)[4]]).all()
    for t in 0, 1:
        (rows,) = np.nonzero(np.isfinite(x[:, 0] + y[:, t]) & (weights > 0))
        folds = cv and [(np.flatnonzero(rows // 10 != i), np.flatnonzero(rows // 10 == i)) for i in range(4)]
        one = gl.ridge_cv(x[rows], y[rows, t], ALPHAS, cv=folds, weights=weights[rows])
        assert_close(host(fit.scores)[:, t], one.scores, 1e-10)
        assert_close(host(fit.coef)[t], one.coef, 1e-10)


def test_containers_and_labels(rng):
    x, y, _ = data(rng, 30, 3, 2)
    expected, frame = gl.ridge_cv(x, y, ALPHAS), pd.DataFrame(x, columns=[*"abc"])
    for given in scipy.sparse.csr_array(x), da.from_array(x, 7), frame:
        fit = pickle.loads(pickle.dumps(gl.ridge_cv(given, pd.DataFrame(y, columns=["u", "v"]), ALPHAS)))
        assert_close(np.asarray(fit.predict(given)), expected.predict(x))
    assert_equal(fit.to_frame().loc["v", "b"], fit.coef[1, 1])
    assert_close(gl.ridge_cv(x, xr.DataArray(y.T, dims=["voxel", "time"]), ALPHAS, dim="time").coef, expected.coef)
    single = gl.ridge_cv(x.astype("f4"), y.astype("f4"), ALPHAS)
    assert single.coef.dtype == single.scores.dtype == "f4"
    with pytest.raises(ValueError, match="the fit had"):
        fit.predict(frame[["c", "b", "a"]])


def test_memory_does_not_grow_with_alphas_times_targets(rng):
    x, y, _ = data(rng, 300, 10, 5000)
    tracemalloc.start()
    gl.ridge_cv(x, y, np.logspace(0, 4, 40))
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 3 * y.nbytes


def test_an_end_of_the_grid_warns(rng):
    x, y, _ = data(rng, 60, 20)
    with pytest.warns(gl.GridWarning, match="5 of 5 targets chose an end of alphas; a better one may lie above 0.001"):
        gl.ridge_cv(x, y, [1e-5, 1e-4, 1e-3])
    with pytest.warns(gl.GridWarning, match="below 1000"):
        gl.RidgeCV([1e3, 1e4, 1e5]).fit(x, y[:, -1])


@pytest.mark.filterwarnings("error::gpulinalg.GridWarning")
def test_a_good_grid_does_not(rng):
    x, y, _ = data(rng, 60, 20)
    assert_equal(gl.ridge_cv(x, np.c_[y, np.ones((60, 9))], np.logspace(-3, 6, 10)).coef[5:], 0)


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha_per_target": True, "store_cv_results": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True, "fit_intercept": False},
        {"cv": 5},
        {"cv": KFold(3), "scoring": "neg_mean_squared_error"},
    ],
    ids=lambda options: "+".join(options),
)
def test_the_estimator_replaces_scikit_learns(on, rng, options, targets):
    x, y = load_diabetes(return_X_y=True)
    y, weights = (
        y if targets is None else (y[:, None] + rng.normal(size=(442, 3)) * [9, 99, 300])[:, :targets],
        rng.uniform(1, 2, 442),
    )
    if targets is None and options.get("scoring") == "r2":  # where scikit-learn fails
        options = options | {"alpha_per_target": False}
    ours, theirs = (kind(ALPHAS / 100, **options) for kind in (gl.RidgeCV, linear_model.RidgeCV))
    ours.fit(on(x), on(y), on(weights)), theirs.fit(x, y, weights)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-8)
    assert_close(ours.predict(on(x)), theirs.predict(x), 1e-8)


@pytest.mark.parametrize("shape", SHAPES[::3])
@pytest.mark.parametrize("k", [2, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_penalty_for_each_target(on, rng, shape, k, weighted):
    (x, y, weights), alphas = data(rng, *shape, k), rng.uniform(0.1, 9, k)
    fit = gl.ols(on(x), on(y), alpha=on(alphas), weights=on(weights * 1e3) if weighted else None)
    peer = linear_model.Ridge(alphas, solver="svd").fit(x, y, weights * 1e3 if weighted else None)
    assert_close(fit.coef, peer.coef_, 1e-9)
    assert_close(fit.intercept, peer.intercept_, 1e-9)
    assert_close(fit.residual_ss, (weights * 1e3 if weighted else np.ones(len(x))) @ (y - peer.predict(x)) ** 2, 1e-7)


@pytest.mark.parametrize("case", ["plain", "gaps", "batch", "effects", "units"])
def test_each_target_equals_its_own_call(on, rng, case):
    x, y, _ = data(rng, 40, 3)
    alphas, options = np.array([2, 0, 0.5, 1e4, 0]), {"missing": "drop", "cov_type": "HC1"}
    x, y[4, 2] = x * ([1e-6, 1, 1e8] if case == "units" else 1), np.nan if case == "gaps" else 0
    x, y = (np.stack([x, x**2]), np.stack([y, -y])) if case == "batch" else (x, y)
    options |= {"absorb": np.arange(40) % 6} if case == "effects" else {}
    fit = gl.ols(on(x), on(y), alpha=alphas, **options)
    for t, alpha in enumerate(alphas):
        one = gl.ols(x, y[..., t], alpha=alpha, **options)
        for name in "coef", "intercept", "stderr", "rsquared", "residual_ss", "nobs", "status":
            assert_close(host(getattr(fit, name)).take(t, x.ndim - 2), getattr(one, name), 1e-9)


def test_a_penalty_for_each_member_of_a_batch(on, rng):
    x, y = rng.normal(size=(3, 20, 2)), rng.normal(size=(3, 20))
    assert_close(host(gl.ols(on(x), on(y), alpha=[1, 2, 3]).coef)[1], gl.ols(x[1], y[1], alpha=2).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": []}, "alphas is empty"),
        ({"alphas": [1, -2]}, r"alphas\[1\] is -2.0; it must be finite and not negative"),
        ({"alphas": [np.nan]}, "is nan"),
        ({"alphas": [[1, 2]]}, "a list of penalties"),
        ({"cv": 1}, "from 2 to 20"),
        ({"cv": "loo"}, "cv"),
        ({"cv": [([0, 1], [20])]}, "indices into 20 rows"),
        ({"cv": iter([])}, "no splits"),
        ({"X": np.r_[np.ones(19), np.nan]}, r"X\[19, 0\] is nan"),
        ({"Y": np.r_[np.ones(19), np.inf]}, r"y\[19\] is inf"),
        ({"Y": np.r_[np.ones(19), np.nan], "fit_intercept": False}, r"y\[19\] is nan"),
        ({"weights": np.zeros(20)}, "all zero"),
    ],
)
def test_bad_input(rng, options, message):
    with pytest.raises(ValueError, match=message):
        gl.ridge_cv(**{"X": rng.normal(size=20), "Y": rng.normal(size=20), "alphas": [1]} | options)


@pytest.mark.parametrize(
    ("alpha", "message"), [([1, 2], r"one for each fit, \(3,\)"), ([1, -1, 1], r"alpha\[1\] is -1")]
)
def test_bad_penalties(rng, alpha, message):
    with pytest.raises(ValueError, match=message):
        gl.ols(rng.normal(size=(9, 2)), rng.normal(size=(9, 3)), alpha=alpha)


@pytest.mark.parametrize("shape", [(40, 3), (200, 30), (20, 30)])
def test_a_column_of_nanoseconds_costs_the_others_nothing(on, rng, shape):
    x = rng.normal(size=shape)
    y, x[:, 1] = x.sum(1) + rng.normal(size=len(x)), 1.7e18 + 1e16 * x[:, 1]
    assert_close(gl.ridge_cv(on(x), on(y), [10]).coef, exact_fit(x, y, intercept=True, alpha=10)[0], 1e-8)
    errors = y[:3] - gl.ols(x[3:], y[3:], alpha=10).predict(x[:3])
    assert_close(gl.ridge_cv(on(x), on(y), [10], cv=[(range(3, len(x)), range(3))]).scores, np.mean(errors**2), 1e-8)


@pytest.mark.parametrize(("outlier", "weight"), [(1e4, 1), (1e7, 1), (1e9, 1), (1, 1e13)])
@pytest.mark.filterwarnings("ignore::gpulinalg.GridWarning")
def test_leaving_out_a_row_of_overwhelming_leverage(on, rng, outlier, weight):
    x, weights, alphas = rng.normal(size=(12, 3)), np.r_[weight, np.ones(11)], [0.01, 100]
    y, x[0, 0], scores = x.sum(1) + rng.normal(size=12), outlier, np.zeros(2)
    for row, place in np.ndindex(12, 2):
        coef, intercept, _ = exact_fit(x, y, weights * (np.arange(12) != row), True, alphas[place])
        scores[place] += weights[row] * (y[row] - x[row] @ coef - intercept) ** 2 / 12
    assert_close(gl.ridge_cv(on(x), on(y), alphas, weights=on(weights)).scores, scores, 1e-6)


@pytest.mark.parametrize("size", [1e-200, 1e160])
def test_units_that_cannot_be_squared_are_refused(rng, size):
    with pytest.raises(ValueError, match="rescale them"):
        gl.ridge_cv(rng.normal(size=(9, 2)) * size, np.arange(9), [0, 1])


def test_penalties_far_apart(rng):
    x, y, weights = rng.normal(size=(20, 2)), rng.normal(size=(20, 2)), np.full(20, 1e10)
    fit = gl.ols(x, y, alpha=[1e-310, 1e11], weights=weights)
    for t, alpha in enumerate([0, 1e11]):
        coef, _, squares = exact_fit(x, y[:, t], weights, True, alpha)
        assert_close(np.r_[fit.coef[t], fit.residual_ss[t]], np.r_[coef, squares])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: model.score(X, y) - abs(model.coef_).sum()])
def test_scorers_that_take_no_weights_or_look_at_the_model(rng, scoring):
    x, y, weights = rng.normal(size=(30, 3)), rng.normal(size=30), rng.uniform(1, 2, 30)
    kinds = gl.RidgeCV, linear_model.RidgeCV
    ours, peer = (kind([0.1, 10, 1000], cv=3, scoring=scoring).fit(x, y, sample_weight=weights) for kind in kinds)
    assert_close([ours.alpha_, ours.best_score_], [peer.alpha_, peer.best_score_], 1e-9)


def exact_scores(x, y, alphas, weights=None):
    fits = (exact.fit(x, y, weights, alpha=alpha) for alpha in alphas)
    return exact.rounded([np.mean((fit.residuals / (1 - fit.leverage)) ** 2) for fit in fits])


@pytest.mark.parametrize("shape", [(20, 3), (8, 10)])
@pytest.mark.parametrize("rows", [[3], [0, 5]])
@pytest.mark.parametrize("in_target", [False, True])
def test_rows_of_placeholders(on, rng, shape, rows, in_target):
    x, y, _ = data(rng, *shape, 2)
    x[rows], y[rows, 1] = 9_999_999_999, 9_999_999_999 * in_target
    expected = np.transpose([exact_scores(x, target, [0.1, 10]) for target in y.T])
    rtol = 1e-6 if len(x) > x.shape[1] else 1e-4
    assert_close(gl.ridge_cv(on(x), on(y), [0.1, 10]).scores, expected, rtol)
    model = gl.RidgeCV([0.1, 10], store_cv_results=True).fit(on(x), on(y))
    assert_close(model.cv_results_.mean(axis=0).T, expected, rtol)


def test_a_placeholder_in_a_column_that_the_other_folds_never_saw(on, rng):
    x, y, _ = data(rng, 30, 4, 1)
    x[:, 1] = 9_999_999_999 * (np.arange(30) == 29)
    cv, (coef, intercept, _) = [(range(20), range(20, 30))], exact_fit(x[:20], y[:20, 0], None, True, 1)
    expected = np.mean((y[20:, 0] - x[20:] @ coef - intercept) ** 2)
    assert_close(gl.ridge_cv(on(x), on(y), [1], cv=cv).scores, expected, 1e-9)
    assert_close(gl.RidgeCV([1], cv=cv, scoring="neg_mean_squared_error").fit(x, y).best_score_, -expected, 1e-9)


@pytest.mark.parametrize("weight", [1e18, 1e32])
def test_heavy_rows_act_as_constraints(on, rng, weight):
    (x, y, _), weights = data(rng, 14, 4, 2), np.where(np.arange(14) % 7 == 2, weight, 1)
    fit = gl.ridge_cv(on(x), on(y), [1e-3], weights=on(weights))
    assert_close(host(fit.scores)[:, 1], exact_scores(x, y[:, 1], [1e-3], weights), 1e-8)
    assert_close(host(fit.coef)[1], exact_fit(x, y[:, 1], weights, True, 1e-3)[0], 1e-8)


@pytest.mark.parametrize("shape", [(60, 4), (12, 16)])
@pytest.mark.parametrize("kind", ["half", "times", "bfloat16"])
def test_the_inputs_rounding_drops_nothing(on, rng, shape, kind):
    x = rng.normal(size=shape)
    y = x @ rng.normal(size=(shape[1], 4)) + rng.normal(size=(len(x), 4))
    x[:, 0] = {"half": 1013 + 0.4 * x[:, 0], "times": 1.7e9 + 200 * x[:, 0]}.get(kind, x[:, 0])
    if kind == "bfloat16":
        given = pytest.importorskip("torch").tensor(x + 100).bfloat16()
        x = given.double().numpy()
    else:
        x = x.astype("f2" if kind == "half" else "f4")
        given, y = on(x), on(y)
    expected = exact_fit(x, host(y)[:, 0], None, True, 2)[0]
    assert_close(host(gl.ridge_cv(given, y, [2]).coef)[0], expected, 1e-8)
    assert_close(host(gl.ols(given, y, alpha=[2, 3, 4, 5]).coef)[0], expected, 1e-8)


def test_an_offset_costs_the_folds_nothing(on, rng):
    x, y = rng.integers(99, size=(30, 2)) * 1.0, rng.integers(99, size=30) * 1.0
    far = gl.ridge_cv(on(x + 2.0**45), on(y + 2.0**45), ALPHAS, cv=4)
    assert_close(far.scores, gl.ridge_cv(x, y, ALPHAS, cv=4).scores)


@pytest.mark.parametrize("case", ["wide", "lone dummy", "float32 copy"])
def test_a_penalty_of_zero_scores_as_ols_predicts(on, rng, case):
    x, y, _ = data(rng, 9, 12 if case == "wide" else 3, 1)
    x[:, 1] = {"wide": x[:, 1], "lone dummy": np.arange(9) == 4, "float32 copy": 1.8 * x[:, 0] + 32}[case]
    x = x.astype("f4" if case == "float32 copy" else "f8")
    with pytest.warns(gl.RankWarning):
        errors = [y[i] - gl.ols(x, y, weights=np.arange(9) != i).predict(x[i : i + 1]) for i in range(9)]
    with pytest.warns(gl.RankWarning, match="penalty of 0") if case != "lone dummy" else nullcontext():
        fit = gl.ridge_cv(on(x), on(y), [0])
    assert_close(fit.scores, np.mean(np.square(errors)), 1e-5)
    assert_equal(fit.status, [case != "lone dummy"])


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.slow
def test_numbers_beyond_any_use_fail_aloud(on, rng, cv):
    x, y, _ = data(rng, 30, 3, 3)
    with pytest.warns(gl.RankWarning, match="1 of 3 targets have no finite score"):
        fit = gl.ridge_cv(on(x), on(y * [1, 1e-170, 0]), ALPHAS, cv=cv)
    assert_equal(fit.status, [0, gl.Status.FAILED, 0])
    assert_equal(np.isnan(host(fit.coef)).any(axis=1), [False, True, False])
    with pytest.raises(ValueError, match="squares are out of range"):
        gl.RidgeCV(cv=cv).fit(x, y[:, 0] * 1e-170)
    x[4] = 1e20
    with pytest.warns(gl.RankWarning, match="rows or weights differ too much"):
        assert_equal(gl.ridge_cv(on(x), on(y), ALPHAS, cv=cv).status, gl.Status.FAILED)


def test_a_penalty_without_a_score_is_named(rng):
    x, y, _ = data(rng, 120, 130)
    x[1] = x[0]
    with pytest.warns(gl.UndefinedWarning, match="scores for alpha = 0 are NaN"):
        assert_equal(gl.ridge_cv(x, y, [0, 1]).alpha, 1)


@pytest.mark.parametrize("options", [{"Y": np.full(9, np.nan)}, {"cv": [([0, 1], [8])], "weights": np.arange(9) < 8}])
def test_a_call_without_data_warns(rng, options):
    with pytest.warns(gl.UndefinedWarning, match="No target has enough rows"):
        fit = gl.ridge_cv(**{"X": rng.normal(size=9), "Y": np.arange(9), "alphas": [1], "missing": "drop"} | options)
    assert fit.status == gl.Status.NO_DATA


@pytest.mark.parametrize("cv", [LeaveOneOut(), 7])
def test_folds_of_one_row_go_by_the_squared_error(rng, cv):
    x, y, _ = data(rng, 11, 2)
    peer = linear_model.RidgeCV(ALPHAS[::-1], cv=cv, scoring="neg_mean_squared_error").fit(x, y[:, -1])
    ours = gl.RidgeCV(ALPHAS[::-1], cv=cv).fit(x, y[:, -1])
    assert_close([ours.alpha_, ours.best_score_], [peer.alpha_, peer.best_score_], 1e-9)
    with pytest.raises(ValueError, match="undefined on some fold"), pytest.warns(match="not well-defined"):
        gl.RidgeCV(ALPHAS, cv=cv, scoring="r2").fit(x, y[:, -1])


@pytest.mark.parametrize("cv", [1000, LeaveOneOut(), TimeSeriesSplit(999)], ids=["count", "splitter", "ahead"])
def test_many_folds_take_little_memory(cv):
    tracemalloc.start()
    splits = splits_of(cv, 1000, lambda: None)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 1000 * len(splits)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("case", ["plain", "gaps", "batch", "effects", "nothing kept"])
def test_an_unpenalised_target_has_its_contrasts(on, rng, cov_type, case):
    x, y, _ = data(rng, 30, 2, 3)
    y[4, 1], options = np.nan if case == "gaps" else 0, {"cov_type": cov_type, "missing": "drop"}
    options |= {"effects": {"absorb": np.arange(30) % 4}, "nothing kept": {"keep_covariance": False}}.get(case, {})
    given = (np.stack([x] * 3), y.T) if case == "batch" else (x, y)
    fit, alone = gl.ols(*map(on, given), alpha=[2, 0, 1], **options), gl.ols(x, y[:, 1], **options)
    if case != "nothing kept":
        assert_close(fit.t_test([1, -1]).tvalues, [np.nan, alone.t_test([1, -1]).tvalues, np.nan], 1e-9)
        assert_close(fit.cov_params(), alone.cov_params() * np.array([np.nan, 1, np.nan])[:, None, None], 1e-9)
    if case != "nothing kept" or cov_type == "nonrobust":
        assert_close(fit.fvalue, [np.nan, alone.fvalue, np.nan], 1e-9)
    assert_close(host(fit.residual_std)[0], gl.ols(x, y[:, 0], alpha=2, **options).residual_std, 1e-9)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_penalties_by_target_keep_a_small_residual(on, rng, dtype):
    x = rng.normal(size=(300, 3)).astype(dtype)
    y = (x @ rng.normal(size=(3, 4)) + (1e-7 if dtype == "f8" else 1e-3) * rng.normal(size=(300, 4))).astype(dtype)
    fit = gl.ols(on(x), on(y), alpha=1e-9 * np.arange(1, 5))
    assert_close(host(fit.residual_ss)[0], exact_fit(x, y[:, 0], None, True, 1e-9)[2], 1e-5)


def test_a_constant_target_among_penalised_ones_warns(rng):
    x, y, _ = data(rng, 30, 2)
    with pytest.warns(gl.UndefinedWarning, match="1 of 5 fits have NaN as R-squared") as caught:
        gl.ols(x, y * np.arange(5), alpha=ALPHAS)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("y", "alpha"), [((0, 9), (0,)), ((0, 9, 3), (0, 3)), ((0, 9, 3), (3,))])
def test_an_empty_batch_with_its_penalties(on, y, alpha):
    assert gl.ols(on(np.ones((0, 9, 2))), on(np.ones(y)), alpha=np.ones(alpha)).coef.shape == (0, *y[2:], 2)


@pytest.mark.stand_in
def test_a_design_too_long_for_the_gpus_svd(rng):
    x = np.c_[rng.normal(size=101_000), np.eye(2)[rng.integers(2, size=101_000)]]
    y = x[:, 0] + rng.normal(size=len(x))
    assert_close(gl.ridge_cv(x, y, [0.1], device="cuda").scores, gl.ridge_cv(x, y, [0.1]).scores, 1e-9)
