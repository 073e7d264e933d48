"""Regression for an estimator, which keeps a summary of its rows so that more can follow."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._backend.array_types import Foreign
from .._backend.namespaces import to_host
from .._backend.records import map_fields
from .._backend.validation import check_workspace
from .._sources.entrance import enter
from .._sources.table import Table
from .._summaries.running import Kept, RunningSummary, cheapest_triangle
from .fitting import Fits, Method, fit_stack, method_for
from .problem import Problem
from .solvers import LADDERS
from .statistics import warn_of_hard_problems


@contextmanager
def _entered(values: dict[str, Foreign], method: Method, device: str | None) -> Iterator[tuple[Problem, Table]]:
    with enter(device, values) as call:
        problem = Problem.checked(call, method, batched=False)
        with problem.locating_bad_values():
            yield problem, problem.table(*problem.sources)


def fit_and_keep(values: dict[str, Foreign], method: Method, device: str | None) -> tuple[Fits, Kept | None]:
    """What `ols` does, on the host; and the summary, unless that would be all of a sparse design, dense."""
    with _entered(values, method, device) as (problem, table):
        method, (rows,) = method_for(table, method), table.stacks()
        solved, kept = fit_stack(method, rows), None
        if not solved.all_ok:
            problem.report(solved.fits.status, stacklevel=3)
        if not (problem.x.is_sparse and rows.n < rows.p):
            kept = RunningSummary.of(rows, cheapest_triangle(rows, method.options.centre)).added_to(None)
        return map_fields(to_host, solved.fits), kept


def add_rows(kept: Kept | None, values: dict[str, Foreign], method: Method, device: str | None) -> Kept:
    with _entered(values, method, device) as (problem, table):
        check_workspace(min(table.n, table.p), "A running summary", "reduce the columns first, for example with pca")
        if kept is not None and problem.k != kept["rhs"].shape[2]:
            raise ValueError(f"y has {problem.k} targets, but earlier rows had {kept['rhs'].shape[2]}.")
        (rows,) = table.stacks()
        return RunningSummary.of(rows, cheapest_triangle(rows, method.options.centre)).added_to(kept)


def fit_kept(kept: Kept, method: Method) -> Fits:
    summary = RunningSummary.load(kept)
    if not summary.triangle.weight[0]:
        raise ValueError("The weights so far are all zero; add rows of positive weight.")
    with np.errstate(all="ignore"):
        rows = summary.reader()
        fits = fit_stack(method.for_data(rows.like), rows, LADDERS["auto"].solvers).fits
    warn_of_hard_problems(fits.status, stacklevel=4)
    return fits
