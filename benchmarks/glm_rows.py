"""The rows for generalised and robust fits."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import gpulinalg as gl
from gpulinalg._backend.arrays import to_numpy

from .case import Case, assert_near, row

_AT_A_TIME, _SAMPLED = 200, 500  # fits that NumPy takes together, and that statsmodels is timed on


def outcomes(bench, *shape):
    x = bench.normal(*shape)
    eta = (x @ bench.normal(*shape[:-2], shape[-1], 1))[..., 0] / shape[-1] ** 0.5
    return x, (eta > 1.7 * bench.normal(*shape[:-1])) * 1.0


def by_newton(x, y):
    """The intercepts and the coefficients, with no safeguards."""
    found = []
    for first in range(0, len(x), _AT_A_TIME):
        own, targets = x[first : first + _AT_A_TIME], y[first : first + _AT_A_TIME, :, None]
        design = np.concatenate([np.ones_like(targets), own], axis=2)
        params, step = np.zeros((len(own), design.shape[2], 1)), np.inf
        while np.max(abs(step)) > 1e-8:
            mean = 1 / (1 + np.exp(-(design @ params)))
            params += (
                step := np.linalg.solve((design * (mean * (1 - mean))).mT @ design, design.mT @ (targets - mean))
            )
        found.append(params[:, :, 0])
    return np.concatenate(found)


def _beside_newton(x, y, baselines):
    def check(fit):
        assert not fit.status.any()
        assert_near(fit.coef[:_AT_A_TIME], by_newton(x[:_AT_A_TIME], y[:_AT_A_TIME])[:, 1:], 1e-8)

    return Case(partial(gl.glm, x, y, "binomial"), check, baselines, inputs=(x, y))


@row("C24", "glm, logistic, 50,000 x 200 x 6", faster=10)
def many_logistic(bench):
    x, y = outcomes(bench, bench.few(50_000), 200, 6)
    return _beside_newton(x, y, {"Newton's method in NumPy": partial(by_newton, x, y)})


@row("C25", "glm, logistic, 1,000,000 x 50", faster=2)
def tall_logistic(bench):
    x, y = outcomes(bench, 1, bench.long(1_000_000), 50)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky")
    return _beside_newton(x, y, {"scikit-learn's newton-cholesky": partial(peer.fit, x[0], y[0])})


@row("C26", "rlm, a 100 x 3 design, 50,000 targets", faster=200)
def many_robust(bench):
    sm, x, count = pytest.importorskip("statsmodels.api"), bench.normal(100, 3), bench.few(50_000)
    y, step = (
        x @ bench.normal(3, count) + np.random.default_rng(0).standard_t(3, (100, count)),
        max(count // _SAMPLED, 1),
    )
    design = sm.add_constant(x)

    def check(fit):
        expected = sm.RLM(y[:, -1], design).fit(tol=1e-12, conv="coefs", maxiter=500)
        assert not to_numpy(fit.status).any()
        assert_near(np.r_[fit.coef[-1], fit.stderr[-1]], np.r_[expected.params[1:], expected.bse[1:]], 1e-7)

    def loop():
        return [sm.RLM(own, design).fit().bse for own in y.T[::step]]

    return Case(partial(gl.rlm, x, y), check, {"a loop of statsmodels' RLM": loop}, {}, step, inputs=(y,))
