"""Least squares for a sparse design with more columns than rows, from the n x n products of its rows."""

from .._backend.errors import Status
from .._backend.linalg import norms
from .._backend.namespaces import EPS, Array, cast, full, namespace
from .._kernels.eigh import eigh
from .._kernels.gram.factor import find_scales
from .._kernels.gram.sparse import SparseRows
from .._kernels.normal_equations.contract import Fit, Options
from .orthogonal import Solved

# Eigenvalues this many roundings of the trace are null. Those above are then known well enough for each
# step of refinement to gain at least a digit.
_NULL_ROUNDINGS, _STEPS = 64, 12
# A direction wrongly taken for null leaves a residual that some column explains, beyond this share of the target.
_UNEXPLAINED = 1e-9


def solve(rows: SparseRows, options: Options, like: Array) -> Solved:
    """The fit fails if the columns' units differ too much for the products to hold them all."""
    centre, (y, y_mean) = options.centre, rows.targets(options.centre)
    xp, (n, p), k = namespace(like), rows.shape, y.shape[1]
    count, weight = rows.count, rows.weight
    moments = rows.moments()
    if not xp.isfinite(xp.sum(moments.rounding) + xp.sum(y)):
        find_scales(rows.read)  # bad values raise; mere overflow fails below
    mean = moments.mean[0, :] * centre
    products, trace = rows.row_products(None, centre)
    values, vectors = (part[0, ...] for part in eigh(products[None, ...], n))
    kept = values > max(_NULL_ROUNDINGS * EPS * float(trace), options.rcond**2 * float(values[0]))
    inverse = xp.where(kept, 1 / (values + options.alpha), 0.0)[:, None]

    dual, coef, residual = xp.zeros_like(y), full((p, k), 0, y), y
    for _ in range(_STEPS):
        step = vectors.T @ (inverse * (vectors @ (residual - options.alpha * dual)))
        change = rows.transposed_times(step, centre)
        dual, coef = dual + step, coef + change
        residual = y - rows.times(coef, centre)
        if xp.all(norms(change, 0) <= _NULL_ROUNDINGS * EPS * norms(coef, 0)):
            break
    size = xp.sqrt(moments.target_squares + weight * (moments.mean - mean) ** 2).T
    gradient = xp.abs(rows.transposed_times(residual, centre) - options.alpha * coef)
    solved = bool(xp.all(gradient <= max(_UNEXPLAINED, options.rcond) * size * norms(y, 0)))

    status = Status.FAILED if not solved else Status.OK if options.alpha else Status.RANK_DEFICIENT
    status = status if count[0] >= options.min_nobs else Status.NO_DATA

    def finish(array: Array) -> Array:
        return cast(array[None, ...] * (1.0 if status <= Status.RANK_DEFICIENT else xp.nan), like.dtype)

    fit = Fit(
        status=full((1,), int(status), like, xp.int8),
        coef=finish(coef.T),
        residual_norm=finish(norms(residual, 0)),
        intercept=finish(y_mean - mean @ coef),
        total_norm=finish(norms(y, 0)),
        nobs=cast(count, xp.int64),
        spread=full((1, p + 1), xp.nan, like, like.dtype),
    )
    return Solved(fit, full((1,), p if options.alpha else int(xp.count_nonzero(kept)), like, xp.int32), "svd")
