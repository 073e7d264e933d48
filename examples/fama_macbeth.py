"""From a long table of returns to rolling betas, and from those to the price of market risk. The true one is 0.2."""

import numpy as np
import pandas as pd

import gpulinalg as gl

rng = np.random.default_rng(0)
days = pd.bdate_range("2015-01-01", periods=1500)
day, ticker = np.nonzero(np.arange(1500)[:, None] >= rng.integers(0, 1000, 300))  # each is listed on a day of its own
market = (0.2 + rng.normal(size=1500))[day]
returns = rng.uniform(0.3, 1.7, 300)[ticker] * market + rng.normal(size=len(day))
table = pd.DataFrame({"date": days[day], "ticker": ticker, "market": market, "ret": returns})

betas = gl.rolling_ols(table.market, table.ret, "365D", groups=table.ticker, times=table.date, min_nobs=120)
table["beta"] = betas.to_frame().market.groupby(table.ticker).shift()  # as known on the day before

by_date = gl.grouped_ols(table.beta, table.ret, table.date, missing="drop", min_nobs=30).to_frame().dropna()
mean = gl.ols(np.ones(len(by_date)), by_date, fit_intercept=False, cov_type="HAC", maxlags=10)
print(pd.DataFrame({"estimate": mean.coef[:, 0], "Newey-West error": mean.stderr[:, 0]}, by_date.columns).round(3))
