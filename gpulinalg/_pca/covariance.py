"""Principal axes from the p x p scatter."""

from functools import partial
from typing import NamedTuple

from .._backend import Array, as_float64, full, is_on_host, namespace
from .._backend.linalg import diagonal, scaled_cholesky, sum_last, svd
from .._backend.noise import is_above_rounding, varies
from .._kernels import LEAST_PRODUCT_ROWS, Block, Scatter, gram
from .._kernels.eigh.portable import with_fixed_signs
from .._sources import Reader
from .._summaries import Scales, merge, scales_of, scatter_of
from .krylov import leading_pairs, with_spare
from .noise import is_dwarfed, is_lost, is_real, squared_noise
from .request import Attempt, Method, Request, Spectrum
from .ritz import independent_errors, projected, squared_error

# From this many rows QR is so much slower that a second, scaled float64 covariance is worth trying first.
_LEAST_ROWS_TO_RETRY = 1024


class ScaledScatter(NamedTuple):
    scatter: Scatter  # in these units
    scales: Scales


class _Pairs(NamedTuple):
    """Of one member's scatter, with each column multiplied by any factor."""

    matrix: Array
    rounding: Array  # (p,)
    values: Array
    components: Array
    error: float  # in any of the values
    kept: int


def _resolved(
    rows: Reader, scatter: Scatter, request: Request, pairs: _Pairs, factor: Array | None
) -> tuple[Array, Array] | None:
    """The values and components, if those to be kept are better than `error` shows, or one thin product makes them."""
    matrix, rounding, values, components, error, kept = pairs
    xp, goal, size = namespace(values), request.precision.variance_error, with_spare(kept, rows.p)
    if scatter.is_single:
        errors = independent_errors(matrix, rounding, values[: min(kept + 1, values.shape[0])], components[:kept, :])
        if xp.all(errors < goal * values[:kept]):
            return values, components
    # A projection on more than half of the columns costs more than float64 sums of all.
    if request.keeps_scatter or (scatter.is_single and 2 * size > rows.p) or rows.sparse is not None:
        return None
    if not squared_error(error, values[:size], kept, rows.p) < goal * float(values[kept - 1]):
        return None
    directions = components[:size, :]
    scaled = directions if factor is None else directions * factor
    if not (again := projected(rows, scatter.mean[0, :], scaled.T, scatter.is_single)):
        return None
    rotated = with_fixed_signs(again[1] @ directions)
    return xp.concat([again[0], values[size:]]), xp.concat([rotated, components[size:, :]])


def _by_eigenvalues(
    rows: Reader, scatter: Scatter, request: Request, scales: Scales | None = None
) -> tuple[Spectrum, Array]:
    """With a mask of the accurate members. The scatter is in the units of any `scales`."""
    xp, precision, matrix, rounding = namespace(scatter.products), request.precision, scatter.products, scatter.rounding
    squares, floor = diagonal(matrix), scatter.underflow * scatter.count
    scale = factor = unit = None
    noise = squared_noise(rows, scatter, squares, precision, scales)
    sound, varying = xp.isfinite(sum_last(rounding + noise)), varies(squares, noise, rounding)
    weight, root_freedom = scatter.weight, xp.sqrt(scatter.weight - 1)
    if scales is not None:
        root = scales.root_weight[:, 0]
        weight, root_freedom = weight * root * root, root * xp.sqrt(weight - 1 / root / root)
    if request.standardize:
        certain = xp.where(varying, rounding, noise - rounding) > floor[:, None]
        sound &= xp.all(certain if scales is None else certain | scales.all_zero, axis=1)
        size = xp.where(varying, xp.sqrt(squares), 0.0)
        factor, unit = xp.where(varying, 1 / size, 0.0), root_freedom[:, None]
        scale = size / unit if scales is None else size * (scales.root_weight / unit) * scales.x
    else:
        if not (is_on_host(varying) and xp.all(varying)):
            factor = as_float64(varying | is_lost(squares, noise, rounding))
    if factor is not None:
        matrix = matrix * factor[:, :, None] * factor[:, None, :]
        squares, rounding, noise = diagonal(matrix), rounding * factor**2, noise * factor**2
    total, by_column, rounding = sum_last(squares), rounding, sum_last(rounding)
    values, components = leading_pairs(matrix, request.wanted, precision)
    error = rounding * xp.abs(values[:, 0] / total)  # a total that is all rounding may be negative
    kept = request.keep(values / total[:, None])
    sound &= (rounding > floor) & (values[:, kept - 1] > sum_last(noise))
    accurate = sound & (values[:, kept - 1] * precision.variance_error > error)
    if rows.members == 1 and scales is None and not accurate[0] and sound[0]:
        judged = _Pairs(matrix[0, ...], by_column[0, :], values[0, :], components[0, ...], float(error[0]), kept)
        if better := _resolved(rows, scatter, request, judged, factor):
            (values, components), accurate, error = (a[None, ...] for a in better), sound, error * 0

    values, components = values[:, : request.wanted], components[:, : request.wanted, :]
    shares = values / total[:, None]
    real = is_above_rounding(values, error[:, None])
    if not (is_on_host(real) and xp.all(values[:, -1] > sum_last(noise))):
        real &= is_real(values, components, noise)
    singular_values, mean = xp.sqrt(xp.where(real, values, 0.0)), scatter.mean
    if unit is not None:
        singular_values = singular_values * unit
    elif scales is not None:
        singular_values = singular_values * scales.x[:, :1] * scales.root_weight
    mean = mean if scales is None else mean * scales.x
    return Spectrum(
        weight, root_freedom, mean, scale, singular_values, xp.where(real, shares, 0.0), components
    ), accurate


def _by_graded_factor(scatter: Scatter, request: Request) -> Spectrum | None:
    """For one data set whose small components come from its columns' units, not from their correlation.

    An eigensolver loses those components, but the scatter holds them: they survive in its Cholesky factor.
    """
    xp, precision = namespace(scatter.products), request.precision
    squares, mean = diagonal(scatter.products), scatter.mean
    if request.standardize or not xp.all(
        scatter.in_range() & (squares > 0) & (scatter.weight > precision.least_weight)
    ):
        return None
    upper, inverse, exists = scaled_cholesky(scatter.products)
    inflation, noise = xp.sum(inverse * inverse, axis=2), precision.squared_noise(squares, scatter.weight, mean)
    if not exists[0] & (xp.sum(inflation * (scatter.rounding / precision.variance_error + noise)) < 1):
        return None
    _, values, components = svd(upper)
    values, components = values[:, : request.wanted], with_fixed_signs(components[:, : request.wanted, :])
    shares = values * values / xp.sum(squares)
    return Spectrum(scatter.weight, xp.sqrt(scatter.weight - 1), mean, None, values, shares, components)


def _in_one_pass(rows: Reader, request: Request, double: bool = False) -> Attempt:
    scatter = rows.once(scatter_of, True, double)
    xp, squares = namespace(rows.like), diagonal(scatter.products)
    # The least eigenvalue is not above the diagonal's least entry, which may already rule out the eigensolver.
    hopeless = is_on_host(squares) and squares.shape == (1, request.wanted)
    hopeless = hopeless and bool(xp.min(squares) * request.precision.variance_error < xp.max(scatter.rounding))
    judged = None if hopeless else _by_eigenvalues(rows, scatter, request)
    if not (judged and (rows.members > 1 or judged[1][0])) and (spectrum := _by_graded_factor(scatter, request)):
        return Attempt(spectrum, full((1,), True, squares, xp.bool))
    spectrum, accurate = judged or _by_eigenvalues(rows, scatter, request)
    return Attempt(spectrum, accurate & (spectrum.weight > request.precision.least_weight))


def _again_in_double(rows: Reader, request: Request) -> Attempt | None:
    return _in_one_pass(rows, request, double=True) if rows.once(scatter_of, True, False).is_single else None


def _scatter_of_block(scales: Scales, block: Block) -> Scatter:
    return gram.scatter(scales.apply(block), centre=True, double=True)


def scaled_scatter_of(rows: Reader, standardize: bool) -> ScaledScatter:
    scales = rows.once(scales_of, 0.0)
    scales = scales if standardize else scales.in_common(scales.all_zero)
    return ScaledScatter(rows.fold(partial(_scatter_of_block, scales), merge, LEAST_PRODUCT_ROWS), scales)


def _scaled_if_long(rows: Reader, request: Request) -> Attempt | None:
    """In float64, on data that cannot overflow."""
    if rows.whole is not None and rows.n < _LEAST_ROWS_TO_RETRY:
        return None
    scatter, scales = rows.once(scaled_scatter_of, request.standardize)
    return Attempt(*_by_eigenvalues(rows, scatter, request, scales))


def _scaled(rows: Reader, request: Request) -> Attempt:
    """The same, and final unless a column is lost: beside a far larger one, or as the shift missed a heavy row."""
    xp, (scatter, scales) = namespace(rows.like), rows.once(scaled_scatter_of, request.standardize)
    squares, goal = diagonal(scatter.products), request.precision.variance_error
    noise = squared_noise(rows, scatter, squares, request.precision, scales)
    spectrum, accurate = _by_eigenvalues(rows, scatter, request, scales)
    lost = xp.any(scatter.rounding > xp.maximum(squares * goal, noise), axis=1)
    if not request.standardize:
        lost |= is_dwarfed(xp.where(squares > noise, squares, 0.0), sum_last(scatter.rounding)[:, None] / goal)
    return Attempt(spectrum, accurate | ~lost)


ONE_PASS = Method("covariance", _in_one_pass, checks_weight=True)
IN_DOUBLE = Method("covariance", _again_in_double, checks_weight=True)
SCALED = Method("covariance", _scaled)
SCALED_IF_LONG = Method("covariance", _scaled_if_long)
