"""The one assembler of many fits: from a plan of groups or windows to a result."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, Foreign, HostArray, namespace, take
from .._backend.errors import OK, RANK_DEFICIENT
from .._backend.placement import with_progress
from .._backend.threads import run_beside
from .._backend.validation import check_flag
from .._kernels import sandwich
from .._kernels.normal_equations import has_twin_for_scatters
from .._kernels.statistics import Fits
from .._kernels.statistics import tally as tally_of
from .._labels import Saved
from .._sources import Problem, Reader
from .build import build_result
from .fitting import Solved, fit_stack, join
from .inference.likelihood import SumOverFits, log_weight_sums
from .method import Method
from .own_constant import about_the_mean
from .result import RegressionResult
from .solvers import most_careful
from .statistics import report, statistics
from .undefined import warn_of_undefined

_MOST_SEGMENT_COLUMNS = 64  # beyond which padded matrix products beat a thread for each sum


class Piece(NamedTuple):
    """Some consecutive segments and some targets, whose fits are made together."""

    segments: slice
    targets: slice
    fit: Callable[
        [Method], Solved
    ]  # a member is a segment with all these targets, or with one if each has its own rows
    by_target: bool = False  # members go target by target, and not segment by segment


class Plan(NamedTuple):
    size: int
    pieces: list[Piece]
    positions: Array | None = None  # each result's segment, if they are not in the plan's order
    in_threads: bool = False  # pieces are alike in size, and do not use the pool themselves
    places: Array | None = None  # or on the host each segment's result, which saves a copy of them
    own_rows: bool | None = None  # whether targets have, if that is known
    has_growing_windows: bool = False  # as in `Method`


Planner: TypeAlias = Callable[[Problem, Method], Plan]


def fit_stacks(stacks: Callable[[], Iterable[Reader]], method: Method) -> Solved:
    return join([fit_stack(method, rows) for rows in stacks()])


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


class _Assembled(NamedTuple):
    arrays: dict[str, Array]  # each (results, targets or 1, ...)
    solver: str
    tally: HostArray  # of the plan's segments and targets
    may_hold_nan: bool


def _assembled(
    problem: Problem,
    method: Method,
    plan: Plan,
    fields_of: Callable[[Fits, Method], dict[str, Array]],
    designs: int = 1,
    progress: bool = False,
) -> _Assembled:
    """Each segment keeps an inverse for so many `designs`."""
    where, xp, arrays = problem.call.where, problem.call.where.xp, dict[str, Array]()
    like = xp.empty((0,), dtype=problem.dtype, device=where.device)
    method = method.for_inputs(problem.precision)
    is_whole = len(plan.pieces) == 1  # so that its arrays are the result's

    def fit_piece(piece: Piece) -> tuple[str, HostArray, bool]:
        solved, rows = piece.fit(method), piece.segments if plan.places is None else plan.places[piece.segments]
        count = piece.segments.stop - piece.segments.start
        for name, values in fields_of(solved.fits, method).items():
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
                arrays[name][rows, piece.targets if width > 1 else slice(1), ...] = values
        return solved.solver, solved.tally * solved.fits.coef.shape[1], solved.may_hold_nan

    pieces: Foreign = with_progress(plan.pieces, progress)
    fit_each = partial(run_beside, like) if plan.in_threads else map
    solvers, tallies, may_hold_nan = problem.call.run(lambda: list(zip(*fit_each(fit_piece, pieces), strict=True)))
    if plan.positions is not None:
        for name in arrays:
            arrays[name] = take(arrays[name], plan.positions)
    return _Assembled(arrays, most_careful(solvers), np.sum(tallies, axis=0), any(may_hold_nan))


def _total_norms(planner: Planner, problem: Problem, method: Method) -> Array:
    return _assembled(problem, method, planner(problem, method), lambda fits, _: {"": fits.total_norm}).arrays[""]


def fit_plan(
    problem: Problem,
    method: Method,
    planner: Planner,
    summed: SumOverFits,
    progress: bool,
    labels: Saved | None,
    **extras: Foreign,
) -> RegressionResult:
    plan = planner(problem, method)
    # A meat needs the inverse that it was summed with, so pieces that part the targets each keep their own.
    is_shared = not (method.has_meat and any(piece.targets.start for piece in plan.pieces))
    if is_shared and method.keep_covariance:
        is_shared = not (problem.targets_have_own_rows() if plan.own_rows is None else plan.own_rows)
    designs, (n, p) = 1 if is_shared else problem.k, problem.x.shape
    size = plan.size if plan.positions is None else plan.positions.shape[0]
    method = method.keeping(n, p, size * designs, size * problem.k)
    method = method._replace(has_growing_windows=plan.has_growing_windows)

    arrays, solver, tally, may_hold_nan = _assembled(
        problem, method, plan, statistics, designs, check_flag(progress, "progress")
    )
    if size > plan.size and tally[OK] < tally.sum():
        tally = tally_of(arrays["status"])
    if tally[OK] < tally.sum():
        report(tally, arrays["status"], arrays["coef"], arrays["stderr"], problem, method, stacklevel=3)
    if may_hold_nan:
        warn_of_undefined(arrays, method, stacklevel=3)
    extras["_log_weight_sum"] = log_weight_sums(problem, method, summed)
    fit = build_result(problem, method, arrays, (size,), solver, labels, bool(tally[RANK_DEFICIENT]), **extras)
    return about_the_mean(fit, problem, partial(_total_norms, planner), stacklevel=3)
