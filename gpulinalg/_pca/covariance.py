"""Principal axes from the p x p scatter."""

from functools import partial
from typing import NamedTuple, TypeAlias

from .._backend import Array, all_to_host, from_host, full, is_on_host, namespace
from .._backend.linalg import diagonal, scaled_cholesky
from .._backend.noise import SMALLEST_NORMAL
from .._kernels import LEAST_PRODUCT_ROWS, Block, Scales, Scatter, axes, gram
from .._kernels.axes.noise import null_squares
from .._kernels.eigh.portable import with_fixed_signs
from .._kernels.graded import right_singular_pairs
from .._sources import Reader
from .._summaries import merge, scales_of, scatter_of
from .krylov import leading_pairs, with_spare
from .noise import noise_weight
from .request import Attempt, Method, Request, Spectrum
from .residual import LEAST_CHECKED_ENTRIES, leaves_only_rounding
from .ritz import independent_errors, projected, squared_error

# From this many rows QR is so much slower that a second, scaled float64 covariance is worth trying first.
_LEAST_ROWS_TO_RETRY = 1024
# The host decomposes one scatter of up to so many columns in less time than a GPU takes to be told how.
_MOST_ON_HOST = 256
# A column is light if it is under this share of the least component, so that an eigensolver costs it three digits.
_LIGHT = 1e-3
_Pairs: TypeAlias = tuple[Array, Array]  # eigenvalues, and their vectors as rows


class ScaledScatter(NamedTuple):
    scatter: Scatter  # in these units
    scales: Scales


def _resolved(
    rows: Reader, scatter: Scatter, request: Request, prepared: axes.Prepared, pairs: _Pairs, error: float, kept: int
) -> _Pairs | None:
    """One member's pairs, if those to be kept are better than `error` shows, or one thin product makes them."""
    values, components = (part[0, ...] for part in pairs)
    xp, goal, size = namespace(values), request.precision.variance_error, with_spare(kept, rows.p)
    if scatter.is_single:
        matrix, rounding = prepared.matrix[0, ...], prepared.rounding[0, :]
        errors = independent_errors(matrix, rounding, values[: min(kept + 1, values.shape[0])], components[:kept, :])
        if xp.all(errors < goal * values[:kept]):
            return pairs
    # A projection on more than half of the columns costs more than float64 sums of all.
    if request.keeps_scatter or (scatter.is_single and 2 * size > rows.p) or rows.sparse is not None:
        return None
    if not squared_error(error, values[:size], kept, rows.p) < goal * float(values[kept - 1]):
        return None
    mean, directions = scatter.mean[0, :], components[:size, :]
    if not (found := projected(rows, mean, directions, prepared.factor, scatter.is_single, request.centre)):
        return None
    rotated = xp.concat([with_fixed_signs(found[1]), components[size:, :]])
    return xp.concat([found[0], values[size:]])[None, :], rotated[None, ...]


def _looked_at_again(
    rows: Reader,
    scatter: Scatter,
    request: Request,
    prepared: axes.Prepared,
    pairs: _Pairs,
    judged: axes.Judged,
    kept: int,
) -> tuple[_Pairs, axes.Judged] | None:
    """For one member whose scatter misses the goal: accurate pairs, if the rows show them."""
    xp, wanted, error = namespace(pairs[0]), request.wanted, float(judged.error[0])
    real = int(xp.count_nonzero(judged.shares[0, :kept]))
    if real < kept:
        hides_columns = request.keeps_scatter and request.column_weights is not None
        if not real or hides_columns or rows.sparse is not None or rows.n * rows.p < LEAST_CHECKED_ENTRIES:
            return None
        if real < xp.count_nonzero(diagonal(scatter.products)):  # so that a short factor is kept instead
            request = request._replace(keeps_scatter=False)
        judged = axes.judge(prepared, pairs[0], pairs[1][:, :wanted, :], real, request.precision.variance_error)
    if not judged.accurate[0]:
        if not (better := judged.sound[0] and _resolved(rows, scatter, request, prepared, pairs, error, real)):
            return None
        pairs = better
    if real < kept:
        factor = full((rows.p,), 1, pairs[0]) if prepared.factor is None else prepared.factor[0, :]
        sizes = diagonal(prepared.matrix)[0, :], prepared.noise[0, :]
        if not leaves_only_rounding(rows, request.centre, prepared.mean[0, :], factor, pairs[1][0, :real, :], *sizes):
            return None
        pairs = xp.where(xp.arange(pairs[0].shape[1], device=pairs[0].device) < real, pairs[0], 0.0), pairs[1]
    return pairs, axes.judge(prepared, pairs[0], pairs[1][:, :wanted, :], real, goal=0.0)


def _with_light_entries(matrix: Array, values: Array, components: Array, kept: int) -> Array:
    """An eigensolver's error of one rounding in each entry would swamp those of a column of small size or weight.

    One step of the power method takes them from that column's own products, and so to its own precision.
    """
    xp, values = namespace(matrix), values[:, : components.shape[1], None]
    is_light = diagonal(matrix)[:, None, :] < values[:, kept - 1 : kept, :] * _LIGHT**2
    if is_on_host(matrix) and not xp.any(is_light):
        return components
    return xp.where(is_light, components @ matrix / values, components)


def _by_eigenvalues(
    rows: Reader, scatter: Scatter, request: Request, scales: Scales | None = None
) -> tuple[Spectrum, Array]:
    """With a mask of the accurate members. The scatter is in the units of any `scales`."""
    precision, wanted = request.precision, request.wanted
    weight = noise_weight(rows, scatter, diagonal(scatter.products), request.standardize, scales)
    prepared = axes.prepare(scatter, weight, request.standardize, precision, scales, request.ddof)
    if request.column_weights is not None:
        prepared = prepared.weighted(from_host(request.column_weights, prepared.matrix))
    is_lone = rows.members == 1 and is_on_host(prepared.trace)
    error = float(namespace(prepared.trace).sum(prepared.rounding) / prepared.trace[0]) if is_lone else 0.0
    values, components = leading_pairs(prepared.matrix, wanted, precision, error)
    kept = request.keep(values / prepared.trace[:, None])
    judged = axes.judge(prepared, values, components[:, :wanted, :], kept, precision.variance_error)
    misses = rows.members == 1 and scales is None and not judged.accurate[0]
    if misses and (found := _looked_at_again(rows, scatter, request, prepared, (values, components), judged, kept)):
        (values, components), judged = found
    components = components[:, :wanted, :]
    # With every component kept, a light column has one of its own, which is not accurate here.
    if kept < rows.p and (request.column_weights is not None or not request.standardize):
        components = _with_light_entries(prepared.matrix, values, components, kept)

    weight, mean, singular_values = scatter.weight, prepared.mean, judged.singular_values
    if scales is not None:
        weight, mean = weight * scales.root_weight[:, 0] * scales.root_weight[:, 0], mean * scales.x
        if not request.standardize:
            singular_values = singular_values * scales.x[:, :1] * scales.root_weight
    about = scatter.count, weight, prepared.root_freedom, mean, prepared.scale
    return Spectrum(*about, singular_values, judged.shares, components), judged.accurate


def _by_graded_factor(scatter: Scatter, request: Request) -> Spectrum | None:
    """For one data set whose small components come from its columns' units, not from their correlation.

    An eigensolver loses those components, but the scatter holds them: they survive in its Cholesky factor.
    """
    xp, precision = namespace(scatter.products), request.precision
    squares, mean = diagonal(scatter.products), scatter.mean
    weighted = request.weighted(request.weighted(squares))
    if request.standardize or not xp.all(
        scatter.in_range() & (weighted > SMALLEST_NORMAL) & (scatter.weight > request.least_weight)
    ):
        return None
    upper, inverse, exists = scaled_cholesky(scatter.products)
    inflation, noise = xp.sum(inverse * inverse, axis=2), null_squares(precision, squares, scatter.weight, mean)
    if not exists[0] & (xp.sum(inflation * (scatter.rounding / precision.variance_error + noise)) < 1):
        return None
    values, components = right_singular_pairs(request.weighted(upper), request.wanted, precision.variance_error)
    values, components = values[:, : request.wanted], with_fixed_signs(components[:, : request.wanted, :])
    shares = values * values / xp.sum(weighted)
    return Spectrum(
        scatter.count, scatter.weight, xp.sqrt(scatter.weight - request.ddof), mean, None, values, shares, components
    )


def _in_one_pass(rows: Reader, request: Request, double: bool = False) -> Attempt:
    scatter = rows.once(scatter_of, request.centre, double)
    if rows.members == 1 and rows.p <= _MOST_ON_HOST and not is_on_host(rows.like):
        scatter = Scatter._make([*all_to_host(*scatter[:-1]), scatter.underflow])
    xp, squares = namespace(scatter.products), diagonal(scatter.products)
    # The least eigenvalue is not above the diagonal's least entry, which may already rule out the eigensolver.
    hopeless = is_on_host(squares) and squares.shape == (1, request.wanted)
    hopeless = hopeless and bool(xp.min(squares) * request.precision.variance_error < xp.max(scatter.rounding))
    judged = None if hopeless else _by_eigenvalues(rows, scatter, request)
    if not (judged and (rows.members > 1 or judged[1][0])) and (spectrum := _by_graded_factor(scatter, request)):
        return Attempt(spectrum, full((1,), True, squares, xp.bool))
    spectrum, accurate = judged or _by_eigenvalues(rows, scatter, request)
    return Attempt(spectrum, accurate & (spectrum.weight > request.least_weight))


def _again_in_double(rows: Reader, request: Request) -> Attempt | None:
    return _in_one_pass(rows, request, double=True) if rows.once(scatter_of, request.centre, False).is_single else None


def _scatter_of_block(scales: Scales, centre: bool, block: Block) -> Scatter:
    return gram.scatter(scales.apply(block), centre, double=True)


def scaled_scatter_of(rows: Reader, standardize: bool, centre: bool) -> ScaledScatter:
    scales = rows.once(scales_of, 0.0)
    scales = scales if standardize else scales.in_common(scales.all_zero)
    return ScaledScatter(rows.fold(partial(_scatter_of_block, scales, centre), merge, LEAST_PRODUCT_ROWS), scales)


def _scaled_if_long(rows: Reader, request: Request) -> Attempt | None:
    """In float64, on data that cannot overflow."""
    if rows.whole is not None and rows.n < _LEAST_ROWS_TO_RETRY:
        return None
    scatter, scales = rows.once(scaled_scatter_of, request.standardize, request.centre)
    return Attempt(*_by_eigenvalues(rows, scatter, request, scales))


ONE_PASS = Method("covariance", _in_one_pass, checks_weight=True)
IN_DOUBLE = Method("covariance", _again_in_double, checks_weight=True)
SCALED_IF_LONG = Method("covariance", _scaled_if_long)
