"""One regression for each row, on the window of rows that ends there."""

from typing import Any

from .._backend.errors import Status
from .._backend.namespaces import Array, block_entries, full, is_numpy, spans
from .._backend.placement import place, with_progress
from .._backend.threads import run_blas_in_threads
from .._backend.validation import check_count, check_matrix
from .._kernels.gram.factor import find_scales
from .driver import most_careful, warn_of_hard_problems
from .problem import Problem, check_options
from .result import RegressionResult, build_result
from .statistics import statistics
from .windows import Windows

# A task takes this many times the usual temporary, since it has many steps to repay. A single run may take
# this many times more again, so that long windows are seldom cut into several.
_TASK_SIZE, _LONG_RUN = 2, 4


def _plan(n: int, p: int, k: int, window: int, first: int, separate: bool, room: int) -> list[tuple[range, slice]]:
    """Tasks of bounded memory: the first rows of some runs, from row `first` on, and some targets."""
    run = min(window, n, max(_LONG_RUN * room // (p * (p + 1)), 1))
    per_target, per_design = (p * (p + 1), 0) if separate else (p, p * p)
    targets = min(k, max(room // (run * per_target), 1 if separate else p))
    targets = -(-k // -(-k // targets))  # in equal parts
    runs = max(room // (run * (targets * per_target + per_design)), 1) if run == window else 1
    whole = (n - first) // run * run
    starts = [range(first + rows.start, first + rows.stop, run) for rows in spans(whole, runs * run) if whole]
    starts += [range(first + whole, n, n - first - whole)] if first + whole < n else []
    return [(some_starts, some_targets) for some_starts in starts for some_targets in spans(k, targets)]


def _roll(problem: Problem, window: int, first_full: int, solver: str, progress: bool) -> tuple[dict[str, Array], str]:
    """The statistics, each (n, k, ...), and the most careful solver used."""
    xp, options = problem.where.xp, problem.options._replace(drop=False)
    (n, p), k = problem.x.shape, problem.y.shape[1]
    (stack,) = problem.put().table().stacks()
    (block,) = stack.read()
    find_scales(lambda: [block])  # bad values raise here, once
    separate = stack.size > 1  # each target has its own gaps or weights, and so is a member of its own
    like = full((), 0, block.x, problem.dtype)
    arrays: dict[str, Array] = {}

    def solve(task: tuple[range, slice]) -> str:
        starts, targets = task
        part = block.members(targets) if separate else block._replace(y=block.y[:, :, targets])
        solved = Windows(part, window, options, like, starts).solve(solver)
        for name, values in statistics(problem, solved).items():
            rest = values.shape[2:]
            if separate:
                values = xp.moveaxis(xp.reshape(values, (part.x.shape[0], -1, *rest)), 0, 1)
            if name not in arrays:  # of two threads that get here at once, the first one's array is kept
                # Targets are the fastest axis, as they are in the solves.
                empty = xp.empty((n, *rest, k), dtype=values.dtype, device=like.device)
                arrays.setdefault(name, xp.moveaxis(empty, -1, 1))
            arrays[name][starts.start : starts.stop, targets, ...] = values
        return solved.solver

    plan = _plan(n, p, k, window, min(first_full, n - 1), separate, _TASK_SIZE * block_entries(like))
    tasks: Any = with_progress(plan, progress)
    used = most_careful(run_blas_in_threads(solve, tasks) if is_numpy(like) else map(solve, tasks))
    for name, array in arrays.items():
        warming_up = xp.nan if array.dtype == problem.dtype else int(Status.NO_DATA) if name == "status" else 0
        array[: min(first_full, n), ...] = warming_up
    return arrays, used


def rolling_ols(
    X: Any,
    y: Any,
    window: int | None,
    *,
    weights: Any = None,
    fit_intercept: bool = True,
    alpha: float = 0.0,
    missing: str = "raise",
    min_nobs: int | None = None,
    cov_type: str = "nonrobust",
    maxlags: int | None = None,
    rcond: float | None = None,
    solver: str = "auto",
    device: str | None = None,
    progress: bool = False,
) -> RegressionResult:
    """Fit one linear regression for each row, on the window of rows that ends there.

    Parameters
    ----------
    X : array, (n, p)
    y : array, (n,) or (n, k)
    window : int or None
        The number of rows in a window, counting those that are dropped. None takes all rows so far.
    min_nobs : int, optional
        The default is the number of parameters.
    weights, fit_intercept, alpha, missing, cov_type, maxlags, rcond, solver, device, progress
        As in `ols`.

    Returns
    -------
    RegressionResult
        With a leading axis of length n. The first ``window - 1`` fits are NaN, with status ``NO_DATA``.

    Examples
    --------
    >>> gl.rolling_ols([[0.0], [1.0], [2.0], [3.0]], [0.0, 1.0, 4.0, 9.0], 2).coef[:, 0].round(9)
    array([nan,  1.,  3.,  5.])
    """
    options = check_options(fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver)
    with place(device, X=X, y=y, weights=weights) as (where, (x, y, weights)):
        check_matrix(x, "X", batched=False)
        n, p = x.shape
        if min_nobs is None:
            options = options._replace(min_nobs=p + options.centre)
        length = n if window is None else check_count(window, "window")
        if window is not None and length < options.min_nobs:
            raise ValueError(
                f"window is {length}, but a fit needs {options.min_nobs} rows; widen it or lower min_nobs."
            )
        problem = Problem.checked(where, x, y, weights, options)
        with problem.locating_bad_values():
            arrays, used = _roll(problem, min(length, n), 0 if window is None else length - 1, solver, progress)
        problem.check_some_weight()
        warn_of_hard_problems(arrays["status"], stacklevel=2)
        return build_result(problem, arrays, (n,), used, rolling=True)
