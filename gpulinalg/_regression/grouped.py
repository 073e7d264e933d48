"""One regression for each group of rows."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._backend import Array, Foreign, HostArray, as_float64, block_entries, is_on_host, namespace, spans, take, to_host
from .._backend.threads import run_in_threads
from .._backend.validation import Missing
from .._kernels import Ragged, ordering
from .._kernels.launch import MOST_PART_ROWS
from .._labels import NOTHING, Keys
from .._sources import Problem, Reader, Segmented, Source, enter, posed
from .covariance import CovType
from .method import Keep, Method, check_method
from .plans import Piece, Plan, entries_per_segment, fit_plan, fit_stacks, takes_segments
from .result import RegressionResult
from .row_keys import check_keys, order_of_rows, with_clusters
from .solvers import SolverName

# Groups are solved together if their sizes are within this factor, so padding adds at most that much.
_SIZE_RATIO = 1.25
# Rows so short are copied in order, since gathering them would read each line of the cache several times.
_MOST_SORTED_COLUMNS = 4
_PIECES_PER_LOAD, _LEAST_PIECES = 4, 8  # for threads, each of which holds one


def _batches(sizes: HostArray, most_rows: int) -> Iterator[HostArray]:
    """The groups, a few of similar size at a time."""
    bands = np.floor(np.log(sizes / sizes.max()) / -np.log(_SIZE_RATIO)).astype(np.uint8)  # which sort by counting
    order = np.argsort(bands, kind="stable")
    for similar in np.split(order, np.flatnonzero(np.diff(bands[order])) + 1):
        yield from (similar[span] for span in spans(len(similar), most_rows // sizes[similar].max()))


def _gathered(problem: Problem, order: Array | None, sizes: HostArray, stops: HostArray) -> Iterable[Reader]:
    """Each group is the rows up to its stop in the `order`, by default their own. Short ones are padded in front."""
    where, length, is_padded = problem.call.where, int(sizes.max()), sizes.min() < sizes.max()
    ends, counts = (_beside_rows(problem, each[:, None]) for each in (stops, sizes))
    xp = namespace(ends)
    back = xp.arange(length, 0, -1, device=ends.device)

    @cache
    def rows() -> Array:
        positions = xp.reshape(ends - (xp.minimum(back, counts) if is_padded else back), (-1,))
        return positions if order is None else take(order, positions)

    def gather(source: Source) -> Array:
        if order is None and stops.min() >= length:  # earlier rows pad the short ones
            return to_host(sliding_window_view(to_host(source.read()), length, axis=0)[stops - length]).mT
        return where.xp.reshape(where.put(source.take(rows(), 0)), (len(sizes), length, source.shape[1]))

    weights = None if problem.weights is None else as_float64(gather(problem.weights))
    if is_padded:
        is_real = where.put(back <= counts)[:, :, None]
        weights = as_float64(is_real) if weights is None else where.xp.where(is_real, weights, 0.0)
    x, y, by_row = Source(gather(problem.x)), Source(gather(problem.y)), None if weights is None else Source(weights)
    keys = problem.keys and Source(gather(problem.keys))
    return problem._replace(x=x, y=y, weights=by_row, keys=keys).table().stacks()


def _beside_rows(problem: Problem, indices: Array) -> Array:
    """Rows that lie on the host are gathered there, so nothing of their number need go to the device."""
    return indices if is_on_host(problem.x.like) else problem.call.where.put(indices)


def _in_order(problem: Problem, keys: Keys) -> tuple[Problem, Array | None]:
    """With the order of its rows by group, or on the host with None if they are in that order."""
    where, sources = problem.call.where, [each for each in (problem.x, problem.y, problem.weights) if each]
    if where.name == "cpu" and all(is_on_host(each.like) and each.is_ready(where, problem.dtype) for each in sources):
        codes, counts = to_host(keys.codes), keys.counts
        if (codes[:-1] <= codes[1:]).all():
            return problem, None
        if sum(each.shape[1] for each in sources) <= _MOST_SORTED_COLUMNS and problem.keys is None:
            copies = run_in_threads(lambda each: Source(ordering.sorted_rows(codes, counts, each.read())), sources)
            return problem._replace(x=copies[0], y=copies[1], weights=problem.weights and copies[-1]), None
    return problem, order_of_rows(keys, partial(_beside_rows, problem))


def _streamed(problem: Problem, order: Array | None, sizes: HostArray, stops: HostArray) -> Iterable[Reader]:
    """For one group that is too long to load."""
    start, stop = int(stops[0] - sizes[0]), int(stops[0])
    rows = np.arange(start, stop) if order is None else to_host(order[start:stop])
    x, y = (each.some_rows(rows)[None, ...] for each in (problem.x, problem.y))
    weights, keys = (each and each.some_rows(rows)[None, ...] for each in (problem.weights, problem.keys))
    return problem._replace(x=x, y=y, weights=weights, keys=keys).table().stacks()


def _in_segments(problem: Problem, order: Array, sizes: HostArray) -> Iterable[Reader]:
    """Of consecutive groups, whose rows these are."""
    where = problem.call.where
    x, y = (Source(where.put(each.take(order, 0), problem.dtype)) for each in (problem.x, problem.y))
    weights = problem.weights and Source(where.put(problem.weights.take(order, 0), where.xp.float64))
    keys = problem.keys and Source(where.put(problem.keys.take(order, 0)))
    (whole,) = problem._replace(x=x, y=y, weights=weights, keys=keys).table().stacks()
    (block,), bounds = whole.blocks(), where.put(np.r_[0, np.cumsum(sizes)])
    return [Segmented(Ragged(block, bounds[:-1], bounds[1:], int(sizes.max())))]


def _plan_of_segments(problem: Problem, order: Array, sizes: HostArray, stops: HostArray) -> Plan:
    """As many groups at a time as a load holds. A long one shares its piece with few, since all get its parts."""
    where, p, k, pieces, done = problem.call.where, problem.x.shape[1], problem.k, [], 0
    by_target = problem.drop or bool(problem.weights and problem.weights.shape[1] > 1)
    most_rows = where.load_entries() // (p + k)
    most_parts = max(block_entries(where.xp.empty((0,))) // entries_per_segment(p, k, by_target), 1)
    while done < len(sizes):
        ahead, first = sizes[done : done + most_parts], int(stops[done] - sizes[done])
        parts = np.arange(1, len(ahead) + 1) * -(-np.maximum.accumulate(ahead) // MOST_PART_ROWS)
        count = int(np.count_nonzero((np.cumsum(ahead) <= most_rows) & (parts <= most_parts)))
        some = slice(done, done := done + max(count, 1))
        stacks = partial(_in_segments, problem, order[first : int(stops[done - 1])], sizes[some])
        if not count:
            stacks = partial(_streamed, problem, order, sizes[some], stops[some])
        pieces.append(Piece(some, slice(0, k), partial(fit_stacks, stacks), by_target=True))
    return Plan(len(sizes), pieces)


def _plan(problem: Problem, method: Method, keys: Keys) -> Plan:
    where, p, is_stored = problem.call.where, problem.x.shape[1], problem.x.is_stored or problem.y.is_stored
    sizes, stops = keys.counts[1:], np.cumsum(keys.counts)[1:]
    method.check_size(int(sizes.max()), p)
    problem, order = _in_order(problem, keys)
    if order is not None and takes_segments(problem, method):
        return _plan_of_segments(problem, order, sizes, stops)
    is_at_hand = where.name == "cpu" and not is_stored
    room = where.load_entries() // (_PIECES_PER_LOAD if is_at_hand else 1)
    batches, pieces, done = list(_batches(sizes, room // (p + problem.k))), [], 0
    for batch in batches:
        is_long = not is_at_hand and sizes[batch].max() * (p + problem.k) > where.load_entries(stored=True)
        stacks = partial(_streamed if is_long else _gathered, problem, order, sizes[batch], stops[batch])
        pieces.append(Piece(slice(done, done := done + len(batch)), slice(0, problem.k), partial(fit_stacks, stacks)))
    positions, in_turn = np.empty_like(sizes), np.arange(len(sizes))
    positions[np.concatenate(batches)] = in_turn
    # One large group would leave the other threads idle, where by itself it uses them all.
    in_threads = is_at_hand and sizes.max() * _LEAST_PIECES <= keys.rows
    return Plan(len(sizes), pieces, None if (positions == in_turn).all() else where.put(positions), in_threads)


def _sums_by_group(keys: Keys, values: HostArray) -> HostArray:
    sums = np.zeros((len(keys.counts), values.shape[1]))
    np.add.at(sums, to_host(keys.codes) + 1, values)
    return sums[1:]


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
    clusters: Foreign = None,
    keep_covariance: Keep = "auto",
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
    dim, weights, fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, clusters, keep_covariance
        As in `ols`. Each group counts its own clusters.
    rcond, solver, device, progress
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
    method = check_method(
        fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver, clusters, keep_covariance
    )
    values = {"X": X, "y": y, "weights": weights}
    entered = enter(
        device, values, keys={"groups": groups}, key_lists={"clusters": clusters}, dim=dim, flat_is_column=True
    )
    with entered as call, posed(call, missing, batched=False) as problem:
        check_keys(problem, keys := call.keys["groups"], "groups")
        labels, planner = (call.labels.saved() or NOTHING) | {"rows": [keys.axis]}, partial(_plan, keys=keys)
        return fit_plan(
            with_clusters(problem), method, planner, partial(_sums_by_group, keys), progress, labels, groups=keys.labels
        )
