"""Models that the tests share, since each is a compile of its own, and data for them."""

import numpy as np
import scipy.optimize

T = np.linspace(0, 4, 24)
GRID = tuple(each.ravel() * 1.0 for each in np.mgrid[:7, :7])
SPOT_START = [80, 3, 3, 1.2, 8]


def decay(t, amplitude, rate, background):
    return amplitude * np.exp(-rate * t) + background


def spot(xy, amplitude, x0, y0, width, background):
    x, y = xy
    return amplitude * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + background


def decays(rng, count=11, noise=0.03, t=T):
    """The planted parameters, and the curves."""
    params = rng.uniform([1, 0.5, 0.2], [3, 2, 1], (count, 3))
    return params, decay(t, *params.T[:, :, None]) + noise * rng.normal(size=(count, len(t)))


def by_scipy(model, x, y, start, weights=1.0, **options):
    """At tight tolerances, with derivatives by complex steps: the parameters, and their covariance."""
    found = scipy.optimize.least_squares(
        lambda p: (model(x, *p) - y) * np.sqrt(weights), start, "cs", xtol=1e-15, ftol=None, gtol=1e-15, **options
    )
    return found.x, np.linalg.inv(found.jac.T @ found.jac) * 2 * found.cost / (len(y) - len(start))
