"""What every version of the active-set kernel takes, gives and decides by."""

from typing import NamedTuple

from ..._backend import Array
from ..._backend.noise import EPS

# With columns of size 1, and relative to the sizes of the target and the solution: a variable this near a bound is put
# on it. One is freed only if it gains twice that, so each round gains more than it can lose, and none repeats.
MARGIN = 8 * EPS
# Columns that are this clear of those before them start out free.
CLEAR = 1e-3
# With a total, a column counts as at least this share of the largest, or of the target over the total if that is less.
# Otherwise the target's rounding would swamp its variable, which the total determines.
LEAST_SIZE = 1e-3
# Gains within this factor tie, and the first wins, so that rounding does not pick among a wide problem's solutions.
TIE = 1 + 1e-9


def most_steps(p: int) -> int:
    """Two or three for each variable are usual."""
    return 30 * p + 100


class Bounded(NamedTuple):
    """Minimise `norm(r @ x - rhs)`. All are float64, with any strides, and the bounds allow the total."""

    r: Array  # (members, q, p), best triangular
    rhs: Array  # (members, q, k)
    lower: Array  # (members, p)
    upper: Array
    total: Array | None  # (members, k)
    noise: float  # of a column, relative to its size


class Solutions(NamedTuple):
    x: Array  # (members, k, p)
    misfit: Array  # (members, k), that norm
