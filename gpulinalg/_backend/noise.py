"""What counts as noise, as constant and as rank-deficient, for regression, PCA and CUR alike."""

import sys
from typing import NamedTuple

import numpy as np

from .array_types import Array, Flag, Real
from .namespaces import from_host, full, namespace

EPS = sys.float_info.epsilon
SMALLEST_NORMAL = sys.float_info.min
SMALLEST_NORMAL_SINGLE = 2.0**-126
SAFE_SIZES = 1e-50, 1e50  # whose products with one another stay in range, with no scaling

# Stored numbers are off by half a rounding, and derived columns by a few. Variation below this many
# roundings of a column's size, taken before centring, is noise.
_DATA_ROUNDINGS = 4.0
# Half precision is for storing numbers, not for deriving them, and four of its roundings would swallow real signal.
_HALF_ROUNDINGS = 1.0
_SINGLE_EPS = 2.0**-23
DOUBLE_NOISE = _DATA_ROUNDINGS * EPS
# A fit is perfect if its residual is within this share of that noise in the columns' means, plus all of it in their
# spread. Real noise may be only two roundings of a large offset, as a microsecond is of a Unix time.
OFFSET_NOISE_SHARE = 1 / 3
# Frequencies must sum to more than 1 by this much, so that probabilities fail however they were rounded.
_LEAST_FREEDOM = 1e-5
# Eigenvalues within this many times their expected error of zero are zero.
NULL_EIGENVALUE = 4.0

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


def is_safe_size(size: Real) -> Flag:
    return (size > SAFE_SIZES[0]) & (size < SAFE_SIZES[1])


def noise_of(eps: float) -> float:
    """Variation below this share of a column's size is rounding."""
    return eps * (_DATA_ROUNDINGS if eps <= _SINGLE_EPS else _HALF_ROUNDINGS)


def rounding_of_squares(noise: Real, squares: Real, weight: Real, mean: Real) -> Real:
    """The sum of squares that rounding alone gives a column, from its centred one."""
    return (squares + weight * (mean * mean)) * (noise * noise)


def rounding_of_fit(noise: Real, squares: Real, weight: Real, mean: Real) -> Real:
    """Likewise, the squares that a column's rounding leaves in a perfect fit, where its coefficient is 1."""
    of_offset = mean * (noise * OFFSET_NOISE_SHARE)
    return of_offset * of_offset * weight + abs(squares) * (noise * noise + DEPENDENT**2)


def noise_in_factor(noise: Real, size: Real, size_before_centring: Real) -> Real:
    """For a column of a triangular factor, the size below which a change in it means nothing."""
    return namespace(size).maximum(size_before_centring * noise, FACTOR_NOISE * size)


class Precision(NamedTuple):
    """The relative errors allowed in results of one dtype, and the noise in the inputs, each by its own dtype."""

    eps: float
    coef_error: float  # a digit beyond the 12 or 5 that are promised
    stderr_error: float  # a digit beyond the 7 or 4
    residual_error: float  # of a residual sum of squares
    variance_error: float  # of a principal component
    summary_error: float  # of a solve from a scatter that is to stand in for its rows
    column_noise: tuple[float, ...]  # one for all of the design's columns, or one for each
    target_noise: float
    weight_noise: float = 0.0  # 0 if the caller gave no weights

    @property
    def noise(self) -> float:
        """Of the coarsest column."""
        return max(self.column_noise)

    @property
    def has_weights(self) -> bool:
        """The caller's own, and not those that stand for gaps or padding."""
        return self.weight_noise > 0

    @property
    def least_weight(self) -> float:
        """The total that frequencies must exceed to give a variance."""
        return 1 + max(_LEAST_FREEDOM, self.weight_noise)

    def for_penalty(self, alpha: float) -> "Precision":
        """A penalty makes the solution unique, so a ridge fit is that of the stored numbers, however coarse."""
        return self._replace(column_noise=(DOUBLE_NOISE,)) if alpha else self

    def in_double(self) -> "Precision":
        """For float64 numbers that were worked out from the inputs, whose columns' noise still decides the rank."""
        return DOUBLE._replace(column_noise=self.column_noise)

    def by_column(self, like: Array) -> Array | float:
        return self.noise if len(self.column_noise) == 1 else from_host(np.array(self.column_noise), like)

    def squared_noise(self, squares: Array, weight: Array, mean: Array) -> Real:
        """(members, p): the sum of squares that rounding alone gives each column, from its centred one."""
        return rounding_of_squares(self.by_column(mean), squares, weight[:, None], mean)

    def factor_noise(self, size: Array, size_before_centring: Array) -> Real:
        return noise_in_factor(self.by_column(size), size, size_before_centring)

    def residual_noise(self, coef: Array, squares: Array, weight: Array, mean: Array) -> Array:
        """(members, k): the norm of the residual that rounding alone can leave in a perfect fit.

        `coef` is (members, p, k). The centred `squares` and the `mean` are those of [x | y].
        """
        xp, p = namespace(coef), coef.shape[1]
        of_columns = rounding_of_fit(self.by_column(coef), squares[:, :p], weight[:, None], mean[:, :p])
        total = rounding_of_fit(self.target_noise, squares[:, p:], weight[:, None], mean[:, p:])
        of_terms = xp.sqrt(of_columns)[:, :, None] * coef  # whose own square may overflow
        of_terms *= of_terms
        total += (full((1, p), 1, coef) @ of_terms)[:, 0, :]
        return xp.sqrt(total)


_SINGLE_NOISE = noise_of(_SINGLE_EPS)
DOUBLE = Precision(
    EPS,
    coef_error=1e-13,
    stderr_error=1e-8,
    residual_error=1e-10,
    variance_error=1e-9,
    summary_error=1e-12,
    column_noise=(DOUBLE_NOISE,),
    target_noise=DOUBLE_NOISE,
)
SINGLE = Precision(
    _SINGLE_EPS,
    coef_error=1e-6,
    stderr_error=1e-5,
    residual_error=1e-5,
    variance_error=1e-5,
    summary_error=1e-6,
    column_noise=(_SINGLE_NOISE,),
    target_noise=_SINGLE_NOISE,
)


def precision_of(like: Array) -> Precision:
    return SINGLE if like.dtype == namespace(like).float32 else DOUBLE


def is_above_rounding(values: Array, error: Array | float) -> Array:
    """Which eigenvalues, or sums of squares, are not zero, given the error to expect in them."""
    return values > NULL_EIGENVALUE * error


def counts_to_rank(singular_values: Real) -> Flag:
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


def is_lost(squares: Array, noise: Array, rounding: Array) -> Array:
    """Which columns may vary beyond their noise, but by less than their sums can tell."""
    return (rounding > noise) & ~is_above_rounding(squares, rounding)


def noise_along(components: Array, noise: Array) -> Array:
    """The columns' squared noise, (..., p), along each of some components, (..., k, p)."""
    return ((components * components) @ noise[..., None])[..., 0]


def is_real(values: Array, components: Array, noise: Array) -> Array:
    """Which squared singular values, (..., k), are above that."""
    return values > noise_along(components, noise)
