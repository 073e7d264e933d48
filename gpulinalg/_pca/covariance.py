"""Principal axes from the p x p scatter."""

from functools import partial
from typing import NamedTuple

from .._backend import Array, full, is_on_host, namespace
from .._backend.linalg import diagonal, scaled_cholesky, sum_last, svd
from .._backend.noise import is_above_rounding, varies
from .._kernels import LEAST_PRODUCT_ROWS, Block, Scatter, gram
from .._kernels.eigh import eigh
from .._kernels.eigh.portable import with_fixed_signs
from .._sources import Reader
from .._summaries import Scales, merge, scales_of, scatter_of
from .request import Attempt, Method, Request, Spectrum

# From this many rows QR is so much slower that a second, scaled float64 covariance is worth trying first.
_LEAST_ROWS_TO_RETRY = 1024


class ScaledScatter(NamedTuple):
    scatter: Scatter  # in these units
    scales: Scales


def _by_eigenvalues(scatter: Scatter, request: Request, all_zero: Array | None = None) -> tuple[Spectrum, Array]:
    """With a mask of the accurate members. `all_zero` marks columns known to be zero, not to have underflowed."""
    xp, precision = namespace(scatter.products), request.precision
    matrix, mean, rounding, scale = scatter.products, scatter.mean, scatter.rounding, None
    squares = diagonal(matrix)
    noise = precision.squared_noise(squares, scatter.weight, mean)
    floor = scatter.underflow * scatter.count
    sound = xp.isfinite(sum_last(rounding + noise))
    if request.standardize:
        varying = varies(squares, noise, rounding)
        certain = xp.where(varying, rounding, noise - rounding) > floor[:, None]
        sound &= xp.all(certain if all_zero is None else certain | all_zero, axis=1)
        scale = xp.where(varying, xp.sqrt(squares / (scatter.weight[:, None] - 1)), 0.0)
        inverse = xp.where(varying, 1 / scale, 0.0)
        matrix = matrix * inverse[:, :, None] * inverse[:, None, :]
        squares, rounding, noise = diagonal(matrix), rounding * inverse**2, noise * inverse**2
    total, rounding = sum_last(squares), sum_last(rounding)
    values, components = eigh(matrix, request.wanted)

    error = rounding * (values[:, 0] / total)
    shares = values / total[:, None]
    smallest = values[:, request.keep(shares) - 1]
    accurate = sound & (rounding > floor) & (smallest * precision.variance_error > error) & (smallest > sum_last(noise))
    values = xp.where(is_above_rounding(values, error[:, None]), values, 0.0)[:, : request.wanted]
    shares = xp.where(values > 0, shares[:, : request.wanted], 0.0)
    return Spectrum(scatter.weight, mean, scale, xp.sqrt(values), shares, components), accurate


def _by_graded_factor(scatter: Scatter, request: Request) -> Spectrum | None:
    """For one data set whose small components come from its columns' units, not from their correlation.

    An eigensolver loses those components, but the scatter holds them: they survive in its Cholesky factor.
    """
    xp, precision = namespace(scatter.products), request.precision
    squares, mean = diagonal(scatter.products), scatter.mean
    if request.standardize or not xp.all(scatter.in_range() & (squares > 0) & (scatter.weight > 1)):
        return None
    upper, inverse, exists = scaled_cholesky(scatter.products)
    inflation, noise = xp.sum(inverse * inverse, axis=2), precision.squared_noise(squares, scatter.weight, mean)
    if not exists[0] & (xp.sum(inflation * (scatter.rounding / precision.variance_error + noise)) < 1):
        return None
    _, values, components = svd(upper)
    values, components = values[:, : request.wanted], with_fixed_signs(components[:, : request.wanted, :])
    return Spectrum(scatter.weight, mean, None, values, values * values / xp.sum(squares), components)


def _in_one_pass(rows: Reader, request: Request) -> Attempt:
    scatter = rows.once(scatter_of, True, False)
    xp, squares = namespace(rows.like), diagonal(scatter.products)
    # The least eigenvalue is not above the diagonal's least entry, which may already rule out the eigensolver.
    hopeless = is_on_host(squares) and squares.shape == (1, request.wanted)
    hopeless = hopeless and bool(xp.min(squares) * request.precision.variance_error < xp.max(scatter.rounding))
    judged = None if hopeless else _by_eigenvalues(scatter, request)
    if not (judged and (rows.members > 1 or judged[1][0])) and (spectrum := _by_graded_factor(scatter, request)):
        return Attempt(spectrum, full((1,), True, squares, xp.bool))
    spectrum, accurate = judged or _by_eigenvalues(scatter, request)
    return Attempt(spectrum, accurate & (spectrum.weight > 1))


def _scatter_of_block(scales: Scales, block: Block) -> Scatter:
    return gram.scatter(scales.apply(block), centre=True, double=True)


def scaled_scatter_of(rows: Reader, standardize: bool) -> ScaledScatter:
    scales = rows.once(scales_of, 0.0)
    scales = scales if standardize else scales.in_common(scales.all_zero)
    scales = scales._replace(root_weight=namespace(scales.x).ones_like(scales.root_weight))  # they are frequencies
    return ScaledScatter(rows.fold(partial(_scatter_of_block, scales), merge, LEAST_PRODUCT_ROWS), scales)


def _scaled(rows: Reader, request: Request) -> Attempt:
    """In float64, on data that cannot overflow."""
    scatter, scales = rows.once(scaled_scatter_of, request.standardize)
    spectrum, accurate = _by_eigenvalues(scatter, request, scales.all_zero)
    spectrum = spectrum._replace(mean=spectrum.mean * scales.x)
    if spectrum.scale is None:
        return Attempt(spectrum._replace(singular_values=spectrum.singular_values * scales.x[:, :1]), accurate)
    return Attempt(spectrum._replace(scale=spectrum.scale * scales.x), accurate)


def _scaled_if_long(rows: Reader, request: Request) -> Attempt | None:
    return _scaled(rows, request) if rows.whole is None or rows.n >= _LEAST_ROWS_TO_RETRY else None


ONE_PASS = Method("covariance", _in_one_pass, checks_weight=True)
SCALED = Method("covariance", _scaled)
SCALED_IF_LONG = Method("covariance", _scaled_if_long)
