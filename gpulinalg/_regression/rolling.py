"""One regression for each row, on the window of rows that ends there."""

import math
from collections.abc import Hashable, Iterable
from functools import partial

from .._backend import Foreign, block_entries, namespace, spans
from .._backend.errors import UnusableValueError
from .._backend.validation import Missing, check_count
from .._sources import Piece, Plan, Problem, Reader, Source, enter, posed
from .._summaries import STIFF_RATIO, Windows, all_usable, weight_range
from .covariance import CovType
from .method import Method, check_method
from .plans import fit_plan
from .result import RegressionResult
from .solvers import SolverName

# A task takes this many times the usual temporary, since it has many steps to repay. A single run may take
# this many times more again, so that long windows are seldom cut into several.
_TASK_SIZE, _LONG_RUN = 2, 4


def _tasks(n: int, p: int, k: int, window: int, first: int, separate: bool, room: int) -> list[tuple[range, slice]]:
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


def _root_weight(rows: Reader) -> float | None:
    """A power of two near the root of the greatest weight; None if the weights are too unlike for plain QR."""
    xp, (least, greatest) = namespace(rows.like), weight_range(rows)
    top = float(xp.max(greatest))
    return None if top / STIFF_RATIO > float(xp.min(least)) else math.ldexp(1.0, math.frexp(top)[1] // 2)


def _plan(problem: Problem, method: Method, window: int, first_full: int) -> Plan:
    where, (n, p) = problem.call.where, problem.x.shape
    method.check_size(window, p)
    x, y = (Source(source.in_memory(where, problem.dtype)) for source in (problem.x, problem.y))
    weights = problem.weights and Source(problem.weights.in_memory(where, where.xp.float64))
    (whole,) = problem._replace(x=x, y=y, weights=weights).table().stacks()
    (block,) = whole.blocks()
    if not all_usable(whole):  # a bad row may be in no window that is solved
        raise UnusableValueError
    by_target = whole.members > 1  # each target has its own gaps or weights
    # A window with fewer rows than columns is smaller than any summary of it.
    needed = "rows" if method.options.keep_factor or window < p else method.ladder.starts_from
    root_weight = None if needed == "rows" else _root_weight(whole) if weights else 1.0

    def stacks(starts: range, targets: slice) -> Iterable[Reader]:
        part = block.members(targets) if by_target else block._replace(y=block.y[:, :, targets])
        windows = Windows(part, window, starts, method.options.centre, root_weight)
        if needed == "scatter":
            return [windows]
        return windows.select(where.xp.arange(windows.members, device=where.device))

    tasks = _tasks(n, p, problem.k, window, min(first_full, n - 1), by_target, _TASK_SIZE * block_entries(block.x))
    pieces = [Piece(slice(run.start, run.stop), some, partial(stacks, run, some), by_target) for run, some in tasks]
    return Plan(n, pieces, first=min(first_full, n), in_threads=True)


def rolling_ols(
    X: Foreign,
    y: Foreign,
    window: int | None,
    *,
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    alpha: float = 0.0,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    cov_type: CovType = "nonrobust",
    maxlags: int | None = None,
    rcond: float | None = None,
    solver: SolverName = "auto",
    device: str | None = None,
    progress: bool = False,
) -> RegressionResult:
    """Fit one linear regression for each row, on the window of rows that ends there.

    Parameters
    ----------
    X : array, (n, p) or (n,)
    y : array, (n,) or (n, k)
    window : int or None
        The number of rows in a window, counting those that are dropped. None takes all rows so far.
    min_nobs : int, optional
        The default is the number of parameters.
    dim, weights, fit_intercept, alpha, missing, cov_type, maxlags, rcond, solver, device, progress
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
    method = check_method(fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver)
    values = {"X": X, "y": y, "weights": weights}
    with enter(device, values, dim=dim, flat_is_column=True) as call, posed(call, missing, batched=False) as problem:
        n, p = problem.x.shape
        least = p + method.options.centre if min_nobs is None else method.options.min_nobs
        length = n if window is None else check_count(window, "window")
        if window is not None and length < least:
            raise ValueError(f"window is {length}, but a fit needs {least} rows; widen it or lower min_nobs.")
        plan = _plan(problem, method, min(length, n), 0 if window is None else length - 1)
        labels = call.labels.saved(with_rows=True)
        return fit_plan(problem, method.with_options(min_nobs=least), plan, progress, labels, rolling=True)
