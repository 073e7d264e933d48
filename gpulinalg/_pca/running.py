"""PCA for an estimator, which keeps a summary of its rows so that more can follow."""

import warnings

import numpy as np

from .._backend.array_types import Foreign
from .._backend.errors import ConvergenceWarning
from .._backend.namespaces import to_host
from .._backend.noise import precision_of
from .._backend.records import map_fields
from .._backend.validation import check_matrix, check_workspace
from .._kernels.gram.contract import Scatter
from .._sources.entrance import enter
from .._sources.reader import Reader
from .._summaries.running import Kept, RunningSummary, cheapest_triangle, resolved_triangle
from .._summaries.scaled import ScaledTriangle
from .._summaries.triangle import Triangle
from .covariance import ScaledScatter
from .pca import decompose, request_for, table_of
from .request import Components, Request, component_rule
from .result import Axes
from .route import LADDERS, TALL, SolverName, ladder_for


def _triangle_behind(rows: Reader) -> Triangle:
    """From the summary that the tall ladder ended on, with no further pass."""
    if rows.recall(ScaledTriangle) is None:
        if scaled := rows.recall(ScaledScatter):
            triangle, unit = resolved_triangle(scaled.scatter), to_host(scaled.scales.x)
            return triangle._replace(shift=triangle.shift * unit, offset=triangle.offset * unit, r=triangle.r * unit)
        if scatter := rows.recall(Scatter):
            return resolved_triangle(scatter)
    return cheapest_triangle(rows, centre=True)


def fit_and_keep(
    values: dict[str, Foreign],
    n_components: Components,
    standardize: bool,
    solver: SolverName,
    rng: Foreign,
    device: str | None,
) -> tuple[Axes, int, Kept | None]:
    """What `pca` does, on the host; the number of rows; and a summary, if the route leaves one that is accurate."""
    with enter(device, values) as call, table_of(call, None) as table:
        ladder, (rows,), weighted = ladder_for(solver, table.x, n_components), table.stacks(), "weights" in call.inputs
        request = request_for(table, ladder, n_components, standardize, rng)
        if solver == "svd":  # its triangle is wanted for keeping, and by Cholesky that may cost a tenth
            summary = RunningSummary.of(rows, cheapest_triangle(rows, centre=True))
            return decompose(ladder, request, weighted, summary.reader()).axes, table.n, summary.added_to(None)
        axes, _, shortfall = decompose(ladder, request, weighted, rows)
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
        kept = RunningSummary.of(rows, _triangle_behind(rows)).added_to(None) if ladder is TALL else None
        return map_fields(to_host, axes), table.n, kept


def add_rows(kept: Kept | None, values: dict[str, Foreign], device: str | None) -> Kept:
    with enter(device, values) as call, table_of(call, None) as table:
        check_matrix(table.x, "X", batched=False)
        check_workspace(min(table.n, table.p), "A running summary", "use fit, with svd_solver='randomized'")
        (rows,) = table.stacks()
        return RunningSummary.of(rows, cheapest_triangle(rows, centre=True)).added_to(kept)


def axes_of_kept(kept: Kept, n_components: Components, standardize: bool) -> Axes:
    summary = RunningSummary.load(kept)
    rows = summary.reader()
    precision = precision_of(rows.like)
    request = Request(
        *component_rule(n_components, min(summary.rows, rows.p), rows.p, precision), standardize, precision
    )
    with np.errstate(all="ignore"):
        return decompose(LADDERS["svd"], request, bool(summary.triangle.weight[0] != summary.rows), rows).axes
