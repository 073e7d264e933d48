"""Shapes drawn at random from the ranges of the families, to find where a choice of route is wrong.

Each function gives a builder of a `Case` and its arguments. Lengths are uniform in their logarithm, and the last one
that is drawn keeps the work within a few seconds.
"""

from functools import partial

import numpy as np

from . import grids_decomposition as decomposition
from . import grids_regression as regression
from . import grids_shapes as shapes


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def length(self, least, most):
        return round(np.exp(self.rng.uniform(np.log(least), np.log(max(most, least)))))

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]


def _pca(draw):
    p = draw.length(100, 3000)
    n, count = draw.length(p // 2 + 200, 4e7 / p), draw.length(5, min(p // 3, 100))
    return decomposition.dense_pca, n, p, count, draw.one_of("f4", "f8"), draw.one_of(False, True)


def _sparse(draw):
    count, p = draw.length(10, 300), draw.length(2000, 100_000)
    return decomposition.counts_pca, draw.length(2000, 10_000), p, count, draw.one_of("pca", "PCA", "uncentred")


def _field(draw):
    n, chunks = draw.length(100, 1000), (draw.length(1, 12), draw.length(1, 12))
    return decomposition.lazy_field, n, draw.length(8000, 2e7 / n), chunks, draw.one_of(False, True)


def _cur(draw):
    m, n = draw.length(100, 3000), draw.length(30, 1000)
    return decomposition.picked, m, n, 0, draw.length(10, min(m, n) // 2), "f8", draw.one_of(False, True)


def _sparse_ols(draw):
    p = draw.length(100, 4000)
    return shapes.sparse_fit, draw.length(20 * p, 200_000), p, draw.length(3, 30)


def _scans(draw, gaps=False):
    n, k = draw.length(100, 3000), draw.length(10, 1000)
    return shapes.scan, n, draw.length(2000, 1e7 / max(n, k)), k, gaps


def _scan_gaps(draw):
    return _scans(draw, gaps=True)


def _wide(draw):
    n, k = draw.length(2, 100), draw.length(1, 32)
    p = draw.length(2 * n, 1000)
    return shapes.wide_batch, draw.length(32, 1e7 / (p * (n + k))), n, p, k, draw.one_of(0, 1)


def _complex(draw):
    p = draw.length(2, 64)
    n = draw.length(2 * p, 2000)
    return shapes.complex_batch, draw.length(20, 1e7 / (n * p)), n, p


def _dummies(draw):
    levels, others = draw.length(2, 200), draw.length(1, 30)
    return shapes.dummies, draw.length(20 * (levels + others), 1e7 / (levels + others)), levels, others


def _small(draw):
    p = draw.length(2, 60)
    return shapes.small_call, draw.one_of(*shapes.SMALL_CALLS), draw.length(p + 5, 100_000 / p), p


def _tiny(draw):
    p = draw.length(1, 30)
    return regression.tiny_fit, draw.length(2, 1000 / p), p


def _batches(draw):
    p = draw.length(2, 16)
    return regression.batch, 1000, draw.length(2 * p, 100 / p), p, 1, draw.one_of("f4", "f8")


def _shared(draw):
    p = draw.length(2, 100)
    n = draw.length(4 * p, 20_000)
    return regression.shared_design, n, p, draw.length(100, 1e7 / n), "lstsq", draw.one_of("f4", "f8")


def _groups(draw):
    return regression.by_group, draw.length(100_000, 2_000_000), draw.length(3, 30), draw.one_of("integer", "sorted")


def _absorb(draw):
    return shapes.one_key, draw.length(100_000, 2_000_000), draw.length(1, 8), draw.length(3, 10_000)


DRAWS = {
    function.__name__[1:].replace("_", "-"): function
    for function in (
        _pca,
        _sparse,
        _field,
        _cur,
        _sparse_ols,
        _scans,
        _scan_gaps,
        _wide,
        _complex,
        _dummies,
        _small,
        _tiny,
        _batches,
        _shared,
        _groups,
        _absorb,
    )
}


def cells(name, count, seed):
    """As those of a `Family`, where it has a range."""
    draw = Draw([seed, *name.encode()])
    for _ in range(count if name in DRAWS else 0):
        build, *arguments = DRAWS[name](draw)
        yield ", ".join(map(str, arguments)), partial(build, *arguments)
