"""The summary for hard data: a triangular factor, which keeps the digits that a scatter loses, and merges too."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import mul, truediv
from typing import NamedTuple

from .._backend import Array, as_float64, full, namespace, take_members
from .._backend.linalg import diagonal, norms, power_of_two_near, reduce_rows, scaled_cholesky, solve_upper
from .._kernels import Block, Scales, Scatter
from .._sources import Reader
from .scales import scales_of
from .scatter import merge_means
from .weights import Weights, merge_weights, weights_of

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
    free_weight: Array  # (members,), see `Weights`

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def sizes_before_centring(self) -> Array:
        """(members, p): the norms of x's columns, as far as their rounding survives centring."""
        xp, mean = namespace(self.r), self.mean[:, : self.r.shape[2]]
        return xp.hypot(norms(self.r, -2), xp.sqrt(self.free_weight)[:, None] * mean)

    def converted(self, scales: Scales, by: Callable[[Array, Array], Array] = mul) -> "Triangle":
        """Back to the data's own units, or by division, to scaled ones."""
        root, units = scales.root_weight, namespace(self.r).concat([scales.x, scales.y], axis=1)
        r = by(by(self.r, scales.x[:, None, :]), root[:, None, :])
        rhs = by(by(self.rhs, scales.y[:, None, :]), root[:, None, :])
        weight, free_weight = (by(by(each, root[:, 0]), root[:, 0]) for each in (self.weight, self.free_weight))
        mean, leftover = (by(self.shift, units), by(self.offset, units)), by(by(self.leftover, scales.y), root)
        return Triangle(self.count, weight, *mean, r, rhs, leftover, free_weight)

    def squared_up(self) -> "Triangle":
        """With rows of zeros, up to a full p in every factor."""
        xp, (members, q, p) = namespace(self.r), self.r.shape
        r, rhs = (xp.concat([a, full((members, p - q, a.shape[2]), 0, a)], axis=1) for a in (self.r, self.rhs))
        return self._replace(r=r, rhs=rhs)

    def reweighted(self, root: Array | float) -> "Triangle":
        """With its weights times the square of this, which may differ by member."""
        each = root * full(self.weight.shape, 1, self.r)
        r, rhs, leftover = self.r * each[:, None, None], self.rhs * each[:, None, None], self.leftover * each[:, None]
        weight, free = self.weight * each * each, self.free_weight * each * each
        return self._replace(r=r, rhs=rhs, leftover=leftover, weight=weight, free_weight=free)


class ScaledTriangle(NamedTuple):
    triangle: Triangle  # in these units
    scales: Scales

    def summarised(self, like: Array) -> "Summarised":
        """Of one member."""
        root = self.scales.root_weight
        unscaled = self.triangle.converted(self.scales._replace(root_weight=root / root))
        return Summarised(unscaled, like, float(root[0, 0]))


class Summarised(Reader):
    """A stack of which only the triangle is left. To stay in range, its weights are in units of `root_weight` ** 2."""

    offers = "triangle"

    def __init__(self, triangle: Triangle, like: Array, root_weight: float = 1.0) -> None:
        super().__init__(triangle.r.shape, like)
        self.triangle, self.root_weight = triangle, root_weight

    def select(self, indices: Array) -> Iterator[Reader]:
        yield Summarised(take_members(self.triangle, indices), self.like, self.root_weight)


def _largest(a: Array) -> Array:
    return namespace(a).max(namespace(a).abs(a), axis=1)


def _rescaled(rows: Summarised, penalty: float) -> ScaledTriangle:
    xp, triangle = namespace(rows.like), rows.triangle
    root_total = xp.sqrt(triangle.weight)[:, None]
    root_weight = power_of_two_near(root_total / xp.sqrt(triangle.count)[:, None])  # 1 if rows have no weights to scale
    spread = xp.concat([_largest(triangle.r), xp.maximum(_largest(triangle.rhs), triangle.leftover)], axis=1)
    sizes = xp.maximum(spread / power_of_two_near(root_total), xp.abs(triangle.mean))
    scales = Scales.near(sizes, rows.p, root_weight * rows.root_weight, penalty)
    return ScaledTriangle(triangle.converted(scales._replace(root_weight=root_weight), truediv), scales)


def _by_qr(scales: Scales, centre: bool, unscaled: Block) -> Triangle:
    xp, block, p = namespace(scales.x), scales.apply(unscaled), scales.x.shape[1]
    x, y, weights, *_ = block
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
    weight, free_weight = weights_of(block)
    if centre:  # the factor's first row has the offset too, but with the rounding of the row that it pivots on
        shares = (x[:, :, 0] / xp.where(weight > 0, weight, 1.0)[:, None])[:, None, :]
        offset = xp.concat([shares @ x, shares @ y], axis=2)[:, 0, 1:]
        r, rhs = r[:, 1:, 1:], rhs[:, 1:, :]
    return Triangle(unscaled.count_and_weight()[0], weight, shift, offset, r, rhs, leftover, free_weight)


def triangle_of(rows: Reader, centre: bool, penalty: float) -> ScaledTriangle:
    """One pass for the scales, and one for QR."""
    if isinstance(rows, Summarised):
        return _rescaled(rows, penalty)
    scales = rows.once(scales_of, penalty)
    return _folded(rows, centre, scales, partial(_by_qr, scales, centre))


def unweighted_triangle_of(rows: Reader, centre: bool, scales: Scales) -> ScaledTriangle:
    """As if every row in use had weight 1."""
    scales = scales._replace(root_weight=scales.root_weight / scales.root_weight)

    def of_block(block: Block) -> Triangle:
        return _by_qr(
            scales, centre, block._replace(weights=None if block.weights is None else as_float64(block.weights != 0))
        )

    return _folded(rows, centre, scales, of_block)


def _folded(rows: Reader, centre: bool, scales: Scales, of_block: Callable[[Block], Triangle]) -> ScaledTriangle:
    merge = partial(merge_triangles, centred=centre)
    return ScaledTriangle(rows.fold(of_block, merge, _ROWS_PER_COLUMN * rows.p), scales)


def factor_of_scatter(scatter: Scatter) -> tuple[Array, Array, Array]:
    """Cholesky's, its inverse, and the relative error of a solve, which is infinite if there is no factor."""
    xp, matrix = namespace(scatter.products), scatter.products[:, :, : scatter.products.shape[1]]
    usable = xp.all(scatter.in_range(), axis=1) & xp.all(diagonal(matrix) > 0, axis=1) & xp.isfinite(scatter.weight)
    upper, inverse, exists = scaled_cholesky(matrix, usable)
    return upper, inverse, xp.where(usable & exists, scatter.solve_error(xp.sum(inverse * inverse, axis=2)), xp.inf)


def triangle_from_factor(scatter: Scatter, upper: Array) -> Triangle:
    xp, rhs = namespace(upper), scatter.products[:, :, upper.shape[1] :]
    rhs = solve_upper(upper, rhs, transposed=True) if rhs.shape[2] else rhs
    leftover = xp.sqrt(xp.maximum(scatter.target_squares - xp.sum(rhs * rhs, axis=1), 0.0))
    return Triangle(scatter.count, scatter.weight, scatter.shift, scatter.offset, upper, rhs, leftover, scatter.weight)


def triangle_of_scatter(scatter: Scatter, allowed_error: float) -> Triangle | None:
    """By Cholesky, which is far cheaper; None if that would cost the factor more than this relative error."""
    xp = namespace(scatter.products)
    if not xp.all(diagonal(scatter.products) > 0):  # a constant column is common, and needs no factor to show
        return None
    upper, _, error = factor_of_scatter(scatter)
    return triangle_from_factor(scatter, upper) if xp.all(error < allowed_error) else None


def triangles_of_rows(block: Block, centre: bool) -> Triangle:
    """One member for each row of each member, with a full p rows in every factor."""
    xp, (members, n, p) = namespace(block.x), block.x.shape
    rows = as_float64(block.zero_unused(xp.concat([block.x, block.y], axis=2)))
    rows = xp.reshape(rows, (members * n, block.width))
    weight = full((members * n,), 1, rows) if block.weights is None else xp.reshape(block.weights, (-1,))
    factor, zeros = full((members * n, p, block.width), 0, rows), xp.zeros_like(rows)
    if not centre:
        factor[:, 0, :] = rows * xp.sqrt(weight)[:, None]
    count, mean = as_float64(weight != 0), (rows if centre else zeros, zeros)
    return Triangle(count, weight, *mean, factor[:, :, :p], factor[:, :, p:], zeros[:, p:], zeros[:, 0])


def merge_triangles(a: Triangle, b: Triangle, centred: bool = True) -> Triangle:
    """The summary of both sets of rows. The gap between their means takes a row, unless they are not `centred`."""
    xp, p = namespace(a.r), a.r.shape[2]
    weight, shift, offset, gap, gap_weight = merge_means(a, b)
    between = (gap * xp.sqrt(gap_weight))[:, None, :][:, : int(centred), :]
    x, y = xp.concat([a.r, b.r, between[:, :, :p]], axis=1), xp.concat([a.rhs, b.rhs, between[:, :, p:]], axis=1)
    x_scale, y_scale = (power_of_two_near(_largest(part))[:, None, :] for part in (x, y))
    r, rhs, outside = reduce_rows(x / x_scale, y / y_scale)
    leftover = xp.hypot(xp.hypot(a.leftover, b.leftover), outside * y_scale[:, 0, :])
    free_weight = merge_weights(*(Weights(each.weight, each.free_weight) for each in (a, b))).free
    return Triangle(a.count + b.count, weight, shift, offset, r * x_scale, rhs * y_scale, leftover, free_weight)
