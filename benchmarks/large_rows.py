"""The rows for CUR, and for wide, sparse, streamed and distributed PCA."""

from functools import partial, reduce

import numpy as np
import pytest
import scipy.sparse
from scipy.linalg import interpolative
from sklearn.decomposition import PCA, IncrementalPCA

import gpulinalg as gl
from gpulinalg._backend.arrays import to_numpy

from . import answers
from .case import Case, assert_near, row


@row("C11", "cur(A, 50), 10,000 x 2,000", faster=8)
def greedy_cur(bench):
    a = answers.slowly_decaying(bench, bench.long(10_000), bench.long(2000))
    on_host = to_numpy(a)

    def peer():
        columns = interpolative.interp_decomp(on_host, 50, rng=0)[0][:50]
        return columns, interpolative.interp_decomp(on_host.T.copy(), 50, rng=0)[0][:50]

    def check(fit):
        assert_near(
            fit.relative_error,
            answers.projection_error(bench.xp, a, fit.column_indices, fit.row_indices),
            1e-9,
        )
        ratio = fit.relative_error / answers.projection_error(np, on_host, *peer())
        assert ratio <= 1.02
        return f"error {ratio:.3f}x the baseline's"

    return Case(lambda: gl.cur(a, 50), check, {"SciPy's interpolative": peer})


@row("C12", "pca(X, 20), 2,000 x 50,000 float32", within=1)
def wide(bench):
    x = bench.normal(bench.long(2000) // (1 + 5 * bench.tiny), bench.long(50_000), dtype="f4")

    def check(fit):
        centred = x - x.mean(0, dtype=float)
        exact = np.linalg.eigvalsh(to_numpy(centred @ centred.T))[::-1][:20] / (len(x) - 1)
        assert_near(fit.explained_variance, exact, 1e-6)

    return Case(lambda: gl.pca(x, 20), check, {"scikit-learn, approximate": lambda: PCA(20).fit(x)})


@row("C13", "PCA(10).partial_fit, C4's X in 50 chunks", faster=10)
def streamed(bench):
    x, _ = bench.regression(bench.long(1_000_000), 100, mean=3)

    def stream(model):
        return reduce(type(model).partial_fit, bench.xp.split(x, 50), model).explained_variance_

    def check(variances):
        assert_near(variances, gl.pca(x, 10).explained_variance, 1e-12)

    return Case(lambda: stream(gl.PCA(10)), check, {"IncrementalPCA, approximate": lambda: stream(IncrementalPCA(10))})


@row("C15", "PCA(50).fit_transform, 100,000 x 768 float32, spectrum 1/i", within=1)
def embeddings(bench):
    x = answers.embeddings(bench, bench.long(100_000), 768, "f4")
    on_host = to_numpy(x)

    def check(scores):
        exact = np.linalg.eigvalsh(np.cov(on_host, rowvar=False))[::-1][:50]
        assert_near(to_numpy(scores).var(0, ddof=1, dtype=float) / exact, np.ones(50), 1e-5)

    return Case(lambda: gl.PCA(50).fit_transform(x), check, {"scikit-learn": lambda: PCA(50).fit_transform(on_host)})


@row("sparse", "standardised pca(X, 50), 200,000 x 5,000 at 2%", within=1)
def sparse(bench):
    x = scipy.sparse.random_array((bench.long(200_000), bench.long(5000)), density=0.02, format="csr", rng=0)

    def fit():
        return gl.pca(x, 50, standardize=True, device=bench.device)

    def check(found):
        assert_near(found.transform(x).var(0, ddof=1), found.explained_variance, 1e-10)

    peers = {
        f"scikit-learn's {solver}, unstandardised": partial(PCA(50, svd_solver=solver).fit, x)
        for solver in ("arpack", "covariance_eigh")
    }
    return Case(fit, check, peers, memory_limit=2e9)


@row("dask", "pca on Dask, 2,000,000 x 100", faster=3)
def on_dask(bench):
    da = pytest.importorskip("dask.array")
    x = bench.normal(bench.long(2_000_000), 100)
    x -= x.mean(0)
    lazy = da.from_array(x, (len(x) // 20, 100), name=False, asarray=False)
    return Case(
        lambda: gl.pca(lazy),
        answers.check_tall_variances(x),
        {"Dask's svd": lambda: da.compute(*da.linalg.svd(lazy)[1:])},
    )
