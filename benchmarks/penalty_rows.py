"""The rows for bounds and for cross-validated ridge."""

import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.linear_model import RidgeCV

import gpulinalg as gl
from gpulinalg._backend.arrays import to_numpy

from .case import Case, assert_near, row


def _unmixing(bench, a):
    b = a @ bench.normal(8, bench.long(100_000)) + 0.1 * bench.normal(200, bench.long(100_000))

    def check(fit):
        for t in 0, -1:
            assert_near(fit.solution[:, t], nnls(to_numpy(a), to_numpy(b[:, t]))[0], 1e-9)

    return Case(
        lambda: gl.bounded_lstsq(a, b),
        check,
        {"a loop of nnls": lambda: [nnls(a, column) for column in b.T]},
        inputs=(a, b),
    )


@row("C19", "bounded_lstsq, 200 x 8, 100,000 targets", faster=20)
def bounded(bench):
    return _unmixing(bench, bench.normal(200, 8))


@row("C19-spectra", "The same with columns that are 99.99% alike", faster=10)
def spectra(bench):
    return _unmixing(bench, bench.normal(200, 1) + 0.01 * bench.normal(200, 8))


@row("C20", "ridge_cv, 1,000 x 300, 10,000 targets, 10 alphas", faster=2.5)
def ridge(bench):
    x, k, alphas = bench.normal(400 if bench.tiny else 1000, 300), bench.long(10_000), np.logspace(-1, 5, 10)
    y = x @ (0.1 * bench.normal(300, k) * bench.normal(k)) + bench.normal(len(x), k)

    def check(fit):
        peer = RidgeCV(alphas, alpha_per_target=True).fit(to_numpy(x), to_numpy(y[:, -20:]))
        assert_near(fit.alpha[-20:], peer.alpha_, 0)
        assert_near(fit.coef[-20:], peer.coef_, 1e-9)

    def five_folds():
        peer = pytest.importorskip("himalaya.ridge")
        return peer.RidgeCV(alphas, fit_intercept=True).fit(x, y)

    others = {"himalaya, 5 folds": five_folds, "ours, 5 folds": lambda: gl.ridge_cv(x, y, alphas, cv=5)}
    baseline = {"scikit-learn": lambda: RidgeCV(alphas, alpha_per_target=True).fit(x, y)}
    return Case(lambda: gl.ridge_cv(x, y, alphas), check, baseline, others, inputs=(x, y))
