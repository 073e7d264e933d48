"""When the products of a wide design's rows give its fit. Each rule takes arrays and traced values alike."""

import math

from ..._backend import Flag, Integer, Real, namespace
from ..._backend.errors import NO_DATA, RANK_DEFICIENT, TRY_NEXT
from ..._backend.noise import DOUBLE, EPS, LARGEST_NOISE_SHARE, is_safe_size

# The relative error of one solve. One correction squares it, and the rounding that is left is about the root of it
# times epsilon, as with QR.
_LARGEST_SOLVE_ERROR = 1e-9
# Rounding is relative to the largest column, and the promise is for scaled ones. So its squares must be within this
# factor of the products' least eigenvalue, or of the smallest column's.
_MOST_UNEVEN = 1e4


def is_constant(squares: Real, noise: Real, alpha: Real) -> Flag:
    """A ridge fit is that of the stored numbers."""
    return (squares <= noise) & (noise < math.inf) & (alpha == 0)


def is_in_range(largest_target: Real) -> Flag:
    return (largest_target == 0) | is_safe_size(largest_target)


def is_usable(error: Real, trace: Real, largest: Real, smallest: Real, noise: Real, alpha: Real) -> Flag:
    """From a solve's error, the trace of the penalised inverse, and the extremes of the columns' squares and noise.

    Where the penalty is all that keeps the products regular, the terms of a coefficient cancel by as much as the error.
    """
    is_regular = (2 * alpha * trace < 1) | (error < DOUBLE.summary_error)
    is_even = (largest * trace < _MOST_UNEVEN) | ((largest < smallest * _MOST_UNEVEN) & is_regular)
    return is_even & (error < _LARGEST_SOLVE_ERROR) & (trace * noise < LARGEST_NOISE_SHARE)


def needs_correction(error: Real, trace: Real, largest: Real) -> Flag:
    """Beside a heavy row, the terms of a coefficient cancel however good the solve is."""
    return error + EPS * largest * trace > DOUBLE.coef_error


def status_of(is_solved: Flag, count: Real, least_count: Integer, alpha: Real) -> Integer:
    xp = namespace(count)
    status = xp.where(is_solved, xp.astype(is_solved & (alpha == 0), xp.int8) * RANK_DEFICIENT, TRY_NEXT)
    return xp.where(count >= least_count, status, NO_DATA)
