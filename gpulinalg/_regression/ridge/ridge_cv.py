"""The call."""

import warnings
from collections.abc import Hashable, Iterator

import numpy as np

from ..._backend import Array, Foreign, HostArray, all_from_host, cast, take, to_host
from ..._backend.errors import FAILED, NO_DATA, OK, GridWarning, RankWarning, UnusableValueError
from ..._backend.validation import Missing, check_flag, check_missing, check_workspace
from ..._sources import Problem, Source, enter, posed
from ..target_sets import gaps_in, on_host, target_sets
from .result import RidgeCVResult
from .validation import Data, Split, Validated, checked_alphas, splits_of, validated


def grid_of(alphas: Foreign) -> HostArray:
    if (grid := np.atleast_1d(checked_alphas(alphas))).ndim > 1:
        raise ValueError(f"alphas has shape {grid.shape}; pass a list of penalties, which serves every target.")
    return grid


def sets_of(problem: Problem, centre: bool) -> Iterator[tuple[HostArray, Data]]:
    """The targets that have rows and weights in common, with their data."""
    where, y = problem.call.where, Source(problem.y.read()) if problem.y.is_stored else problem.y
    check_workspace(min(problem.x.shape), "This problem", "reduce its columns first, for example with pca")
    if problem.weights and not on_host(problem.weights).any():
        raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")
    x = problem.x.in_memory(where, where.xp.float64)
    for targets, weights in target_sets(y, problem.weights, gaps_in(Source(x), by_row=True) if problem.drop else None):
        own = y if len(targets) == problem.k else Source(y.take(targets, 1))
        yield targets, Data(where, x, own, weights, centre, problem.precision)


def best_of(scores: HostArray) -> HostArray:
    """Along the last axis. NaN never wins."""
    return np.asarray(np.where(np.isnan(scores), np.inf, scores).argmin(axis=-1))


def warn_of_ends(alphas: HostArray, chosen: HostArray, stacklevel: int) -> None:
    """Of two penalties, each is an end. No penalty lies below zero."""
    least, most = (
        np.count_nonzero(chosen == alphas.min()) * bool(alphas.min()),
        np.count_nonzero(chosen == alphas.max()),
    )
    if len(np.unique(alphas)) > 2 and 2 * (least + most) > chosen.size:
        whose = f"{least + most} of {chosen.size} targets chose" if chosen.size > 1 else "The best penalty is"
        remedy = f"below {alphas.min():g}" if least > most else f"above {alphas.max():g}"
        warnings.warn(
            f"{whose} an end of alphas; a better one may lie {remedy}, so extend them.",
            GridWarning,
            stacklevel=stacklevel + 1,
        )


def _fit(
    problem: Problem, centre: bool, alphas: HostArray, splits: list[Split] | None, per_target: bool
) -> tuple[Array, Array, HostArray, HostArray, HostArray]:
    """The coefficients and intercepts; and on the host each target's scores, penalty and status."""
    where, xp, k = problem.call.where, problem.call.where.xp, problem.k
    scores, status, fits = (
        np.full((k, len(alphas)), np.nan),
        np.full(k, NO_DATA, np.int8),
        list[tuple[HostArray, Validated]](),
    )
    for targets, data in sets_of(problem, centre):
        if np.count_nonzero(data.weights_of(None)) > centre:
            fits.append((targets, found := validated(data, splits, alphas)))
            joint = to_host(xp.concat([found.scores, found.mean[:, None]], axis=1))
            if not np.isfinite(joint[:, -1]).all():
                raise UnusableValueError
            scores[targets] = joint[:, :-1]
            status[targets] = np.where(np.isfinite(joint[:, :-1]).any(axis=1), OK, FAILED)
    chosen = alphas[best_of(scores if per_target else scores[status == OK].sum(axis=0))]
    chosen = np.where(status == OK, chosen, np.nan)
    parts = [found.solved(where.put(chosen[targets])) for targets, found in fits]
    if len(parts) == 1 and len(fits[0][0]) == k:
        return *parts[0], scores, chosen, status
    places = np.full(k, sum(len(targets) for targets, _ in fits))  # those without data take a last row, of NaN
    order = np.concatenate([np.empty(0, int), *(targets for targets, _ in fits)])
    places[order] = np.arange(len(order))
    parts.append((where.put(np.full((1, problem.x.shape[1]), np.nan)), where.put(np.full(1, np.nan))))
    coef, intercept = (take(xp.concat(each), where.put(places)) for each in zip(*parts, strict=True))
    return coef, intercept, scores, chosen, status


def ridge_cv(
    X: Foreign,
    Y: Foreign,
    alphas: Foreign,
    *,
    cv: Foreign = None,
    per_target: bool = True,
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    device: str | None = None,
) -> RidgeCVResult:
    """Fit ridge regressions, with the penalty that predicts best on rows that are held out.

    Parameters
    ----------
    X : array, (n, p), or (n,) for one regressor
        Tall or wide.
    Y : array, (n,) or (n, k)
    alphas : array, (len(alphas),)
        The penalties to try, each as in `ols`.
    cv : int, splitter or pairs of index arrays, optional
        So many contiguous folds, or those of a scikit-learn splitter. By default each row is left out in turn, exactly.
    per_target : bool
        False takes one penalty for all targets, by the sum of their scores.
    dim, weights, fit_intercept, missing, device
        As in `ols`.

    Returns
    -------
    RidgeCVResult
        Fitted to all rows, in the array type of `X`.

    Warns
    -----
    GridWarning
        If most targets choose the least or the greatest penalty.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 50))
    >>> Y = X @ (rng.normal(size=(50, 2)) * [1, 0.1]) + rng.normal(size=(100, 2))
    >>> gl.ridge_cv(X, Y, [0.01, 1, 100, 10_000]).alpha
    array([  1., 100.])
    """
    grid, centre = grid_of(alphas), check_flag(fit_intercept, "fit_intercept")
    check_flag(per_target, "per_target")
    entered = enter(device, {"X": X, "y": Y, "weights": weights}, dim=dim, flat_is_column=True)
    with entered as call, posed(call, check_missing(missing), batched=False) as problem:
        single = problem.single_target
        splits = splits_of(cv, problem.x.shape[0], lambda: on_host(problem.y)[:, 0] if single else None)
        coef, intercept, scores, chosen, status = call.run(_fit, problem, centre, grid, splits, per_target)
        if failed := np.count_nonzero(status == FAILED):
            message = f"{failed} of {problem.k} targets have no finite score and are NaN"
            warnings.warn(
                f"{message}; they need more rows, a penalty above 0, or smaller units.", RankWarning, stacklevel=2
            )
        is_telling = (status == OK) & (np.nanmax(scores, axis=1, initial=0) > 0)  # a constant target scores 0 with any
        warn_of_ends(grid, chosen[is_telling][: None if per_target else 1], stacklevel=2)

        on_host_only = (
            chosen if per_target else np.fmax.reduce(chosen, keepdims=True),
            scores[0] if single else scores.T,
        )
        alpha, *tried = (cast(each, problem.dtype) for each in all_from_host(coef, *on_host_only, grid))
        by_target = cast(coef, problem.dtype), cast(intercept, problem.dtype), call.where.put(status)
        *model, outcome = (each[0, ...] if single else each for each in by_target)
        arrays = *model, alpha if per_target and not single else alpha[0, ...], *tried, outcome
        values: tuple[Foreign, ...] = (
            *map(call.first.give, arrays),
            call.columns,
            centre,
            call.where.name,
            call.labels.saved(),
        )
        return RidgeCVResult(*values)
