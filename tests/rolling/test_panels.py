"""Rolling fits within groups, over time and with decay, beside `ols` on each window's rows, statsmodels and pandas."""

import pickle
import tracemalloc
from datetime import timedelta

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
import zarr
from statsmodels.regression.rolling import RollingOLS

import gpulinalg as gl
from gpulinalg._backend import namespaces
from gpulinalg._summaries import windows

from ..support import assert_close, assert_equal, exact_inverse, host, rational

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")

START = np.datetime64("2021-03-01")


def history(rng, n=150, p=2, k=2):
    """Interleaved groups of uneven lengths, on days that repeat and skip."""
    groups, days = rng.choice(4, n, p=[0.6, 0.3, 0.09, 0.01]), np.cumsum(rng.choice([0, 1, 1, 3], n))
    return rng.normal(size=(n, p)) + 3, rng.normal(size=(n, k)), groups, days


def window_of(i, groups, days, window, halflife):
    """Each row's factor in the window of row i. A string is that many days, and `days` may be None."""
    own, position = groups == groups[i], np.cumsum(groups == groups[i])
    if isinstance(window, int) or days is None:
        inside = own & (position <= position[i]) & (position > position[i] - (window or np.inf))
    else:
        inside = own & (days <= days[i]) & (days > days[i] - (int(window[:-1]) if window else np.inf))
    if isinstance(halflife, str):
        return inside * 0.5 ** (abs(days[i] - days) / int(halflife[:-1]))
    return inside * 0.5 ** (abs(position[inside].max() - position) / (halflife or np.inf))


def decayed_covariance(x, y, weights, decay, intercept=True):
    """With the noise's variance and the degrees of freedom."""
    used = (weights * decay > 0) & np.isfinite(y)
    design, y, weights, decay = np.c_[np.ones((len(x), int(intercept))), x][used], y[used], weights[used], decay[used]
    root = np.sqrt(weights * decay)[:, None]
    influence = np.linalg.pinv(design * root) * root.T
    freedom = decay @ (1 - np.vecdot(design, influence.T))
    variance = weights * decay @ (y - design @ influence @ y) ** 2 / freedom
    return variance * (influence / weights) @ influence.T, variance, freedom * decay.sum() / (decay @ decay)


def assert_windows(on, x, y, groups, days, window, halflife=None, rows=None, weights=None, **options):
    given = {"groups": groups, "times": None if days is None else START + days, "halflife": halflife}
    fit = gl.rolling_ols(
        on(x), on(y), window, weights=None if weights is None else on(weights), missing="drop", **given, **options
    )
    partial, intercept = options.pop("partial", False), options.get("fit_intercept", True)
    found = {
        name: host(getattr(fit, name)) for name in ("coef", "intercept", "stderr", "residual_ss", "nobs", "status")
    }
    covariance, weights = host(fit.cov_params(intercept)), np.broadcast_to(1.0 if weights is None else weights, y.shape)
    for i in range(len(x)) if rows is None else rows:
        decay = window_of(i, groups, days, window, halflife)
        if isinstance(window, int) and not partial and np.count_nonzero(decay) < window:
            assert (found["status"][i] == gl.Status.NO_DATA).all()
            continue
        least = x.shape[1] + intercept
        one = gl.ols(x, y, weights=weights * decay[:, None], missing="drop", min_nobs=least, device="cpu", **options)
        assert_equal(found["status"][i], one.status)
        for t in np.flatnonzero(one.nobs > least + 1):
            expected = {name: getattr(one, name)[t] for name in found} | {"covariance": one.cov_params(intercept)[t]}
            if halflife and not {"cov_type", "alpha"} & set(options):
                expected["covariance"], variance, df = decayed_covariance(x, y[:, t], weights[:, t], decay, intercept)
                expected["stderr"] = np.sqrt(expected["covariance"].diagonal())[int(intercept) :]
                assert_close(host(fit.residual_std)[i, t] ** 2, variance, 1e-7)
                assert abs(host(fit.df_resid)[i, t] - max(df, 1)) <= 0.501
            for name, values in (found | {"covariance": covariance}).items():
                assert_close(values[i, t], expected[name], 1e-7 if name in ("stderr", "covariance") else 1e-9, 1e-11)


@pytest.mark.parametrize("halflife", [None, 4.5, "9D"])
@pytest.mark.parametrize("window", [12, "30D", None])
@pytest.mark.parametrize("route", ["plain", "gaps", "pieces", "triangles", "rows"])
def test_each_window_equals_its_own_fit(on, rng, monkeypatch, window, halflife, route):
    (x, y, groups, days), options = history(rng), {}
    if route != "plain":
        y[rng.random(y.shape) < 0.15], options = np.nan, {"weights": rng.integers(0, 5, y.shape) / 2, "partial": True}
    for device in ("CPU", "GPU") * (route == "pieces"):
        monkeypatch.setattr(namespaces, f"_{device}_BLOCK_ENTRIES", 2500)
    if route in ("triangles", "rows"):
        monkeypatch.setattr(windows, "_ROWS_PER_SCANNED_WINDOW", 0 if route == "triangles" else 1000)
        options["solver"] = "qr"
    assert_windows(on, x, y, groups, days, window, halflife, rows=range(0, 150, 4), **options)


@pytest.mark.parametrize(("window", "halflife"), [(25, None), ("60D", "20D"), (None, 9)])
@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1"},
        {"cov_type": "HC0", "fit_intercept": False},
        {"cov_type": "HC3"},
        {"cov_type": "HAC", "maxlags": 2},
        {"cov_type": "cluster", "clusters": np.arange(150) % 7},
        {"alpha": 0.7},
        {"fit_intercept": False},
        {"solver": "precise"},
        {"solver": "cholesky"},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
def test_with_other_options(on, rng, window, halflife, options):
    x, y, groups, days = history(rng)
    x[[40, 90]], weights = np.nan, rng.uniform(1, 2, (150, 1))
    rows = np.flatnonzero(groups == 0)[30::9]
    if halflife and "cov_type" not in options:
        x[[40, 90]], weights[[40, 90]] = 0, 0
    assert_windows(on, x, y, groups, days if window else None, window, halflife, rows, weights, **options)


@pytest.mark.parametrize(("window", "halflife"), [(300, None), ("500D", None), ("500D", "40D"), (None, 15), (None, 2)])
@pytest.mark.parametrize("cov_type", [None, "HC1", "HC2"])
def test_long_windows(on, rng, window, halflife, cov_type):
    x, y, groups, days = history(rng, n=900, k=1)
    x[:, 0] += np.arange(900) / 9
    y[rng.random(900) < 0.05], options = np.nan, {"cov_type": cov_type} if cov_type else {}
    assert_windows(on, x, y, groups // 2, days, window, halflife, rows=[450, 700, 898, 899], **options)


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_statsmodels_on_each_group(rng, partial, cov_type):
    x, y, groups, _ = history(rng, n=9000, k=1)
    fit = gl.rolling_ols(x, y[:, 0], 50, groups=groups, partial=partial, min_nobs=9, cov_type=cov_type)
    for rows in (groups == group for group in (1, 2, 3)):
        model = RollingOLS(y[rows, 0], np.c_[x[rows], np.ones(rows.sum())], 50, min_nobs=9, expanding=partial)
        peer = model.fit(method="pinv", cov_type="HCCM" if cov_type == "HC0" else cov_type, use_t=True)
        for ours, theirs in (fit.coef, peer.params), (fit.stderr, peer.bse), (fit.pvalues, peer.pvalues):
            assert_close(ours[rows], theirs[:, :2], 1e-8)


@pytest.mark.parametrize(
    "window", ["36h", "1D", "1W 90min", timedelta(days=2), np.timedelta64(1500, "m"), pd.Timedelta("2D1ns")]
)
def test_a_duration_holds_the_rows_that_pandas_finds(rng, window):
    x, y, groups, days = history(rng, n=400, p=1, k=1)
    frame = pd.DataFrame({"group": groups, "time": (START + days * np.timedelta64(12, "h")).astype("M8[ns]"), "one": 1})
    counts = frame.groupby("group").rolling(pd.Timedelta(window), on="time").one.sum()
    counts = counts.groupby(["group", "time"]).max()  # since pandas stops at a row among those of one time
    fit = gl.rolling_ols(x, y[:, 0], window, groups=frame.group, times=frame.time, min_nobs=1)
    assert_equal(fit.nobs, counts[list(zip(frame.group, frame.time, strict=True))])


def _zoned(dates):
    return pd.DatetimeIndex(dates).tz_localize("UTC").tz_convert("America/New_York")  # whose clocks change in March


CLOCKS = {
    "seconds": lambda dates: dates.astype("M8[s]"),
    "nanoseconds": lambda dates: dates.astype("M8[ns]"),
    "twelve hours": lambda dates: dates.astype("M8[12h]"),
    "big-endian": lambda dates: dates.astype(">M8[s]"),
    "durations": lambda dates: dates - START,
    "dates": lambda dates: dates.tolist(),
    "datetimes": lambda dates: list(_zoned(dates).to_pydatetime()),
    "index": _zoned,
    "series": lambda dates: pd.Series(_zoned(dates)),
    "categories": lambda dates: pd.Series(dates).astype("category"),
    "arrow-backed": lambda dates: pd.Series(dates).astype("timestamp[ms][pyarrow]"),
    "polars": pl.Series,
    "polars, zoned": lambda dates: pl.Series(_zoned(dates)),
    "arrow": pa.array,
    "arrow, zoned": lambda dates: pa.chunked_array([pa.array(_zoned(dates))]),
    "xarray": lambda dates: xr.DataArray(dates.astype("M8[ns]")),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_dates_of_any_kind_and_numbers_give_the_same_windows(rng, clock):
    x, y, groups, days = history(rng)
    fit = gl.rolling_ols(x, y, "30D", groups=groups, times=CLOCKS[clock](START + days), halflife=timedelta(10))
    for unit in 1, 0.25:
        expected = gl.rolling_ols(x, y, 30 * unit, groups=groups, times=days * unit, halflife=10 * unit)
        assert_equal(fit.nobs, expected.nobs)
        assert_close(fit.coef, expected.coef, 1e-9)


def test_months_as_times(rng):
    fit = gl.rolling_ols(rng.normal(size=5), rng.normal(size=5), "60D", times=np.arange(5).astype("M8[M]"))
    assert_equal(fit.nobs[1:], [2, 3, 3, 2])


@pytest.mark.parametrize("huge", [1e12, 1e200])
@pytest.mark.parametrize(("window", "halflife"), [("40D", None), ("400D", "60D"), (None, "2D")])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_huge_values_leave_no_trace_in_other_groups_or_times(on, rng, huge, window, halflife, cov_type):
    x, y, groups, days = history(rng, n=700, k=1)
    options = {"groups": groups // 2, "times": START + days, "halflife": halflife, "cov_type": cov_type}
    clean, regime = gl.rolling_ols(on(x), on(y), window, **options), (groups < 2) & (days >= 200) & (days < 230)
    fit = gl.rolling_ols(
        on(np.where(regime[:, None], x * huge, x)), on(y * np.where(regime, huge, 1)[:, None]), window, **options
    )
    unaffected = (groups >= 2) | (days < 200) | (days >= 230 + int((window or "256D")[:-1]))
    assert unaffected[-1]
    for name in "coef", "stderr":
        assert_close(host(getattr(fit, name))[unaffected], host(getattr(clean, name))[unaffected], 1e-7, 1e-11)


def test_decayed_errors_of_nearly_collinear_columns_keep_their_digits(on, rng):
    x, y, decay = (
        rng.normal(size=(40, 1)) + 1e-7 * rng.normal(size=(40, 2)),
        rng.normal(size=40),
        0.5 ** np.arange(40)[::-1],
    )
    design, decay = rational(np.c_[x, np.ones(40)]), rational(decay**0.125)
    influence = exact_inverse(design.T * decay @ design) @ design.T * decay
    variance = (
        decay @ (rational(y) - design @ (influence @ rational(y))) ** 2 / (decay @ (1 - (design * influence.T).sum(1)))
    )
    expected = (variance * (influence * influence).sum(1)).astype(float) ** 0.5
    assert_close(host(gl.rolling_ols(on(x), on(y), None, halflife=8).stderr)[-1], expected[:2], 1e-7)


@pytest.mark.slow
def test_decay_is_stable_over_ten_million_rows(rng):
    x = np.arange(1e7) + 1.7e9
    y = np.cumsum(rng.normal(size=len(x)))
    fit, decay = gl.rolling_ols(x, y, None, halflife=50), 0.5 ** (np.arange(4000)[::-1] / 50)
    assert not fit.status[2:].any()
    assert_equal(fit.nobs[[9, -1]], [10, 10**7])
    for stop in 5000, 5_000_001, 10**7:
        own = np.arange(4000.0)[:, None] - 4000, y[stop - 4000 : stop] - y[stop - 1]
        assert_close(fit.coef[stop - 1], gl.ols(*own, weights=decay).coef, 1e-11)
        assert_close(fit.stderr[stop - 1] ** 2, decayed_covariance(*own, np.ones(4000), decay)[0][1, 1], 1e-8)


@pytest.mark.parametrize(
    ("halflife", "window", "expected"), [(10, None, 0.95), (10, 25, 0.95), (40, None, 0.95), (3, None, 0.97)]
)
def test_intervals_cover(rng, halflife, window, expected):
    """Each group's last fit is one of 20,000 independent trials. A few rows' worth of weight gives wider intervals."""
    x, weights = rng.normal(size=(3_000_000, 2)), rng.uniform(1, 9, 3_000_000)
    y = x @ [1.0, -2] + rng.normal(size=len(x)) / np.sqrt(weights)
    fit = gl.rolling_ols(x, y, window, groups=np.arange(len(x)) // 150, halflife=halflife, weights=weights)
    low, high = fit.conf_int()[149::150].T
    assert abs(np.mean((low.T < [1, -2]) & (high.T > [1, -2])) - expected) < 0.007


def test_results_line_up_with_the_rows(rng):
    x, y, groups, days = history(rng, k=1)
    frame = pd.DataFrame({"a": x[:, 0], "y": y[:, 0], "ticker": np.array(list("wxyz"))[groups], "day": START + days})
    frame = frame.set_axis(rng.permutation(150)).mask(np.eye(150, 4, -70, dtype=bool) & [False, False, True, False])
    fit = gl.rolling_ols(frame[["a"]], frame.y, "40D", groups=frame.ticker, times=frame.day, missing="drop")
    fit, own = pickle.loads(pickle.dumps(fit)), frame[frame.ticker == "x"]
    alone = gl.rolling_ols(own[["a"]], own.y, "40D", times=own.day)
    assert fit.to_frame().index.equals(frame.index)
    assert_close(fit.to_frame().loc[own.index], alone.to_frame(), 1e-9)
    assert_close(fit.residuals(frame[["a"]], frame.y)[frame.ticker == "x"], alone.residuals(own[["a"]], own.y), 0, 1e-9)
    assert_equal(fit.status[frame.ticker.isna()], [gl.Status.NO_DATA])


@pytest.mark.parametrize(
    "kind", [zarr.array, da.from_array, scipy.sparse.csr_array, pl.DataFrame, lambda x: x.astype("i2")]
)
@pytest.mark.parametrize("grouped", [False, True])
def test_any_kind_of_input(rng, monkeypatch, kind, grouped):
    monkeypatch.setattr(namespaces, "_CPU_BLOCK_ENTRIES", 2500)
    x, y, groups, _ = history(rng)
    x, options = np.round(x * 99), {"groups": groups if grouped else None, "halflife": 9}
    assert_close(gl.rolling_ols(kind(x), y, 20, **options).stderr, gl.rolling_ols(x, y, 20, **options).stderr)


def test_the_input_is_not_converted_whole(rng):
    x, groups = rng.integers(0, 99, (1_000_000, 8), dtype="i1"), np.arange(1_000_000) % 500
    y = rng.normal(size=len(x))
    gl.rolling_ols(x[:99_000], y[:99_000], 60, groups=groups[:99_000])
    tracemalloc.start()
    fit = gl.rolling_ols(x, y, 60, groups=groups)
    (kept, peak), _ = tracemalloc.get_traced_memory(), tracemalloc.stop()
    assert peak - kept < 8 * x.size
    assert_close(fit.coef[-1], gl.ols(x[499::500][-60:], y[499::500][-60:]).coef, 1e-9)


DAYS = START + np.arange(20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "9D"}, "needs times"),
        ({"halflife": timedelta(3)}, "needs times"),
        ({"window": "9D", "times": np.arange(20)}, "plain numbers"),
        ({"halflife": np.timedelta64(1, "Y"), "times": DAYS}, "fixed length"),
        ({"window": pd.offsets.BDay(9), "times": DAYS}, "fixed length"),
        ({"times": np.roll(np.arange(20, dtype="u8") + (2**63 - 9), 11)}, r"times\[11\] is earlier"),
        ({"window": "-3D", "times": DAYS}, "fixed length"),
        ({"window": "0D", "times": DAYS}, "positive"),
        ({"window": 9.5, "times": DAYS}, "whole number"),
        ({"halflife": 0}, "positive"),
        ({"halflife": np.nan}, "positive"),
        ({"partial": 1}, "True or False"),
        ({"times": DAYS[:19]}, "20 rows, but times has 19"),
        ({"times": DAYS.astype(str)}, "pass dates or numbers"),
        ({"times": "date"}, "not its name"),
        ({"times": np.c_[DAYS, DAYS]}, "one column"),
        ({"times": np.roll(DAYS, 7)}, r"times\[7\] is earlier than times\[6\]; sort"),
        (
            {"times": np.roll(DAYS, 7), "groups": np.arange(20) % 2},
            r"times\[7\] is earlier than times\[5\], which is in",
        ),
        ({"times": np.where(np.arange(20) == 4, np.datetime64("NaT"), DAYS)}, r"times\[4\] is missing"),
        ({"times": pl.Series([*DAYS[:19].tolist(), None]), "missing": "drop"}, r"times\[19\] is missing"),
        ({"times": [0.0, np.nan, *range(18)]}, r"times\[1\] is missing"),
        ({"groups": [None, *"a" * 19]}, r"groups\[0\] is missing"),
        ({"groups": np.arange(20), "X": np.r_[np.ones(19), np.inf]}, r"X\[19, 0\] is inf"),
        ({"X": pd.Series(np.ones(20)), "times": pd.Series(DAYS)[::-1]}, "times's index differs"),
    ],
)
def test_bad_input(rng, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gl.rolling_ols(**{"X": rng.normal(size=20), "y": rng.normal(size=20), "window": 5} | options)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_windows_that_fall_short_in_mid_series(on, rng, cov_type):
    x, y, groups, _ = history(rng, n=2500, k=1)
    times = np.cumsum(rng.exponential(4, 2500))
    fit = gl.rolling_ols(on(x), on(y[:, 0]), 70, groups=groups, times=times, min_nobs=6, cov_type=cov_type)
    inside = (groups == groups[:, None]) & (times <= times[:, None]) & (times > times[:, None] - 70)
    enough = inside.sum(1) >= 6
    assert_equal(host(fit.status), np.where(enough, gl.Status.OK, gl.Status.NO_DATA))
    assert_equal(host(fit.nobs)[enough], inside.sum(1)[enough])
    for i in np.flatnonzero(enough)[::99]:
        assert_close(host(fit.stderr)[i], gl.ols(x[inside[i]], y[inside[i], 0], cov_type=cov_type).stderr, 1e-8)


def test_rows_too_old_to_weigh_count_towards_min_nobs(on, rng):
    x, y = rng.normal(size=400), np.where(np.arange(400) < 9, np.nan, rng.normal(size=400))
    fit, plain = (gl.rolling_ols(on(x), on(y), None, halflife=1.5, min_nobs=n, missing="drop") for n in (300, 2))
    assert_equal(fit.status, np.where(np.arange(400) < 308, gl.Status.NO_DATA, gl.Status.OK))
    assert_close(fit.stderr, np.where(np.arange(400)[:, None] < 308, np.nan, host(plain.stderr)))


def test_a_target_that_has_long_been_constant(rng):
    x = rng.normal(size=(5000, 3))
    y = np.where(np.arange(5000) < 100, x @ [1, 2, 3], 0)
    fit, expected = (gl.rolling_ols(x, y, None, halflife=0.3, solver=solver) for solver in ("auto", "qr"))
    assert_close(fit.rsquared[110:125], expected.rsquared[110:125], 0, 1e-7)
