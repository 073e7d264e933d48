"""Factor loadings of 100 simulated assets over a moving year. The first asset's market loading drifts."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
factors = rng.normal(0, 0.01, (2520, 3))
returns = factors @ rng.normal(0.5, 0.3, (3, 100)) + rng.normal(0, 0.005, (2520, 100))
drifting = np.linspace(0.5, 1.5, 2520)
returns[:, 0] = drifting * factors[:, 0] + rng.normal(0, 0.005, 2520)

fit = gl.rolling_ols(factors, returns, 252)
for day in range(251, 2520, 504):
    print(f"day {day:4}: {fit.coef[day, 0, 0]:.2f} +/- {fit.stderr[day, 0, 0]:.2f}, truly {drifting[day - 126]:.2f}")
