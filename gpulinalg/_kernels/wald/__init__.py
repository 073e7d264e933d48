"""The size of several effects together, given their covariance.

Contract: `rows`, (members, q, c), are independent and of length 1, and `effects` are (members, k, q). Gives the root of
`effects @ inv(rows @ M @ rows.T) @ effects`, (members, k): for the identity as M, and for the `meat`,
(members, k, c, c), if there is one. It is NaN for a member with NaN, or where that matrix is singular to rounding.
"""

from ..._backend import Array
from ..dispatch import use_cuda_twin
from . import cuda, portable


def wald_norms(rows: Array, effects: Array, meat: Array | None) -> tuple[Array, Array]:
    has_twin = use_cuda_twin(rows) and rows.shape[2] <= cuda.MOST_COLUMNS and 0 not in effects.shape
    return (cuda.wald_norms if has_twin else portable.wald_norms)(rows, effects, meat)
