"""One regression for each group of rows."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial

import numpy as np

from .._backend import Array, Foreign, HostArray, as_float64, spans, to_host
from .._backend.validation import Missing
from .._labels import NOTHING
from .._sources import Piece, Plan, Problem, Reader, Segments, Source, enter, posed, without_padding
from .covariance import CovType
from .method import Method, check_method
from .plans import fit_plan
from .result import RegressionResult
from .solvers import SolverName

# Groups are solved together if their sizes are within this factor, so padding adds at most that much.
_SIZE_RATIO = 1.25


def _batches(sizes: HostArray, most_rows: int) -> Iterator[HostArray]:
    """The groups, a few of similar size at a time."""
    order = np.argsort(sizes, kind="stable")
    band = np.floor(np.log(sizes[order]) / np.log(_SIZE_RATIO))
    for similar in np.split(order, np.flatnonzero(np.diff(band)) + 1):
        yield from (similar[span] for span in spans(len(similar), most_rows // sizes[similar[-1]]))


def _gathered(problem: Problem, groups: Segments, sizes: HostArray) -> Iterable[Reader]:
    where, (rows, real) = problem.call.where, groups.rows(int(sizes.max()), int(sizes.min()))

    def gather(source: Source) -> Array:
        taken = where.put(source.take(where.xp.reshape(rows, (-1,)), 0))
        return where.xp.reshape(taken, (*rows.shape, source.shape[1]))

    weights = None if problem.weights is None else as_float64(gather(problem.weights))
    weights = without_padding(weights, None if real is None else real[:, :, None])
    x, y, by_row = Source(gather(problem.x)), Source(gather(problem.y)), None if weights is None else Source(weights)
    return problem._replace(x=x, y=y, weights=by_row).table().stacks()


def _streamed(problem: Problem, group: Segments) -> Iterable[Reader]:
    """For one group that is too long to load."""
    rows = to_host(group.rows(size := int(group.stops[0] - group.starts[0]), size)[0])[0]
    x, y = (each.some_rows(rows)[None, ...] for each in (problem.x, problem.y))
    weights = problem.weights and problem.weights.some_rows(rows)[None, ...]
    return problem._replace(x=x, y=y, weights=weights).table().stacks()


def _plan(problem: Problem, method: Method, codes: HostArray) -> Plan:
    where, xp, (n, p) = problem.call.where, problem.call.where.xp, problem.x.shape
    without_key, sizes = np.split(np.bincount(codes + 1), [1])  # those rows sort first
    method.check_size(int(sizes.max()), p)
    stops = without_key + np.cumsum(sizes)
    # Sorting keys that hold the row number too is several times faster than a stable argsort.
    order = xp.sort(where.put(codes) * n + xp.arange(n, device=where.device), stable=False) % n
    batches, pieces, done = list(_batches(sizes, where.load_entries() // (p + problem.k))), [], 0
    is_stored = problem.x.is_stored or problem.y.is_stored
    for batch in batches:
        groups = Segments(where.put(stops[batch] - sizes[batch]), where.put(stops[batch]), order)
        stacks = partial(_gathered, problem, groups, sizes[batch])
        if is_stored and sizes[batch[0]] * (p + problem.k) > where.load_entries(stored=True):
            stacks = partial(_streamed, problem, groups)
        pieces.append(Piece(slice(done, done := done + len(batch)), slice(0, problem.k), stacks))
    return Plan(len(sizes), pieces, where.put(np.argsort(np.concatenate(batches))))


def grouped_ols(
    X: Foreign,
    y: Foreign,
    groups: Foreign,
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
    """Fit one linear regression for each group of rows.

    Parameters
    ----------
    X : array, (n, p) or (n,)
    y : array, (n,) or (n, k)
    groups : array, (n,); or a frame or list of such key columns
        Integers, strings, dates or categories, in any order. Rows keep their order within a group. With
        ``missing="drop"``, a row with a null key is left out.
    dim, weights, fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver, device, progress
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
    method = check_method(fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver)
    values = {"X": X, "y": y, "weights": weights}
    entered = enter(device, values, keys={"groups": groups}, dim=dim, flat_is_column=True)
    with entered as call, posed(call, missing, batched=False) as problem:
        keys, n = call.keys["groups"], problem.x.shape[0]
        if len(keys.codes) != n:
            raise ValueError(f"X has {n} rows, but groups has {len(keys.codes)} labels; give one for each row.")
        if not len(keys.labels):
            raise ValueError("groups is missing in every row; give some rows a label.")
        if not problem.drop and keys.codes[row := keys.codes.argmin()] < 0:
            raise ValueError(f"groups[{row}] is missing; pass missing='drop' to leave such rows out.")
        labels = (call.labels.saved() or NOTHING) | {"rows": [keys.axis]}
        return fit_plan(problem, method, _plan(problem, method, keys.codes), progress, labels, groups=keys.labels)
