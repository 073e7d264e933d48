"""One regression for each row, on the window of rows that ends there."""

import math
from collections.abc import Hashable, Iterable
from functools import partial
from itertools import product

from .._backend import Foreign, block_entries, namespace, spans
from .._backend.errors import UnusableValueError
from .._backend.validation import Missing, check_count
from .._kernels import Block, Ragged
from .._kernels.normal_equations import has_twin_for_windows
from .._sources import Piece, Plan, Problem, Reader, Segmented, Source, enter, posed
from .._summaries import STIFF_RATIO, SlidingWindows, Windows, weight_range
from .covariance import CovType
from .method import Keep, Method, check_method
from .plans import entries_per_segment, fit_plan, takes_segments
from .result import RegressionResult
from .row_keys import with_clusters
from .solvers import SolverName

# A task takes this many times the usual temporary, since it has many steps to repay. A single run may take
# this many times more again, so that long windows are seldom cut into several.
_TASK_SIZE, _LONG_RUN = 2, 4
_MOST_SLIDING_TARGETS = 32  # whose sums stay in the cache
_RESULTS_PER_TERM = 4  # with the temporaries of their statistics
_LEAST_SEGMENT_RUN = 2**10  # windows in a piece, to share their sums
_LONG_TASKS = 8  # for a window that is nearly as long as the rows


def _runs(rows: range, p: int, targets: int, window: int, separate: bool, room: int) -> list[range]:
    """These rows in sets of runs whose summaries take bounded memory, as the first row of each run."""
    first, n = rows.start, rows.stop
    run = _run_length(n, p, window, room)
    per_window = targets * p * (p + 1) if separate else targets * p + p * p
    runs = max(room // (run * per_window), 1) if run == window else 1
    whole = (n - first) // run * run
    starts = [range(first + some.start, first + some.stop, run) for some in spans(whole, runs * run) if whole]
    return [*starts, range(first + whole, n, n - first - whole)] if first + whole < n else starts


def _run_length(n: int, p: int, window: int, room: int) -> int:
    return min(window, n, max(_LONG_RUN * room // (p * (p + 1)), 1))


def _equal_spans(total: int, most: int) -> list[slice]:
    return spans(total, -(-total // -(-total // most)))


def _summarised_tasks(rows: range, p: int, k: int, window: int, separate: bool, room: int) -> list[tuple[range, slice]]:
    per_target = _run_length(rows.stop, p, window, room) * (p * (p + 1) if separate else p)
    targets = _equal_spans(k, max(room // per_target, 1 if separate else p))
    return list(product(_runs(rows, p, targets[0].stop, window, separate, room), targets))


def _sliding_tasks(rows: range, p: int, k: int, window: int, room: int) -> list[tuple[range, slice]]:
    """Only their results take memory. A task first sums a whole window, so it must be long beside that."""
    targets = _equal_spans(k, _MOST_SLIDING_TARGETS)
    length = max(room // (targets[0].stop * _RESULTS_PER_TERM * (p + 2)), min(window, len(rows) // _LONG_TASKS), 1)
    return list(product((rows[span] for span in _equal_spans(len(rows), length)), targets))


def _root_weight(rows: Reader) -> float | None:
    """A power of two near the root of the greatest weight; None if the weights are too unlike for plain QR."""
    xp, (least, greatest) = namespace(rows.like), weight_range(rows)
    top = float(xp.max(greatest))
    return None if top / STIFF_RATIO > float(xp.min(least)) else math.ldexp(1.0, math.frexp(top)[1] // 2)


def _some_targets(block: Block, targets: slice) -> Block:
    return block.members(targets) if block.x.shape[0] > 1 else block._replace(y=block.y[:, :, targets])


def _plan_of_segments(whole: Reader, block: Block, method: Method, window: int, first_full: int) -> Plan:
    """Windows that are not yet full are summed as empty segments, so that one piece can be the whole result."""
    xp, (members, n, p), room = namespace(block.x), block.x.shape, _TASK_SIZE * block_entries(block.x)
    k, centre, is_summed = members * block.y.shape[2], method.options.centre, method.ladder.starts_from == "scatter"

    def scanned(part: Block, ends: range) -> Reader:
        root_weight = None if method.options.keep_factor or window < p else _root_weight(whole)
        return SlidingWindows(part, window, _runs(ends, p, part.y.shape[2], window, False, room), centre, root_weight)

    def stacks(ends: range, targets: slice) -> Iterable[Reader]:
        part, oldest = _some_targets(block, targets), max(ends.start + 1 - window, 0)
        stops = xp.arange(ends.start + 1 - oldest, ends.stop + 1 - oldest, device=block.x.device)
        if is_summed and first_full > ends.start:
            stops[: min(first_full, ends.stop) - ends.start] = 0
        ragged = Ragged(
            part.rows(slice(oldest, ends.stop)), xp.maximum(stops - window, 0), stops, min(window, ends.stop), True
        )
        rows = Segmented(ragged, partial(scanned, part, ends))
        return [rows] if is_summed else rows.select(xp.arange(rows.members, device=stops.device))

    per_target = entries_per_segment(p, 1, False) if members > 1 else entries_per_segment(p, k, False) // k
    targets = _equal_spans(k, max(room // (per_target * min(n, _LEAST_SEGMENT_RUN)), 1))
    length = max(room // entries_per_segment(p, targets[0].stop, members > 1), 1)
    first = 0 if is_summed else min(first_full, n)
    ends = range(min(first, n - 1), n)
    tasks = product((ends[span] for span in _equal_spans(len(ends), length)), targets)
    pieces = [Piece(slice(run.start, run.stop), some, partial(stacks, run, some), True) for run, some in tasks]
    return Plan(n, pieces, first=first)


def _plan(problem: Problem, method: Method, window: int, first_full: int) -> Plan:
    where, (n, p) = problem.call.where, problem.x.shape
    method.check_size(window, p)
    x, y = (Source(source.in_memory(where, problem.dtype)) for source in (problem.x, problem.y))
    weights = problem.weights and Source(problem.weights.in_memory(where, where.xp.float64))
    (whole,) = problem._replace(x=x, y=y, weights=weights).table().stacks()
    (block,) = whole.blocks()
    if whole.has_bad_value():  # a bad row may be in no window that is solved
        raise UnusableValueError
    by_target = whole.members > 1  # each target has its own gaps or weights
    if takes_segments(problem, method):
        return _plan_of_segments(whole, block, method, window, first_full)
    # A window with fewer rows than columns is smaller than any summary of it.
    needed = "rows" if method.options.keep_factor or window < p else method.ladder.starts_from
    root_weight = None if needed == "rows" else _root_weight(whole) if weights else 1.0

    room, ends, centre = _TASK_SIZE * block_entries(block.x), range(min(first_full, n - 1), n), method.options.centre
    slides = needed == "scatter" and has_twin_for_windows(block)

    def stacks(starts: range, targets: slice) -> Iterable[Reader]:
        part = _some_targets(block, targets)
        if slides:
            runs = _runs(starts, p, part.y.shape[2], window, False, room)
            return [SlidingWindows(part, window, runs, centre, root_weight)]
        windows = Windows(part, window, starts, centre, root_weight)
        if needed == "scatter":
            return [windows]
        return windows.select(where.xp.arange(windows.members, device=where.device))

    if slides:
        tasks = _sliding_tasks(ends, p, problem.k, window, room)
    else:
        tasks = _summarised_tasks(ends, p, problem.k, window, by_target, room)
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
    clusters: Foreign = None,
    keep_covariance: Keep = "auto",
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
    dim, weights, fit_intercept, alpha, missing, cov_type, maxlags, clusters, keep_covariance
        As in `ols`. Each window counts its own clusters.
    rcond, solver, device, progress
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
    method = check_method(
        fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver, clusters, keep_covariance
    )
    values = {"X": X, "y": y, "weights": weights}
    entered = enter(device, values, key_lists={"clusters": clusters}, dim=dim, flat_is_column=True)
    with entered as call, posed(call, missing, batched=False) as problem:
        n, p = problem.x.shape
        least = p + method.options.centre if min_nobs is None else method.options.min_nobs
        length = n if window is None else check_count(window, "window")
        if window is not None and length < least:
            raise ValueError(f"window is {length}, but a fit needs {least} rows; widen it or lower min_nobs.")
        plan = _plan(with_clusters(problem), method, min(length, n), 0 if window is None else length - 1)
        labels = call.labels.saved(with_rows=True)
        return fit_plan(problem, method.with_options(min_nobs=least), plan, progress, labels, rolling=True)
