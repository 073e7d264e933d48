"""The number of components by the evidence of probabilistic PCA: Minka (2000), "Automatic choice of dimensionality"."""

import math

import numpy as np

from .._backend import HostArray
from .._backend.noise import EPS


def most_likely_count(variances: HostArray, n: float) -> int:
    """From 1 to p - 1, for all p variances of n rows, by Laplace's approximation. They may be in any unit."""
    values, p = np.asarray(variances, float), len(variances)
    if (rank := int(np.count_nonzero(values))) < p or p < 3:  # a model that leaves no noise has endless evidence
        return max(min(rank, p - 1), 1)

    def log_gaps(larger: HostArray, smaller: HostArray) -> float:
        return float(np.log(np.maximum(larger - smaller, EPS * larger)).sum())

    evidence, prior, curvature = [], 0.0, 0.0
    for k in range(1, p):
        kept, noise, free = values[:k], values[k:].mean(), p * k - k * (k + 1) / 2
        prior += math.lgamma(half := (p - k + 1) / 2) - half * math.log(math.pi) - math.log(2)
        curvature += log_gaps(kept[-1], values[k:]) + log_gaps(1 / kept[-1], 1 / kept[:-1])
        likelihood = -n / 2 * (np.log(kept).sum() + (p - k) * math.log(noise))
        volume = (free + k) * math.log(2 * math.pi / n) - curvature - (p - k) * log_gaps(1 / noise, 1 / kept)
        evidence.append(prior + likelihood + volume / 2)
    return int(np.argmax(evidence)) + 1
