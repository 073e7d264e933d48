"""Regression for an estimator, which keeps a summary of its rows so that more can follow."""

import numpy as np

from .._backend import map_fields, to_host
from .._backend.interrupts import interruptibly
from .._kernels.statistics import Fits
from .._labels import Names
from .._sources import Call, posed
from .._summaries import Kept, cheapest_summary, keep, precision_of_kept, reader_of
from .fitting import fit_stack
from .method import Method
from .solvers import triangular
from .statistics import report, warn_of


def fit_and_keep(call: Call, method: Method) -> tuple[Fits, Kept | None]:
    """What `ols` does, on the host; and the summary, unless that would be all of a sparse design, dense."""
    with posed(call, batched=False) as problem:
        (rows,) = (table := problem.table()).stacks()
        precision, kept = problem.precision, None
        fits, _, tally = solved = call.run(fit_stack, method.for_table(table, precision), rows)
        if not solved.all_ok:
            report(tally, fits.status, fits.coef[:, 0, :], fits.spread, problem, method, stacklevel=3)
        if not (problem.x.is_sparse and rows.n < rows.p):
            kept = keep(call.run(cheapest_summary, rows, method.options.centre, precision), rows.n, precision)
        return map_fields(to_host, fits), kept


def fit_kept(kept: Kept, method: Method, names: Names | None) -> Fits:
    rows, method = reader_of(kept), method.with_options(precision=precision_of_kept(kept))
    if not rows.triangle.weight[0]:
        raise ValueError("The weights so far are all zero; add rows of positive weight.")
    with np.errstate(all="ignore"):
        fits, _, tally = interruptibly(lambda: fit_stack(method, rows), rows.p**2)
        if fits.status[0]:
            system = triangular.summarise(rows, method.options)
            constant = ~system.in_units_of_noise()[0] & (system.triangle.mean[:, : rows.p] != 0)
            warn_of(tally, method, np.flatnonzero(to_host(constant)).tolist(), names, stacklevel=4)
    return fits
