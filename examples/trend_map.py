"""A trend for each pixel of a simulated image stack, a third of which is hidden by cloud."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
years = 2000 + np.arange(120) / 6
true_trend = np.outer(np.linspace(-1, 1, 200), np.linspace(0, 0.05, 300))
stack = (years - 2000)[:, None, None] * true_trend + rng.normal(0, 0.2, (120, 200, 300))
stack[rng.random(stack.shape) < 1 / 3] = np.nan

fit = gl.ols(years[:, None], stack.reshape(120, -1), missing="drop", min_nobs=20)
trend = fit.coef.reshape(200, 300)
print(fit.summary())
print(f"\n{np.mean(fit.pvalues < 0.01):.0%} of pixels have a clear trend.")
print(f"The largest error in the map is {abs(trend - true_trend).max():.3f} per year.")
