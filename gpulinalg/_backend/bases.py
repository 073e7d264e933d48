"""Orthonormal bases of tall float64 matrices."""

import numpy as np

from .array_types import Array
from .linalg import cholesky, diagonal, invert_upper, power_of_two_near, qr, svd
from .namespaces import as_float64, from_host, full, namespace
from .noise import DEPENDENT, EPS, Precision

# One round of Cholesky QR leaves an error of eps * condition^2 in the orthogonality. Below the first bound
# that is negligible, and below the second another round removes it.
_ONE_ROUND_CONDITION_SQUARED, _TWO_ROUND_CONDITION_SQUARED = 1e2, 1e11


def random_directions(rows: int, columns: int, like: Array, rng: np.random.Generator) -> Array:
    """Drawn on the host, so that a seed means the same everywhere. Short integers are the fastest to draw."""
    return as_float64(from_host(rng.integers(-(2**15), 2**15, (rows, columns), dtype=np.int16), like)) * 2.0**-15


def _by_cholesky(a: Array, eps: float = EPS) -> tuple[Array, Array] | None:
    """QR from matrix products alone, several times faster than Householder's; None if it would be inexact."""
    xp = namespace(a)
    if a.shape[0] < a.shape[1]:
        return None
    q, steps = a, []
    for _ in range(2):
        gram = q.T @ q
        size = xp.sqrt(diagonal(gram))
        upper, exists = cholesky(xp.where(xp.all(size > EPS**4), gram / size / size[:, None], 0.0)[None, ...])
        inverse = invert_upper(upper)[0, ...]
        bound = float(xp.where(exists[0], xp.sum(inverse * inverse) - (a.shape[1] - 2), xp.inf))
        if not bound < _TWO_ROUND_CONDITION_SQUARED:
            return None
        q = q @ (inverse / size[:, None])
        steps.append(upper[0, ...] * size)
        if bound * EPS < max(_ONE_ROUND_CONDITION_SQUARED * EPS, eps):
            break
    return q, steps[1] @ steps[0] if len(steps) > 1 else steps[0]


def orthonormalize(a: Array, eps: float = EPS) -> tuple[Array, Array]:
    """A reduced QR of a matrix whose norm is not far above 1, for use in a precision with this `eps`."""
    if factors := _by_cholesky(a, eps):
        return factors
    q, r = qr(a[None, ...])
    return q[0, ...], r[0, ...]


def span_of(a: Array, precision: Precision) -> tuple[Array, Array]:
    """An orthonormal basis of the columns' span, without directions that are only rounding, and `basis.T @ a`.

    `precision` is that of the data. A zero matrix gets one zero direction.
    """
    xp = namespace(a)
    if factors := _by_cholesky(a):
        return factors
    scale = power_of_two_near(xp.max(xp.abs(a), axis=0))
    scale = scale * power_of_two_near(xp.linalg.vector_norm(a / scale, axis=0))
    q, r = qr((a / scale)[None, ...])
    u, s, vt = (part[0, ...] for part in svd(r))
    rank = int(xp.count_nonzero(s > xp.maximum(DEPENDENT * s[0], precision.noise)))
    if not rank:
        return full((a.shape[0], 1), 0, a), full((1, a.shape[1]), 1, a)
    return q[0, ...] @ u[:, :rank], s[:rank, None] * vt[:rank, :] * scale


def nested_directions(coordinates: Array, precision: Precision) -> Array:
    """Gram-Schmidt on the columns, in order. A column that adds nothing gets a zero direction."""
    xp = namespace(coordinates)
    unit = coordinates / power_of_two_near(xp.max(xp.abs(coordinates), axis=0))
    noise = max(precision.noise, DEPENDENT) * xp.linalg.vector_norm(unit, axis=0)
    directions = xp.zeros_like(unit)
    for j in range(unit.shape[1]):
        new = unit[:, j]
        for _ in range(2):  # twice is enough to stay orthogonal
            new = new - directions @ (new @ directions)
        length = xp.linalg.vector_norm(new)
        directions[:, j] = xp.where(length > noise[j], new / length, 0.0)
    return directions
