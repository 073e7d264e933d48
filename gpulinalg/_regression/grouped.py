"""One regression for each group of rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.arrays import move
from .._backend.frames import check_same_index
from .._backend.namespaces import Array, cast, namespace, spans, take
from .._backend.placement import place, with_progress
from .._backend.validation import check_matrix
from .driver import most_careful, solve_table, warn_of_hard_problems
from .labels import factorize
from .problem import Problem, check_options
from .result import RegressionResult, build_result
from .statistics import statistics

# Groups are solved together if their sizes are within this factor, so padding adds at most that much.
_SIZE_RATIO = 1.25


def _batches(sizes: Array, most_rows: int) -> Iterator[Array]:
    """The groups, a few of similar size at a time."""
    order = np.argsort(sizes, kind="stable")
    band = np.floor(np.log(sizes[order]) / np.log(_SIZE_RATIO))
    for similar in np.split(order, np.flatnonzero(np.diff(band)) + 1):
        yield from (similar[span] for span in spans(len(similar), most_rows // sizes[similar[-1]]))


def _batch_problem(problem: Problem, rows_by_group: Array, starts: Array, sizes: Array) -> Problem:
    """These groups as a batch. Short ones repeat their last row with weight zero."""
    xp, length = namespace(rows_by_group), int(sizes.max())
    padded = bool(sizes.min() < length)
    starts, sizes = (move(a[:, None], xp, rows_by_group.device) for a in (starts, sizes))
    steps = xp.arange(length, device=rows_by_group.device)
    rows = take(rows_by_group, xp.reshape(starts + xp.minimum(steps, sizes - 1), (-1,)))

    def gather(array: Array) -> Array:
        own = namespace(array)
        return problem.where.put(own.reshape(take(array, move(rows, own, array.device)), (-1, length, array.shape[1])))

    here = problem.where.xp
    weights = None if problem.weights is None else cast(gather(problem.weights), here.float64)
    if padded:
        real = problem.where.put((steps < sizes)[:, :, None])
        weights = cast(real, here.float64) if weights is None else here.where(real, weights, 0.0)
    return replace(problem, x=gather(problem.x), y=gather(problem.y), weights=weights)


def grouped_ols(
    X: Any,
    y: Any,
    groups: Any,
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
    """Fit one linear regression for each group of rows.

    Parameters
    ----------
    X : array, (n, p)
    y : array, (n,) or (n, k)
    groups : array, (n,)
        Integers, strings, dates or categories, in any order. Rows keep their order within a group.
    weights, fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver, device, progress
        As in `ols`.

    Returns
    -------
    RegressionResult
        With a leading axis for the sorted labels, which are in ``groups``. A group that is too small or
        singular has a status.

    Examples
    --------
    >>> fit = gl.grouped_ols([[0.0], [0.0], [1.0], [2.0]], [1.0, 0.0, 4.0, 1.0], ["b", "a", "b", "a"])
    >>> fit.groups.tolist(), fit.coef.round(9).tolist()
    (['a', 'b'], [[0.5], [3.0]])
    """
    options = check_options(fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver)
    check_same_index(X=X, groups=groups)
    with place(device, X=X, y=y, weights=weights) as (where, (x, y, weights)):
        check_matrix(x, "X", batched=False)
        problem, xp = Problem.checked(where, x, y, weights, options), where.xp
        (n, p), k = x.shape, problem.y.shape[1]
        labels, codes = factorize(groups)
        if len(codes) != n:
            raise ValueError(f"X has {n} rows, but groups has {len(codes)} labels; give one for each row.")
        sizes = np.bincount(codes)
        starts = np.cumsum(sizes) - sizes
        # Sorting keys that hold the row number too is several times faster than a stable argsort.
        keys = where.put(codes) * n + xp.arange(n, device=where.device)
        rows_by_group = xp.sort(keys, stable=False) % n

        arrays: dict[str, list[Array]] = {}
        batches, used = list(_batches(sizes, where.load_entries // (p + k))), set()
        for batch in with_progress(batches, progress):
            with problem.locating_bad_values():
                table = _batch_problem(problem, rows_by_group, starts[batch], sizes[batch]).table()
                solved, _ = solve_table(table, options, solver)
            used.add(solved.solver)
            for name, values in statistics(problem, solved).items():
                values = xp.reshape(values, (len(batch), -1, *values.shape[2:]))
                arrays.setdefault(name, []).append(xp.broadcast_to(values, (len(batch), k, *values.shape[2:])))
        order = where.put(np.argsort(np.concatenate(batches)))
        by_group = {name: take(xp.concat(parts), order) for name, parts in arrays.items()}
        if xp.any(by_group["status"]):
            problem.check_some_weight()
            warn_of_hard_problems(by_group["status"], stacklevel=2)
        return build_result(problem, by_group, (len(labels),), most_careful(used), groups=labels)
