"""Fits in which a few rows have nearly all of the weight. They are fitted exactly, their own rounding included."""

import math
from functools import partial
from typing import NamedTuple

from .._backend import Array, cast, full, namespace, nan_unless
from .._backend.errors import OK, TRY_NEXT
from .._kernels import Block, Factored
from .._kernels.statistics import Fits
from .._sources import Reader
from .._summaries import BEYOND_REFINEMENT

_HEAVY = 1e-3  # a share of the weight that the other rows must be below, for the heavy ones' rounding not to count


class _Weights(NamedTuple):
    heavy: Array  # (members, any): the greatest in ascending order, one for each parameter
    rest: Array  # (members,): the sum of the others


def _heaviest(count: int, weights: Array, rest: Array) -> _Weights:
    xp = namespace(weights)
    weights, others = xp.sort(weights, axis=1), max(weights.shape[1] - count, 0)
    return _Weights(weights[:, others:], rest + xp.sum(weights[:, :others], axis=1))


def _of_block(count: int, block: Block) -> _Weights:
    weights = full(block.x.shape[:2], 1, block.x) if block.weights is None else block.weights
    return _heaviest(count, weights, full(weights.shape[:1], 0, weights))


def _merge(count: int, a: _Weights, b: _Weights) -> _Weights:
    return _heaviest(count, namespace(a[0]).concat([a[0], b[0]], axis=1), a[1] + b[1])


def _heavy_and_rest(rows: Reader, centre: bool) -> _Weights:
    heavy, rest = rows.fold(partial(_of_block, count := rows.p + centre), partial(_merge, count))
    return _Weights(heavy, namespace(rest).where(rest > 0, rest, math.inf))  # a fit with no more rows has no errors


def is_overwhelmed(rows: Reader, centre: bool) -> Array:
    """(members,): whether the rounding of rows that are fitted exactly can hide the residuals of all others."""
    heavy, rest = rows.once(_heavy_and_rest, centre)
    return rest < heavy[:, -1] / BEYOND_REFINEMENT


def beside_heavy_rows(fits: Fits, rows: Reader, factored: Factored, centre: bool) -> Fits:
    """One pass. Only the lighter rows' rounding is in the residual, and far lighter ones leave no robust errors.

    Those also need a solver that pivots, or their residuals are lost in its rounding.
    """
    xp, (heavy, rest) = namespace(fits.coef), rows.once(_heavy_and_rest, centre)
    allowed_for = centre and factored.scales is not None  # a triangle's noise leaves out the row that the mean takes up
    share = rest / (rest + xp.sum(heavy[:, : heavy.shape[1] - allowed_for], axis=1))
    lightness = cast(xp.where(share < _HEAVY, xp.sqrt(share), 1.0), fits.residual_noise.dtype)
    has_residuals = ~is_overwhelmed(rows, centre)
    if factored.has_residuals is None:  # a solver that pivots on the heavy rows has allowed for them itself
        status = xp.where((fits.status == OK) & ~has_residuals, TRY_NEXT, fits.status)
        fits = fits._replace(status=status, residual_noise=fits.residual_noise * lightness[:, None])
    if fits.sandwich is None:
        return fits
    unit = None if fits.meat_unit is None else nan_unless(has_residuals, fits.meat_unit)
    return fits._replace(sandwich=nan_unless(has_residuals, fits.sandwich), meat_unit=unit)
