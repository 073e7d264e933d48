"""A trend for each pixel of a simulated image stack, in which bright clouds have not been masked."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
years = 2000 + np.arange(120) / 6
true_trend = np.outer(np.linspace(-1, 1, 150), np.linspace(0, 0.01, 200)).ravel()
is_cloud = rng.random((120, true_trend.size)) < 0.15
pixels = np.where(is_cloud, 0.9, 0.3 + np.outer(years - 2000, true_trend)) + rng.normal(0, 0.02, is_cloud.shape)

plain, robust = gl.ols(years[:, None], pixels), gl.rlm(years[:, None], pixels, loss="bisquare")
for name, fit in ("ols", plain), ("rlm", robust):
    print(f"The typical error of {name}'s trends is {np.std(fit.coef[:, 0] - true_trend):.5f} per year.")
is_ignored = robust.row_weights(years[:, None], pixels) == 0
print(
    f"rlm ignores {is_ignored[is_cloud].mean():.1%} of the clouds, and {is_ignored[~is_cloud].mean():.1%} of the rest."
)
