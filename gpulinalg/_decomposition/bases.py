"""Orthonormal bases of tall float64 matrices."""

from .._backend.linalg import cholesky, diagonal, invert_upper, power_of_two_near, qr, svd
from .._backend.namespaces import EPS, Array, full, namespace
from .._kernels.tolerances import DATA_ROUNDINGS

# One round of Cholesky QR leaves an error of eps * condition^2 in the orthogonality. Below the first bound
# that is negligible, and below the second another round removes it.
_ONE_ROUND_CONDITION_SQUARED, _TWO_ROUND_CONDITION_SQUARED = 1e2, 1e11
# What Householder QR and the SVD leave of a column that depends on the others.
_DEPENDENT = 32 * EPS


def _by_cholesky(a: Array) -> tuple[Array, Array] | None:
    """QR from matrix products alone, several times faster than Householder's; None if it would be inexact."""
    xp = namespace(a)
    if a.shape[0] < a.shape[1]:
        return None
    q, r = a, None
    for _ in range(2):
        gram = q.T @ q
        size = xp.sqrt(diagonal(gram))
        upper, exists = cholesky(xp.where(xp.all(size > EPS**4), gram / size / size[:, None], 0.0)[None, ...])
        inverse = invert_upper(upper)[0, ...]
        bound = float(xp.where(exists[0], xp.sum(inverse * inverse) - (a.shape[1] - 2), xp.inf))
        if not bound < _TWO_ROUND_CONDITION_SQUARED:
            return None
        step = upper[0, ...] * size
        q, r = q @ (inverse / size[:, None]), step if r is None else step @ r
        if bound < _ONE_ROUND_CONDITION_SQUARED:
            break
    return q, r


def orthonormalize(a: Array) -> tuple[Array, Array]:
    """A reduced QR of a matrix whose norm is not far above 1."""
    if factors := _by_cholesky(a):
        return factors
    q, r = qr(a[None, ...])
    return q[0, ...], r[0, ...]


def span_of(a: Array, eps: float) -> tuple[Array, Array]:
    """An orthonormal basis of the columns' span, without directions that are only rounding, and `basis.T @ a`.

    `eps` is that of the data. A zero matrix gets one zero direction.
    """
    xp = namespace(a)
    if factors := _by_cholesky(a):
        return factors
    scale = power_of_two_near(xp.max(xp.abs(a), axis=0))
    scale = scale * power_of_two_near(xp.linalg.vector_norm(a / scale, axis=0))
    q, r = qr((a / scale)[None, ...])
    u, s, vt = (part[0, ...] for part in svd(r))
    rank = int(xp.count_nonzero(s > xp.maximum(_DEPENDENT * s[0], DATA_ROUNDINGS * eps)))
    if not rank:
        return full((a.shape[0], 1), 0, a), full((1, a.shape[1]), 1, a)
    return q[0, ...] @ u[:, :rank], s[:rank, None] * vt[:rank, :] * scale


def nested_directions(coordinates: Array, eps: float) -> Array:
    """Gram-Schmidt on the columns, in order. A column that adds nothing gets a zero direction."""
    xp = namespace(coordinates)
    unit = coordinates / power_of_two_near(xp.max(xp.abs(coordinates), axis=0))
    noise = max(DATA_ROUNDINGS * eps, _DEPENDENT) * xp.linalg.vector_norm(unit, axis=0)
    directions = xp.zeros_like(unit)
    for j in range(unit.shape[1]):
        new = unit[:, j]
        for _ in range(2):  # twice is enough to stay orthogonal
            new = new - directions @ (new @ directions)
        length = xp.linalg.vector_norm(new)
        directions[:, j] = xp.where(length > noise[j], new / length, 0.0)
    return directions
