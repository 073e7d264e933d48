"""A map of decay times from simulated photon counts: a disc of dye that fades in two ways, on a dark background."""

import warnings

import numpy as np

import gpulinalg as gl


def counts(t, amplitude, lifetime, background):
    return amplitude * np.exp(-t / lifetime) + background


rng = np.random.default_rng(0)
t = np.linspace(0, 12, 48)
row, column = np.mgrid[-1:1:200j, -1:1:200j]
is_dye = np.hypot(row, column) < 0.8
true_lifetime = np.where(column < 0, 1.5, 3.0) + 0.3 * row
stack = rng.poisson(counts(t, 200 * is_dye[..., None], true_lifetime[..., None], 4.0))

start = {"amplitude": stack[..., 0], "lifetime": 2.0, "background": stack.min(axis=-1) + 1}
with warnings.catch_warnings(action="ignore", category=UserWarning):  # the dark pixels have no lifetime
    fit = gl.curve_fit(counts, t, stack, start, bounds=([0, 0.1, 0], [np.inf, 20, np.inf]), loss="poisson")
print(fit.summary())

is_bright = (fit.status == gl.Status.OK) & (fit.params[..., 0] > 5 * fit.stderr[..., 0])
lifetime = np.where(is_bright, fit.params[..., 1], np.nan)
low, high = np.moveaxis(fit.conf_int()[..., 1, :], -1, 0)
print(
    f"\nThe map covers {is_bright[is_dye].mean():.1%} of the dye and {is_bright[~is_dye].mean():.1%} of the background."
)
print(f"Its median error is {np.nanmedian(abs(lifetime - true_lifetime)):.3f}.")
is_covered = (low < true_lifetime) & (true_lifetime < high)
print(f"The 95% intervals hold {is_covered[is_dye].mean():.1%} of the true lifetimes.")
