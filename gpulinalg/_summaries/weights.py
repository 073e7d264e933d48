"""What is known of a stack's weights besides their total."""

from typing import NamedTuple

from .._backend import Array, full, namespace
from .._kernels import Block
from .._sources import Reader

# Rows whose weights differ by more than this are stiff: QR without pivoting loses the light ones' digits.
STIFF_RATIO = 1e8
# Beyond this, a heavy row's residual in double-double is too coarse to refine the light rows' fit.
BEYOND_REFINEMENT = 1e16


class Weights(NamedTuple):
    """Each is (members,)."""

    total: Array
    # The sum of w * (1 - w / total). The mean takes up the rounding of a row of overwhelming weight, so it is this,
    # and not the total, that the rounding of a centred column grows with.
    free: Array


def _share(part: Array, total: Array) -> Array:
    return part / namespace(total).where(total > 0, total, 1.0)


def weights_of(block: Block) -> Weights:
    total = block.count_and_weight()[1]
    if block.weights is None:
        return Weights(total, total - 1)
    return Weights(total, namespace(total).sum(block.weights * (1 - _share(block.weights, total[:, None])), axis=1))


def merge_weights(a: Weights, b: Weights) -> Weights:
    total = a.total + b.total
    return Weights(total, a.free * _share(a.total, total) + (b.free + 2 * a.total) * _share(b.total, total))


def _extremes(block: Block) -> Array:
    xp, weights = (
        namespace(block.x),
        full((block.x.shape[0], 1), 1, block.x) if block.weights is None else block.weights,
    )
    return xp.stack([xp.max(weights, axis=1), xp.max(xp.where(weights > 0, -weights, -xp.inf), axis=1)])


def weight_range(rows: Reader) -> tuple[Array, Array]:
    """One pass: each member's least positive weight, and its greatest."""
    extremes = rows.fold(_extremes, lambda a, b: namespace(a).maximum(a, b))
    return -extremes[1, :], extremes[0, :]
