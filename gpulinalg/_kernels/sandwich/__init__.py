"""Robust errors: each term's spread, the variances from one pass over the rows, and the errors in the caller's units.

Variances are (members, k, p + 1), with the intercept last, in the units of `Factored`, over the squared spread.
"""

from ..._backend import Array
from ..dispatch import use_cuda_twin
from ..factored import Factored
from ..statistics import Fits
from . import cuda, portable
from .cuda import MOST_COLUMNS
from .cuda import variances as variances


def has_twin_for_rows(like: Array, columns: int) -> bool:
    """For `variances`, which the covariance estimators define by each row's influence. For more, cuBLAS wins."""
    return use_cuda_twin(like) and columns <= MOST_COLUMNS


def spread_and_doubt(factored: Factored, centre: bool, goal: float | None) -> tuple[Array, Array | None]:
    """The spread, (members, 1, p + 1) and never 0. With a `goal` for the errors' own error, also the share of the
    inverse below which that is missed, (members, 1, 1), unless the inverse is as good as QR's.
    """
    return (cuda.spread_and_doubt if use_cuda_twin(factored.rank) else portable.spread_and_doubt)(
        factored, centre, goal
    )


def with_errors(
    fits: Fits, factored: Factored, variances: Array, spread: Array, doubt: Array | None, centre: bool
) -> Fits:
    """A member with a variance that is in doubt gets TRY_NEXT."""
    version = cuda.with_errors if use_cuda_twin(variances) else portable.with_errors
    return version(fits, factored, variances, spread, doubt, centre)
