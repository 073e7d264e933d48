"""Scales that keep the careful summaries from overflowing, and the pass that finds them or a bad value."""

from typing import NamedTuple

from .._backend import Array, as_float64, full, namespace
from .._backend.errors import UnusableValueError
from .._backend.linalg import power_of_two_near
from .._kernels import Block
from .._sources import Reader


class Scales(NamedTuple):
    """Powers of two that bring each column, and the root of the weights, to about 1 at most."""

    x: Array  # (members, p)
    y: Array  # (members, k)
    root_weight: Array  # (members, 1)
    all_zero: Array  # (members, p), which columns of x hold only zeros

    @classmethod
    def near(cls, sizes: Array, p: int, root_weight: Array, penalty: float) -> "Scales":
        """For columns of these sizes, x's and then y's. The scaled ridge `penalty` stays small too."""
        x = power_of_two_near(namespace(sizes).maximum(sizes[:, :p], penalty**0.5 / root_weight))
        return cls(x, power_of_two_near(sizes[:, p:]), root_weight, sizes[:, :p] == 0)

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


def _extents(block: Block) -> Array:
    xp = namespace(block.x)
    root = full(block.x.shape[:2], 1, block.x) if block.weights is None else xp.sqrt(block.weights)
    columns = (block.zero_unused(block.x), block.zero_unused(block.y), root[:, :, None])
    return xp.concat([as_float64(xp.max(xp.abs(a), axis=1)) for a in columns], axis=1)


def _largest_entries(rows: Reader) -> Array:
    return rows.fold(_extents, lambda a, b: namespace(a).maximum(a, b))


def all_usable(rows: Reader) -> bool:
    """One pass: whether the rows in use are finite, with no negative weight."""
    return bool(namespace(rows.like).all(namespace(rows.like).isfinite(_largest_entries(rows))))


def scales_of(rows: Reader, penalty: float) -> Scales:
    """One pass. Bad values have no scale: `UnusableValueError`."""
    xp, p, largest = namespace(rows.like), rows.p, _largest_entries(rows)
    if not xp.all(xp.isfinite(largest)):
        raise UnusableValueError
    return Scales.near(largest[:, :-1], p, power_of_two_near(largest[:, -1:]), penalty)
