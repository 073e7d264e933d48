"""PCA for an estimator, which keeps a summary of its rows so that more can follow."""

import warnings

import numpy as np

from .._backend import Foreign, map_fields, to_host
from .._backend.errors import ConvergenceWarning
from .._backend.noise import precision_of
from .._kernels import Scatter
from .._sources import Call, Reader, posed
from .._summaries import Kept, ScaledTriangle, Triangle, cheapest_triangle, keep, reader_of, resolved_triangle
from .covariance import ScaledScatter
from .request import Components, request_for
from .result import Axes
from .route import LADDERS, TALL, decompose, ladder_for


def _triangle_behind(rows: Reader) -> Triangle:
    """From the summary that the tall ladder ended on, with no further pass."""
    if rows.recall(ScaledTriangle) is None:
        if scaled := rows.recall(ScaledScatter):
            return resolved_triangle(scaled.scatter).converted(map_fields(to_host, scaled.scales))
        if scatter := rows.recall(Scatter):
            return resolved_triangle(scatter)
    return cheapest_triangle(rows, centre=True)


def fit_and_keep(
    call: Call, count: Components, standardize: bool, solver: str, rng: Foreign
) -> tuple[Axes, Kept | None]:
    """What `pca` does, on the host; and a summary, if the route leaves one that is accurate."""
    with posed(call, batched=False) as problem:
        ladder, weighted = ladder_for(solver, problem.x, count), problem.weights is not None
        (rows,) = problem.table().stacks()
        request = request_for(count, rows.n, rows.p, standardize, precision_of(rows.like))._replace(rng=rng)
        if solver == "svd":  # its triangle is wanted for keeping, and by Cholesky that may cost a tenth
            kept = keep(rows, cheapest_triangle(rows, centre=True))
            return decompose(ladder, request, weighted, reader_of(kept)).axes, kept
        axes, _, shortfall = decompose(ladder, request, weighted, rows)
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
        return map_fields(to_host, axes), keep(rows, _triangle_behind(rows)) if ladder is TALL else None


def axes_of_kept(kept: Kept, count: Components, standardize: bool) -> Axes:
    rows = reader_of(kept)
    request = request_for(count, kept["rows"], rows.p, standardize, precision_of(rows.like))
    with np.errstate(all="ignore"):
        return decompose(LADDERS["svd"], request, bool(rows.triangle.weight[0] != kept["rows"]), rows).axes
