"""The rows for nonlinear fits."""

import warnings
from functools import cache, partial

import numpy as np
import pytest
import scipy.optimize

import gpulinalg as gl
from gpulinalg._backend.arrays import to_numpy

from .case import Case, assert_near, row

_SAMPLED = 4000  # fits that the peers are timed on


def decay(t, amplitude, rate, background, xp=np):
    return amplitude * xp.exp(-rate * t) + background


def spot(xy, amplitude, x0, y0, width, background, xp=np):
    x, y = xy
    return amplitude * xp.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + background


def _planted(bench, count, least, most):
    return bench.xp.asarray(np.random.default_rng(0).uniform(least, most, (count, len(least))).T[:, :, None])


def decays(bench, count):
    t = bench.xp.asarray(np.linspace(0, 4, 32))
    y = decay(t, *_planted(bench, count, [1, 0.5, 0], [3, 2, 1]), xp=bench.xp)
    return t, y + 0.02 * bench.normal(*y.shape), [1, 1, 1]


def spots(bench, count):
    xy = tuple(bench.xp.asarray(each.ravel() * 1.0) for each in np.mgrid[:7, :7])
    y = spot(xy, *_planted(bench, count, [50, 2, 2, 0.9, 5], [150, 4, 4, 1.5, 15]), xp=bench.xp)
    return xy, y + 2 * bench.normal(*y.shape), [80, 3, 3, 1.2, 8]


def by_optimistix(model, x, y, start):
    """A call that fits all of y on JAX's default device, where its first run puts it.

    It takes seconds to compile, so a rehearsal leaves it out.
    """
    if len(y) < _SAMPLED:
        return {}

    @cache
    def prepared():
        jax, optimistix = map(pytest.importorskip, ("jax", "optimistix"))
        solver, points = optimistix.LevenbergMarquardt(rtol=1e-8, atol=1e-8), jax.tree.map(to_numpy, x)

        def one(own):
            def residuals(params, _):
                return model(points, *params, xp=jax.numpy) - own

            return optimistix.least_squares(residuals, solver, jax.numpy.array(start, float), throw=False).value

        with jax.enable_x64():
            return jax, jax.jit(jax.vmap(one)), jax.numpy.asarray(to_numpy(y))

    def call():
        jax, fit, curves = prepared()
        with jax.enable_x64():
            return fit(curves).block_until_ready()

    return {"optimistix, without errors": call}


def _beside_scipy(model, x, y, start):
    on_host = tuple(map(to_numpy, x)) if isinstance(x, tuple) else to_numpy(x)

    def check(fit):
        assert not to_numpy(fit.status).any()
        for member in 0, -1:
            params, covariance = scipy.optimize.curve_fit(model, on_host, to_numpy(y[member]), start, ftol=1e-14)
            assert_near(fit.params[member], params, 1e-6)
            assert_near(fit.stderr[member], np.sqrt(covariance.diagonal()), 1e-4)

    step = max(len(y) // _SAMPLED, 1)

    def loop():
        return [scipy.optimize.curve_fit(model, x, own, start) for own in y[::step]]

    others = by_optimistix(model, x, y[::step], start)
    return Case(
        partial(gl.curve_fit, model, x, y, start), check, {"a loop of SciPy's": loop}, others, step, inputs=(y,)
    )


@row("C22", "curve_fit, a decay and a background on 32 points, 200,000 fits", faster=150)
def many_decays(bench):
    return _beside_scipy(decay, *decays(bench, bench.few(200_000)))


@row("C23", "curve_fit, a 2-D Gaussian of 5 parameters on 7 x 7 points, 200,000 fits", faster=150)
def many_spots(bench):
    return _beside_scipy(spot, *spots(bench, bench.few(200_000)))


@row("C23-blank", "C23 with 1% of its images only background and noise", within=1.5)
def some_blank(bench):
    xy, y, start = spots(bench, bench.few(200_000))
    mixed = y.copy()
    mixed[::100] = 10 + 2 * bench.normal(*y[::100].shape)

    def ours():
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return gl.curve_fit(spot, xy, mixed, start)

    baseline = partial(gl.curve_fit, spot, xy, y, start)
    return Case(ours, lambda fit: assert_near(fit.params[1:100], baseline().params[1:100], 0), {"C23": baseline})
