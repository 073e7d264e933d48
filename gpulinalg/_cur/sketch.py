"""A matrix seen in its leading subspaces, which is all that the selection methods look at."""

from typing import NamedTuple

import numpy as np

from .._backend import Array, identity, namespace
from .._backend.bases import orthonormalize, random_directions
from .._backend.linalg import row_squares, svd
from .._backend.noise import DEPENDENT
from .matrix import Matrix

# Directions per pick, and a few more. Past three, greedy picks stop improving.
_DIRECTIONS_PER_PICK, _EXTRA_DIRECTIONS = 3, 10
# Up to this many products (m * n * min(m, n)) all directions are kept, so that the picks are exact.
_EXACT_WORK = 2**28
# A squared norm is known to about this many roundings, so less than that outside the sketch is nothing.
_OUTSIDE_ROUNDINGS = 64
_PRODUCT_ROUNDINGS = 8  # in the coordinates that one product gives


class Candidates(NamedTuple):
    """The columns, or the rows, of a matrix in an orthonormal basis."""

    inside: Array  # (N, size)
    outside: Array  # (N,), the squared norm that the basis misses
    noise: float  # the relative error of the coordinates


class Sketch(NamedTuple):
    columns: Candidates  # A.T @ Q
    rows: Candidates  # A @ V
    v: Array  # (n, size), spans `columns.inside`
    core: Array  # (size, size); A is about Q @ core.T @ V.T

    def singular_vectors(self) -> tuple[Array, Array, int]:
        """Left (m, size) and right (n, size), and the numerical rank."""
        xp = namespace(self.v)
        q, r = orthonormalize(self.rows.inside)
        u, s, vt = (part[0, ...] for part in svd(r[None, ...]))
        return q @ u, self.v @ vt.T, int(xp.count_nonzero(s > self.rows.noise * s[0]))


def sketch(a: Matrix, picks: int, rng: np.random.Generator, power_steps: int = 0) -> Sketch:
    xp, (m, n) = a.where.xp, a.shape
    size = min(m, n)
    if m * n * size > _EXACT_WORK:
        size = min(size, _DIRECTIONS_PER_PICK * picks + _EXTRA_DIRECTIONS)
    complete = size == min(m, n)
    like = a.squares.by_row
    rows = a.times(identity(n, like) if size == n else random_directions(n, size, like, rng)) if size < m else None
    for _ in range(1 if complete else 1 + power_steps):
        columns = a.transposed_times(identity(m, like) if rows is None else orthonormalize(rows)[0])
        v, core = orthonormalize(columns)
        rows = a.times(v)

    assert rows is not None
    eps = a.product_precision.eps
    noise = max(a.precision.eps, _PRODUCT_ROUNDINGS * eps, DEPENDENT)

    def candidates(inside: Array, squares: Array) -> Candidates:
        outside = squares - row_squares(inside)
        is_real = (outside > _OUTSIDE_ROUNDINGS * eps * squares) & (not complete)
        return Candidates(inside, xp.where(is_real, outside, 0.0), noise)

    return Sketch(candidates(columns, a.squares.by_column), candidates(rows, a.squares.by_row), v, core)
