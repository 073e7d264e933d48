"""What counts as noise, as constant and as rank-deficient, for regression, PCA and CUR alike."""

import sys
from typing import NamedTuple

from .array_types import Array
from .namespaces import namespace

EPS = sys.float_info.epsilon
SMALLEST_NORMAL = sys.float_info.min
SMALLEST_NORMAL_SINGLE = 2.0**-126

# Stored numbers are off by half a rounding, and derived columns by a few. Variation below this many
# roundings of a column's size, taken before centring, is noise.
_DATA_ROUNDINGS = 4.0
# Eigenvalues within this many times their expected error of zero are zero.
_NULL_EIGENVALUE = 4.0

# QR and SVD add errors of their own, relative to the centred column. They reach some tens of roundings when
# long columns repeat a few values, as dummy variables do.
FACTOR_NOISE = 256 * EPS
# What they leave of a column that depends on the others, relative to a small matrix's largest.
DEPENDENT = 32 * EPS
# A product with a scatter that is never formed is off by about this share of its largest eigenvalue.
PRODUCT_NOISE = 16 * EPS
# Eigenvalues of row products below this share of their trace are null. Those above are known well enough for
# each step of refinement to gain at least a digit.
ROW_PRODUCT_NOISE = 64 * EPS

# A direction is null if its singular value is at most 1 in units of the columns' noise. Cholesky only bounds
# 1 / (the least singular value)^2 in those units, and leaves the rank to the SVD unless the bound is below this.
LARGEST_NOISE_SHARE = 0.25

# A coefficient is identified if its squared share of the null space is within the noise of the singular
# vectors. That noise is never less than a few hundred roundings, and a share of 1e-4 is always real.
NULL_SHARE_RANGE = (1e-13, 1e-4)


class Precision(NamedTuple):
    """The noise in data of one dtype, and the relative errors allowed in what is computed from it."""

    eps: float
    coef_error: float  # a digit beyond the 12 or 5 that are promised
    residual_error: float  # of a residual sum of squares
    variance_error: float  # of a principal component
    summary_error: float  # of a solve from a scatter that is to stand in for its rows

    @property
    def noise(self) -> float:
        """Variation below this share of a column's size is rounding."""
        return _DATA_ROUNDINGS * self.eps

    def squared_noise(self, squares: Array, weight: Array, mean: Array) -> Array:
        """(members, p): the sum of squares that rounding alone gives each column, from its centred one."""
        return self.noise**2 * (squares + weight[:, None] * (mean * mean))

    def factor_noise(self, size: Array, size_before_centring: Array) -> Array:
        """For each column of a triangular factor, the size below which a change in it means nothing."""
        return namespace(size).maximum(self.noise * size_before_centring, FACTOR_NOISE * size)


DOUBLE = Precision(EPS, coef_error=1e-13, residual_error=1e-10, variance_error=1e-9, summary_error=1e-12)
SINGLE = Precision(2.0**-23, coef_error=1e-6, residual_error=1e-5, variance_error=1e-5, summary_error=1e-6)


def precision_of(like: Array) -> Precision:
    return SINGLE if like.dtype == namespace(like).float32 else DOUBLE


def is_above_rounding(values: Array, error: Array | float) -> Array:
    """Which eigenvalues, or sums of squares, are not zero, given the error to expect in them."""
    return values > _NULL_EIGENVALUE * error


def counts_to_rank(singular_values: Array) -> Array:
    """For a factor whose columns are divided by their `factor_noise`."""
    return singular_values > 1


def varies(squares: Array, squared_noise: Array, rounding: Array) -> Array:
    """Which columns are not constant, given their centred sums of squares and the error to expect in those."""
    return (squares > squared_noise) & is_above_rounding(squares, rounding)


def summation_error(rows: int) -> float:
    """The relative error to expect in a float64 sum of this many products.

    Errors add up like a random walk. Every kernel keeps several partial sums, so short sums round about once.
    """
    return float(EPS * max(1.0, rows / 256) ** 0.5)


def blocked_summation_error(rows: int) -> float:
    """The same for BLAS, which adds up short runs first, so that the error levels off."""
    return summation_error(min(rows, 4096))
