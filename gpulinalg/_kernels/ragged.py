"""Problems of uneven length, such as groups and windows, as segments of a block's rows."""

from typing import NamedTuple

from .._backend import Array, full, map_fields, namespace, take, take_members
from .block import Block


class Ragged(NamedTuple):
    """For each member of the block in turn, the rows from each start to its stop. Neither may decrease."""

    block: Block
    starts: Array | None = None  # (segments,) int64; by default there is one, of all rows
    stops: Array | None = None
    longest: int | None = None  # at least the longest one's length
    overlap: bool = False  # as windows do, so that a pass over all of them costs many times their rows
    chosen: Array | None = None  # the members that count, in increasing order; by default all

    @property
    def segments(self) -> int:
        return 1 if self.starts is None else self.starts.shape[0]

    @property
    def members(self) -> int:
        return self.block.x.shape[0] * self.segments if self.chosen is None else self.chosen.shape[0]

    @property
    def n(self) -> int:
        return self.block.x.shape[1] if self.longest is None else self.longest

    def some(self, indices: Array) -> "Ragged":
        return self._replace(chosen=indices if self.chosen is None else take(self.chosen, indices))

    def extents(self) -> tuple[Array, Array, Array]:
        """Each member's place in the block, its first row and its length."""
        assert self.starts is not None
        assert self.stops is not None
        xp = namespace(self.starts)
        numbers = xp.arange(self.members, device=self.starts.device) if self.chosen is None else self.chosen
        segments = numbers % self.segments
        return numbers // self.segments, (first := take(self.starts, segments)), take(self.stops, segments) - first

    def padded(self) -> Block:
        """The same problems, where rows of weight zero fill up the short ones. This defines them."""
        if self.starts is None:
            return self.block if self.chosen is None else take_members(self.block, self.chosen)
        xp, (owners, starts, lengths) = namespace(self.starts), self.extents()
        steps = xp.arange(self.n, device=starts.device)
        rows = xp.where(real := steps < lengths[:, None], starts[:, None] + steps, 0)
        x, y, weights, keys = map_fields(lambda array: rows_of(array, owners, rows), self.block)
        return Block(x, y, xp.where(real, full((), 1, x) if weights is None else weights, 0.0), keys)


def rows_of(array: Array, members: Array, rows: Array) -> Array:
    """From one of a block's arrays: for each of these members, (any,), its own rows, (any, length)."""
    index = [members[:, None], rows]
    if array.ndim == 3:  # the standard wants an index for every axis
        index = [*(i[:, :, None] for i in index), namespace(rows).arange(array.shape[2], device=rows.device)]
    return array[tuple(index)]
