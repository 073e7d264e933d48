"""Problems of uneven length, such as groups and windows, as segments of a block's rows."""

import math
from typing import NamedTuple

from numpy.lib.stride_tricks import sliding_window_view

from .._backend import Array, full, is_on_host, map_fields, namespace, take, take_members, to_host
from .block import Block

# Half-lives. An older row would count only if its values were 1e11 times those of later ones.
OLDEST = 128


class Decay(NamedTuple):
    """A row's weight is multiplied by `2 ** (rate * (its time - that of its segment's last row))`."""

    times: Array  # (n,) float64; within a segment they do not decrease, and span at most OLDEST half-lives
    rate: float

    def between(self, rows: Array, now: Array) -> Array:
        """The factor of some rows, by their numbers, relative to others. It is bounded, whatever they are."""
        xp = namespace(self.times)
        exponent = (self.times[rows] - self.times[now]) * self.rate
        return xp.exp(xp.minimum(exponent, 2.0 * OLDEST + 1) * math.log(2))


class Ragged(NamedTuple):
    """For each member of the block in turn, the rows from each start to its stop. Neither may decrease."""

    block: Block
    starts: Array | None = None  # (segments,) int64; by default there is one, of all rows
    stops: Array | None = None
    longest: int | None = None  # at least the longest one's length
    overlap: bool = False  # as windows do, so that a pass over all of them costs many times their rows
    chosen: Array | None = None  # the members that count, in any order; by default all
    decay: Decay | None = None

    @property
    def segments(self) -> int:
        return 1 if self.starts is None else self.starts.shape[0]

    @property
    def members(self) -> int:
        return self.block.x.shape[0] * self.segments if self.chosen is None else self.chosen.shape[0]

    @property
    def n(self) -> int:
        return self.block.x.shape[1] if self.longest is None else self.longest

    @property
    def has_all(self) -> bool:
        """Whether as many are chosen as there are, so that they are best summed in their own order."""
        return self.members >= self.block.x.shape[0] * self.segments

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
        xp, (owners, starts, lengths), n = namespace(self.starts), self.extents(), self.block.x.shape[1]
        first, length = xp.minimum(starts, n - min(self.n, n)), min(self.n, n)
        steps = xp.arange(length, device=starts.device)
        block = map_fields(lambda array: _runs_of(array, owners, first, steps), self.block)
        if self.decay is None and is_on_host(lengths) and xp.all(lengths == length):
            return block
        rows, stops = first[:, None] + steps, (starts + lengths)[:, None]
        weights = full((), 1, steps) if block.weights is None else block.weights
        if self.decay:
            weights = weights * self.decay.between(rows, xp.maximum(stops - 1, 0))
        return block._replace(weights=xp.where((rows >= starts[:, None]) & (rows < stops), weights, 0.0))


def _runs_of(array: Array, members: Array, first: Array, steps: Array) -> Array:
    """From one of a block's arrays: for each of these members, a run of rows from its first."""
    xp = namespace(steps)
    if is_on_host(array):  # which copies whole runs, and not entries
        runs = xp.moveaxis(sliding_window_view(to_host(array), steps.shape[0], axis=1), -1, 2)
        return runs[members, first]
    index = [members[:, None], first[:, None] + steps]
    if array.ndim == 3:  # the standard wants an index for every axis
        index = [*(i[:, :, None] for i in index), xp.arange(array.shape[2], device=steps.device)]
    return array[tuple(index)]
