import numpy as np
import pandas as pd
import pytest

import gpulinalg as gl

from ..support import assert_close, assert_equal, host, reference_fit


@pytest.fixture
def ragged(rng):
    groups = rng.permutation(np.repeat(np.arange(40) * 3 - 7, np.r_[rng.integers(8, 30, 39), 500]))
    return rng.normal(size=(len(groups), 2)), rng.normal(size=(len(groups), 3)), groups


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_each_group_equals_its_own_fit(on, rng, ragged, gaps):
    x, y, groups = ragged
    weights = rng.uniform(1, 2, len(x))
    y[rng.random(y.shape) < gaps] = np.nan
    fit = gl.grouped_ols(on(x), on(y), on(groups), weights=on(weights), missing="drop")
    predicted = host(fit.predict(on(x), on(groups)))
    assert_equal(fit.groups, np.unique(groups))
    for g, t in np.ndindex(40, 3):
        used = (groups == fit.groups[g]) & np.isfinite(y[:, t])
        coef, intercept, squares = reference_fit(x, y[:, t], weights * used)
        assert_close(host(fit.coef)[g, t], coef, 0, 1e-12)
        assert_close(host(fit.residual_ss)[g, t], squares)
        assert_close(predicted[used, t], x[used] @ coef + intercept, 0, 1e-12)
        assert host(fit.nobs)[g, t] == used.sum()


def test_lags_follow_the_order_of_rows_in_a_group(on, ragged):
    x, y, groups = ragged
    fit = gl.grouped_ols(on(x), on(y[:, 0]), groups, cov_type="HAC", maxlags=2)
    each = [gl.ols(x[groups == g], y[groups == g, 0], cov_type="HAC", maxlags=2, device="cpu") for g in fit.groups]
    assert_close(fit.stderr, [own.stderr for own in each])


LABELS = {
    "far apart": lambda g: g * 10**15,
    "int8": lambda g: g.astype("i1"),
    "strings": lambda g: np.array([f"g{i + 107}" for i in g]),
    "dates": lambda g: np.datetime64("2020-01-01") + g,
    "pandas dates": lambda g: pd.Series(np.datetime64("2020-01-01") + g),
    "a series with a row named like a method": lambda g: pd.Series(g, ["compute", *range(len(g) - 1)]),
    "categories": lambda g: pd.Categorical([f"g{i + 107}" for i in g]),
    "polars": lambda g: pytest.importorskip("polars").Series(
        [f"g{i + 107}" for i in g], dtype=pytest.importorskip("polars").Categorical
    ),
}


@pytest.mark.parametrize("kind", LABELS)
def test_any_kind_of_label(ragged, kind):
    x, y, groups = ragged
    labels = LABELS[kind](groups)
    fit, plain = gl.grouped_ols(x, y, labels), gl.grouped_ols(x, y, groups)
    assert_equal(fit.coef, plain.coef)
    assert_equal(fit.predict(x[:5], labels[:5]), plain.predict(x[:5], groups[:5]))


def test_small_and_singular_groups_get_a_status(on):
    x, groups = np.array([[0.0], [1], [2], [5], [5], [5], [7]]), [0, 0, 0, 1, 1, 1, 2]
    with pytest.warns(gl.RankWarning, match="1 of 3"):
        fit = gl.grouped_ols(on(x), on(2 * x[:, 0]), groups, min_nobs=2)
    assert_equal(fit.status, [gl.Status.OK, gl.Status.RANK_DEFICIENT, gl.Status.NO_DATA])
    assert_close(fit.coef, [[2], [0], [np.nan]])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 1, 2], "3 labels"),
        (np.array([1, np.nan, 2, 2]), r"groups\[1\] is missing"),
        (["a", None, "b", "b"], "missing"),
        (["a", np.nan, "b", "b"], "missing"),
        ([1, "1", 1, 1], "int, str"),
        (np.ones((4, 2)), "a list of such columns"),
        ([[1, 1, 2, 2], [1, 2]], r"columns of \[2, 4\] labels"),
    ],
)
def test_bad_labels_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        gl.grouped_ols(np.eye(4), np.ones(4), groups)


def test_bad_values_have_their_place_in_the_callers_rows(on, ragged):
    x, y, groups = ragged
    x[123, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[123, 1\] is nan"):
        gl.grouped_ols(on(x), on(y), groups)


def test_predicting_needs_known_groups(ragged):
    fit = gl.grouped_ols(*ragged)
    with pytest.raises(ValueError, match="holds 1000, which was not fitted"):
        fit.predict(np.ones((1, 2)), [1000])
    with pytest.raises(ValueError, match="as groups"):
        fit.predict(np.ones((1, 2)))


def test_a_null_in_any_key_joins_no_group(on, rng):
    x, y = rng.normal(size=(2, 60))
    first, second = np.arange(60.0) % 2, np.array(["u", "v", "w"], object)[np.arange(60) % 3]
    first[:5], second[3:9] = np.nan, None
    keys = [on(first), second]
    fit = gl.grouped_ols(on(x), on(y), keys, missing="drop")
    assert fit.groups.tolist() == [(a, b) for a in (0, 1) for b in "uvw"]
    expected = np.full(60, np.nan)
    for a, b in fit.groups:
        rows = (first == a) & (second == b)
        expected[rows] = y[rows] - np.polyval(np.polyfit(x[rows], y[rows], 1), x[rows])
    assert_close(fit.residuals(on(x), on(y), keys), expected, 0, 1e-12)


def test_predicting_matches_keys_by_value_across_libraries(rng):
    pl = pytest.importorskip("polars")
    hours = pd.Series(pd.date_range("2021-03-01", periods=24, freq="h", tz="Asia/Tokyo").repeat(3))
    keys, x = pd.DataFrame({"hour": hours, "site": "a"}), rng.normal(size=72)
    fit = gl.grouped_ols(x, y := x * hours.dt.hour.to_numpy(), keys)
    for same in (pl.from_pandas(keys), keys.assign(hour=hours.dt.tz_convert("UTC")), fit.groups.repeat(3)):
        assert_close(fit.predict(x, same), y, 0, 1e-10)
    for other, message in [
        (keys.assign(hour=hours.dt.tz_localize(None)), "no time zone"),
        (keys[["site", "hour"]], "in that order"),
        (keys.set_axis(["site", "region"], axis=1), "in that order"),
        (hours, "1 key columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(x, other)
    with pytest.raises(ValueError, match="no time zone"):
        gl.grouped_ols(x, y, pd.Index(hours)).predict(x, hours.dt.tz_localize(None))


MANY_KEYS = {
    "far apart": lambda codes: codes * 10**12 - 5,
    "unsigned": lambda codes: codes.astype("u8") + np.uint64(2**63),
    "floats with both zeros": lambda codes: np.where(np.arange(len(codes)) % 2, codes / 8, -(-codes / 8 + 0.0)),
    "dates": lambda codes: np.datetime64("2000-01-01", "ns") + codes.astype("m8[D]"),
    "shared text": lambda codes: np.array([f"{i:05}" for i in range(codes.max() + 1)], object)[codes],
    "unshared text": lambda codes: np.array([f"{i:05}" for i in codes], object),
    "fixed-width text": lambda codes: np.array([f"{i:05}" for i in codes]),
    "big-endian": lambda codes: (codes * 10**12).astype(">i8"),
}


@pytest.mark.parametrize("kind", MANY_KEYS)
def test_many_rows_with_keys_of_any_kind(rng, kind):
    codes = rng.permutation(30_000) % 5000
    keys, x = MANY_KEYS[kind](codes), rng.normal(size=30_000)
    fit = gl.grouped_ols(x, x * codes, keys)
    assert (fit.groups == np.unique(keys)).all()
    assert_close(fit.coef[:, 0], np.arange(5000), 0, 1e-9)


@pytest.mark.parametrize("p", [1, 5])
@pytest.mark.parametrize("in_order", [False, True])
def test_many_rows_in_uneven_groups(rng, p, in_order):
    keys = np.minimum(rng.zipf(1.3, 300_000), 200).astype(float)
    keys = np.sort(keys) if in_order else np.where(rng.random(len(keys)) < 0.01, np.nan, keys)
    x, y, weights = rng.normal(size=(len(keys), p)), rng.normal(size=len(keys)), rng.uniform(1, 2, len(keys))
    options = {"cov_type": "HAC", "maxlags": 2}
    fit = gl.grouped_ols(x, y, keys, weights=weights, missing="drop", **options)
    for group in 0, 1, 57, 198, 199:
        rows = keys == group + 1
        alone = gl.ols(x[rows], y[rows], weights=weights[rows], solver="qr", **options)
        assert_close(fit.coef[group], alone.coef, 0, 1e-12)
        assert_close(fit.stderr[group], alone.stderr, 1e-10)
