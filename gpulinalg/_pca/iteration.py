"""A few principal axes by iteration, with no p x p matrix."""

import math

from .._backend import Array, namespace
from .._backend.bases import orthonormalize, random_directions
from .._backend.linalg import sum_rows
from .._backend.noise import PRODUCT_NOISE
from .._kernels.eigh import eigh
from .._sources import Reader
from .columns import Columns
from .noise import is_dwarfed
from .request import Attempt, Method, Request

# Iteration ends when each residual is within this share of its variance. The variance's own relative error
# is at most that, and nearer its square where it stands apart from its neighbours.
_RESIDUAL_TOLERANCE = 1e-6
_MOST_ITERATIONS = 100
_SPARE_DIRECTIONS = 10
# The basis grows to this many blocks, and then restarts from the best two.
_MOST_BLOCKS, _KEPT_BLOCKS = 8, 2
_LARGEST_SVD_SIDE = 4096  # up to which the SVD takes a minute at most, and so may stand in
_UNRESOLVED = (
    "The smallest components asked for are lost in the rounding of far larger columns. "
    "Ask for fewer, pass standardize=True, or use solver='svd' if it fits in memory when dense."
)


def _attempt(rows: Reader, request: Request) -> Attempt | None:
    """Block Lanczos from a random start, with thick restarts. Each iteration is one pass over the rows."""
    xp, p, count, columns = namespace(rows.like), rows.p, request.wanted, Columns(rows, request)
    if not columns.usable:
        return None
    size, factor = min(count + _SPARE_DIRECTIONS, p), columns.factor[:, None] / math.sqrt(columns.total or 1.0)

    def times(b: Array) -> Array:
        return rows.scatter_times(columns.mean, b * factor) * factor

    basis = orthonormalize(random_directions(p, size, factor, request.rng))[0]
    image = times(basis)
    for iteration in range(_MOST_ITERATIONS):
        small = basis.T @ image
        values, vectors = (part[0, ...] for part in eigh((small + small.T)[None, ...] / 2, small.shape[0]))
        best = vectors[:size, :].T
        residual = image @ best - basis @ best * values[:size]
        floor = PRODUCT_NOISE * values[0]
        misfit = xp.sqrt(sum_rows(residual * residual))[:count] / (_RESIDUAL_TOLERANCE * xp.abs(values[:count]) + floor)
        if not (worst := float(xp.max(misfit))) > 1 or basis.shape[1] == p or iteration == _MOST_ITERATIONS - 1:
            break
        if basis.shape[1] >= _MOST_BLOCKS * size:
            keep = vectors[: _KEPT_BLOCKS * size, :].T
            basis, image = basis @ keep, image @ keep
        new = residual[:, : min(size, p - basis.shape[1])]
        for _ in range(2):  # twice is enough to stay orthogonal
            new = orthonormalize(new - basis @ (basis.T @ new))[0]
        basis, image = xp.concat([basis, new], axis=1), xp.concat([image, times(new)], axis=1)
    shortfall, least = "", float(floor) / _RESIDUAL_TOLERANCE
    if values[count - 1] < least and is_dwarfed(columns.squares, least * columns.total):
        if min(rows.n, p) <= _LARGEST_SVD_SIDE and (rows.sparse is None or p <= _LARGEST_SVD_SIDE):
            return None
        shortfall = _UNRESOLVED
    if worst > 1 and basis.shape[1] < p:
        shortfall = (
            f"The randomized solver stopped after {_MOST_ITERATIONS} passes with a relative residual of "
            f"{worst * _RESIDUAL_TOLERANCE:.0e}, above {_RESIDUAL_TOLERANCE:.0e}. Ask for fewer components, "
            f"or use solver={'covariance' if rows.n >= p else 'gram'!r}."
        )
    values = xp.where(values[:count] > floor, values[:count], 0.0) * columns.total
    return Attempt(columns.spectrum(values, basis @ best[:, :count]), shortfall=shortfall)


METHOD = Method("randomized", _attempt, checks_weight=True)
