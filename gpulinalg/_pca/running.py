"""PCA for an estimator, which keeps a summary of its rows so that more can follow."""

import warnings

import numpy as np

from .._backend.array_types import Foreign
from .._backend.errors import ConvergenceWarning
from .._backend.namespaces import to_host
from .._backend.noise import precision_of
from .._backend.records import map_fields
from .._kernels.gram.contract import Scatter
from .._sources.entrance import Call
from .._sources.problem import posed
from .._sources.reader import Reader
from .._summaries.running import Kept, cheapest_triangle, keep, reader_of, resolved_triangle
from .._summaries.triangle import ScaledTriangle, Triangle
from .covariance import ScaledScatter
from .pca import decompose, request_for
from .request import Components, Request, component_rule
from .result import Axes
from .route import LADDERS, TALL, SolverName, ladder_for


def _triangle_behind(rows: Reader) -> Triangle:
    """From the summary that the tall ladder ended on, with no further pass."""
    if rows.recall(ScaledTriangle) is None:
        if scaled := rows.recall(ScaledScatter):
            return resolved_triangle(scaled.scatter).converted(map_fields(to_host, scaled.scales))
        if scatter := rows.recall(Scatter):
            return resolved_triangle(scatter)
    return cheapest_triangle(rows, centre=True)


def fit_and_keep(
    call: Call, count: Components, standardize: bool, solver: SolverName, rng: Foreign
) -> tuple[Axes, Kept | None]:
    """What `pca` does, on the host; and a summary, if the route leaves one that is accurate."""
    with posed(call, batched=False) as problem:
        ladder, table, weighted = ladder_for(solver, problem.x, count), problem.table(), problem.weights is not None
        (rows,), request = table.stacks(), request_for(table, ladder, count, standardize, rng)
        if solver == "svd":  # its triangle is wanted for keeping, and by Cholesky that may cost a tenth
            kept = keep(rows, cheapest_triangle(rows, centre=True))
            return decompose(ladder, request, weighted, reader_of(kept)).axes, kept
        axes, _, shortfall = decompose(ladder, request, weighted, rows)
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
        return map_fields(to_host, axes), keep(rows, _triangle_behind(rows)) if ladder is TALL else None


def axes_of_kept(kept: Kept, count: Components, standardize: bool) -> Axes:
    precision = precision_of((rows := reader_of(kept)).like)
    request = Request(*component_rule(count, min(kept["rows"], rows.p), rows.p, precision), standardize, precision)
    with np.errstate(all="ignore"):
        return decompose(LADDERS["svd"], request, bool(rows.triangle.weight[0] != kept["rows"]), rows).axes
