"""A sparse design with more columns than rows, from the n x n products of its rows.

The fit fails if the columns' units differ too much for the products to hold them all.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..._backend import Array, full, namespace
from ..._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT, UnusableValueError
from ..._backend.linalg import norms
from ..._backend.noise import ROW_PRODUCT_NOISE
from ..._kernels import Options, Scatter, as_fit
from ..._kernels.eigh import eigh
from ..._sources import CentredSparse, Reader
from ..._summaries import all_usable
from ..factored import Factored, Solution, Solver

_MOST_STEPS = 12
# A direction wrongly taken for null leaves a residual that some column explains, beyond this share of the target.
_UNEXPLAINED = 1e-9


class _Products(NamedTuple):
    matrix: CentredSparse
    moments: Scatter
    y: Array  # (n, k), centred if the fit is
    y_mean: Array
    products: Array  # (n, n)
    trace: Array


@dataclass(frozen=True, kw_only=True)
class _Decomposed(Factored):
    vectors: Array  # (n, n), as rows
    inverse: Array  # (n, 1), of the eigenvalues plus the penalty; zero for the null ones


def summarise(rows: Reader, options: Options) -> _Products:
    assert rows.sparse is not None
    xp, moments, (y, y_mean) = namespace(rows.like), rows.sparse.moments(), rows.sparse.targets(options.centre)
    if not xp.isfinite(xp.sum(moments.rounding) + xp.sum(y)) and not all_usable(rows):  # mere overflow only fails
        raise UnusableValueError
    return _Products(rows.sparse, moments, y, y_mean, *rows.sparse.row_products(None, options.centre))


def factor(summary: _Products, options: Options) -> _Decomposed:
    xp, (n, p), moments = namespace(summary.trace), summary.matrix.shape, summary.moments
    values, vectors = (part[0, ...] for part in eigh(summary.products[None, ...], n))
    kept = values > max(ROW_PRODUCT_NOISE * float(summary.trace), options.rcond**2 * float(values[0]))
    outcome = NO_DATA if moments.count[0] < options.min_nobs else OK if options.alpha else RANK_DEFICIENT
    status, no_inverse = full((1,), outcome, values, xp.int8), full((1, p, 1), xp.nan, values)
    rank = full((1,), p if options.alpha else int(xp.count_nonzero(kept)), values, xp.int32)
    inverse = xp.where(kept, 1 / (values + options.alpha), 0.0)[:, None]
    return _Decomposed(status, rank, moments, no_inverse, has_inverse=False, vectors=vectors, inverse=inverse)


def solve(rows: Reader, summary: _Products, factored: _Decomposed, options: Options) -> Solution:
    (matrix, moments, y, y_mean, *_), xp, centre = summary, namespace(rows.like), options.centre
    vectors, mean = factored.vectors, moments.mean[0, :] * centre
    dual, coef, residual = xp.zeros_like(y), full((rows.p, y.shape[1]), 0, y), y
    for _ in range(_MOST_STEPS):
        step = vectors.T @ (factored.inverse * (vectors @ (residual - options.alpha * dual)))
        change = matrix.transposed_times(step, centre)
        dual, coef = dual + step, coef + change
        residual = y - matrix.times(coef, centre)
        if xp.all(norms(change, 0) <= ROW_PRODUCT_NOISE * norms(coef, 0)):
            break
    size = xp.sqrt(moments.target_squares + moments.weight * (moments.mean - mean) ** 2).T
    gradient = xp.abs(matrix.transposed_times(residual, centre) - options.alpha * coef)
    converged = xp.all(gradient <= max(_UNEXPLAINED, options.rcond) * size * norms(y, 0))
    status = xp.where(converged | (factored.status == NO_DATA), factored.status, FAILED)
    floats = coef.T, norms(residual, 0), y_mean - mean @ coef, norms(y, 0), full((rows.p + 1,), xp.nan, y)
    return Solution(as_fit(rows.like, status, [a[None, ...] for a in floats], moments.count), coef[None, ...])


SOLVER = Solver("svd", summarise, factor, solve, suits=lambda rows, _: rows.sparse is not None and rows.n < rows.p)
