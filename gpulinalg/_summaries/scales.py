"""The pass that finds the scales of a stack's rows, or a bad value."""

from .._backend import Array, as_float64, full, namespace
from .._backend.errors import UnusableValueError
from .._backend.linalg import power_of_two_near
from .._kernels import Block, Scales
from .._sources import Reader


def _extents(block: Block) -> Array:
    xp = namespace(block.x)
    root = full(block.x.shape[:2], 1, block.x) if block.weights is None else xp.sqrt(block.weights)
    columns = (block.zero_unused(block.x), block.zero_unused(block.y), root[:, :, None])
    return xp.concat([as_float64(xp.max(xp.abs(a), axis=1)) for a in columns], axis=1)


def scales_of(rows: Reader, penalty: float) -> Scales:
    """One pass. Bad values have no scale: `UnusableValueError`."""
    xp, p, largest = namespace(rows.like), rows.p, rows.fold(_extents, lambda a, b: namespace(a).maximum(a, b))
    if not xp.all(xp.isfinite(largest)):
        raise UnusableValueError
    return Scales.near(largest[:, :-1], p, power_of_two_near(largest[:, -1:]), penalty)
