"""A negative binomial model for each of 20,000 simulated genes, of which 1,000 respond to a treatment."""

import warnings

import numpy as np
from scipy.stats import false_discovery_control

import gpulinalg as gl

rng = np.random.default_rng(0)
treated, batch = np.arange(60) % 2, np.arange(60) // 30
depth = rng.uniform(0.5, 2, 60)  # of each sample's sequencing
level, overdispersion = rng.lognormal(3, 2, 20_000), rng.lognormal(-2, 0.7, 20_000)
effect = np.where(np.arange(20_000) < 1000, rng.normal(0, 1, 20_000), 0)
means = depth[:, None] * level * np.exp(np.outer(treated, effect) + 0.2 * batch[:, None])
counts = rng.poisson(means * rng.gamma(1 / overdispersion, overdispersion, means.shape))

# A rare gene may have no counts in one group, and so no finite estimate. Its status says so.
with warnings.catch_warnings(action="ignore", category=gl.SeparationWarning):
    fit = gl.glm(np.c_[treated, batch], counts, "negative_binomial", offset=np.log(depth))
print(fit.summary())

is_ok = fit.status == gl.Status.OK
is_found = false_discovery_control(fit.pvalues[is_ok, 0]) < 0.05
print(f"\n{is_found.sum()} genes are found to respond, and {np.mean(effect[is_ok][is_found] != 0):.0%} of them do.")
print(
    f"The median overdispersion is {np.median(fit.overdispersion[is_ok]):.3f}; it was {np.median(overdispersion):.3f}."
)
