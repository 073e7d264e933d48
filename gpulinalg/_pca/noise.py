"""What every method takes for a constant column and for a null component, so that they agree."""

from .._backend import Array, namespace
from .._backend.arrays import move
from .._backend.noise import Precision
from .._kernels import Scales, Scatter
from .._sources import Reader
from .._summaries import merge_weights, weights_of


def noise_weight(
    rows: Reader, scatter: Scatter, squares: Array, precision: Precision, scales: Scales | None = None
) -> Array:
    """(members,): what the rounding of a mean counts for. A column that may only look constant costs a pass."""
    if not rows.is_weighted:
        return scatter.weight
    noise = precision.squared_noise(squares, scatter.weight, scatter.mean)
    if not namespace(noise).any((scatter.rounding > 0) & (squares <= noise)):
        return scatter.weight
    free = rows.fold(lambda block: weights_of(block if scales is None else scales.apply(block)), merge_weights).free
    return move(free, namespace(noise), noise.device)


def is_dwarfed(squares: Array, error: Array | float) -> Array:
    """Whether this error swamps any column that varies, so that only units hide the small components."""
    return namespace(squares).any((squares > 0) & (squares < error), axis=-1)
