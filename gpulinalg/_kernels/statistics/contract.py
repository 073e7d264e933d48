"""What every version of the statistics kernel takes."""

from typing import NamedTuple

from ..._backend import Array


class Fits(NamedTuple):
    """A `Fit` with its rank, and with the roots of any `sandwich`, (members, k, p + 1)."""

    status: Array
    coef: Array
    residual_norm: Array
    intercept: Array
    total_norm: Array
    nobs: Array
    spread: Array
    residual_noise: Array
    rank: Array
    sandwich: Array | None = None
