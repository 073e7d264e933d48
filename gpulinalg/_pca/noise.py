"""What every method takes for a constant column and for a null component, so that they agree."""

from .._backend import Array, namespace
from .._backend.noise import Precision, is_above_rounding
from .._kernels import Scatter
from .._sources import Reader
from .._summaries import Scales, merge_weights, weights_of


def squared_noise(
    rows: Reader, scatter: Scatter, squares: Array, precision: Precision, scales: Scales | None = None
) -> Array:
    """(members, p), for columns with these centred squares. One that may only look constant costs a pass."""
    noise = precision.squared_noise(squares, scatter.weight, scatter.mean)
    if rows.is_weighted and namespace(noise).any((scatter.rounding > 0) & (squares <= noise)):
        free = rows.fold(lambda block: weights_of(block if scales is None else scales.apply(block)), merge_weights).free
        noise = precision.squared_noise(squares, free, scatter.mean)
    return noise


def is_lost(squares: Array, noise: Array, rounding: Array) -> Array:
    """Which columns may vary beyond their noise, but by less than their sums can tell."""
    return (rounding > noise) & ~is_above_rounding(squares, rounding)


def is_dwarfed(squares: Array, error: Array | float) -> Array:
    """Whether this error swamps any column that varies, so that only units hide the small components."""
    return namespace(squares).any((squares > 0) & (squares < error), axis=-1)


def is_real(values: Array, components: Array, noise: Array) -> Array:
    """Which squared singular values, (..., k), are above the columns' noise, (..., p), along their components."""
    return values > ((components * components) @ noise[..., None])[..., 0]
