"""Numerical thresholds that every version of a kernel shares."""

import sys

from .._backend.namespaces import EPS

# Stored numbers are off by half a rounding, and derived columns by a few. Variation below this many
# roundings of a column's size, taken before centring, is noise.
DATA_ROUNDINGS = 4.0

# QR and SVD add errors of their own, relative to the centred column. They reach some tens of roundings when
# long columns repeat a few values, as dummy variables do.
FACTOR_NOISE = 256 * EPS

# Eigenvalues within this many times their expected error of zero are zero.
NULL_EIGENVALUE = 4.0

SMALLEST_NORMAL = sys.float_info.min
SMALLEST_NORMAL_SINGLE = 2.0**-126

# BLAS sums this many float32 products to about one rounding. Longer sums continue in float64.
SINGLE_RUN_ROWS = 1024

# Jacobi's method converges quadratically, in under ten sweeps at the sizes that it is used for.
MOST_JACOBI_SWEEPS = 30


def summation_error(rows: int, eps: float = EPS) -> float:
    """The relative error to expect in a sum of this many products.

    Errors add up like a random walk. Every version keeps several partial sums, so short sums round about once.
    """
    return float(eps * max(1.0, rows / 256) ** 0.5)


def blocked_summation_error(rows: int) -> float:
    """The same in float64 for BLAS, which adds up short runs first, so that the error levels off."""
    return summation_error(min(rows, 4096))
