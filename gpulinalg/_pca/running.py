"""PCA for an estimator, which keeps a summary of its rows so that more can follow."""

import warnings
from collections.abc import Callable

import numpy as np

from .._backend import Foreign, map_fields, to_host
from .._backend.errors import ConvergenceWarning
from .._backend.interrupts import interruptibly
from .._backend.noise import precision_of
from .._sources import Call, Reader, posed
from .._summaries import (
    Kept,
    Triangle,
    cheapest_triangle,
    keep,
    reader_of,
    resolved_triangle,
    scatter_of,
    triangle_of_scatter,
)
from . import covariance
from .request import Components, Method, Request, request_for
from .result import Axes
from .route import LADDERS, TALL, decompose, ladder_for


def _triangle_behind(rows: Reader, request: Request, method: Method) -> Triangle:
    """From the summary that this method of the tall ladder made, if that will do."""
    if method is covariance.ONE_PASS:
        return resolved_triangle(rows.once(scatter_of, True, False))
    if method is covariance.SCALED_IF_LONG:
        scatter, scales = rows.once(covariance.scaled_scatter_of, request.standardize)
        if triangle := triangle_of_scatter(scatter, request.precision.summary_error):
            return map_fields(to_host, triangle.converted(scales))
    return cheapest_triangle(rows, centre=True)


def fit_and_keep(
    call: Call, count: Components, standardize: bool, solver: str, draw_seed: Callable[[], Foreign]
) -> tuple[Axes, Kept | None]:
    """What `pca` does, on the host; and a summary, if the route leaves one that is accurate."""
    with posed(call, batched=False) as problem:
        ladder, weighted = ladder_for(solver, problem.x, count), problem.weights is not None
        (rows,) = problem.table().stacks()
        request = request_for(count, rows.n, rows.p, standardize, precision_of(rows.like))
        if solver == "svd":  # its triangle is wanted for keeping, and by Cholesky that may cost a tenth
            kept = keep(rows, call.run(cheapest_triangle, rows, True))
            return call.run(decompose, ladder, request, weighted, reader_of(kept)).axes, kept
        request = request if ladder is TALL else ladder.seeded(request, draw_seed())
        axes, method, shortfall = call.run(decompose, ladder, request, weighted, rows)
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
        triangle = call.run(_triangle_behind, rows, request, method) if ladder is TALL else None
        return map_fields(to_host, axes), triangle and keep(rows, triangle)


def axes_of_kept(kept: Kept, count: Components, standardize: bool) -> Axes:
    rows = reader_of(kept)
    request = request_for(count, kept["rows"], rows.p, standardize, precision_of(rows.like))
    with np.errstate(all="ignore"):
        weighted = bool(rows.triangle.weight[0] != kept["rows"])
        return interruptibly(lambda: decompose(LADDERS["svd"], request, weighted, rows).axes, rows.p**2)
