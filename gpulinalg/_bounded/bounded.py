"""The call."""

import math
import warnings
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from .._backend import Array, Foreign, block_entries, cast, from_host, namespace
from .._backend.errors import FAILED, RANK_DEFICIENT, RankWarning
from .._backend.linalg import diagonal
from .._backend.noise import DEPENDENT, FACTOR_NOISE, Precision
from .._backend.threads import run_beside
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import check_workspace
from .._kernels import active_set
from .._kernels.statistics import tally
from .._regression.lstsq import LstsqResult, result_of
from .._regression.shared import runs_of_targets
from .._regression.solvers import most_careful
from .._sources import Problem, Reader, enter, posed
from .limits import Limits, limits_of
from .reduction import Reduced, reduced

_STACK_SIZE = 4  # temporaries of a stack's triangles
_SMALL_PIVOT = 1e-5  # as a share of its column, from which on a large residual can cost QR six digits or more
_LARGEST_SHIFT = 1e-3  # of a solution, by changes that are some tens of times QR's rounding


class Found(NamedTuple):
    solution: Array  # (members, k, p)
    residual_norm: Array  # (members, k), NaN for a failure
    rank: Array


def within(small: Reduced, limits: Limits, precision: Precision) -> Found:
    x, misfit = active_set.solve(active_set.Bounded(small.r, small.rhs, *limits, max(precision.noise, FACTOR_NOISE)))
    return Found(x, namespace(x).hypot(misfit, small.leftover), small.rank)


def _checked(found: Found, small: Reduced, limits: Limits, precision: Precision) -> Found:
    """Solutions tie if the triangle's rounding can move them, which is what a lack of rank means."""
    xp, (_, q, p) = namespace(small.r), small.r.shape
    size = xp.max(xp.abs(small.r), axis=1, keepdims=True)
    if q < p or not xp.any(
        (found.rank == p) & xp.any(xp.abs(diagonal(small.r)) < _SMALL_PIVOT * size[:, 0, :], axis=1)
    ):
        return found
    change = size * from_host(DEPENDENT * np.triu(np.cos(np.arange(p * p) ** 2).reshape(p, p)), size)
    one, other = (within(small._replace(r=r), limits, precision).solution for r in (small.r + change, small.r - change))
    shift, extent = (xp.max(xp.abs(each) * size, axis=2) for each in (one - other, found.solution))
    has_ties = xp.any(shift > _LARGEST_SHIFT * extent, axis=1)
    return found._replace(rank=found.rank - cast(has_ties & (found.rank == p), found.rank.dtype))


def _fit_run(precision: Precision, limits: Limits, run: tuple[slice, Reader]) -> tuple[Found, str]:
    targets, rows = run
    own = limits._replace(total=None if limits.total is None else limits.total[:, targets])
    small, solver = reduced(rows, precision, own.total)
    found = within(small, own, precision)
    return _checked(found, small, own, precision) if solver == "qr" else found, solver


def _fit_all(problem: Problem, limits: Limits) -> tuple[Found, str]:
    table, done, solvers = problem.table(), 0, ["cholesky"]
    xp, like, p, k, members = table.where.xp, table.like, table.p, table.k, math.prod(table.batch)
    if k < problem.k:  # each target has its own weights, and is a member
        total = None if limits.total is None else xp.reshape(limits.total, (members, 1))
        limits = Limits(xp.repeat(limits.lower, problem.k, axis=0), xp.repeat(limits.upper, problem.k, axis=0), total)
    layout = ((k, p), like.dtype), ((k,), like.dtype), ((), xp.int32)
    whole = Found._make(xp.empty((members, *shape), dtype=dtype, device=like.device) for shape, dtype in layout)
    for rows in table.stacks(max(_STACK_SIZE * block_entries(like) // (4 * p * (p + k)), 1)) if members else ():
        span, runs = slice(done, done := done + rows.members), runs_of_targets(rows)
        own = Limits._make(None if each is None else each[span, :] for each in limits)
        parts, names = zip(*run_beside(like, partial(_fit_run, problem.precision, own), runs), strict=True)
        for (targets, _), found in zip(runs, parts, strict=True):
            whole.solution[span, targets, :] = cast(found.solution, like.dtype)
            whole.residual_norm[span, targets] = cast(found.residual_norm, like.dtype)
        whole.rank[span] = reduce(xp.minimum, (found.rank for found in parts))
        solvers += names
    if k < problem.k:
        solution, norms, ranks = (
            xp.reshape(each, (members // problem.k, problem.k, *each.shape[2:])) for each in whole
        )
        whole = Found(solution, norms, xp.min(ranks, axis=1))
    return whole, most_careful(solvers)


def status_of(found: Found, stacklevel: int) -> Array:
    """With the one warning."""
    xp, (members, _, p) = namespace(found.rank), found.solution.shape
    status = xp.where(
        xp.any(xp.isnan(found.residual_norm), axis=1), FAILED, cast(found.rank < p, xp.int8) * RANK_DEFICIENT
    )
    counts = tally(status)
    causes = {
        RANK_DEFICIENT: "are rank-deficient, so other solutions may fit as well",
        FAILED: "did not converge and have NaN",
    }
    if notes := [f"{counts[kind]} of {members} problems {cause}" for kind, cause in causes.items() if counts[kind]]:
        warnings.warn(f"{', and '.join(notes)}.", RankWarning, stacklevel=stacklevel + 1)
    return status


def bounded_lstsq(
    a: Foreign,
    b: Foreign,
    lower: Foreign = 0,
    upper: Foreign = math.inf,
    *,
    total: Foreign = None,
    weights: Foreign = None,
    device: str | None = None,
) -> LstsqResult:
    """Minimise ``norm(a @ x - b)`` with ``lower <= x <= upper``, for one problem or a batch.

    Parameters
    ----------
    a : array, (..., n, p), or (n,) for one column
    b : array, (..., n) or (..., n, k)
        As in `lstsq`, but real.
    lower, upper : float or array, (..., p)
        By default x is not negative. Infinity or None is no bound, and equal bounds fix a variable.
    total : float or array, (...) or (..., k), optional
        The sum of each solution.
    weights : array, (n,), (..., n) or the shape of `b`, optional
        Inverse variances, which multiply the squared residuals. A zero leaves the row out.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        As in `lstsq`.

    Returns
    -------
    LstsqResult
        In the array type of `a`. A variable at its bound equals it. A rank-deficient or wide problem gets one of its
        best solutions, which need not be the shortest.

    Warns
    -----
    RankWarning
        Once, with the count, if any problem is rank-deficient or failed.

    Examples
    --------
    >>> gl.bounded_lstsq(np.eye(3), [0.9, -0.2, 0.5]).solution.round(9)
    array([0.9, 0. , 0.5])
    >>> gl.bounded_lstsq(np.eye(3), [0.9, -0.2, 0.5], total=1).solution.round(9)
    array([0.7, 0. , 0.3])
    """
    if is_transformed(a, b, lower, upper, total, weights):
        return transformed(bounded_lstsq, locals())
    with enter(device, {"a": a, "b": b, "weights": weights}, flat_is_column=True) as call, posed(call) as problem:
        check_workspace(min(problem.x.shape[-2:]), "This problem", "reduce its columns first, for example with pca")
        found, solver = call.run(_fit_all, problem, limits_of(problem, lower, upper, total))
        if weights is not None and 0 not in problem.batch and not call.where.xp.any(found.rank > 0):
            problem.check_some_weight()
        status = status_of(found, stacklevel=2)
        return result_of(problem, (found.solution.mT, found.residual_norm**2, found.rank, status), solver)
