"""The principal axes of a stack of data sets, each by the cheapest route that resolves them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from .._backend.linalg import cholesky, diagonal, invert_upper, norms, sum_last, svd
from .._backend.namespaces import EPS, Array, epsilon, full, is_numpy, namespace
from .._kernels import gram
from .._kernels.block import Reader, concat_members, map_fields, overwrite_members
from .._kernels.eigh import eigh
from .._kernels.eigh.portable import with_fixed_signs
from .._kernels.gram.factor import Factor, Scales, factorize, find_scales
from .._kernels.gram.scatter import Scatter
from .._kernels.tolerances import DATA_ROUNDINGS, FACTOR_NOISE, NULL_EIGENVALUE
from .._sources.table import Stack

# The relative error allowed in a variance from the covariance matrix, in float64 and in float32.
_VARIANCE_ERROR_DOUBLE, _VARIANCE_ERROR_SINGLE = 1e-9, 1e-5
# From this many rows QR is so much slower that a second, scaled float64 covariance is worth trying first.
_LEAST_ROWS_TO_RETRY = 1024


class Spectrum(NamedTuple):
    """In float64. Singular values stand in for variances, which could overflow."""

    weight: Array  # (members,)
    mean: Array  # (members, p)
    scale: Array | None  # (members, p), if standardised; 0 for a constant column
    singular_values: Array  # (members, q), descending
    shares: Array  # (members, q), of the total variance
    components: Array  # (members, count, p)


class Request(NamedTuple):
    wanted: int  # components to compute
    keep: Callable[[Array], int]  # how many to keep, given their shares
    standardize: bool
    like: Array  # has the dtype and device of the data

    @property
    def allowed_error(self) -> float:
        return _VARIANCE_ERROR_DOUBLE if epsilon(self.like) < 1e-10 else _VARIANCE_ERROR_SINGLE


Judged: TypeAlias = tuple[Spectrum, Array]  # with a mask of the members that are accurate


def from_scatter(scatter: Scatter, request: Request, all_zero: Array | None = None) -> Judged:
    """`all_zero` marks columns that are known to be zero, rather than to have underflowed."""
    xp, eps = namespace(request.like), epsilon(request.like)
    matrix, mean, rounding, scale = scatter.products, scatter.mean, scatter.rounding, None
    squares = diagonal(matrix)
    noise = (DATA_ROUNDINGS * eps) ** 2 * (squares + scatter.weight[:, None] * (mean * mean))
    floor = scatter.underflow * scatter.count
    sound = xp.isfinite(sum_last(rounding + noise))
    if request.standardize:
        varies = squares > xp.maximum(noise, NULL_EIGENVALUE * rounding)
        certain = xp.where(varies, rounding, noise - rounding) > floor[:, None]
        sound &= xp.all(certain if all_zero is None else certain | all_zero, axis=1)
        scale = xp.where(varies, xp.sqrt(squares / (scatter.weight[:, None] - 1)), 0.0)
        inverse = xp.where(varies, 1 / scale, 0.0)
        matrix = matrix * inverse[:, :, None] * inverse[:, None, :]
        squares, rounding, noise = diagonal(matrix), rounding * inverse**2, noise * inverse**2
    total, rounding = sum_last(squares), sum_last(rounding)
    values, components = eigh(matrix, request.wanted)

    error = rounding * (values[:, 0] / total)
    shares = values / total[:, None]
    smallest = values[:, request.keep(shares) - 1]
    accurate = sound & (rounding > floor) & (smallest * request.allowed_error > error) & (smallest > sum_last(noise))
    values = xp.where(values > NULL_EIGENVALUE * error[:, None], values, 0.0)[:, : request.wanted]
    shares = xp.where(values > 0, shares[:, : request.wanted], 0.0)
    return Spectrum(scatter.weight, mean, scale, xp.sqrt(values), shares, components), accurate


def _from_graded_scatter(scatter: Scatter, request: Request) -> Spectrum | None:
    """For one data set whose small components come from its columns' units, not from their correlation.

    An eigensolver loses those components, but the scatter holds them: they survive in its Cholesky factor.
    """
    xp, eps = namespace(request.like), epsilon(request.like)
    squares, mean = diagonal(scatter.products), scatter.mean
    if request.standardize or not xp.all(scatter.in_range() & (squares > 0) & (scatter.weight > 1)):
        return None
    size = xp.sqrt(squares)[:, None, :]
    upper, exists = cholesky(scatter.products / size / size.mT)
    inflation = xp.sum(invert_upper(upper) ** 2, axis=2) / squares
    noise = (DATA_ROUNDINGS * eps) ** 2 * (squares + scatter.weight * mean * mean)
    if not exists[0] & (xp.sum(inflation * (scatter.rounding / request.allowed_error + noise)) < 1):
        return None
    _, values, components = svd(upper * size)
    values, components = values[:, : request.wanted], with_fixed_signs(components[:, : request.wanted, :])
    return Spectrum(scatter.weight, mean, None, values, values * values / xp.sum(squares), components)


def from_one_pass(scatter: Scatter, request: Request) -> Judged:
    xp, squares = namespace(request.like), diagonal(scatter.products)
    # The least eigenvalue is not above the diagonal's least entry, which may already rule out the eigensolver.
    # On a GPU, waiting to find out would cost more than it saves.
    hopeless = is_numpy(squares) and squares.shape == (1, request.wanted)
    hopeless = hopeless and bool(xp.min(squares) * request.allowed_error < xp.max(scatter.rounding))
    judged = None if hopeless else from_scatter(scatter, request)
    if judged and (squares.shape[0] > 1 or judged[1][0]):
        return judged
    if spectrum := _from_graded_scatter(scatter, request):
        return spectrum, full((1,), True, squares, xp.bool)
    return judged or from_scatter(scatter, request)


def _common_scale(scales: Scales) -> Scales:
    """Without standardising, the columns must keep their sizes relative to one another."""
    xp = namespace(scales.x)
    largest = xp.max(xp.where(scales.all_zero, 0.0, scales.x), axis=1, keepdims=True)
    return scales._replace(x=xp.broadcast_to(xp.where(largest > 0, largest, 1.0), scales.x.shape))


def _from_scaled_scatter(read: Reader, scales: Scales, request: Request) -> Judged:
    """The covariance route in float64, on data that cannot overflow."""
    xp = namespace(scales.x)
    if not request.standardize:
        scales = _common_scale(scales)
    scales = scales._replace(root_weight=xp.ones_like(scales.root_weight))  # frequencies are not scaled
    scatter = gram.summarize_scaled(read, scales)
    spectrum, accurate = from_scatter(scatter, request, scales.all_zero)
    spectrum = spectrum._replace(mean=spectrum.mean * scales.x)
    if spectrum.scale is None:
        return spectrum._replace(singular_values=spectrum.singular_values * scales.x[:, :1]), accurate
    return spectrum._replace(scale=spectrum.scale * scales.x), accurate


def from_factor(factor: Factor, scales: Scales, request: Request) -> Spectrum:
    xp = namespace(factor.r)
    weight = factor.weight * scales.root_weight[:, 0] ** 2
    size = norms(factor.r, -2)
    noise = DATA_ROUNDINGS * epsilon(request.like) * factor.sizes_before_centring()
    varies, scale = size > noise, None
    if request.standardize:
        root = xp.sqrt(weight - 1)[:, None]
        scale = xp.where(varies, size * scales.root_weight / root * scales.x, 0.0)
        relative, unit = 1 / size, root
    else:
        common = _common_scale(scales._replace(all_zero=~varies)).x
        relative, unit = scales.x / common, common[:, :1] * scales.root_weight
    relative = xp.where(varies, relative, 0.0)
    r = factor.r * relative[:, None, :]
    if r.shape[1] < request.wanted:  # null components still need directions
        r = xp.concat([r, full((r.shape[0], request.wanted - r.shape[1], r.shape[2]), 0, r)], axis=1)
    _, values, components = svd(r)
    noise = xp.maximum(noise, FACTOR_NOISE * size) * relative
    values = xp.where(values > xp.maximum(norms(components * noise[:, None, :], -1), EPS * values[:, :1]), values, 0.0)
    total = xp.sum(r * r, axis=(1, 2))[:, None]
    values = values[:, : request.wanted]
    return Spectrum(
        weight=weight,
        mean=factor.mean * scales.x,
        scale=scale,
        singular_values=values * unit,
        shares=xp.where(values > 0, values * values / total, 0.0),
        components=with_fixed_signs(components[:, : request.wanted, :]),
    )


def _carefully(stack: Stack, request: Request, solver: str) -> tuple[Spectrum, str]:
    read = stack.read
    scales = find_scales(read)
    is_long = stack.whole is None or stack.whole.x.shape[1] >= _LEAST_ROWS_TO_RETRY
    if solver == "covariance" or (solver == "auto" and is_long):
        spectrum, accurate = _from_scaled_scatter(read, scales, request)
        if solver == "covariance" or namespace(accurate).all(accurate):
            return spectrum, "covariance"
    return from_factor(factorize(read, scales, centre=True), scales, request), "svd"


def spectrum_of(stack: Stack, request: Request, solver: str, drop: bool) -> tuple[Spectrum, bool, str]:
    """The spectrum, whether every member has enough weight, and the most careful solver used."""
    xp = namespace(request.like)
    spectrum, hard = None, full((stack.size,), True, request.like, xp.bool)
    if solver != "svd":
        spectrum, accurate = from_one_pass(gram.summarize(stack.read, centre=True), request)
        hard = ~(accurate & (spectrum.weight > 1))
        if not xp.any(hard):
            return spectrum, True, "covariance"
    parts, used = zip(*(_carefully(part, request, solver) for part in stack.select(hard, drop)), strict=True)
    if spectrum is None:
        spectrum = concat_members(parts)
    else:
        spectrum = map_fields(lambda array: xp.asarray(array, copy=True), spectrum)
        overwrite_members(spectrum, hard, concat_members(parts))
    return spectrum, False, "svd" if "svd" in used else "covariance"
