"""What every version of the score kernel takes."""

from typing import NamedTuple

from ..._backend import Array


class Model(NamedTuple):
    """In float64. The mean of [x | y] is `shift + offset`."""

    shift: Array  # (members, p + k)
    offset: Array  # (members, p + k)
    coef: Array  # (members, p, k)
    inverse_root: Array  # (members, p, p), upper triangular; the inverse scatter is this times its transpose
    share: Array  # (members,): 1 / the total weight, or 0 without centring
    least_free: Array  # (members,)

    def members(self, span: slice) -> "Model":
        return Model(*(array[span, ...] for array in self))


class Weighing(NamedTuple):
    centre: bool
    leverage_power: int = 0  # at most 2
    lags: int = 0
