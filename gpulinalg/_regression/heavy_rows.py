"""Fits in which a few rows have nearly all of the weight. They are fitted exactly, their own rounding included."""

from functools import partial

from .._backend import Array, cast, full, namespace, nan_unless
from .._backend.errors import OK, TRY_NEXT
from .._kernels import Block, Factored
from .._kernels.statistics import Fits
from .._sources import Reader
from .._summaries import BEYOND_REFINEMENT

_HEAVY = 1e-3  # a share of the weight that the other rows must be below, for the heavy ones' rounding not to count


def _heaviest(count: int, weights: Array, rest: Array) -> tuple[Array, Array]:
    xp = namespace(weights)
    weights, others = xp.sort(weights, axis=1), max(weights.shape[1] - count, 0)
    return weights[:, others:], rest + xp.sum(weights[:, :others], axis=1)


def _of_block(count: int, block: Block) -> tuple[Array, Array]:
    weights = full(block.x.shape[:2], 1, block.x) if block.weights is None else block.weights
    return _heaviest(count, weights, full(weights.shape[:1], 0, weights))


def _merge(count: int, a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return _heaviest(count, namespace(a[0]).concat([a[0], b[0]], axis=1), a[1] + b[1])


def beside_heavy_rows(fits: Fits, rows: Reader, factored: Factored, centre: bool) -> Fits:
    """One pass. Only the lighter rows' rounding is in the residual, and far lighter ones leave no robust errors.

    Those also need a solver that pivots, or their residuals are lost in its rounding.
    """
    xp, count = namespace(fits.coef), rows.p + centre
    heavy, rest = rows.fold(partial(_of_block, count), partial(_merge, count))
    rest = xp.where(rest > 0, rest, xp.inf)  # a fit with no more rows has no errors
    allowed_for = centre and factored.scales is not None  # a triangle's noise leaves out the row that the mean takes up
    share = rest / (rest + xp.sum(heavy[:, : heavy.shape[1] - allowed_for], axis=1))
    lightness = cast(xp.where(share < _HEAVY, xp.sqrt(share), 1.0), fits.residual_noise.dtype)
    has_residuals = rest >= heavy[:, -1] / BEYOND_REFINEMENT
    if factored.has_residuals is None:  # a solver that pivots on the heavy rows has allowed for them itself
        status = xp.where((fits.status == OK) & ~has_residuals, TRY_NEXT, fits.status)
        fits = fits._replace(status=status, residual_noise=fits.residual_noise * lightness[:, None])
    if fits.sandwich is None:
        return fits
    unit = None if fits.meat_unit is None else nan_unless(has_residuals, fits.meat_unit)
    return fits._replace(sandwich=nan_unless(has_residuals, fits.sandwich), meat_unit=unit)
