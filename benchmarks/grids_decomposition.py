"""The families of PCA and CUR, each a grid of shapes beside what a user would install."""

from functools import partial
from itertools import product
from timeit import repeat

import numpy as np
from scipy.linalg import interpolative
from scipy.sparse.linalg import eigsh
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

import gpulinalg as gl

from . import answers
from .case import Case, assert_near, family, shape_of

_TYPES = {"f4": "float32", "f8": "float64"}


def dense_pca(n, p, count, dtype, estimator, bench, rank=None):
    x = answers.embeddings(bench, bench.long(n), bench.long(p), dtype)
    if rank:
        x = (x[:, :rank] @ bench.normal(rank, x.shape[1])).astype(dtype)
    count = min(count, min(x.shape) // 2)

    def ours():
        return gl.PCA(count).fit(x).explained_variance_ if estimator else gl.pca(x, count).explained_variance

    def limit(seconds):
        """The estimator keeps a summary of tall data for `partial_fit`, which may cost one more product."""
        return 1 + min(repeat(lambda: x.T @ x, number=1, repeat=3)) / seconds if estimator and n >= p else 1

    def check(variances):
        centred = x - x.mean(0, dtype=float)
        products = centred.T @ centred if n >= p else centred @ centred.T
        exact = eigsh(products, count, return_eigenvectors=False)[::-1] / (len(x) - 1)
        assert abs(variances[:rank] / exact[:rank] - 1).max() < {"f4": 1e-5, "f8": 1e-9}[dtype]

    return Case(ours, check, {"": lambda: PCA(count).fit(x)}, limit=limit)


@family("pca", "`pca` and `PCA.fit` of 10 to 100 components", "scikit-learn's default")
def truncated():
    tall = (200_000, 100, 10), (50_000, 300, 100), (100_000, 768, 50), (20_000, 2000, 10), (20_000, 2000, 100)
    tall += ((60_000, 784, 100),)
    others = (1000, 100, 10), (1000, 1000, 10), (2500, 2500, 50), (5000, 5000, 10), (1000, 5000, 10), (300, 5000, 100)
    for n, p, count in (*tall, *others):
        for dtype, name in _TYPES.items():
            for call in "pca", "PCA":
                yield (
                    f"{call}, {count} of {shape_of(n, p)} {name}",
                    partial(dense_pca, n, p, count, dtype, call == "PCA"),
                )
    for n, p, rank, count in (20_000, 500, 10, 20), (2000, 2000, 20, 50), (500, 10_000, 5, 10):
        for (dtype, name), call in product(_TYPES.items(), ("pca", "PCA")):
            yield (
                f"{call}, {count} of {shape_of(n, p)} {name}, rank {rank}",
                partial(dense_pca, n, p, count, dtype, call == "PCA", rank=rank),
            )


def lazy_field(n, p, chunks, has_land, bench):
    import dask.array as da

    x = answers.embeddings(bench, bench.long(n), bench.long(p), "f8")
    x[:, : has_land * x.shape[1] // 4] = np.nan
    fit = partial(gl.pca, n_components=10, missing="fit" if has_land else "raise")
    lazy = da.from_array(x, [-(-length // count) for length, count in zip(x.shape, chunks, strict=True)]).persist()
    return Case(
        partial(fit, lazy),
        lambda found: assert_near(found.explained_variance, fit(x).explained_variance, 1e-9),
        {"": partial(fit, x)},
        limit=lambda _: 2,
    )


@family("field", "PCA of a wide field on Dask", "Our time in memory")
def field():
    for n, p in (500, 40_000), (1500, 6000):
        for chunks, has_land in product([(10, 1), (1, 8), (4, 4)], (False, True)):
            title = f"{shape_of(n, p)} in {shape_of(*chunks)} chunks{', empty columns' * has_land}"
            yield title, partial(lazy_field, n, p, chunks, has_land)


def counts_pca(n, p, count, call, bench):
    x = answers.documents(bench, bench.long(n), bench.long(p))
    x, count = x if call == "pca" else TfidfTransformer().fit_transform(x), min(count, min(x.shape) // 2)
    peer = TruncatedSVD(count, algorithm="arpack") if call == "uncentred" else PCA(count, svd_solver="arpack")

    def ours():
        if call == "PCA":
            return gl.PCA(count).fit(x).singular_values_
        return gl.pca(x, count, center=call == "pca").singular_values

    def check(found):
        assert abs(found / peer.fit(x).singular_values_ - 1).max() < 1e-9

    return Case(ours, check, {"": lambda: peer.fit(x)})


@family("sparse", "Sparse PCA of word counts, and `PCA` and truncated SVD of their TF-IDF", "scikit-learn with ARPACK")
def sparse_pca():
    shapes = (20_000, 2000, 30), (6000, 5000, 10), (6000, 5000, 100), (3000, 30_000, 50), (10_000, 100_000, 10)
    for n, p, count in (*shapes, (10_000, 8000, 300)):
        for call in "pca", "PCA", "uncentred":
            yield f"{call}, {count} of {shape_of(n, p)}", partial(counts_pca, n, p, count, call)


def _transform(n, p, count, dtype, bench):
    x = answers.embeddings(bench, bench.long(n), p, dtype)
    ours, peer = gl.PCA(count).fit(x), PCA(count).fit(x)
    expected = (x[-1] - ours.mean_.astype(float)) @ ours.components_.T
    return Case(
        lambda: ours.transform(x),
        lambda scores: assert_near(scores[-1], expected, answers.TOLERANCE[x.itemsize]),
        {"": lambda: peer.transform(x)},
    )


@family("project", "`PCA.transform`", "scikit-learn")
def transform():
    for n, p, count in (500_000, 100, 10), (100_000, 768, 50), (5000, 2000, 100):
        for dtype, name in _TYPES.items():
            yield f"{count} of {shape_of(n, p)} {name}", partial(_transform, n, p, count, dtype)


def _batched_pca(members, n, p, bench):
    x = bench.normal(bench.long(members), n, p)
    return Case(lambda: gl.pca(x), answers.check_batched_variances(x), {"": lambda: answers.covariance_pca(np, x)})


@family("pca-many", "Batched `pca`", "NumPy: centre, multiply, `eigh`")
def batched_pca():
    for shape in (500_000, 16, 2), (20_000, 64, 8), (5000, 100, 16), (2000, 100, 24), (1000, 128, 32), (300, 256, 64):
        yield shape_of(*shape), partial(_batched_pca, *shape)


def picked(m, n, rank, picks, dtype, columns_only, bench):
    a = answers.slowly_decaying(bench, bench.long(m), bench.long(n), dtype)
    if rank:
        a = (bench.normal(len(a), rank) @ bench.normal(rank, a.shape[1])).astype(dtype)
    picks = min(picks, min(a.shape) - 1)

    def pivots(matrix):
        return interpolative.interp_decomp(matrix.astype(float), picks, rng=0)[0][:picks]  # it takes only float64

    def peer():
        return pivots(a), np.arange(len(a)) if columns_only else pivots(a.T)

    def ours():
        if columns_only:
            return gl.CURSelector(picks).fit(a).indices_, None
        return (fit := gl.cur(a, picks)).column_indices, fit.row_indices

    def check(found):
        errors = [answers.projection_error(np, a, c, None if columns_only else r) for c, r in (found, peer())]
        assert errors[0] <= 1.05 * errors[1] + 1e-6

    return Case(ours, check, {"": peer})


@family("cur", "`cur` and `CURSelector`", "SciPy's interpolative")
def cur():
    small = (200, 50, 0, 10, "f8"), (569, 30, 0, 10, "f8"), (500, 500, 0, 20, "f8"), (2000, 300, 0, 50, "f8")
    many = (3000, 1000, 0, 200, "f8"), (2000, 2000, 0, 500, "f8"), (3000, 1000, 100, 150, "f8")
    for m, n, rank, picks, dtype in (*small, *many, (3000, 1000, 100, 300, "f8"), (50_000, 200, 0, 20, "f4")):
        title = f"{picks} of {shape_of(m, n)} {_TYPES[dtype]}{f', rank {rank}' if rank else ''}"
        for call in "cur", "CURSelector":
            yield f"{call}, {title}", partial(picked, m, n, rank, picks, dtype, call != "cur")
    yield "CURSelector, 64 of 100,000 x 768 float32", partial(picked, 100_000, 768, 0, 64, "f4", True)
