"""The triangle of rows, which keeps the digits that a scatter loses. They are scaled first, against overflow."""

from functools import partial
from typing import NamedTuple

from .._backend.array_types import Array
from .._backend.errors import UnusableValueError
from .._backend.linalg import norms, power_of_two_near, qr, triangular_factor
from .._backend.namespaces import as_float64, full, namespace
from .._kernels.block import Block
from .._sources.reader import Reader

# Each QR step repeats the factor so far, which is cheap only if the new rows are many times more.
ROWS_PER_COLUMN = 8

_Reduced = tuple[Array, Array, Array, Array, Array]  # count, weight, r, rhs, leftover


class Scales(NamedTuple):
    """Powers of two that bring each column, and the root of the weights, to about 1 at most."""

    x: Array  # (members, p)
    y: Array  # (members, k)
    root_weight: Array  # (members, 1)
    all_zero: Array  # (members, p), which columns of x hold only zeros

    def in_common(self, ignored: Array) -> "Scales":
        """With one scale for all of x's columns, so that they keep their relative sizes: the largest not ignored."""
        xp = namespace(self.x)
        largest = xp.max(xp.where(ignored, 0.0, self.x), axis=1, keepdims=True)
        return self._replace(x=xp.broadcast_to(xp.where(largest > 0, largest, 1.0), self.x.shape))

    def apply(self, block: Block) -> Block:
        """The scaled block in float64, with zeros in the rows that are left out. This is exact."""
        x = block.zero_unused(block.x) / self.x[:, None, :]
        y = block.zero_unused(block.y) / self.y[:, None, :]
        return Block(x, y, None if block.weights is None else block.weights / self.root_weight / self.root_weight)


class ScaledTriangle(NamedTuple):
    """With scaled, centred and weighted data, `x = Q @ r` and `Q.mT @ y = rhs` for an orthonormal Q."""

    count: Array  # type: ignore[assignment]  # (members,)
    weight: Array  # (members,), scaled
    shift: Array  # (members, p + k), scaled; zero without centring
    offset: Array  # (members, p + k), the mean less the shift
    r: Array  # (members, q, p), with 1 <= q <= p
    rhs: Array  # (members, q, k)
    leftover: Array  # (members, k), the squared norm of y outside Q
    scales: Scales

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def sizes_before_centring(self) -> Array:
        """(members, p): the norms of x's columns."""
        xp = namespace(self.r)
        return xp.hypot(norms(self.r, -2), xp.sqrt(self.weight)[:, None] * self.mean[:, : self.r.shape[2]])


def _extents(block: Block) -> Array:
    xp = namespace(block.x)
    root = full(block.x.shape[:2], 1, block.x) if block.weights is None else xp.sqrt(block.weights)
    columns = (block.zero_unused(block.x), block.zero_unused(block.y), root[:, :, None])
    return xp.concat([as_float64(xp.max(xp.abs(a), axis=1)) for a in columns], axis=1)


def _larger(a: Array, b: Array) -> Array:
    return namespace(a).maximum(a, b)


def all_usable(rows: Reader) -> bool:
    """One pass: whether the rows in use are finite, with no negative weight."""
    xp = namespace(rows.like)
    return bool(xp.all(xp.isfinite(rows.fold(_extents, _larger))))


def scales_of(rows: Reader, penalty: float) -> Scales:
    """One pass. The scaled ridge `penalty` stays small too. Bad values have no scale: `UnusableValueError`."""
    xp, p, largest = namespace(rows.like), rows.p, rows.fold(_extents, _larger)
    if not xp.all(xp.isfinite(largest)):
        raise UnusableValueError
    root_weight = power_of_two_near(largest[:, -1:])
    x_scale = power_of_two_near(xp.maximum(largest[:, :p], penalty**0.5 / root_weight))
    return Scales(x_scale, power_of_two_near(largest[:, p:-1]), root_weight, largest[:, :p] == 0)


def _weight_and_mean(scales: Scales, unscaled: Block) -> tuple[Array, Array]:
    block = scales.apply(unscaled)
    return block.count_and_weight()[1], block.mean()


def _merge_means(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """From (weight, mean) pairs. Equal means stay exact."""
    xp, weight = namespace(a[0]), a[0] + b[0]
    share = (b[0] / xp.where(weight > 0, weight, 1.0))[:, None]
    return weight, xp.where(share > 0.5, b[1] + (a[1] - b[1]) * (1 - share), a[1] + (b[1] - a[1]) * share)


def reduce_rows(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """R of a's QR, Q.mT @ b, and the squared norms of what Q leaves of b's columns."""
    xp = namespace(a)
    p = a.shape[2]
    if b.shape[2] > p:
        q, r = qr(a)
        rhs = q.mT @ b
        return r, rhs, xp.sum((b - q @ rhs) ** 2, axis=1)
    joint = triangular_factor(xp.concat([a, b], axis=2))
    top = min(p, joint.shape[1])
    outside = joint[:, top:, p:]
    return joint[:, :top, :p], joint[:, :top, p:], xp.sum(outside**2, axis=1)


def _merge_reduced(a: _Reduced, b: _Reduced) -> _Reduced:
    xp = namespace(a[0])
    r, rhs, outside = reduce_rows(xp.concat([a[2], b[2]], axis=1), xp.concat([a[3], b[3]], axis=1))
    return a[0] + b[0], a[1] + b[1], r, rhs, a[4] + b[4] + outside


def _reduced(scales: Scales, mean: Array | None, unscaled: Block) -> _Reduced:
    block, xp = scales.apply(unscaled), namespace(scales.x)
    (x, y, weights), p = block, block.x.shape[2]
    if mean is not None:  # a column of ones takes up the rounding of the mean
        x = xp.concat([full((*x.shape[:2], 1), 1, x), x - mean[:, None, :p]], axis=2)
        y = y - mean[:, None, p:]
    if weights is not None:
        root = xp.sqrt(weights)[:, :, None]
        x, y = x * root, y * root
    if mean is not None and x.shape[1] == 1:  # so that a row is left once the ones have taken theirs
        x, y = (xp.concat([a, xp.zeros_like(a)], axis=1) for a in (x, y))
    return unscaled.count_and_weight()[0], block.count_and_weight()[1], *reduce_rows(x, y)


def triangle_by_qr(rows: Reader, centre: bool, penalty: float) -> ScaledTriangle:
    """Three passes: for the scales, the mean if there is one, and the factor."""
    xp, scales = namespace(rows.like), rows.once(scales_of, penalty)
    mean = full((rows.members, rows.p + scales.y.shape[1]), 0, rows.like)
    if centre:
        _, mean = rows.fold(partial(_weight_and_mean, scales), _merge_means)
    of_block = partial(_reduced, scales, mean if centre else None)
    count, weight, r, rhs, leftover = rows.fold(of_block, _merge_reduced, ROWS_PER_COLUMN * rows.p)
    offset = xp.zeros_like(mean)
    if centre:
        pivot = r[:, 0, :1]
        offset = xp.concat([r[:, 0, 1:], rhs[:, 0, :]], axis=1) / xp.where(pivot != 0, pivot, 1.0)
        r, rhs = r[:, 1:, 1:], rhs[:, 1:, :]
    return ScaledTriangle(count, weight, mean, offset, r, rhs, leftover, scales)
