"""The families of regressions that are sparse, wide, complex or dependent, of scans, and of small calls."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

import gpulinalg as gl

from . import answers
from .case import Case, assert_near, family, shape_of

_GAPS_LIMIT = 10  # times a scan with none


def _assert_fit(fit, coef, stderr):
    assert_near(fit.coef, coef, 1e-9)
    assert_near(fit.stderr, stderr, 1e-7)


def sparse_fit(n, p, per_row, bench):
    p = bench.long(p)
    x = scipy.sparse.random_array((max(bench.long(n), 10 * p), p), density=min(per_row / p, 0.5), format="csr", rng=0)
    y = x @ bench.normal(p) + bench.normal(x.shape[0])

    def by_scipy():
        mean = x.mean(axis=0)
        factor = scipy.linalg.cho_factor((x.T @ x).toarray() - len(y) * np.outer(mean, mean))
        coef = scipy.linalg.cho_solve(factor, x.T @ (y - y.mean()))
        residuals, inverse = y - y.mean() - (x @ coef - mean @ coef), scipy.linalg.lapack.dpotri(factor[0])[0]
        return coef, np.sqrt(residuals @ residuals / (len(y) - p - 1) * inverse.diagonal())

    return Case(lambda: gl.ols(x, y), lambda fit: _assert_fit(fit, *by_scipy()), {"": by_scipy})


@family("sparse-ols", "Sparse `ols`", "SciPy: the product, Cholesky and the inverse's diagonal")
def sparse_fits():
    for n, p, per_row in (500_000, 100, 5), (100_000, 300, 30), (200_000, 1000, 10), (100_000, 4000, 20):
        yield f"{shape_of(n, p)}, {per_row} to a row", partial(sparse_fit, n, p, per_row)


def scan(n, p, k, gaps, bench):
    x, complete = bench.normal(bench.long(n), bench.long(p)), bench.normal(bench.long(n), k)
    y = np.where(bench.rng.random(complete.shape) < 0.02 * gaps, np.nan, complete)

    def correlations():
        a, b = x - x.mean(0), y - y.mean(0)
        r = (a / np.linalg.norm(a, axis=0)).T @ (b / np.linalg.norm(b, axis=0))
        return r * np.sqrt((len(x) - 2) / (1 - r * r))

    def check(found):
        assert_near(found.tvalues[-1, -1], gl.ols(x[:, -1], y[:, -1], missing="drop").tvalues[0], 1e-8)

    ours = partial(gl.scan_ols, x, y, missing="drop" if gaps else "raise")
    baseline = partial(gl.scan_ols, x, complete) if gaps else correlations
    return Case(ours, check, {"": baseline}, limit=lambda _: _GAPS_LIMIT if gaps else 1)


@family("scans", "Scans of many targets", "The matrix of correlations in NumPy")
def scans(gaps=False):
    for n, p, k in (1000, 20_000, 10), (2000, 10_000, 100), (500, 10_000, 1000), (100, 20_000, 300):
        yield f"{shape_of(n, p)}, {k:,} targets", partial(scan, n, p, k, gaps)


@family("scan-gaps", "The same with 2% gaps", "Our time with none")
def scans_with_gaps():
    return scans(gaps=True)


def wide_batch(members, n, p, k, alpha, bench):
    x, y = bench.normal(bench.long(members), n, p), bench.normal(bench.long(members), n, k)

    def by_rows():
        return x.mT @ np.linalg.solve(x @ x.mT + alpha * np.eye(n), y)

    def ours():
        return gl.ols(x, y, alpha=alpha, fit_intercept=False).coef.mT if alpha else gl.lstsq(x, y).solution

    return Case(ours, lambda coef: assert_near(coef, by_rows(), 1e-9), {"": by_rows})


@family("wide", "Wide batches, plain and ridge", "Hand-written, from the rows' products")
def wide_batches():
    for *shape, k in (64, 20, 384, 5), (200_000, 2, 8, 1), (20_000, 5, 64, 1), (2000, 25, 200, 32), (100, 100, 1000, 4):
        for alpha in 0, 1:
            yield f"{shape_of(*shape)}, {k} targets{', ridge' * alpha}", partial(wide_batch, *shape, k, alpha)


def complex_batch(members, n, p, bench):
    x, y = (bench.normal(bench.long(members), n, 2 * width).view(complex) for width in (p, 1))

    def by_hand():
        adjoint = x.conj().mT
        return np.linalg.solve(adjoint @ x, adjoint @ y)

    return Case(lambda: gl.lstsq(x, y), lambda fit: assert_near(fit.solution, by_hand(), 1e-9), {"": by_hand})


@family("complex", "Complex batches", "Hand-written")
def complex_batches():
    for shape in (200_000, 16, 3), (20_000, 64, 8), (1000, 256, 32), (20, 10_000, 64):
        yield shape_of(*shape), partial(complex_batch, *shape)


def dummies(n, levels, others, bench):
    x, y = bench.regression(bench.long(n), others)
    x = np.c_[x, bench.rng.permutation(len(x))[:, None] % levels == np.arange(levels)]
    expected = LinearRegression().fit(x, y).coef_
    peer = {"": lambda: LinearRegression().fit(x, y)}
    return Case(lambda: gl.ols(x, y), lambda fit: assert_near(fit.coef, expected, 1e-8), peer)


@family("dummies", "Every dummy beside an intercept", "scikit-learn")
def every_dummy():
    for n, levels, others in (2000, 5, 5), (500_000, 4, 2), (100_000, 50, 10), (20_000, 250, 20):
        yield f"{n:,} rows, {levels} dummies and {others} more", partial(dummies, n, levels, others)


def one_key(n, p, size, bench):
    x, y = bench.regression(bench.long(n), p)
    keys = bench.rng.permutation(len(x)) // min(size, len(x) // 2)

    def by_counting():
        codes = pd.factorize(keys)[0]
        counts = np.bincount(codes)
        *columns, target = (each - (np.bincount(codes, each) / counts)[codes] for each in (*x.T, y))
        design = np.stack(columns, axis=1)
        coef = (inverse := np.linalg.inv(design.T @ design)) @ (design.T @ target)
        residuals = target - design @ coef
        return coef, np.sqrt(residuals @ residuals / (len(y) - len(counts) - p) * inverse.diagonal())

    ours = partial(gl.ols, x, y, absorb=keys)
    return Case(ours, lambda fit: _assert_fit(fit, *by_counting()), {"": by_counting})


@family("absorb", "One absorbed key", "`pandas.factorize` and `bincount`")
def absorbed():
    for n, p, size in (2_000_000, 1, 5), (2_000_000, 1, 1000), (1_000_000, 5, 20), (100_000, 20, 100):
        yield f"{shape_of(n, p)} in levels of {size:,}", partial(one_key, n, p, size)


def small_call(call, n, p, bench):
    x, y = bench.regression(n, p)
    count, regression = max(min(n, p) // 3, 1), LinearRegression().fit(x, y)
    fit, axes, peer = gl.ols(x, y), gl.pca(x, count), PCA(count, svd_solver="full").fit(x)
    ours, baseline = {
        "ols": (lambda: gl.ols(x, y).coef, lambda: LinearRegression().fit(x, y).coef_),
        "LinearRegression": (lambda: gl.LinearRegression().fit(x, y).coef_, lambda: LinearRegression().fit(x, y).coef_),
        "pca": (lambda: gl.pca(x, count).explained_variance, lambda: PCA(count).fit(x).explained_variance_),
        "PCA": (lambda: gl.PCA(count).fit(x).explained_variance_, lambda: PCA(count).fit(x).explained_variance_),
        "predict": (partial(fit.predict, x), partial(regression.predict, x)),
        "transform": (partial(axes.transform, x), partial(peer.transform, x)),
    }[call]
    expected = peer.explained_variance_ if call in ("pca", "PCA") else baseline()
    return Case(ours, lambda found: assert_near(found, expected, answers.TOLERANCE[8] * 100), {"": baseline})


SMALL_CALLS = "ols", "LinearRegression", "pca", "PCA", "predict", "transform"


@family("small", "Small calls in a loop", "scikit-learn")
def small_calls():
    for shape in (20, 3), (150, 4), (569, 30), (5000, 16), (40, 200):
        for call in SMALL_CALLS:
            yield f"{call}, {shape_of(*shape)}", partial(small_call, call, *shape)
