"""A few principal axes by iteration, with no p x p matrix."""

import math
from functools import partial

from .._backend import Array, DType, as_float64, cast, namespace
from .._backend.noise import SMALLEST_NORMAL_SINGLE
from .._kernels.bases import random_directions
from .._sources import Reader
from .columns import Columns
from .krylov import Leading, iterate, tolerance_for, with_spare
from .noise import is_dwarfed
from .request import Attempt, Method, Request
from .ritz import projected, squared_error

# Iteration ends when each residual is within this share of its variance. The variance's own relative error
# is at most that, and nearer its square where it stands apart from its neighbours.
_RESIDUAL_TOLERANCE = 1e-6
_MOST_ITERATIONS = 100
_LARGEST_SVD_SIDE = 4096  # up to which the SVD takes a minute at most, and so may stand in
# The scatter, or the row products, cost as much as one pass for each so many blocks in the shorter side.
_BLOCKS_PER_PASS = 6
_PASSES_TO_REPAY = 13  # about twice what a decaying spectrum takes, since a flat one wastes three
# Float32 products leave the vector of a variance that is this share of the total with an error whose square is 1e-8.
_LEAST_SINGLE_SHARE = 1e-6
_UNRESOLVED = (
    "The smallest components asked for are lost in the rounding of far larger columns. "
    "Ask for fewer, pass standardize=True, or use solver='svd' if it fits in memory when dense."
)


def _times(rows: Reader, columns: Columns, dtype: DType, b: Array) -> Array:
    """One pass, in units of the total variance."""
    factor, shift = columns.factor[:, None] / math.sqrt(columns.total or 1.0), cast(columns.centroid, dtype)
    b, off = b * factor, (columns.centroid - as_float64(shift))[:, None]
    product = rows.scatter_times(shift, cast(b, dtype)) - off * (off.T @ b * columns.moments.weight)
    if not columns.centre:
        product += columns.centroid[:, None] * (columns.centroid @ b * columns.moments.weight)
    return product * factor


def _iterated(
    rows: Reader, columns: Columns, request: Request, dtype: DType, tolerance: float, passes: int | None
) -> Leading:
    """It gives up early only if it has few `passes`."""
    start = random_directions(rows.p, with_spare(request.wanted, rows.p), columns.mean, request.rng)
    start = request.weighted(start.T).T  # so that a light column's entries are accurate beside their own size
    times = partial(_times, rows, columns, dtype)
    return iterate(times, start, request.wanted, tolerance, passes or _MOST_ITERATIONS, passes is not None)


def _to_tolerance(rows: Reader, request: Request) -> Attempt | None:
    xp, p, count, columns = namespace(rows.like), rows.p, request.wanted, Columns(rows, request)
    if not columns.usable:
        return None
    found = _iterated(rows, columns, request, xp.float64, _RESIDUAL_TOLERANCE, None)
    values, shortfall, least = found.values[:count], "", found.floor / _RESIDUAL_TOLERANCE
    if values[-1] < least and is_dwarfed(columns.squares, least * columns.total):
        if min(rows.n, p) <= _LARGEST_SVD_SIDE and (rows.sparse is None or p <= _LARGEST_SVD_SIDE):
            return None
        shortfall = _UNRESOLVED
    if found.misfit > 1:
        shortfall = (
            f"The randomized solver stopped after {_MOST_ITERATIONS} passes with a relative residual of "
            f"{found.misfit * _RESIDUAL_TOLERANCE:.0e}, above {_RESIDUAL_TOLERANCE:.0e}. Ask for fewer components, "
            f"or use solver={'covariance' if rows.n >= p else 'gram'!r}."
        )
    values = xp.where(values > found.floor, values, 0.0) * columns.total
    return Attempt(columns.spectrum(values, found.vectors[:, :count]), shortfall=shortfall)


def _affordable_passes(shape: tuple[int, ...], count: int) -> int:
    return min(shape) // (_BLOCKS_PER_PASS * with_spare(count, shape[1]))


def may_pay(shape: tuple[int, ...], count: int) -> bool:
    return _affordable_passes(shape, count) >= _PASSES_TO_REPAY


def _if_cheaper(rows: Reader, request: Request) -> Attempt | None:
    """As accurate as the dense methods, to which it leaves a spectrum that is too flat or too steep."""
    xp, count, goal = namespace(rows.like), request.wanted, request.precision.variance_error
    if not (columns := Columns(rows, request)).usable:
        return None
    sizes = columns.moments.target_squares[0, :][columns.factor > 0] / columns.moments.weight
    in_range = bool(xp.all((sizes > SMALLEST_NORMAL_SINGLE**0.5) & (sizes < SMALLEST_NORMAL_SINGLE**-0.5)))
    if rows.like.dtype == xp.float32 and not in_range:
        return None
    dtype = xp.float64 if rows.is_weighted else rows.like.dtype  # weights may be beyond float32's range
    passes = _affordable_passes((rows.n, rows.p), count)
    found = _iterated(rows, columns, request, dtype, tolerance_for(request.precision), passes)
    values, vectors, smallest = found.values * columns.total, found.vectors, float(found.values[count - 1])
    if not (found.misfit <= 1 and smallest * columns.total > float(xp.sum(columns.noise))):
        return None
    if dtype == xp.float32 or smallest * goal < found.floor:
        least = _LEAST_SINGLE_SHARE * (dtype == xp.float32)
        if smallest < max(least, squared_error(found.floor, found.values, count, rows.p) / goal):
            return None
        if not (
            again := projected(
                rows, columns.mean, vectors * columns.factor[:, None], dtype == xp.float32, request.centre
            )
        ):
            return None
        values, vectors = again[0], vectors @ again[1].T
    return Attempt(columns.spectrum(values[:count], vectors[:, :count]))


METHOD = Method("randomized", _to_tolerance, checks_weight=True)
IF_CHEAPER = Method("randomized", _if_cheaper, checks_weight=True)
