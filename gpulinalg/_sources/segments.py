"""Groups and windows as segments of rows, and the plan by which many of them are fitted at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .._backend import Array, full, namespace, take
from .reader import Reader


class Segments(NamedTuple):
    """Segment i is the rows `order[starts[i] : stops[i]]`. No start is negative."""

    starts: Array
    stops: Array
    order: Array | None = None  # by default the rows' own

    def real(self, length: int, shortest: int) -> Array | None:
        back = namespace(self.stops).arange(length, 0, -1, device=self.stops.device) if shortest < length else None
        return None if back is None else back <= (self.stops - self.starts)[:, None]

    def rows(self, length: int, shortest: int) -> tuple[Array, Array | None]:
        """Each one's rows, (segments, length), with short ones padded in front; and if any is, which are real."""
        xp, real = namespace(self.stops), self.real(length, shortest)
        positions = self.stops[:, None] + xp.arange(-length, 0, device=self.stops.device)
        if real is not None:
            positions = xp.maximum(positions, self.starts[:, None])
        if self.order is not None:
            positions = xp.reshape(take(self.order, xp.reshape(positions, (-1,))), positions.shape)
        return positions, real


def without_padding(weights: Array | None, real: Array | None) -> Array | None:
    """The weights of gathered rows, with zero for those that only pad."""
    if real is None:
        return weights
    return namespace(real).where(real, full((), 1, real) if weights is None else weights, 0.0)


class Piece(NamedTuple):
    """Some consecutive segments and some targets, whose fits are made together."""

    segments: slice
    targets: slice
    # A member is a segment with all these targets, or with one if each has rows of its own.
    stacks: Callable[[], Iterable[Reader]]
    by_target: bool = False  # members go target by target, and not segment by segment


class Plan(NamedTuple):
    size: int
    pieces: list[Piece]
    positions: Array | None = None  # each result's segment, if they are not in the plan's order
    first: int = 0  # those before it get no fit
    in_threads: bool = False  # pieces are alike in size, and do not use the pool themselves
