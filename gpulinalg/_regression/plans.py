"""The one assembler of many fits: from a plan of groups or windows to a result."""

from functools import partial

from .._backend import Array, Foreign, take
from .._backend.errors import NO_DATA
from .._backend.placement import with_progress
from .._backend.threads import run_beside
from .._backend.validation import check_flag
from .._labels import Saved
from .._sources import Piece, Plan, Problem
from .fitting import fit_stack, join
from .method import Method
from .result import RegressionResult, build_result
from .solvers import most_careful
from .statistics import report, statistics


def fit_plan(
    problem: Problem, method: Method, plan: Plan, progress: bool, labels: Saved | None, **extras: Foreign
) -> RegressionResult:
    where, xp = problem.call.where, problem.call.where.xp
    like = xp.empty((0,), dtype=problem.dtype, device=where.device)
    method, arrays = method.for_inputs(problem.precision), dict[str, Array]()

    def fit_piece(piece: Piece) -> str:
        solved = join([fit_stack(method, rows) for rows in piece.stacks()])
        count = piece.segments.stop - piece.segments.start
        for name, values in statistics(solved.fits, method).items():
            rest = values.shape[2:]
            if piece.by_target:
                values = xp.moveaxis(xp.reshape(values, (-1, count, *rest)), 0, 1)
            elif values.shape[0] != count:
                values = xp.reshape(values, (count, -1, *rest))
            if name not in arrays:  # of two threads that get here at once, the first one's array is kept
                # Targets are the fastest axis, as they are in the solves.
                empty = xp.empty((plan.size, *rest, problem.k), dtype=values.dtype, device=where.device)
                arrays.setdefault(name, xp.moveaxis(empty, -1, 1))
            arrays[name][piece.segments, piece.targets, ...] = values
        return solved.solver

    pieces: Foreign = with_progress(plan.pieces, check_flag(progress, "progress"))
    fit_each = partial(run_beside, like) if plan.in_threads else map
    used = problem.call.run(lambda: most_careful(fit_each(fit_piece, pieces)))
    for name, array in arrays.items():
        if plan.first:
            array[: plan.first, ...] = xp.nan if array.dtype == like.dtype else NO_DATA if name == "status" else 0
        if plan.positions is not None:
            arrays[name] = take(array, plan.positions)
    if xp.any(arrays["status"]):
        report(arrays["status"], arrays["coef"], arrays["stderr"], problem, method, stacklevel=3)
    return build_result(problem, method, arrays, (plan.size,), used, labels, **extras)
