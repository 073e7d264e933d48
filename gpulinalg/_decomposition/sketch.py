"""A matrix seen in its leading subspaces, which is all that the selection methods look at."""

from typing import Any, NamedTuple

import numpy as np

from .._backend.linalg import row_squares, svd
from .._backend.namespaces import EPS, Array, identity, namespace
from .._backend.placement import Placement
from .._sources.matrix import Matrix
from .bases import orthonormalize

# Directions per pick, and a few more. Past three, greedy picks stop improving.
_DIRECTIONS_PER_PICK, _EXTRA_DIRECTIONS = 3, 10
# Up to this many products (m * n * min(m, n)) all directions are kept, so that the picks are exact.
_EXACT_WORK = 2**28
# A squared norm is known to about this many roundings, so less than that outside the sketch is nothing.
_OUTSIDE_ROUNDINGS = 64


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


def generator(rng: Any, fresh: bool = False) -> np.random.Generator:
    """Without a seed, sketches repeat and samples are `fresh`."""
    try:
        return np.random.default_rng(0 if rng is None and not fresh else rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng is {rng!r}; pass a non-negative seed or a numpy.random.Generator.") from error


def random_directions(where: Placement, rows: int, columns: int, rng: np.random.Generator) -> Array:
    """Drawn on the host, so that a seed means the same everywhere. Short integers are the fastest to draw."""
    drawn = rng.integers(-(2**15), 2**15, (rows, columns), dtype=np.int16)
    return where.put(drawn, where.xp.float64) * 2.0**-15


def sketch(a: Matrix, picks: int, rng: np.random.Generator, power_steps: int = 0) -> Sketch:
    xp, (m, n) = a.where.xp, a.shape
    size = min(m, n)
    if m * n * size > _EXACT_WORK:
        size = min(size, _DIRECTIONS_PER_PICK * picks + _EXTRA_DIRECTIONS)
    complete = size == min(m, n)
    like = a.row_squares
    rows = a.times(identity(n, like) if size == n else random_directions(a.where, n, size, rng)) if size < m else None
    for _ in range(1 if complete else 1 + power_steps):
        columns = a.transposed_times(identity(m, like) if rows is None else orthonormalize(rows)[0])
        v, core = orthonormalize(columns)
        rows = a.times(v)

    eps = float(xp.finfo(a.product_dtype).eps)
    noise = max(float(xp.finfo(a.dtype).eps), 8 * eps, 32 * EPS)

    def candidates(inside: Array, squares: Array) -> Candidates:
        outside = squares - row_squares(inside)
        return Candidates(
            inside,
            xp.where((outside > _OUTSIDE_ROUNDINGS * eps * squares) & (not complete), outside, 0.0),
            noise,
        )

    return Sketch(candidates(columns, a.column_squares), candidates(rows, a.row_squares), v, core)
