"""Regression for an estimator, which keeps a summary of its rows so that more can follow."""

import numpy as np

from .._backend import map_fields, to_host
from .._backend.interrupts import interruptibly
from .._backend.noise import precision_of
from .._sources import Call, posed
from .._summaries import Kept, cheapest_triangle, keep, reader_of
from .fitting import Fits, fit_stack
from .method import Method
from .solvers import LADDERS
from .statistics import report


def fit_and_keep(call: Call, method: Method) -> tuple[Fits, Kept | None]:
    """What `ols` does, on the host; and the summary, unless that would be all of a sparse design, dense."""
    with posed(call, batched=False) as problem:
        (rows,) = (table := problem.table()).stacks()
        (fits, _, all_ok), kept = call.run(fit_stack, method.for_table(table), rows), None
        if not all_ok:
            report(fits.status, problem, stacklevel=3)
        if not (problem.x.is_sparse and rows.n < rows.p):
            kept = keep(rows, call.run(cheapest_triangle, rows, method.options.centre))
        return map_fields(to_host, fits), kept


def fit_kept(kept: Kept, method: Method) -> Fits:
    rows = reader_of(kept)
    if not rows.triangle.weight[0]:
        raise ValueError("The weights so far are all zero; add rows of positive weight.")
    with np.errstate(all="ignore"):
        method = method.with_options(precision=precision_of(rows.like))
        fits = interruptibly(lambda: fit_stack(method, rows, LADDERS["auto"].solvers).fits, rows.p**2)
    report(fits.status, None, stacklevel=4)
    return fits
