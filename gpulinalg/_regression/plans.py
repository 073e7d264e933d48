"""The one assembler of many fits: from a plan of groups or windows to a result."""

from functools import partial

import numpy as np

from .._backend import Array, Foreign, HostArray, namespace, take
from .._backend.errors import NO_DATA, OK, RANK_DEFICIENT
from .._backend.placement import with_progress
from .._backend.threads import run_beside
from .._backend.validation import check_flag
from .._kernels import sandwich
from .._kernels.normal_equations import has_twin_for_scatters
from .._kernels.statistics import tally as tally_of
from .._labels import Saved
from .._sources import Piece, Plan, Problem
from .fitting import fit_stack, join
from .method import Method
from .result import RegressionResult, build_result
from .solvers import most_careful
from .statistics import report, statistics

_MOST_SEGMENT_COLUMNS = 64  # beyond which padded matrix products beat a thread for each sum
_UNREAD_WITHOUT_A_FIT = "inverse", "meat", "meat_unit", "residual_noise"


def takes_segments(problem: Problem, method: Method) -> bool:
    """Whether every usual step has a kernel for members of uneven length, so that none need be padded."""
    like, p = problem.call.where.xp.empty((0,)), problem.x.shape[1]
    has_row_pass = not method.options.keep_factor or sandwich.has_twin_for_rows(like, p)
    return has_twin_for_scatters(like, p) and p <= _MOST_SEGMENT_COLUMNS and has_row_pass


def entries_per_segment(p: int, k: int, by_target: bool) -> int:
    """About what the kernels for segments hold for each: its sums, scatter, factor and results."""
    return k * entries_per_segment(p, 1, False) if by_target else 4 * (p + 6) * (p + k + 2)


def _room(size: int, targets: int, like: Array) -> Array:
    """Targets are the fastest axis, as they are in the solves, unless each has a matrix."""
    xp, rest = namespace(like), like.shape[2:]
    if len(rest) > 1:
        return xp.empty((size, targets, *rest), dtype=like.dtype, device=like.device)
    return xp.moveaxis(xp.empty((size, *rest, targets), dtype=like.dtype, device=like.device), -1, 1)


def fit_plan(
    problem: Problem, method: Method, plan: Plan, progress: bool, labels: Saved | None, **extras: Foreign
) -> RegressionResult:
    where, xp = problem.call.where, problem.call.where.xp
    like = xp.empty((0,), dtype=problem.dtype, device=where.device)
    # A meat needs the inverse that it was summed with, so pieces that part the targets each keep their own.
    is_shared = not (method.is_robust and any(piece.targets.start for piece in plan.pieces))
    is_shared = is_shared and not (method.keep_covariance and problem.targets_have_own_rows())
    designs = 1 if is_shared else problem.k
    n, p = problem.x.shape
    method = method.keeping(n, p, plan.size * designs, plan.size * problem.k).for_inputs(problem.precision)
    arrays = dict[str, Array]()

    is_whole = len(plan.pieces) == 1 and not plan.first  # so that its arrays are the result's

    def fit_piece(piece: Piece) -> tuple[str, HostArray]:
        solved = join([fit_stack(method, rows) for rows in piece.stacks()])
        count = piece.segments.stop - piece.segments.start
        for name, values in statistics(solved.fits, method).items():
            rest = values.shape[2:]
            if values.shape[0] != count:
                values = xp.reshape(values, (-1, count, *rest) if piece.by_target else (count, -1, *rest))
                values = xp.moveaxis(values, 0, int(piece.by_target))
            if is_whole:
                arrays[name] = values
                continue
            width = designs if name == "inverse" else problem.k
            if name not in arrays:  # of two threads that get here at once, the first one's array is kept
                arrays.setdefault(name, _room(plan.size, width, values))
            if piece.targets.start < width:
                arrays[name][piece.segments, piece.targets if width > 1 else slice(1), ...] = values
        return solved.solver, solved.tally * solved.fits.coef.shape[1]

    pieces: Foreign = with_progress(plan.pieces, check_flag(progress, "progress"))
    fit_each = partial(run_beside, like) if plan.in_threads else map
    solvers, tallies = problem.call.run(lambda: list(zip(*fit_each(fit_piece, pieces), strict=True)))
    tally = np.sum(tallies, axis=0)
    for name, array in arrays.items():
        if plan.first and name not in _UNREAD_WITHOUT_A_FIT:
            array[: plan.first, ...] = xp.nan if array.dtype == like.dtype else NO_DATA if name == "status" else 0
        if plan.positions is not None:
            arrays[name] = take(array, plan.positions)
    if plan.first:  # which may overwrite a fit
        tally = tally_of(arrays["status"])
    if tally[OK] < tally.sum():
        report(tally, arrays["status"], arrays["coef"], arrays["stderr"], problem, method, stacklevel=3)
    return build_result(
        problem, method, arrays, (plan.size,), most_careful(solvers), labels, bool(tally[RANK_DEFICIENT]), **extras
    )
