"""The summary for hard data: a triangular factor, which keeps the digits that a scatter loses, and merges too."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import mul, truediv
from typing import NamedTuple

from .._backend import Array, as_float64, full, namespace, take_members
from .._backend.linalg import diagonal, norms, power_of_two_near, reduce_rows, scaled_cholesky, solve_upper
from .._kernels import Block, Scatter
from .._sources import Reader
from .scales import Scales, scales_of
from .scatter import merge_means

# Each merge repeats the factor so far, which is cheap only if the new rows are many times more.
_ROWS_PER_COLUMN = 8


class Triangle(NamedTuple):
    """With centred and weighted data, `x = Q @ r` and `Q.mT @ y = rhs` for an orthonormal Q."""

    count: Array  # type: ignore[assignment]  # (members,)
    weight: Array  # (members,)
    shift: Array  # (members, p + k); the mean is `shift + offset`, and zero without centring
    offset: Array  # (members, p + k)
    r: Array  # (members, q, p), with 1 <= q <= p
    rhs: Array  # (members, q, k)
    leftover: Array  # (members, k), the norm of y outside Q

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def sizes_before_centring(self) -> Array:
        """(members, p): the norms of x's columns."""
        xp, mean = namespace(self.r), self.mean[:, : self.r.shape[2]]
        return xp.hypot(norms(self.r, -2), xp.sqrt(self.weight)[:, None] * mean)

    def converted(self, scales: Scales, by: Callable[[Array, Array], Array] = mul) -> "Triangle":
        """Back to the data's own units, or by division, to scaled ones."""
        root, units = scales.root_weight, namespace(self.r).concat([scales.x, scales.y], axis=1)
        r = by(by(self.r, scales.x[:, None, :]), root[:, None, :])
        rhs = by(by(self.rhs, scales.y[:, None, :]), root[:, None, :])
        weight, leftover = by(by(self.weight, root[:, 0]), root[:, 0]), by(by(self.leftover, scales.y), root)
        return Triangle(self.count, weight, by(self.shift, units), by(self.offset, units), r, rhs, leftover)


class ScaledTriangle(NamedTuple):
    triangle: Triangle  # in these units
    scales: Scales


class Summarised(Reader):
    """A stack of which only the triangle is left."""

    offers = "triangle"

    def __init__(self, triangle: Triangle, like: Array) -> None:
        super().__init__(triangle.r.shape, like)
        self.triangle = triangle

    def select(self, indices: Array) -> Iterator[Reader]:
        yield Summarised(take_members(self.triangle, indices), self.like)


def _largest(a: Array) -> Array:
    return namespace(a).max(namespace(a).abs(a), axis=1)


def _rescaled(triangle: Triangle, penalty: float) -> ScaledTriangle:
    xp, p = namespace(triangle.r), triangle.r.shape[2]
    root_weight = power_of_two_near(xp.sqrt(triangle.weight))[:, None]
    spread = xp.concat([_largest(triangle.r), xp.maximum(_largest(triangle.rhs), triangle.leftover)], axis=1)
    sizes = xp.maximum(spread / root_weight, xp.abs(triangle.mean))
    scales = Scales.near(sizes, p, root_weight, penalty)
    return ScaledTriangle(triangle.converted(scales, truediv), scales)


def _by_qr(scales: Scales, centre: bool, unscaled: Block) -> Triangle:
    xp, block, p = namespace(scales.x), scales.apply(unscaled), scales.x.shape[1]
    x, y, weights = block
    shift = offset = full((x.shape[0], block.width), 0, x)
    if centre:  # a column of ones takes up the rounding of the mean
        shift = block.mean()
        x, y = xp.concat([full((*x.shape[:2], 1), 1, x), x - shift[:, None, :p]], axis=2), y - shift[:, None, p:]
    if weights is not None:
        root = xp.sqrt(weights)[:, :, None]
        x, y = x * root, y * root
    if centre and x.shape[1] == 1:  # so that a row is left once the ones have taken theirs
        x, y = (xp.concat([a, xp.zeros_like(a)], axis=1) for a in (x, y))
    r, rhs, leftover = reduce_rows(x, y)
    if centre:
        offset = xp.concat([r[:, 0, 1:], rhs[:, 0, :]], axis=1) / xp.where(r[:, 0, :1] != 0, r[:, 0, :1], 1.0)
        r, rhs = r[:, 1:, 1:], rhs[:, 1:, :]
    return Triangle(unscaled.count_and_weight()[0], block.count_and_weight()[1], shift, offset, r, rhs, leftover)


def triangle_of(rows: Reader, centre: bool, penalty: float) -> ScaledTriangle:
    """One pass for the scales, and one for QR."""
    if isinstance(rows, Summarised):
        return _rescaled(rows.triangle, penalty)
    scales = rows.once(scales_of, penalty)
    of_block, merge = partial(_by_qr, scales, centre), partial(merge_triangles, centred=centre)
    return ScaledTriangle(rows.fold(of_block, merge, _ROWS_PER_COLUMN * rows.p), scales)


def triangle_of_scatter(scatter: Scatter, allowed_error: float) -> Triangle | None:
    """By Cholesky, which is far cheaper; None if that would cost the factor more than this relative error."""
    xp, p = namespace(scatter.products), scatter.products.shape[1]
    squares = diagonal(scatter.products)
    if not xp.all(scatter.in_range()) or not xp.all(squares > 0):
        return None
    upper, inverse, exists = scaled_cholesky(scatter.products[:, :, :p])
    if not xp.all(exists & (scatter.solve_error(xp.sum(inverse * inverse, axis=2)) < allowed_error)):
        return None
    rhs = scatter.products[:, :, p:]
    if rhs.shape[2]:
        rhs = solve_upper(upper, rhs, transposed=True)
    leftover = xp.sqrt(xp.maximum(scatter.target_squares - xp.sum(rhs * rhs, axis=1), 0.0))
    return Triangle(scatter.count, scatter.weight, scatter.shift, scatter.offset, upper, rhs, leftover)


def triangles_of_rows(block: Block, centre: bool) -> Triangle:
    """One member for each row of each member, with a full p rows in every factor."""
    xp, (members, n, p) = namespace(block.x), block.x.shape
    rows = as_float64(block.zero_unused(xp.concat([block.x, block.y], axis=2)))
    rows = xp.reshape(rows, (members * n, block.width))
    weight = full((members * n,), 1, rows) if block.weights is None else xp.reshape(block.weights, (-1,))
    factor, zeros = full((members * n, p, block.width), 0, rows), xp.zeros_like(rows)
    if not centre:
        factor[:, 0, :] = rows * xp.sqrt(weight)[:, None]
    count = as_float64(weight != 0)
    return Triangle(count, weight, rows if centre else zeros, zeros, factor[:, :, :p], factor[:, :, p:], zeros[:, p:])


def merge_triangles(a: Triangle, b: Triangle, centred: bool = True) -> Triangle:
    """The summary of both sets of rows. The gap between their means takes a row, unless they are not `centred`."""
    xp, p = namespace(a.r), a.r.shape[2]
    weight, shift, offset, gap, gap_weight = merge_means(a, b)
    between = (gap * xp.sqrt(gap_weight))[:, None, :][:, : int(centred), :]
    x, y = xp.concat([a.r, b.r, between[:, :, :p]], axis=1), xp.concat([a.rhs, b.rhs, between[:, :, p:]], axis=1)
    x_scale, y_scale = (power_of_two_near(_largest(part))[:, None, :] for part in (x, y))
    r, rhs, outside = reduce_rows(x / x_scale, y / y_scale)
    leftover = xp.hypot(xp.hypot(a.leftover, b.leftover), outside * y_scale[:, 0, :])
    return Triangle(a.count + b.count, weight, shift, offset, r * x_scale, rhs * y_scale, leftover)
