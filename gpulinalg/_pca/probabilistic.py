"""Probabilistic PCA, on the host: normal rows, with the components' variances along them and equal noise elsewhere.

`components` are (k, p), and `scale` is what the columns were divided by.
"""

import numpy as np

from .._backend import HostArray
from .._backend.noise import EPS

# Each takes a float32 rounding or more off what a direction has of a far larger column.
_PROJECTIONS = 4


def covariance(components: HostArray, variances: HostArray, noise_variance: float, scale: HostArray) -> HostArray:
    excess = np.maximum(variances - noise_variance, 0)
    scaled = components.T * excess @ components + noise_variance * np.eye(len(scale))
    return np.asarray(scaled * np.outer(scale, scale))


def whitening(
    components: HostArray, deviation: HostArray, noise_variance: float, scale: HostArray
) -> tuple[HostArray, float]:
    """The matrix that gives the model's rows unit covariance, and the logarithm of its determinant.

    It is made of the components, since the covariance would lose those beside a column in larger units.
    """
    is_real, scale = deviation > 0, scale.astype(float)
    axes, noise = components[is_real].T.astype(float), noise_variance**0.5
    rest = np.linalg.qr(axes, mode="complete").Q[:, axes.shape[1] :]
    for _ in range(_PROJECTIONS):
        rest = rest - axes @ (axes.T @ rest)
    floor = EPS**0.5 * float(deviation.max(initial=0))  # for a singular model
    deviations = np.r_[np.maximum(deviation[is_real], noise), np.full(rest.shape[1], noise or floor)]
    return np.c_[axes, rest] / deviations / scale[:, None], -np.log(deviations).sum() - np.log(scale).sum()
