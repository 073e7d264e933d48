"""The call."""

import warnings
from collections.abc import Hashable, Iterator

import numpy as np

from .._backend import Array, Foreign, HostArray, all_from_host, cast, take
from .._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT, GridWarning, RankWarning, UndefinedWarning
from .._backend.validation import Missing, check_flag, check_missing, check_workspace
from .._regression.penalties import checked_alphas
from .._regression.target_sets import gaps_in, target_sets
from .._sources import Problem, Source, enter, posed
from .fitted import Data
from .folds import rows_of_folds
from .result import RidgeCVResult
from .splits import Split, splits_of
from .validation import Validated, validated

WHY_NO_SCORE = (
    "the rows or weights differ too much in size for so small a penalty, or the target's squares are out of range"
)
DEFICIENT = "a penalty of 0, or one lost in rounding, with dependent columns, and got one of many solutions"


def grid_of(alphas: Foreign) -> HostArray:
    if (grid := np.atleast_1d(checked_alphas(alphas))).ndim > 1:
        raise ValueError(f"alphas has shape {grid.shape}; pass a list of penalties, which serves every target.")
    if not grid.size:
        raise ValueError("alphas is empty; pass at least one penalty.")
    return grid


def sets_of(problem: Problem, centre: bool) -> Iterator[tuple[HostArray, Data]]:
    """The targets that have rows and weights in common, with their data."""
    where, y = problem.call.where, Source(problem.y.read()) if problem.y.is_stored else problem.y
    check_workspace(min(problem.x.shape), "This problem", "reduce its columns first, for example with pca")
    problem.check_some_weight()
    x = problem.x.in_memory(where, where.xp.float64)
    for targets, weights in target_sets(y, problem.weights, gaps_in(Source(x), by_row=True) if problem.drop else None):
        yield targets, Data(where, x, y, weights, centre, problem.precision).only(targets)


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


def _has_rows(data: Data, splits: list[Split] | None) -> bool:
    """Enough to hold some out."""
    if splits is None:
        return bool(np.count_nonzero(data.weights_of(None)) > data.centre)
    return any(rows_of_folds(data, splits))


def _fit(
    problem: Problem, centre: bool, alphas: HostArray, splits: list[Split] | None, per_target: bool
) -> tuple[Array, Array, HostArray, HostArray, HostArray]:
    """The coefficients and intercepts; and on the host each target's scores, penalty and status."""
    where, xp, k = problem.call.where, problem.call.where.xp, problem.k
    scores, status = np.full((k, len(alphas)), np.nan), np.full(k, NO_DATA, np.int8)
    fits: list[tuple[HostArray, Validated]] = []
    for targets, data in sets_of(problem, centre):
        if _has_rows(data, splits):
            fits.append((targets, found := validated(data, splits, alphas)))
            scores[targets], status[targets] = found.scores, FAILED
    is_scored = np.isfinite(scores).any(axis=1)
    judged = np.broadcast_to(scores if per_target else scores[is_scored].sum(axis=0), scores.shape)
    best, is_scored = best_of(judged), is_scored & np.isfinite(judged).any(axis=1)
    parts, places, count = [], np.full(k, -1), 0
    for targets, found in fits:
        coef, intercept, outcome = found.solved(best[targets])
        status[targets] = np.where(is_scored[targets], outcome, FAILED)
        places[targets] = np.arange(count, count := count + len(targets))
        parts.append((coef, intercept))
    is_solved = (status == OK) | (status == RANK_DEFICIENT)
    chosen = np.where(is_solved, alphas[best], np.nan)
    if len(parts) == 1 and is_solved.all():
        return *parts[0], scores, chosen, status
    parts.append((where.put(np.full((1, problem.x.shape[1]), np.nan)), where.put(np.full(1, np.nan))))
    order = where.put(np.where(is_solved, places, count))  # the others take that last row
    coef, intercept = (take(xp.concat(each), order) for each in zip(*parts, strict=True))
    return coef, intercept, scores, chosen, status


def warn_of_unscored(alphas: HostArray, scores: HostArray, stacklevel: int) -> None:
    """`scores` are (any, alphas)."""
    if len(unscored := alphas[np.isnan(scores).any(axis=0)]):
        listed = ", ".join(f"{alpha:g}" for alpha in unscored)
        message = f"The scores for alpha = {listed} are NaN, and the choice is among the others: {WHY_NO_SCORE}."
        warnings.warn(f"{message} Leave those penalties out.", UndefinedWarning, stacklevel=stacklevel + 1)


def _warn_of_statuses(status: HostArray, stacklevel: int) -> None:
    causes = {
        RANK_DEFICIENT: f"chose {DEFICIENT}",
        FAILED: f"have no finite score and are NaN: {WHY_NO_SCORE}; rescale them or leave out the extreme rows",
    }
    counts = np.bincount(status, minlength=FAILED + 1)
    if notes := [f"{counts[kind]} of {len(status)} targets {cause}" for kind, cause in causes.items() if counts[kind]]:
        warnings.warn(f"{', and '.join(notes)}.", RankWarning, stacklevel=stacklevel + 1)
    if counts[NO_DATA] == len(status):
        message = "No target has enough rows to hold some out, so all results are NaN; check the gaps, weights and cv."
        warnings.warn(message, UndefinedWarning, stacklevel=stacklevel + 1)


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
    RankWarning
        Once, with the count, if any target has no score, or chooses a penalty of 0 and is rank-deficient.
    UndefinedWarning
        If some penalties have no score, or no target has data.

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
    entered = enter(
        device, {"X": X, "y": Y, "weights": weights}, dim=dim, flat_is_column=True, pools_targets=not per_target
    )
    with entered as call, posed(call, check_missing(missing), batched=False) as problem:
        single = problem.single_target
        splits = splits_of(cv, problem.x.shape[0], lambda: problem.y.on_host()[:, 0] if single else None)
        coef, intercept, scores, chosen, status = call.run(_fit, problem, centre, grid, splits, per_target)
        _warn_of_statuses(status, stacklevel=2)
        warn_of_unscored(grid, scores[~np.isnan(chosen)], stacklevel=2)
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
