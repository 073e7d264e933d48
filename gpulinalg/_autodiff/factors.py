"""Roots of the inverses that the rules solve with, from NumPy or CuPy arrays."""

import math

import numpy as np

from .._backend import Array, Foreign, as_float64, block_entries, identity, namespace, spans
from .._backend.linalg import diagonal, row_squares, scaled_cholesky, svd, triangular_factor
from .._backend.noise import DOUBLE, EPS, FACTOR_NOISE, SMALLEST_NORMAL
from .operation import FACTOR, Arrays

ROOT, LACKS_RANK = FACTOR + "root", FACTOR + "lacks_rank"

# A rule's rounding grows with the condition number of the products, of which float32 can bear about so much.
_LARGEST_CONDITION = 2e3


def root_of(z: Array, penalty: Array, rank: Array | None) -> Array:
    """Of a stack (members, any, q): times its transpose, it is the pseudo-inverse of `z.mT @ z` plus the penalty.

    Without a `rank`, directions within rounding of zero are null.
    """
    xp, q = namespace(z), z.shape[2]
    matrix = z.mT @ z + penalty[:, None, None] * identity(q, z)
    _, root, exists = scaled_cholesky(matrix, xp.all((diagonal(matrix) > 0) & (diagonal(matrix) < math.inf), axis=1))
    is_sound = exists & (EPS * xp.sum(row_squares(root) * diagonal(matrix), axis=1) < DOUBLE.stderr_error)
    (left,) = xp.nonzero(~is_sound if rank is None else ~is_sound | ((penalty == 0) & (rank < q)))
    if left.shape[0]:
        _, values, vt = svd(triangular_factor(xp.concat([z[left], xp.zeros((left.shape[0], q, q))], axis=1)))
        counts = values > FACTOR_NOISE * values[:, :1] if rank is None else xp.arange(q) < rank[left, None]
        squares = values * values + penalty[left, None]
        root[left] = (
            vt.mT * xp.where((counts | (penalty[left, None] > 0)) & (squares > 0), squares**-0.5, 0.0)[:, None, :]
        )
    return root


def _weighted(z: Foreign, weights: Foreign, centre: bool) -> Foreign:
    """It uses the rows up."""
    xp, n = namespace(z), z.shape[1]
    shares = xp.full((1, n), 1 / n)
    if weights is not None:
        z, shares = (
            xp.where(weights > 0, z, 0.0),
            weights.mT / xp.maximum(xp.sum(weights, axis=1, keepdims=True), SMALLEST_NORMAL),
        )
    for _ in range(2 * centre):  # the second takes off the rounding of the first
        z -= shares @ z
    return z if weights is None else z * xp.sqrt(weights)


def _design_roots(
    a: Foreign, weights: Foreign, penalty: Foreign, centre: bool, rank: Foreign, known: Foreign
) -> Foreign:
    """(..., sets, q, q), for the products along the shorter side of a design that is weighted and perhaps centred.

    The design is (..., n, p), the weights (..., n, sets) with zeros for its gaps, and the next two (..., sets). The
    forward pass's roots are `known`, or None. They serve wherever they exist and the design has full rank.
    """
    xp, (n, p), shape = namespace(a), a.shape[-2:], rank.shape
    roots = xp.full((*shape, min(n, p), min(n, p)), xp.nan) if known is None else known
    places = xp.nonzero((rank < p) | xp.isnan(roots[..., 0, 0]) if min(n, p) else xp.zeros(shape, dtype=bool))
    if not places[0].shape[0]:
        return roots
    roots, designs = xp.asarray(roots, copy=True), xp.broadcast_to(a[..., None, :, :], (*shape, n, p))
    for span in spans(places[0].shape[0], block_entries(a) // (n * p)):
        some = tuple(each[span] for each in places)
        z = as_float64(designs[some])
        own = None if weights is None else xp.broadcast_to(weights.mT, (*shape, n))[some][:, :, None]
        with np.errstate(all="ignore"):
            z = _weighted(z, own, centre)
            roots[some] = root_of(z if n >= p else z.mT, as_float64(xp.broadcast_to(penalty, shape)[some]), rank[some])
    return roots


def _by_design(values: Foreign, shape: tuple[int, ...]) -> Foreign:
    """The largest along the axes where this shape is shared."""
    return namespace(values).max(
        values, axis=tuple(i for i, n in enumerate(shape) if n == 1 != values.shape[i]), keepdims=True
    )


def _is_ill_conditioned(a: Foreign, weights: Foreign, roots: Foreign) -> bool:
    """By the typical eigenvalue of the products and the trace of their inverse. NaN counts as ill."""
    xp = namespace(a)
    with np.errstate(all="ignore"):
        typical = xp.sum(row_squares(a), axis=-1, keepdims=True) / roots.shape[-1]
        typical = typical if weights is None else typical * xp.max(weights, axis=-2)
        return not xp.all(typical * xp.sum(row_squares(roots), axis=-1) < _LARGEST_CONDITION)


def design_factors(
    a: Foreign, weights: Foreign, penalty: Foreign, centre: bool, rank: Foreign, inverse: Foreign, dtype: Foreign
) -> Arrays:
    """`rank` is (..., 1 or k), and `inverse` is the forward pass's packed ones, or None.

    They have the fit's `dtype`, unless null directions or a small penalty need float64, in which the rule then works.
    """
    xp, (n, p), batch = namespace(a), a.shape[-2:], rank.shape[:-1]
    shape = np.broadcast_shapes(
        (*a.shape[:-2], 1), penalty.shape, *([] if weights is None else [weights[..., 0, :].shape])
    )
    if 0 in rank.shape:
        return {ROOT: xp.zeros((*shape, min(n, p), min(n, p))), LACKS_RANK: xp.zeros(shape)}
    rank, known = xp.broadcast_to(_by_design(rank, shape), shape), None
    if inverse is not None and n >= p:
        count = math.prod(inverse.shape[:-2])
        known = xp.reshape(inverse, (*(batch if count > 1 else [1] * len(batch)), -1, p + 1, p + 1))[..., :p, :p]
        known = xp.broadcast_to(known[tuple(slice(length) for length in shape)], (*shape, p, p))
    lacks_rank, roots = (rank < min(n, p)) & (penalty == 0), _design_roots(a, weights, penalty, centre, rank, known)
    if not (xp.any(lacks_rank) or (xp.any(penalty > 0) and _is_ill_conditioned(a, weights, roots))):
        return {ROOT: roots.astype(dtype), LACKS_RANK: lacks_rank.astype(dtype)}
    roots = roots if known is None else _design_roots(a, weights, penalty, centre, rank, None)
    return {ROOT: roots, LACKS_RANK: lacks_rank * 1.0}
