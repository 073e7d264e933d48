"""Fixed effects, beside pyfixest, dense dummies and planted answers."""

import itertools
import pickle
from importlib.resources import files

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.linalg
import scipy.sparse
import statsmodels.api as sm
import zarr

import gpulinalg as gl
from gpulinalg._backend import namespaces, placement
from gpulinalg._kernels import demeaning
from gpulinalg._regression.absorb import effects, parameters

from ..panels import fixest, panel, without_dummies
from ..support import assert_close, assert_equal, host, reference_fit

KEYS = ["worker", "firm"]
with_singletons = pytest.mark.filterwarnings(
    "ignore:.*does not determine their fixed effects:gpulinalg.UndefinedWarning"
)


def with_dummies(x, y, keys):
    """A statsmodels model with the columns of x first, and an orthonormal basis of the dummies."""
    dummies = np.concatenate([np.asarray(key)[:, None] == np.unique(key) for key in keys], axis=1)
    return sm.OLS(np.asarray(y), np.c_[x, scipy.linalg.orth(dummies * 1.0)])


def assert_agrees(frame, y, columns, absorb, clusters=(), cov_type="nonrobust", weights=None, on=np.asarray):
    options = {"cov_type": "cluster", "clusters": frame[clusters]} if clusters else {"cov_type": cov_type}
    x, target, by_row = (name and on(frame[name].to_numpy(float)) for name in (columns, y, weights))
    fit = gl.ols(x, target, absorb=frame[absorb], weights=by_row, missing="drop", **options)
    peer = fixest(frame, y, columns, absorb, clusters, cov_type, weights)
    assert_close(fit.coef, peer.coef(), 1e-6)
    assert_close(fit.stderr, peer.se(), 1e-6)
    assert_close(fit.cov_params(), peer._vcov, 1e-6)
    assert_close(fit.pvalues, peer.pvalue(), 1e-6, 1e-12)
    assert_equal([host(fit.nobs), host(fit.df_resid)], [peer._N, peer._df_t])
    ours = fit.rsquared, fit.rsquared_within, fit.rsquared_adj
    assert_close(list(map(host, ours)), [peer._r2, peer._r2_within, peer._adj_r2], 1e-6)


@pytest.mark.parametrize("absorb", [["firm"], KEYS, ["year", "firm", "worker"]], ids="+".join)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "HC1", "weights": "w"},
        {"clusters": ["worker"]},
        {"clusters": ["industry"], "weights": "w"},
        {"clusters": ["firm", "year"]},
    ],
)
def test_an_unbalanced_panel(on, rng, absorb, options):
    assert_agrees(panel(rng, parts=1), "y", ["a", "b"], absorb, on=on, **options)


def test_real_data():
    import pyfixest

    grunfeld = sm.datasets.grunfeld.load_pandas().data
    assert_agrees(grunfeld, "invest", ["value", "capital"], ["firm", "year"], ["firm"])
    adoption = pd.read_csv(files("pyfixest") / "did/data/df_het.csv").astype({"treat": float})
    assert_agrees(adoption, "dep_var", ["treat"], ["unit", "year"], ["state"])
    with_gaps = pyfixest.get_data()
    assert_agrees(with_gaps, "Y", ["X1", "X2"], ["f1", "f2", "f3"], ["group_id"], weights="weights")


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.slow
def test_keys_of_two_large_levels(on, count):
    """Each pair or triple of the yes-or-no columns in the RAND health insurance data."""
    data = sm.datasets.randhie.load_pandas().data
    x, y = data[["disea", "lpi"]].values, data.mdvis.values * 1.0
    for names in itertools.combinations(["idp", "hlthg", "hlthf", "hlthp", "physlm"], count):
        keys = [data[name].values > 0 for name in names]
        fit, expected = gl.ols(on(x), on(y), absorb=keys), gl.ols(np.c_[x, *keys], y)
        assert_close(fit.coef, expected.coef[:2], 1e-10)
        assert_close(fit.stderr, expected.stderr[:2], 1e-10)


@pytest.mark.parametrize("movers", [5, 50_000])
def test_long_sums_of_values_that_round_alike(rng, movers):
    first = np.arange(200_000) // 100_000
    second, x = first ^ (rng.permutation(200_000) < movers), np.sort(rng.integers(3, size=(2, 100_000))).ravel() * 0.1
    y, weights = x + 0.7 * second + 0.1 * rng.poisson(size=200_000), np.full(200_000, 0.1)
    fit = gl.ols(x, y, absorb=[first, second], weights=weights, cov_type="HC0")
    assert_close(fit.stderr, gl.ols(np.c_[x, first, second], y, cov_type="HC0").stderr[:1], 1e-9)
    for column in 0.3 * first + 0.1, x + 0.3 * first:
        with pytest.warns(gl.RankWarning):
            assert gl.ols(np.c_[x, column], y, absorb=first, weights=weights).rank == 1


def dependent_keys(rng):
    worker, year = np.divmod(np.arange(240), 6)
    firm = rng.integers(0, 4, 240) * 2 + worker % 2  # in two parts
    exporter, importer = np.divmod(worker, 5)
    return {
        "parts": [worker, firm],
        "nested": [worker // 4, worker],
        "repeated": [year, 50 - worker, worker],
        "nested among more": [firm // 4, worker, year, firm],
        "age, period and cohort": [year - worker // 8, year, worker // 8],
        "trade": [worker, exporter * 6 + year, importer * 6 + year],
    }


@pytest.mark.parametrize("kind", list(dependent_keys(np.random.default_rng(0))))
def test_parameters_are_those_of_the_dummies(on, rng, monkeypatch, kind):
    keys, (x, y) = dependent_keys(rng)[kind], rng.normal(size=(2, 240))
    for cov_type in "nonrobust", "HC1":
        fit, peer = (
            gl.ols(on(x), on(y), absorb=keys, cov_type=cov_type),
            with_dummies(x, y, keys).fit(cov_type=cov_type),
        )
        assert_equal(fit.df_resid, peer.df_resid)
        assert_close(fit.stderr, peer.bse[:1], 1e-9)
    monkeypatch.setattr(parameters, "_MOST_FACTORED", 0)
    assert_equal(gl.ols(x, y, absorb=keys).df_resid, peer.df_resid)


@pytest.mark.parametrize("seed", range(40))
def test_the_rank_of_keys_with_too_many_levels_to_factor(monkeypatch, seed):
    """Sparse grids have dependences among three and four keys, both of a few levels and of all."""
    rng = np.random.default_rng(seed)
    grid = np.indices(rng.integers(2, 8, size=4)).reshape(4, -1)
    a, b, c, d = grid[:, rng.random(grid.shape[1]) < rng.choice([0.1, 0.3, 0.9])].repeat(2, axis=1)
    every = [8 * a + b, 8 * a + c, 8 * b + c, 64 * d + 8 * a + b, 16 * d + a + b, 8 * d + a, 8 * d + b, b + c, c, b]
    keys = [every[each] for each in rng.permutation(len(every))[: rng.integers(3, 6)]]
    monkeypatch.setattr(parameters, "_MOST_FACTORED", 0)
    dummies = np.concatenate([key == np.unique(key)[:, None] for key in keys])
    assert parameters.rank_of(keys) == np.linalg.matrix_rank(dummies * 1.0)


def test_age_period_and_cohort_in_many_regions(rng):
    region, age, period = np.indices((150, 12, 10)).reshape(3, -1).repeat(2, axis=1)
    keys = [100 * region + each for each in (age, period, period - age)]
    assert gl.ols(*rng.normal(size=(2, len(age))), absorb=keys).df_absorbed == 150 * (12 + 10 + 21 - 3)


def test_a_key_that_adds_nothing_changes_no_clustered_error(on, rng):
    frame = panel(rng)
    x, y = on(frame.a.values), on(frame.y.values)
    for clusters in frame.industry, frame.firm, frame.year:
        alone, both = (
            gl.ols(x, y, absorb=keys, cov_type="cluster", clusters=clusters)
            for keys in (frame.firm, [frame.industry, frame.firm, -frame.firm])
        )
        assert_close(both.stderr, alone.stderr, 1e-9)


@pytest.mark.parametrize("maxlags", [2, 30])
def test_lags_stay_within_the_first_key(on, rng, maxlags):
    """The rows are by date, and the units have from 3 to 40 of them."""
    period, unit = np.nonzero(np.arange(40)[:, None] < [3, 4, 9, 9, 17, 33, 40, 40])
    x, y = rng.normal(size=(2, len(unit), 2))
    y[5, 1] = np.nan
    fit = gl.ols(on(x), on(y), absorb=[unit, period], cov_type="HAC", maxlags=maxlags, missing="drop")
    for target in range(2):
        rows = np.flatnonzero(np.isfinite(y[:, target]))
        rows = rows[np.argsort(unit[rows], stable=True)]
        options = {"groups": unit[rows], "maxlags": maxlags, "use_correction": False}
        peer = with_dummies(x[rows], y[rows, target], [unit[rows], period[rows]]).fit(
            cov_type="hac-panel", cov_kwds=options
        )
        assert_close(host(fit.stderr)[target], peer.bse[:2], 1e-9)
        assert_close(host(fit.cov_params())[target], peer.cov_params()[:2, :2], 1e-8)


def test_lags_are_refused_if_the_keys_belie_them(rng):
    (x, y), (unit, period), shuffled = rng.normal(size=(2, 60)), np.divmod(np.arange(60), 12), rng.permutation(60)
    dates, options = np.datetime64("2020-01-01") + period, {"cov_type": "HAC", "maxlags": 2}
    for time in dates, 1990 + period, pd.Series(period, name="Month"), pd.Series(dates).dt.to_period("D"):
        with pytest.raises(ValueError, match="looks like a time; put the unit"):
            gl.ols(x, y, absorb=[time, unit], **options)
        with pytest.raises(ValueError, match="sort the rows by time"):
            gl.ols(x, y, absorb=[unit, np.asarray(time)[shuffled] if time is dates else shuffled], **options)
    seasons = gl.ols(x, y, absorb=[np.zeros(60), period], **options)
    assert_close(seasons.stderr, with_dummies(x, y, [period]).fit(cov_type="HAC", cov_kwds={"maxlags": 2}).bse[:1])


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_effects_alone(on, rng, cov_type):
    keys, y, nothing = [np.arange(60) % 5, np.arange(60) // 20], rng.normal(size=60), np.empty((60, 0))
    fit, peer = gl.ols(on(nothing), on(y), absorb=keys, cov_type=cov_type), with_dummies(nothing, y, keys).fit()
    assert (host(fit.status), fit.coef.shape, fit.cov_params().shape) == (gl.Status.OK, (0,), (0, 0))
    ours = fit.rsquared, fit.rsquared_adj, fit.residual_ss, fit.df_resid
    assert_close(list(map(host, ours)), [peer.rsquared, peer.rsquared_adj, peer.ssr, peer.df_resid])
    assert_close(fit.predict(on(nothing), absorb=keys), peer.fittedvalues)
    assert "Fixed effects" in fit.summary()


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3"])
def test_an_intercept_alone(on, rng, cov_type):
    y, weights = rng.normal(size=(3, 20)) + 1, rng.uniform(1, 2, 20)
    fit = gl.ols(on(np.empty((1, 20, 0))), on(y), weights=on(weights), cov_type=cov_type, solver="qr")
    peer = sm.WLS(y[2], np.ones(20), weights).fit(cov_type=cov_type, use_t=True)
    ours = fit.intercept, fit.intercept_stderr, fit.t_test({"intercept": 1}).pvalues, fit.df_resid, fit.status
    assert_close([host(each)[2] for each in ours], [*peer.params, *peer.bse, *peer.pvalues, 19, gl.Status.OK])
    assert_close(host(fit.cov_params(intercept=True))[2], peer.cov_params())
    with pytest.warns(gl.UndefinedWarning, match="nothing to test"):
        assert np.isnan(host(fit.f_pvalue)).all()
    frame = pd.DataFrame({"y": y[0]})
    assert_close(gl.ols(frame[[]], frame.y).to_frame().intercept, [y[0].mean()])


@pytest.mark.parametrize("firms", [300, 3000])
def test_a_chain_of_firms_that_few_workers_connect(rng, monkeypatch, firms):
    """One worker in ten moves, to the next firm. Alternating projections would need millions of steps."""
    worker = np.repeat(np.arange(10 * firms), 4)
    firm = worker // 10 + (worker % 10 == 0) * (np.arange(len(worker)) % 4 > 1) * (worker < 10 * firms - 10)
    within = rng.normal(size=(len(worker) // 2, 1, 3))
    within = (within * [[1], [-1]]).reshape(-1, 3)  # which sums to zero in each job
    values = within + rng.normal(size=(10 * firms, 3))[worker] + np.cumsum(rng.normal(size=(firms, 3)), axis=0)[firm]
    steps, real = [], demeaning.portable.step
    monkeypatch.setattr(demeaning.portable, "step", lambda *given: steps.append(real(*given)))
    fit = gl.ols(values[:, :2], values[:, 2], absorb=[worker, firm])
    coef, _, squares = reference_fit(within[:, :2], within[:, 2], intercept=False)
    assert_close(fit.coef, coef, 1e-9)
    assert_close(fit.residual_ss, squares, 1e-11)
    assert_close(fit.residuals(values[:, :2], values[:, 2], absorb=[worker, firm]), within @ [*-coef, 1], 0, 1e-8)
    assert 0 < len(steps) < 2 * firms


def test_no_convergence_is_failed(on, rng, monkeypatch):
    monkeypatch.setattr(effects, "_LEAST_STEPS", 2)
    monkeypatch.setattr(effects, "_STEPS_PER_LEVEL", 0)
    frame = panel(rng)
    with pytest.warns(gl.RankWarning, match="did not converge"):
        fit = gl.ols(on(frame.a.values), on(frame.y.values), absorb=frame[KEYS], cov_type="HC1")
    assert host(fit.status) == gl.Status.FAILED
    assert np.isnan(np.r_[host(fit.coef), host(fit.fixed_effects["firm"]), host(fit.t_test([1]).stderr)]).all()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
def test_a_column_that_the_effects_absorb_is_flagged(on, rng, dtype, solver):
    frame = panel(rng, workers=900)
    absorbed = np.sin(frame.worker) * 100 + np.sqrt(frame.firm) + 1000
    x, y = np.c_[frame.a, absorbed, np.full(len(frame), 0.1)].astype(dtype), frame.y.values.astype(dtype)
    with pytest.warns(gl.RankWarning, match="columns 1, 2 are absorbed" if solver != "qr" else "too ill-conditioned"):
        fit = gl.ols(on(x), on(y), absorb=frame[KEYS], solver=solver)
    if solver == "qr":
        assert host(fit.status) == gl.Status.FAILED
        return
    alone = gl.ols(x[:, :1], y, absorb=frame[KEYS])
    assert (host(fit.status), host(fit.rank), host(fit.coef).dtype) == (gl.Status.RANK_DEFICIENT, 1, dtype)
    assert_close(fit.coef, [*alone.coef, 0, 0], 1e-6)
    assert_close(fit.stderr, [*alone.stderr, np.nan, np.nan], 1e-6)


def test_columns_that_differ_by_an_effect_are_dependent(on, rng):
    frame = panel(rng, workers=900)
    x = np.c_[frame.a, frame.b, frame.b + np.sin(frame.worker) * 1e4 + np.cos(frame.firm) * 1e3]
    with pytest.warns(gl.RankWarning):
        fit = gl.ols(on(x), on(frame.y.values), absorb=frame[KEYS])
    alone = gl.ols(x[:, :2], frame.y, absorb=frame[KEYS])
    assert_close(fit.t_test([[1, 0, 0], [0, 1, 1], [0, 1, 0]]).tvalues, [*alone.tvalues, np.nan], 1e-7)


@pytest.mark.parametrize(
    ("offset", "unit", "weight"), [(2.0**30, 1, 1), (0, 2.0**600, 1), (0, 2.0**-600, 1e-200), (0, 1, 1e250)]
)
def test_offsets_and_units_change_nothing(on, rng, offset, unit, weight):
    frame = panel(rng)
    x, y = np.round(frame[["a", "b"]].values * 64), np.round(frame.y.values * 64)
    plain = gl.ols(x, y, absorb=frame[KEYS], weights=frame.w, cov_type="HC1")
    fit = gl.ols(
        on(x * unit + offset),
        on(y * unit + offset),
        absorb=frame[KEYS],
        weights=on(frame.w.values * weight),
        cov_type="HC1",
    )
    assert_close(fit.coef, plain.coef, 1e-10)
    assert_close(fit.stderr, plain.stderr, 1e-10)


def test_a_column_that_the_later_key_all_but_explains(on, rng):
    frame = panel(rng)
    x, options = np.round(frame.a.values * 64), {"absorb": frame[KEYS], "cov_type": "HC1"}
    fit = gl.ols(on(x + 2.0**36 * (frame.firm.values % 7)), on(frame.y.values), **options)
    assert_close(fit.coef, gl.ols(x, frame.y, **options).coef, 1e-6)


def test_a_small_share_within_levels_is_no_rounding(rng):
    frame = panel(rng)
    plain = gl.ols(frame.a, frame.y, absorb=frame[KEYS])
    assert_close(gl.ols(frame.a + 1e9 * np.sin(frame.worker), frame.y, absorb=frame[KEYS]).coef, plain.coef, 1e-6)


@with_singletons
@pytest.mark.parametrize("kind", ["targets", "gaps", "weights", "batch", "broadcast", "broadcast-gaps"])
def test_many_fits_equal_each_by_itself(on, rng, kind):
    frame = panel(rng, workers=60, firms=4)
    n, keys = len(frame), frame[KEYS]
    x, y, weights = rng.normal(size=(2, n, 2)), rng.normal(size=(2, n, 3)), rng.uniform(1, 2, (2, n, 3))
    if "gaps" in kind:
        x[0, 5], y[:, 20:60, 1] = np.nan, np.nan
    x = x if kind == "batch" else x[:1]
    x, y, weights = (each if kind.startswith("b") else each[0] for each in (x, y, weights))
    options = {"absorb": keys, "cov_type": "cluster", "clusters": frame.year, "missing": "drop"}
    fit = gl.ols(on(x), on(y), weights=on(weights) if kind == "weights" else None, **options)
    residuals, test = host(fit.residuals(on(x), on(y), absorb=keys)), fit.t_test([1, 1])
    for *member, target in np.ndindex(fit.status.shape):
        own, column = x[tuple(i % len(x) for i in member)], y[(*member, slice(None), target)]
        one = gl.ols(own, column, weights=weights[:, target] if kind == "weights" else None, **options)
        for name in "coef", "stderr", "nobs", "df_absorbed", "rsquared", "n_clusters", "fvalue":
            assert_close(host(getattr(fit, name))[(*member, target)], getattr(one, name), 1e-9)
        assert_close(host(test.stderr)[(*member, target)], one.t_test([1, 1]).stderr, 1e-9)
        assert_close(residuals[(*member, slice(None), target)], one.residuals(own, column, absorb=keys), 0, 1e-9)


@with_singletons
def test_effects_and_predictions(on, rng):
    frame = panel(rng)
    frame = frame[frame.firm < 1000]
    x, y, keys = frame[["a", "b"]].values, frame.y.values, frame[["firm", "worker"]].astype({"firm": str})
    fit = pickle.loads(pickle.dumps(gl.ols(on(x), on(y), absorb=keys, weights=on(frame.w.values))))
    demeaned = without_dummies(np.c_[x, y], keys.values.T, frame.w)
    residuals = host(fit.residuals(on(x), on(y), absorb=keys[KEYS]))
    used = np.isfinite(residuals)
    assert used.sum() == fit.nobs < len(y)
    assert_close(residuals[used], (demeaned @ [*-fit.coef, 1])[used], 0, 1e-9)
    by_row = [keys[name].map(pd.Series(fit.fixed_effects[name], fit.effect_labels[name])).values for name in keys]
    assert_close(y - x @ fit.coef - sum(by_row), residuals, 0, 1e-9)
    assert_close(by_row[1][used] @ frame.w[used], 0, 0, 1e-9)

    worker = frame.worker[used & (frame.worker % 2 == 0)].iloc[0]
    new = pd.DataFrame({"firm": ["0", "2", "1", "none", None], "worker": worker})  # the odd firms are another part
    with pytest.warns(gl.UndefinedWarning, match="2 of 5 rows are NaN") as caught:
        assert_equal(np.isfinite(fit.predict(np.zeros((5, 2)), absorb=new)), [True, True, False, False, False])
    assert caught[0].filename == __file__
    assert "Fixed effects: firm (28 levels), worker (" in fit.summary()


@with_singletons
@pytest.mark.parametrize("kind", ["memory", "stored", "dask", "sparse", "polars", "integers"])
def test_rows_that_are_demeaned_as_they_are_read(rng, monkeypatch, kind):
    frame = panel(rng)
    x, keys = np.round(frame[["a", "b"]].values * 9), frame[KEYS]
    options = {"absorb": keys, "cov_type": "cluster", "clusters": frame.firm}
    expected = gl.ols(x, frame.y, **options)
    monkeypatch.setattr(namespaces, "_CPU_BLOCK_ENTRIES", 600)
    monkeypatch.setattr(placement, "_CPU_LOAD_ENTRIES", 900)
    kinds = {"stored": zarr.array, "dask": da.from_array, "sparse": scipy.sparse.csr_array, "polars": pl.DataFrame}
    given = x.astype("i2") if kind == "integers" else kinds.get(kind, np.asfortranarray)(x)
    fit = gl.ols(given, frame.y.values, **options)
    assert_close(fit.cov_params(), expected.cov_params(), 1e-9)
    assert_close(np.asarray(fit.predict(given, absorb=keys)), expected.predict(x, absorb=keys), 0, 1e-9)


def test_ridge_applies_to_the_demeaned_rows(rng):
    x, y, keys = rng.normal(size=(90, 2)), rng.normal(size=90), [np.arange(90) % 9, np.arange(90) // 10]
    demeaned = without_dummies(np.c_[x, y], keys)
    expected = gl.ols(demeaned[:, :2], demeaned[:, 2], fit_intercept=False, alpha=9.0)
    assert_close(gl.ols(x, y, absorb=keys, alpha=9.0).coef, expected.coef, 1e-10)


def test_singletons_that_make_more_leave_no_data(on, rng):
    steps = np.arange(40)
    with pytest.warns(gl.UndefinedWarning, match="alone in a level") as caught:
        fit = gl.ols(on(rng.normal(size=40)), on(rng.normal(size=40)), absorb=[steps // 2, (steps + 1) // 2])
    assert caught[0].filename == __file__
    assert (host(fit.status), host(fit.nobs)) == (gl.Status.NO_DATA, 0)


def test_keys_that_tie_nothing(on, rng):
    x, y, keys = rng.normal(size=40), rng.normal(size=40), np.arange(40) // 4
    assert_close(gl.ols(on(x), on(y), absorb=[keys, keys, np.ones(40)]).coef, gl.ols(x, y, absorb=keys).coef)
    assert_close(gl.ols(on(x), on(y), absorb=np.ones(40)).stderr, gl.ols(x, y).stderr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"absorb": np.arange(19)}, "20 rows, but absorb has 19"),
        ({"absorb": pd.DataFrame({"firm": ["a", None] * 10, "year": 1})}, r"absorb\['firm'\]\[1\] is missing"),
        ({"absorb": "firm"}, "not its name"),
        ({"cov_type": "HC3"}, "'HC3' needs each row's leverage"),
        ({"weights": np.arange(20.0) - 1}, r"weights\[0\] is -1"),
        ({"weights": np.zeros(20)}, "all zero"),
        ({"y": np.r_[np.ones(19), np.nan]}, r"y\[19\] is nan"),
        ({"y": np.r_[np.ones(19), np.nan], "absorb": np.arange(20) // 19}, r"y\[19\] is nan"),
        ({"X": np.r_[np.inf, np.ones(19)], "missing": "drop"}, r"X\[0, 0\] is inf"),
    ],
)
def test_bad_input(rng, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gl.ols(**{"X": rng.normal(size=20), "y": rng.normal(size=20), "absorb": np.arange(20) % 4} | options)


def test_predictions_need_the_same_keys(rng):
    frame = panel(rng)
    fit = gl.ols(frame.a, frame.y, absorb=frame[KEYS])
    wrong = None, frame.firm, frame[["firm", "year"]], frame[KEYS].values[:9], frame[KEYS].astype(str)
    for absorb in wrong:
        with pytest.raises(ValueError, match="absorb"):
            fit.predict(frame.a, absorb=absorb)


def test_a_target_that_the_effects_explain_is_not_significant_beside_another(on, rng):
    first, second = np.arange(2000) % 2, np.arange(2000) // 2 % 2
    y = np.c_[rng.normal(size=2000), 0.1 * first + 0.2 * second + 1000.3, 0.3 * first + 0.6 * second + 20.2]
    assert not (host(gl.ols(on(first * second * 1.0), on(y), absorb=[first, second]).pvalues)[1:] < 0.3).any()


def test_a_saturated_fit_has_no_clustered_errors(on):
    unit, period = [0, 0, 1, 1], [0, 1, 0, 1]
    x, y = on(np.array([0, 0, 0, 1.0])), on(np.array([1, 2.3, 3.1, 7.7]))
    fit = gl.ols(x, y, absorb=[unit, period], cov_type="cluster", clusters=unit)
    assert_close(fit.coef, [3.3])
    assert np.isnan([host(fit.stderr)[0], host(fit.t_test([1]).pvalues)]).all()


def test_sizes_that_the_first_rows_do_not_show(on, rng):
    x, y, keys = rng.normal(size=600), rng.normal(size=(600, 2)), [np.arange(600) % 9, np.arange(600) // 50]
    x[:300], y[500, 1] = 0, 1e200
    fit = gl.ols(on(x * 1e-200), on(y), absorb=keys)
    assert_close(host(fit.tvalues)[0], gl.ols(x, y[:, 0], absorb=keys).tvalues, 1e-9)


@pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")
@pytest.mark.slow
def test_wild_weights_never_pass_an_absorbed_column(rng):
    for _ in range(150):
        keys = [rng.integers(0, count, 200) for count in (40, 20, 9)]
        x = sum(rng.normal(size=40)[key] for key in keys)
        assert gl.ols(x, rng.normal(size=200), absorb=keys, weights=np.exp(6 * rng.normal(size=200))).status


@with_singletons
def test_keys_as_a_dictionary_or_records(rng):
    frame = panel(rng)
    expected = gl.ols(frame.a, frame.y, absorb=frame[KEYS])
    for keys in {name: frame[name] for name in KEYS}, frame[KEYS].to_records(index=False):
        fit = gl.ols(frame.a, frame.y, absorb=keys)
        assert_equal(fit.fixed_effects["firm"], expected.fixed_effects["firm"])
        assert_equal(fit.predict(frame.a, absorb=keys), expected.predict(frame.a, absorb=frame[KEYS]))
    with pytest.raises(ValueError, match="not a list of their names"):
        gl.ols(frame.a, frame.y, absorb=KEYS)
