"""What every version of the curve kernel takes and gives."""

from typing import NamedTuple

from ..._backend import Foreign, Real, namespace
from ..._backend.noise import EPS
from ..._codegen.programs import Program
from .losses import Row


class Curves(NamedTuple):
    """A stack's data. Any strides will do, and a row of weight zero is left out, whatever it holds."""

    x: tuple[Foreign, ...]  # each (members, n), or (n,) if all share it
    y: Foreign  # (members, n)
    weights: Foreign  # like one of x, or None


class Model(NamedTuple):
    program: Program  # gives the value, and the derivative by each parameter
    constants: tuple[float, ...]


class Box(NamedTuple):
    """Each is (members, p), and float64. The start is within the bounds."""

    start: Foreign
    lower: Foreign
    upper: Foreign
    nonlinearity: Foreign  # 0 for a parameter in which the model is linear, and otherwise 1


class Settings(NamedTuple):
    loss_scale: Real
    dispersion: Real  # NaN to estimate it
    tolerance: Real  # in standard errors
    min_nobs: Foreign
    max_iter: Foreign
    eps: Real = EPS  # of the model's values


class Sums(NamedTuple):
    """Over a member's rows, at some parameters. All but the counts are times the caller's weights."""

    nobs: Real
    cost: Real
    residual_squares: Real
    spread: Real
    reference: Real  # the squares that the fit's rounding is relative to
    loss_weight: Real  # a count, like the next
    curvature: Real


def sums_of_row(is_used: Real, weight: Real, y: Real, fitted: Real, row: Row) -> Sums:
    """`is_used` is 0 or 1. Only a robust loss has the last two."""
    robust = (0.0, 0.0) if row.curvature is None else (is_used * row.weight, is_used * row.curvature)
    size = (
        namespace(y).where(abs(y) < abs(fitted), y, fitted) * row.unit
    )  # which neither an outlier nor a start inflates
    squares = row.cost, (y - fitted) * (y - fitted), row.spread, row.weight * size * size
    return Sums._make([is_used, *(weight * each for each in squares), *robust])


class Fitted(NamedTuple):
    status: Foreign  # (members,) int8
    params: Foreign  # (members, p)
    stderr: Foreign  # (members, p)
    root: Foreign  # (members, p, p): the covariance is this times its transpose
    residual_ss: Foreign  # (members,), like the rest, which are int64
    nobs: Foreign
    df_resid: Foreign
    iterations: Foreign
