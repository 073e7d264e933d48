"""Groups as segments of the rows, once those are in order."""

from typing import NamedTuple

from .._backend import Array, full, namespace, take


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
