"""An imaging study: where do faces raise the signal more than houses do? Noise is correlated in time."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
block = np.arange(240) // 10 % 4
X = np.c_[block == 0, block == 2, np.linspace(-1, 1, 240)]  # faces, houses, drift
noise = rng.normal(size=(241, 100_000))
signal = noise[1:] + 0.3 * noise[:-1]
signal[:, :500] += 1.5 * X[:, :1]

test = gl.ols(X, signal, cov_type="HAC", maxlags=4).t_test([1, -1, 0])
found = np.flatnonzero(test.pvalues < 0.05 / 100_000)
print(
    f"{np.sum(found < 500)} of the 500 responsive voxels pass Bonferroni's threshold, and {np.sum(found >= 500)} others"
)
