"""Covariances: what they need of a factor, the `ScoreSums` of one pass over the rows, and the errors from those."""

from ..._backend import Array
from ..dispatch import use_cuda_twin
from ..factored import Factored
from ..statistics import Fits
from . import cuda, portable
from .contract import ScoreSums as ScoreSums
from .cuda import MOST_COLUMNS
from .cuda import score_sums as score_sums


def has_twin_for_rows(like: Array, columns: int) -> bool:
    """For `score_sums`, which the covariance estimators define by each row's influence. For more, cuBLAS wins."""
    return use_cuda_twin(like) and columns <= MOST_COLUMNS


def _is_square(factored: Factored) -> bool:
    return factored.inverse_root.shape[1] == factored.inverse_root.shape[2]


def packed(factored: Factored, centre: bool) -> Array:
    """`Factored.packed`, whatever the solver."""
    if factored.packed is not None:
        return factored.packed
    has_twin = use_cuda_twin(factored.rank) and _is_square(factored)
    return cuda.packed(factored, centre) if has_twin else portable.packed(factored, centre)


def before_rows(
    factored: Factored, centre: bool, goal: float | None, packs: bool
) -> tuple[Array, Array | None, Array | None]:
    """The spread, (members, 1, p + 1) and never 0. With a `goal` for the errors' own error, also the share of the
    inverse below which that is missed, (members, 1, 1), unless the inverse is as good as QR's. Then any `packed`.
    """
    if use_cuda_twin(factored.rank) and (_is_square(factored) or not packs):
        return cuda.before_rows(factored, centre, goal, packs)
    return *portable.spread_and_doubt(factored, centre, goal), packed(factored, centre) if packs else None


def with_errors(
    fits: Fits, factored: Factored, sums: ScoreSums, spread: Array, doubt: Array | None, centre: bool
) -> Fits:
    """A member with a variance that is in doubt gets TRY_NEXT. Only clusters can give a negative one, which is NaN."""
    if sums.meat is not None and not _is_square(factored):
        sums = sums._replace(meat=portable.meat_for_square_root(factored, sums.meat))
    version = cuda.with_errors if use_cuda_twin(sums.variances) else portable.with_errors
    return version(fits, factored, sums, spread, doubt, centre)._replace(meat=sums.meat)
