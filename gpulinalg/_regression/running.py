"""Regression on rows that arrive in chunks."""

from typing import Any

import numpy as np

from .._backend.placement import place
from .._backend.validation import check_matrix, check_workspace
from .._kernels.normal_equations.contract import Options
from .._sources.running import RunningSummary, with_rows
from .driver import warn_of_hard_problems
from .orthogonal import Solved, solve_factor
from .problem import Problem


def add_rows(
    stored: dict[str, Any] | None, X: Any, y: Any, weights: Any, options: Options, device: str | None
) -> dict[str, Any]:
    """The stored summary with these rows added. The one passed in is never changed."""
    with place(device, X=X, y=y, weights=weights) as (where, (x, y, weights)):
        check_matrix(x, "X", batched=False)
        check_workspace(min(x.shape), "A running summary", "reduce the columns first, for example with pca")
        problem = Problem.checked(where, x, y, weights, options)
        if stored is not None and problem.y.shape[1] != stored["rhs"].shape[2]:
            raise ValueError(f"y has {problem.y.shape[1]} targets, but earlier rows had {stored['rhs'].shape[2]}.")
        with problem.locating_bad_values():
            return with_rows(stored, problem.table(), options.centre)


def solve_rows(stored: dict[str, Any], options: Options) -> Solved:
    summary = RunningSummary.load(stored)
    if not summary.triangle.weight[0]:
        raise ValueError("The weights so far are all zero; add rows of positive weight.")
    with np.errstate(all="ignore"):
        solved = solve_factor(*summary.triangle.scaled(options.alpha), options, "auto", summary.like)
    warn_of_hard_problems(solved.fit.status, stacklevel=4)
    return solved
