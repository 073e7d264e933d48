"""PCA for an estimator, which keeps a summary of its rows so that more can follow."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._backend import Array, Foreign, HostArray, add, all_from_host, as_float64, map_fields, namespace, to_host
from .._backend.interrupts import interruptibly
from .._backend.linalg import diagonal, scaled_cholesky
from .._backend.noise import FACTOR_NOISE
from .._kernels import Block, Scatter
from .._sources import Problem, Reader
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
from . import covariance, iteration
from .fitting import fit
from .noise import log_sums_of
from .request import Request
from .residual import share_by_difference, with_share_left
from .result import Axes
from .route import LADDERS, TALL, Outcome, decompose, gathered, ladder_for

_LOST_SHARE = 1e-2  # a variance with a larger relative error than this is refused, and not only warned of


def _products_with_scores(scatter: Scatter, directions: HostArray, block: Block) -> Array:
    """(1, k, k + p): of the scores along these directions, (p, k), with themselves and with the centred columns."""
    xp, mean = namespace(block.x), map(to_host, (scatter.shift, scatter.offset))
    shift, offset, along = all_from_host(block.x, *mean, directions)
    rows = block.zero_unused(as_float64(block.x) - shift - offset)
    scores = rows @ along
    weighted = scores if block.weights is None else scores * block.weights[:, :, None]
    return xp.concat([weighted.mT @ scores, weighted.mT @ rows], axis=2)


def _short_factor(rows: Reader, scatter: Scatter, axes: Axes, rank: int) -> Kept:
    """One pass, for rows of this rank: their coordinates in their scores' span. A scatter's rounding has full rank."""
    directions = to_host(axes.components)[0, :rank] / (1 if axes.scale is None else to_host(axes.scale)[0])
    products = to_host(rows.fold(partial(_products_with_scores, scatter, directions.T.astype(float)), add))
    r = scaled_cholesky(products[:, :, :rank])[1].mT @ products[:, :, rank:]
    return {"r": r, "rhs": r[:, :, :0]}


def _kept_from(rows: Reader, request: Request, outcome: Outcome) -> Kept | None:
    """From the summary that the outcome's method of the tall ladder made, if that will do. An iteration makes none.

    A scatter is known to resolve only the components that were asked for, so its "rounding" is kept too.
    """
    precision, centre, like, method = request.precision, request.centre, np.empty(0, "f8"), outcome.method
    if method is iteration.IF_SPARSE_AND_CHEAPER:
        return None
    if method in (covariance.ONE_PASS, covariance.IN_DOUBLE):
        scatter = map_fields(to_host, rows.once(scatter_of, centre, method is covariance.IN_DOUBLE))
        kept, deviation = keep_scatter(rows, scatter, precision), to_host(outcome.axes.deviation)
        varying, rank = np.count_nonzero(to_host(diagonal(scatter.products))), np.count_nonzero(deviation)
        if 0 < rank < min(deviation.size, int(varying)) and request.column_weights is None:
            del kept["scatter"]
            return kept | _short_factor(rows, scatter, outcome.axes, int(rank))
        return kept | {"rounding": scatter.rounding[0]}
    if method is covariance.SCALED_IF_LONG:
        scatter, scales = map_fields(to_host, rows.once(covariance.scaled_scatter_of, request.standardize, centre))
        scaled = triangle_of_scatter(scatter, precision.summary_error)
        if scaled and (not rows.is_weighted or is_clear_of_noise(scaled, precision)):
            return keep(ScaledTriangle(scaled, scales).summarised(like), rows.n, precision)
    return keep(cheapest_summary(rows, centre, precision), rows.n, precision)


def may_hide_components(kept: Kept) -> bool:
    """Whether a component of this triangle may pass for the rounding of its rows' type."""
    noise, r = precision_of_kept(kept).noise, abs(kept["r"][0])
    diagonal, sizes = r.diagonal(), r.max(axis=0)[: len(r)]
    return bool(noise > FACTOR_NOISE and (not sizes.any() or (diagonal < noise**0.5 * sizes).any()))


def with_log_sums(kept: Kept, rows: Reader) -> Kept:
    """With the typical sizes of these rows too, which tell their type's rounding from that of a few far ones."""
    return kept | {"log_sums": kept.get("log_sums", 0) + to_host(log_sums_of(rows))}


def fit_and_keep(problem: Problem, request: Request) -> tuple[Outcome, Kept | None]:
    """What `pca` does, and a summary if the route leaves one that is accurate."""
    call, weighted = problem.call, problem.weights is not None
    if request.missing == "fit":
        return fit(problem, request), None
    problem = gathered(problem, request)
    ladder, (rows,) = ladder_for(request, problem.x, may_iterate=False), problem.table().stacks()
    with_iteration = ladder_for(request, problem.x, may_iterate=call.where.name == "cpu")
    request = request.for_data(rows.n, rows.p, problem.precision)
    is_tall = ladder.methods == TALL.methods
    if not is_tall and request.solver != "svd":
        outcome = call.run(decompose, with_iteration, request, weighted, rows)
        return outcome._replace(axes=call.run(with_share_left, rows, request, outcome.axes)), None
    if is_tall:
        ladder = with_iteration if problem.x.is_sparse else ladder
        outcome = call.run(decompose, ladder, request._replace(keeps_scatter=True), weighted, rows)
        if (summary := call.run(_kept_from, rows, request, outcome)) is None:
            outcome = outcome._replace(axes=call.run(with_share_left, rows, request, outcome.axes))
        return outcome, summary
    # Its triangle is wanted for keeping, and by Cholesky that may cost a tenth.
    kept = keep(call.run(cheapest_summary, rows, request.centre, problem.precision), rows.n, problem.precision)
    kept = call.run(with_log_sums, kept, rows) if may_hide_components(kept) else kept
    return call.run(decompose, ladder, request._replace(log_sums=kept.get("log_sums")), weighted, reader_of(kept)), kept


def axes_of_kept(kept: Kept, request: Request) -> Axes:
    rows = reader_of(kept)
    request = request.for_data(kept["rows"], rows.p, precision_of_kept(kept))._replace(log_sums=kept.get("log_sums"))
    with np.errstate(all="ignore"):
        weighted = bool(rows.triangle.weight[0] * rows.root_weight * rows.root_weight != rows.triangle.count[0])
        if not rows.triangle.count[0]:
            raise ValueError("The rows so far all have a gap or a weight of zero; add some that have neither.")
        return interruptibly(lambda: decompose(LADDERS["svd"], request, weighted, rows).axes, rows.p**2)


def left_over(axes: Axes, all_axes: Callable[[], Axes]) -> float:
    """The variance outside these components, of one member on the host. All of them are asked for only if need be."""
    variances, shares = to_host(axes.explained_variance)[0], to_host(axes.explained_variance_ratio)[0]
    rest, is_lost = share_by_difference(axes)
    if axes.share_left is None and is_lost[0]:
        return float(to_host(all_axes().explained_variance)[0, len(shares) :].sum(dtype=float))
    rest = rest if axes.share_left is None else to_host(axes.share_left)
    return float(variances[0] / shares[0] * rest[0]) if rest[0] else 0.0


def check_resolves(kept: Kept, request: Request) -> str:
    """That an earlier fit's scatter, which was judged for other components, holds these too. Gives any shortfall."""
    if "rounding" not in kept:
        return ""
    axes: Foreign = map_fields(lambda a: to_host(a)[0].astype(float), axes_of_kept(kept, request))
    components, singular_values = request.weighted(axes.components), axes.singular_values / request.unit
    error = to_host(components / (1 if axes.scale is None else axes.scale)) ** 2 @ kept["rounding"]
    remedy = "which it was not asked for; fit again on all the rows, or use partial_fit from the start."
    if (lost := error > _LOST_SHARE * singular_values**2).any():
        raise ValueError(f"The last fit kept too few digits for component {lost.argmax() + 1}, {remedy}")
    if (rough := error > precision_of_kept(kept).variance_error * singular_values**2).any():
        digits = int(-np.log10((error[rough] / singular_values[rough] ** 2).max()))
        return f"The last fit kept as few as {digits} digits from component {rough.argmax() + 1} on, {remedy}"
    return ""
