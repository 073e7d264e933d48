"""Scales that keep the careful summaries from overflowing."""

from typing import NamedTuple

from .._backend import Array, namespace
from .._backend.linalg import power_of_two_near
from .block import Block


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
        weights = None if block.weights is None else block.weights / self.root_weight / self.root_weight
        return block._replace(x=x, y=y, weights=weights)
