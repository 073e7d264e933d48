"""A ridge penalty for each of 5,000 simulated voxels, whose signal ranges from faint to strong."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
features = rng.normal(size=(600, 200))
voxels = features @ (rng.normal(size=(200, 5000)) * np.geomspace(0.02, 1, 5000)) + rng.normal(size=(600, 5000))

for name, per_target in ("One penalty for all", False), ("One for each", True):
    fit = gl.ridge_cv(features[:400], voxels[:400], np.logspace(-1, 5, 13), per_target=per_target)
    errors = (fit.predict(features[400:]) - voxels[400:]) ** 2
    print(f"{name}: a mean squared error of {errors.mean():.2f} on new rows.")
