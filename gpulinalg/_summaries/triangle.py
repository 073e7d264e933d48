"""A triangular factor that merges: the summary for hard data that is seen in pieces, once."""

from collections.abc import Iterator
from typing import NamedTuple

from .._backend.array_types import Array
from .._backend.linalg import diagonal, power_of_two_near, scaled_cholesky, solve_upper
from .._backend.namespaces import as_float64, full, namespace
from .._backend.records import take_members
from .._kernels.block import Block
from .._kernels.gram.contract import Scatter
from .._sources.dense import Loaded
from .._sources.reader import Reader
from .scaled import ScaledTriangle, Scales, reduce_rows, triangle_by_qr
from .scatter import merge_means


class Triangle(NamedTuple):
    """A `ScaledTriangle` in the data's own units. The mean is `shift + offset`, and `leftover` is not squared."""

    count: Array  # type: ignore[assignment]  # (members,)
    weight: Array  # (members,)
    shift: Array  # (members, p + k)
    offset: Array  # (members, p + k)
    r: Array  # (members, q, p)
    rhs: Array  # (members, q, k)
    leftover: Array  # (members, k)

    def scaled(self, penalty: float = 0.0) -> ScaledTriangle:
        xp, p = namespace(self.r), self.r.shape[2]
        root_weight = power_of_two_near(xp.sqrt(self.weight))[:, None]
        mean = self.shift + self.offset
        spread = xp.concat([_largest(self.r), xp.maximum(_largest(self.rhs), self.leftover)], axis=1)
        size = xp.maximum(spread / root_weight, xp.abs(mean))
        x = power_of_two_near(xp.maximum(size[:, :p], penalty**0.5 / root_weight))
        y = power_of_two_near(size[:, p:])
        return ScaledTriangle(
            count=self.count,
            weight=self.weight / root_weight[:, 0] ** 2,
            shift=mean / xp.concat([x, y], axis=1),
            offset=xp.zeros_like(mean),
            r=self.r / x[:, None, :] / root_weight[:, None, :],
            rhs=self.rhs / y[:, None, :] / root_weight[:, None, :],
            leftover=(self.leftover / y / root_weight) ** 2,
            scales=Scales(x, y, root_weight, size[:, :p] == 0),
        )


class Summarised(Reader):
    """A stack of which only the triangle is left."""

    offers = "triangle"

    def __init__(self, triangle: Triangle, like: Array) -> None:
        members, q, p = triangle.r.shape
        super().__init__(members, q, p, like)
        self.triangle = triangle

    def select(self, indices: Array) -> Iterator[Reader]:
        yield Summarised(take_members(self.triangle, indices), self.like)


def scaled_triangle_of(rows: Reader, centre: bool, penalty: float) -> ScaledTriangle:
    return rows.triangle.scaled(penalty) if isinstance(rows, Summarised) else triangle_by_qr(rows, centre, penalty)


def _largest(a: Array) -> Array:
    xp = namespace(a)
    return xp.max(xp.abs(a), axis=1)


def unscaled(factor: ScaledTriangle) -> Triangle:
    xp, scales, root = namespace(factor.r), factor.scales, factor.scales.root_weight
    units = xp.concat([scales.x, scales.y], axis=1)
    return Triangle(
        count=factor.count,
        weight=factor.weight * root[:, 0] ** 2,
        shift=factor.shift * units,
        offset=factor.offset * units,
        r=factor.r * (scales.x * root)[:, None, :],
        rhs=factor.rhs * (scales.y * root)[:, None, :],
        leftover=xp.sqrt(factor.leftover) * scales.y * root,
    )


def triangle_of(centre: bool, block: Block) -> Triangle:
    return unscaled(triangle_by_qr(Loaded(block), centre, 0.0))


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


def merge_triangles(a: Triangle, b: Triangle) -> Triangle:
    """The summary of both sets of rows."""
    xp, p = namespace(a.r), a.r.shape[2]
    weight, shift, offset, gap, gap_weight = merge_means(a, b)
    between = (gap * xp.sqrt(gap_weight))[:, None, :]
    x, y = (
        xp.concat([a.r, b.r, between[:, :, :p]], axis=1),
        xp.concat([a.rhs, b.rhs, between[:, :, p:]], axis=1),
    )
    x_scale, y_scale = (power_of_two_near(_largest(part))[:, None, :] for part in (x, y))
    r, rhs, outside = reduce_rows(x / x_scale, y / y_scale)
    leftover = xp.hypot(xp.hypot(a.leftover, b.leftover), xp.sqrt(outside) * y_scale[:, 0, :])
    return Triangle(a.count + b.count, weight, shift, offset, r * x_scale, rhs * y_scale, leftover)
