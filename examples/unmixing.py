"""How much of each of five materials is in each pixel of a simulated image with 200 bands."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
bands = np.linspace(0, 1, 200)[:, None]
spectra = 0.3 + 0.5 * np.exp(-(((bands - np.linspace(0.3, 0.7, 5)) / 0.25) ** 2))
amounts = rng.dirichlet(np.full(5, 0.3), 100_000).T
pixels = spectra @ amounts + rng.normal(0, 0.01, (200, 100_000))

for name, fit in {"Free": gl.lstsq(spectra, pixels), "Bounded": gl.bounded_lstsq(spectra, pixels, total=1)}.items():
    negative, error = (fit.solution < 0).any(axis=0).mean(), abs(fit.solution - amounts).mean()
    print(f"{name}: {negative:.0%} of pixels have a negative amount, and the mean error is {error:.3f}.")
