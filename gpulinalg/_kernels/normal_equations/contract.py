"""What every version of the normal-equation kernel takes, gives and decides by."""

from typing import NamedTuple

from ..._backend.namespaces import Array, epsilon, namespace
from ..tolerances import DATA_ROUNDINGS, summation_error

# The expected relative error of one Cholesky solve is also the factor by which a step of refinement shrinks
# the error, and the relative error of the standard errors. Above this, QR is better.
LARGEST_SOLVE_ERROR = 1e-4

# The estimate of 1 / (smallest singular value)^2, in units of the data's noise, must stay this far below 1.
# Closer to it, the SVD decides the rank.
LARGEST_NOISE_SHARE = 0.25


class Options(NamedTuple):
    centre: bool = False
    alpha: float = 0.0
    drop: bool = False  # leave out rows that hold a NaN
    min_nobs: int = 0
    rcond: float = 0.0
    statistics: bool = False  # fill in the optional fields of `Fit`
    cov_type: str = "nonrobust"
    maxlags: int = 0


class Fit(NamedTuple):
    """Floats have the input's dtype, and are NaN where the status is FAILED or NO_DATA.

    Norms stand in for sums of squares, which could overflow.
    """

    status: Array  # (members,) int8
    coef: Array  # (members, k, p)
    residual_norm: Array  # (members, k)
    # The rest are None unless the options ask for them.
    intercept: Array  # (members, k)
    total_norm: Array  # (members, k), of the centred target
    nobs: Array  # (members,) int64
    spread: Array  # (members, p + 1), standard errors at unit noise; the intercept's is last
    robust_errors: Array | None = None  # (members, k, p + 1), for any other cov_type than "nonrobust"


class Goals(NamedTuple):
    coef: float  # relative error of the coefficients: a digit beyond the 12 or 5 that are promised
    residual: float  # relative error of the residual sum of squares
    noise: float  # variation below this share of a column's size is rounding


def goals_for(x: Array) -> Goals:
    eps = epsilon(x)
    coef, residual = (1e-13, 1e-10) if eps < 1e-10 else (1e-6, 1e-5)
    return Goals(coef, residual, DATA_ROUNDINGS * eps)


def empty_fit(x: Array, statistics: bool) -> Fit:
    """Room for the fits of a stack (members, n, p) with one target."""
    xp, (members, _, p) = namespace(x), x.shape
    layout = [((), xp.int8), ((1, p), x.dtype), ((1,), x.dtype)]
    optional = [((1,), x.dtype), ((1,), x.dtype), ((), xp.int64), ((p + 1,), x.dtype)]
    arrays = [xp.empty((members, *shape), dtype=dtype) for shape, dtype in layout + optional * statistics]
    return Fit(*arrays, *[None] * (len(Fit._fields) - len(arrays)))


def thresholds(x: Array, options: Options) -> tuple[float, ...]:
    """The real-valued settings of the fused kernels, in the order that they take them."""
    unit_error = summation_error(x.shape[1])
    return options.alpha, options.rcond, unit_error, *goals_for(x), LARGEST_SOLVE_ERROR, LARGEST_NOISE_SHARE
