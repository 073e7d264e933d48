"""The summary of rows for hard data: a triangular factor, which keeps the digits that a scatter loses."""

from functools import reduce
from typing import NamedTuple

from ..._backend.errors import UnusableValueError
from ..._backend.linalg import norms, power_of_two_near, qr, triangular_factor
from ..._backend.namespaces import Array, as_float64, full, namespace
from ..block import Block, Reader, short_blocks

# Each QR step repeats the factor so far, which is cheap only if the new rows are many times more.
_ROWS_PER_COLUMN = 8


class Scales(NamedTuple):
    """Powers of two that bring each column, and the root of the weights, to about 1 at most."""

    x: Array  # (members, p)
    y: Array  # (members, k)
    root_weight: Array  # (members, 1)
    all_zero: Array  # (members, p), which columns of x hold only zeros

    def apply(self, block: Block) -> Block:
        """The scaled block in float64, with zeros in the rows that are left out. This is exact."""
        x = block.zero_unused(block.x) / self.x[:, None, :]
        y = block.zero_unused(block.y) / self.y[:, None, :]
        return Block(
            x, y, None if block.weights is None else block.weights / self.root_weight / self.root_weight
        )


class Factor(NamedTuple):
    """With scaled, centred and weighted data, `x = Q @ r` and `Q.mT @ y = rhs` for an orthonormal Q."""

    count: Array  # type: ignore[assignment]  # (members,)
    weight: Array  # (members,), scaled
    shift: Array  # (members, p + k), scaled; zero without centring
    offset: Array  # (members, p + k), the mean less the shift
    r: Array  # (members, q, p), with 1 <= q <= p
    rhs: Array  # (members, q, k)
    leftover: Array  # (members, k), the squared norm of y outside Q

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def sizes_before_centring(self) -> Array:
        """(members, p): the norms of x's columns."""
        xp = namespace(self.r)
        return xp.hypot(norms(self.r, -2), xp.sqrt(self.weight)[:, None] * self.mean[:, : self.r.shape[2]])


def find_scales(read: Reader, penalty: float = 0.0) -> Scales:
    """One pass. Raises `UnusableValueError` on bad values. The scaled ridge `penalty` stays small too."""

    def extents(block: Block) -> Array:
        xp = namespace(block.x)
        root = full(block.x.shape[:2], 1, block.x) if block.weights is None else xp.sqrt(block.weights)
        columns = (block.zero_unused(block.x), block.zero_unused(block.y), root[:, :, None])
        return xp.concat([as_float64(xp.max(xp.abs(a), axis=1)) for a in columns], axis=1)

    blocks = short_blocks(read)
    first = next(blocks)
    xp, p = namespace(first.x), first.x.shape[2]
    largest = reduce(xp.maximum, map(extents, blocks), extents(first))
    if not xp.all(xp.isfinite(largest)):
        raise UnusableValueError
    root_weight = power_of_two_near(largest[:, -1:])
    x_scale = power_of_two_near(xp.maximum(largest[:, :p], penalty**0.5 / root_weight))
    return Scales(x_scale, power_of_two_near(largest[:, p:-1]), root_weight, largest[:, :p] == 0)


def _scaled_mean(read: Reader, scales: Scales) -> Array:
    xp = namespace(scales.x)
    total, weight = 0.0, 0.0
    for block in map(scales.apply, short_blocks(read)):
        weights = full(block.x.shape[:2], 1, block.x) if block.weights is None else block.weights
        total = total + (weights[:, None, :] @ xp.concat([block.x, block.y], axis=2))[:, 0, :]
        weight = weight + xp.sum(weights, axis=1, keepdims=True)
    return total / xp.where(weight > 0, weight, 1.0)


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


def factorize(read: Reader, scales: Scales, centre: bool) -> Factor:
    """One pass, and one more for the mean."""
    xp = namespace(scales.x)
    (members, p), k = scales.x.shape, scales.y.shape[1]
    mean = _scaled_mean(read, scales) if centre else full((members, p + k), 0, scales.x)
    # A row of zeros to start from leaves a row in the factor, however few the data has.
    r, rhs = full((members, 1, p + centre), 0, mean), full((members, 1, k), 0, mean)
    count, weight, leftover = 0.0, 0.0, 0.0
    for unscaled in short_blocks(read, _ROWS_PER_COLUMN * p):
        block = scales.apply(unscaled)
        x, y = block.x, block.y
        if centre:  # a column of ones takes up the rounding of the mean
            x = xp.concat([full((*x.shape[:2], 1), 1, x), x - mean[:, None, :p]], axis=2)
            y = y - mean[:, None, p:]
        if block.weights is not None:
            root = xp.sqrt(block.weights)[:, :, None]
            x, y = x * root, y * root
        r, rhs, outside = reduce_rows(xp.concat([x, r], axis=1), xp.concat([y, rhs], axis=1))
        count = count + unscaled.count_and_weight()[0]
        weight, leftover = weight + block.count_and_weight()[1], leftover + outside
    offset = xp.zeros_like(mean)
    if centre:
        pivot = r[:, 0, :1]
        offset = xp.concat([r[:, 0, 1:], rhs[:, 0, :]], axis=1) / xp.where(pivot != 0, pivot, 1.0)
        r, rhs = r[:, 1:, 1:], rhs[:, 1:, :]
    return Factor(count, weight, mean, offset, r, rhs, leftover)
