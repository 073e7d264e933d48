"""What every version of the normal-equation kernel takes and gives."""

from typing import NamedTuple

from ..._backend import Array, cast, namespace, nan_unless
from ..._backend.errors import RANK_DEFICIENT
from ..._backend.noise import (
    DOUBLE,
    Precision,
)
from .rules import Limits, explained_share

# The expected relative error of one Cholesky solve is also the factor by which a step of refinement shrinks
# the error, and the relative error of the standard errors. Above this, QR is better even for the coefficients.
LARGEST_SOLVE_ERROR = 1e-4
# Times the goal for a residual, in a target's own squares. They cancel if the shift is a row of next to no weight.
_MOST_LOST = 100.0


class Options(NamedTuple):
    centre: bool = False
    alpha: float = 0.0
    drop: bool = False  # leave out rows that hold a NaN
    min_nobs: int = 0
    rcond: float = 0.0
    statistics: bool = False  # fill in the last six fields of `Fit`
    keep_factor: bool = False  # fill in `Factor`
    keep_inverse: bool = False  # the same, or just its `packed`; it needs `statistics`
    double: bool = False  # never multiply in float32
    precision: Precision = DOUBLE
    largest_solve_error: float = LARGEST_SOLVE_ERROR

    @property
    def limits(self) -> Limits:
        goals = self.precision.coef_error, self.precision.residual_error, self.largest_solve_error
        others = _MOST_LOST * self.precision.residual_error, self.precision.target_noise
        return Limits(float(self.alpha), float(self.rcond), self.min_nobs, *goals, *others)


class Fit(NamedTuple):
    """Floats have the input's dtype, and are NaN for members that were not solved.

    Norms stand in for sums of squares, which could overflow.
    """

    status: Array  # (members,) int8
    coef: Array  # (members, k, p)
    residual_norm: Array  # (members, k)
    intercept: Array  # (members, k)
    total_norm: Array  # (members, k), of the centred target
    nobs: Array  # (members,) int64
    unit_stderr: Array  # (members, p + 1), standard errors at unit noise; the intercept's is last
    residual_noise: Array  # (members, k), the `residual_norm` that rounding alone can leave
    rsquared: Array  # (members, k), found before the norms are rounded, since a small one is their difference


# The fields of a `Fit` that have an axis of targets. The last four are there only with statistics.
BY_TARGET = "coef", "residual_norm", "intercept", "total_norm", "residual_noise", "rsquared"


class Factor(NamedTuple):
    """What a later pass over the rows needs, in float64. It means nothing for members that were not solved."""

    weight: Array  # (members,)
    shift: Array  # (members, p + k); the mean is `shift + offset`
    offset: Array  # (members, p + k)
    upper: Array  # (members, p, p); the scatter plus the penalty is `upper.mT @ upper`
    coef: Array  # (members, p, k)
    inverse: Array | None = None  # of `upper`, from a version that has it at hand
    inverse_error: Array | None = None  # (members,), relative; likewise
    packed: Array | None = None  # as in `Factored`; likewise


def _not_asked_for(members: int, like: Array) -> Array:
    """Stands in each field that the options leave out. It has no entries."""
    return namespace(like).empty((members, 0), dtype=like.dtype, device=like.device)


def as_fit(like: Array, status: Array, floats: list[Array], count: Array, all_solved: bool = False) -> Fit:
    """From a `Fit`'s first two floats, or all but `rsquared`, in float64 and with no NaN put in yet."""
    if len(floats) > 2:
        residual, total = floats[1], floats[3]
        floats = [*floats, explained_share((residual / total) ** 2, total)]
    solved = None if all_solved else status <= RANK_DEFICIENT
    coef, residual_norm, *rest = (cast(a if solved is None else nan_unless(solved, a), like.dtype) for a in floats)
    if not rest:
        return Fit(status, coef, residual_norm, *[_not_asked_for(status.shape[0], like)] * 6)
    return Fit(status, coef, residual_norm, rest[0], rest[1], cast(count, namespace(like).int64), *rest[2:])


def empty_outputs(
    x: Array, k: int, options: Options, with_inverse: bool = False, members: int | None = None
) -> tuple[Fit, Factor]:
    """Room for the fits of a stack (members, n, p) with k targets, or for so many `members`."""
    xp, members, p = namespace(x), x.shape[0] if members is None else members, x.shape[2]
    solution = [((), xp.int8), ((k, p), x.dtype), ((k,), x.dtype)]
    statistics = [((k,), x.dtype), ((k,), x.dtype), ((), xp.int64), ((p + 1,), x.dtype), *[((k,), x.dtype)] * 2]
    factor = [(shape, xp.float64) for shape in [(), (p + k,), (p + k,), (p, p), (p, k), *[(p, p)] * with_inverse]]
    nothing, arrays = _not_asked_for(members, x), []
    for wanted, layout in [(True, solution), (options.statistics, statistics), (options.keep_factor, factor)]:
        arrays += [xp.empty((members, *shape), dtype=dtype) if wanted else nothing for shape, dtype in layout]
    return Fit(*arrays[: len(Fit._fields)]), Factor(*arrays[len(Fit._fields) :])
