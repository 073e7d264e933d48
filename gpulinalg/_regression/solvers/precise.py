"""QR, and then refinement with double-double residuals, to the exact solution of the stored numbers."""

import math
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from ..._backend import Array, block_entries, full, namespace, spans
from ..._backend import double_double as dd
from ..._backend.errors import OK, TRY_NEXT
from ..._backend.linalg import norms
from ..._kernels import Block, Factored, Options, Scales, Solution
from ..._kernels.careful.rules import MOST_EXACT_STEPS, is_settled
from ..._sources import Reader
from ..._summaries import BEYOND_REFINEMENT, weight_range
from . import qr
from .solver import Solver
from .triangular import System, intercept_of, solution_of, summarise


class Refined(NamedTuple):
    terms: Array  # (members, p + 1, k), with the intercept last
    squares: Array  # (members, k), of the residuals
    is_settled: Array  # (members,)


def _residual_sums(block: Block, unknowns: dd.Pair) -> tuple[dd.Pair, Array]:
    """`[x | 1].mT @ (weights * residual)` in double-double, and the weighted sum of squares."""
    xp = namespace(block.x)
    design = xp.concat([block.x, full((*block.x.shape[:2], 1), 1, block.x)], axis=2)[..., None]
    fitted = dd.total(dd.times((unknowns[0][:, None, ...], unknowns[1][:, None, ...]), design), axis=2)
    high, low = dd.exact_sum(block.y, -fitted[0])
    residual = weighted = dd.exact_sum(high, low - fitted[1])
    if block.weights is not None:
        weighted = dd.times(residual, block.weights[:, :, None])
    terms = dd.times((weighted[0][:, :, None, :], weighted[1][:, :, None, :]), design)
    return dd.total(terms, axis=1), xp.sum(weighted[0] * residual[0], axis=1)


def _add_sums(a: tuple[dd.Pair, Array], b: tuple[dd.Pair, Array]) -> tuple[dd.Pair, Array]:
    return dd.add(a[0], b[0]), a[1] + b[1]


def _gradient(scales: Scales, unknowns: dd.Pair, unscaled: Block) -> tuple[dd.Pair, Array]:
    block, rows = scales.apply(unscaled), block_entries(scales.x) // math.prod(unknowns[0].shape)
    return reduce(_add_sums, (_residual_sums(block.rows(span), unknowns) for span in spans(block.x.shape[1], rows)))


def refined(rows: Reader, system: System, factored: Factored, options: Options, start: Array, wanted: Array) -> Refined:
    """From coefficients with the intercept last, (members, p + 1, k). Those of members not `wanted` become zero."""
    xp, p, triangle, scales = namespace(system.r), rows.p, system.triangle, system.scales
    mean, scale = factored.mean[:, :, :p].mT, (scales.root_weight * scales.x)[:, :, None]
    reach = xp.concat([norms(system.r, -2), xp.sqrt(triangle.weight)[:, None]], axis=1)[:, :, None]
    start = xp.where(wanted[:, None, None], start, 0.0)
    unknowns = (start, xp.zeros_like(start))
    for _ in range(MOST_EXACT_STEPS):
        (high, low), squares = rows.fold(partial(_gradient, scales, unknowns), _add_sums)
        of_ones, gradient = high[:, p:, :], (high[:, :p, :], low[:, :p, :])
        if options.alpha:
            current = (unknowns[0][:, :p, :], unknowns[1][:, :p, :])
            gradient = dd.add(gradient, dd.times(current, -options.alpha / scale / scale))
        centred = dd.add(gradient, dd.times((of_ones, low[:, p:, :]), -mean))[0]
        change = factored.solve(xp.where(wanted[:, None, None], centred, 0.0))
        level = float(options.centre) * of_ones / triangle.weight[:, None, None] - mean.mT @ change
        step = xp.where(wanted[:, None, None], xp.concat([change, level], axis=1), 0.0)
        unknowns = dd.add(unknowns, (step, xp.zeros_like(step)))

        effect = xp.abs(unknowns[0]) * reach
        settled = is_settled(xp.abs(step) * reach, effect, xp.max(effect, axis=1, keepdims=True))
        if xp.all(settled | ~wanted[:, None, None]):
            break
    return Refined(unknowns[0], squares, wanted & xp.all(settled, axis=(1, 2)))


def solve(rows: Reader, options: Options) -> Solution | None:
    if (factored := qr.factor(system := summarise(rows, options), options)) is None:
        return None
    xp, p = namespace(system.r), rows.p
    if rows.is_weighted:
        least, greatest = weight_range(rows)
        too_stiff = (greatest / BEYOND_REFINEMENT > least) & (factored.status == OK)
        factored = replace(factored, status=xp.where(too_stiff, TRY_NEXT, factored.status))
    coef = qr.coefficients(system, factored)
    start = xp.concat([coef, intercept_of(factored, coef)[:, None, :]], axis=1)
    terms, squares, _ = refined(rows, system, factored, options, start, factored.status == OK)
    return solution_of(rows, system, factored, options, terms[:, :p, :], terms[:, p, :], squares)


SOLVER = Solver("precise", solve, suits=lambda rows, _: rows.offers == "rows")
