"""PCA for an estimator, which keeps a summary of its rows so that more can follow."""

from collections.abc import Callable

import numpy as np

from .._backend import Foreign, map_fields, to_host
from .._backend.interrupts import interruptibly
from .._sources import Call, Reader, posed
from .._summaries import (
    Kept,
    ScaledTriangle,
    cheapest_summary,
    is_clear_of_noise,
    keep,
    keep_scatter,
    precision_of_kept,
    reader_of,
    scatter_of,
    triangle_of_scatter,
)
from . import covariance
from .request import Components, Method, Request, request_for
from .result import Axes
from .route import LADDERS, TALL, decompose, iterating_first, ladder_for

_LOST_SHARE = 1e-2  # a variance with a larger relative error than this is refused, and not only warned of


def _kept_from(rows: Reader, request: Request, method: Method) -> Kept:
    """From the summary that this method of the tall ladder made, if that will do.

    A scatter is known to resolve only the components that were asked for, so its "rounding" is kept too.
    """
    precision, like = request.precision, np.empty(0, "f8")
    if method in (covariance.ONE_PASS, covariance.IN_DOUBLE):
        scatter = map_fields(to_host, rows.once(scatter_of, True, method is covariance.IN_DOUBLE))
        return keep_scatter(rows, scatter, precision) | {"rounding": scatter.rounding[0]}
    if method is covariance.SCALED_IF_LONG:
        scatter, scales = map_fields(to_host, rows.once(covariance.scaled_scatter_of, request.standardize))
        scaled = triangle_of_scatter(scatter, precision.summary_error)
        if scaled and (not rows.is_weighted or is_clear_of_noise(scaled, precision)):
            return keep(ScaledTriangle(scaled, scales).summarised(like), rows.n, precision)
    return keep(cheapest_summary(rows, True, precision), rows.n, precision)


def fit_and_keep(
    call: Call, count: Components, standardize: bool, solver: str, draw_seed: Callable[[], Foreign]
) -> tuple[Axes, Kept | None, str]:
    """What `pca` does, on the host; a summary, if the route leaves one that is accurate; and any shortfall."""
    with posed(call, batched=False) as problem:
        ladder, weighted = ladder_for(solver, problem.x, count), problem.weights is not None
        (rows,) = problem.table().stacks()
        request = request_for(count, rows.n, rows.p, standardize, problem.precision)
        if solver == "svd":  # its triangle is wanted for keeping, and by Cholesky that may cost a tenth
            kept = keep(call.run(cheapest_summary, rows, True, problem.precision), rows.n, problem.precision)
            return call.run(decompose, ladder, request, weighted, reader_of(kept)).axes, kept, ""
        if ladder is TALL:
            request = request._replace(keeps_scatter=True)
        else:
            ladder = iterating_first(ladder, call, count)
            request = ladder.seeded(request, draw_seed())
        axes, method, shortfall = call.run(decompose, ladder, request, weighted, rows)
        summary = call.run(_kept_from, rows, request, method) if ladder is TALL else None
        return map_fields(to_host, axes), summary, shortfall


def axes_of_kept(kept: Kept, count: Components, standardize: bool) -> Axes:
    rows = reader_of(kept)
    request = request_for(count, kept["rows"], rows.p, standardize, precision_of_kept(kept))
    with np.errstate(all="ignore"):
        weighted = bool(rows.triangle.weight[0] * rows.root_weight * rows.root_weight != kept["rows"])
        return interruptibly(lambda: decompose(LADDERS["svd"], request, weighted, rows).axes, rows.p**2)


def check_resolves(kept: Kept, count: Components, standardize: bool) -> str:
    """That an earlier fit's scatter, which was judged for other components, holds these too. Gives any shortfall."""
    if "rounding" not in kept:
        return ""
    components, _, _, _, singular_values, _, scale, _ = map_fields(
        lambda a: to_host(a)[0].astype(float), axes_of_kept(kept, count, standardize)
    )
    error = components**2 @ (kept["rounding"] if scale is None else kept["rounding"] / scale**2)
    remedy = "which it was not asked for; fit again on all the rows, or use partial_fit from the start."
    if (lost := error > _LOST_SHARE * singular_values**2).any():
        raise ValueError(f"The last fit kept too few digits for component {lost.argmax() + 1}, {remedy}")
    if (rough := error > precision_of_kept(kept).variance_error * singular_values**2).any():
        digits = int(-np.log10((error[rough] / singular_values[rough] ** 2).max()))
        return f"The last fit kept as few as {digits} digits from component {rough.argmax() + 1} on, {remedy}"
    return ""
