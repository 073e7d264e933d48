"""Windows of calendar months, against pandas' arithmetic on dates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpulinalg as gl

from ..support import assert_close, assert_equal, host

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.UndefinedWarning")

DAYS = pd.date_range("2019-11-20", "2021-04-10")
HOLDERS = {
    "index": lambda days: days,
    "days": lambda days: days.values.astype("M8[D]"),
    "dates": lambda days: list(days.date),
    "periods": lambda days: days.to_period("D"),
    "zone": lambda days: pd.Series(days.tz_localize("Asia/Tokyo")),
    "summer time": lambda days: (days + pd.Timedelta("30min")).tz_localize("Europe/Berlin"),
    "datetimes": lambda days: list(days.tz_localize("Asia/Tokyo").to_pydatetime()),
    "polars": lambda days: pl.Series(days.values.astype("M8[us]")).dt.replace_time_zone("Asia/Tokyo"),
}


def counts(window, times, **options):
    x = np.sin(np.arange(len(times)) ** 2.0)
    return gl.rolling_ols(x + 2, x**2, window, times=times, fit_intercept=False, **options).nobs


def expected(days, offset):
    return np.searchsorted(days, days, "right") - np.searchsorted(days, days - offset, "right")


@pytest.mark.parametrize("holder", HOLDERS)
def test_dates_of_any_kind(holder):
    assert_equal(counts("1M", HOLDERS[holder](DAYS)), expected(DAYS, pd.DateOffset(months=1)))


@pytest.mark.parametrize(
    "window", ["1Y", "4Q", "12mo", "12 months", np.timedelta64(1, "Y"), 2 * pd.DateOffset(months=6.0)]
)
def test_spellings(window):
    assert_equal(counts(window, DAYS), expected(DAYS, pd.DateOffset(years=1)))


@pytest.mark.parametrize("window", ["12ME", pd.offsets.MonthEnd(12)])
def test_whole_months_suit_the_last_trading_days(window):
    assert_equal(counts(window, pd.date_range("2015", periods=90, freq="BME")), np.minimum(np.arange(1, 91), 12))


def test_hours_on_a_day_that_the_earlier_month_lacks():
    hours = pd.date_range("2021-02-25", "2021-04-02", freq="6h")
    is_lacking = (hours.month == 3) & (hours.day > 28)
    since_march = np.arange(1, len(hours) + 1) - np.searchsorted(hours, "2021-03-01")
    assert_equal(counts("1M", hours), np.where(is_lacking, since_march, expected(hours, pd.DateOffset(months=1))))
    assert_equal(counts("900Y", hours.as_unit("ns")), np.arange(1, len(hours) + 1))


def test_groups_shared_times_and_a_decay(on, rng):
    days, keys, x = (
        DAYS[np.sort(rng.integers(len(DAYS), size=900))],
        rng.integers(3, size=900),
        rng.normal(size=(900, 2)),
    )
    fit = gl.rolling_ols(on(x[:, 0]), on(x[:, 1]), "3M", times=days, groups=keys, halflife="30D", min_nobs=9)
    for row in 300, 601, 899:
        rows = (keys == keys[row]) & (days <= days[row]) & (days > days[row] - pd.DateOffset(months=3))
        weights = 0.5 ** ((days[row] - days[rows]).days.values / 30)
        assert_close(host(fit.coef)[row, 0], np.polyfit(*x[rows].T, 1, w=weights**0.5)[0], 1e-9)


@pytest.mark.parametrize(
    ("message", "window", "times", "options"),
    [
        ("positive", "0M", DAYS, {}),
        ("holds no dates", "1M", DAYS - DAYS[0], {}),
        ("plain numbers", "1M", np.arange(9), {}),
        ("average month", "1Y", DAYS, {"halflife": "1M"}),
        ("calendar months", pd.offsets.BDay(5), DAYS, {}),
    ],
)
def test_what_has_no_months_is_refused(message, window, times, options):
    with pytest.raises((TypeError, ValueError), match=message):
        counts(window, times, **options)
