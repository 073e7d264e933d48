"""Solving from a triangular factor, for the problems that the normal equations give up on."""

from typing import NamedTuple

from .._backend.errors import Status
from .._backend.linalg import diagonal, invert_upper, minimum_norm_solution, norms, solve_upper, svd
from .._backend.namespaces import Array, cast, full, identity, namespace
from .._kernels.block import Reader, nan_unless
from .._kernels.gram.factor import Factor, Scales, factorize, find_scales, reduce_rows
from .._kernels.normal_equations.contract import Fit, Options, goals_for
from .._kernels.normal_equations.sandwich import robust_errors
from .._kernels.tolerances import FACTOR_NOISE
from .precise import refine

# A coefficient is identified if its squared share of the null space is within the noise of the singular
# vectors. That noise is never less than a few hundred roundings, and a share of 1e-4 is always real.
_NULL_SHARE_RANGE = (1e-13, 1e-4)


class Solved(NamedTuple):
    fit: Fit
    rank: Array  # (members,) int32
    solver: str  # the most careful one used


class _Solution(NamedTuple):
    """In scaled units."""

    coef: Array  # (members, p, k)
    rank: Array  # (members,)
    inverse_root: Array  # (members, p, any); the covariance at unit noise is this times its transpose
    identified: Array  # (members, p + 1); the intercept is last


def _noise(factor: Factor, r: Array, rcond: float, like: Array) -> Array:
    """(members, p): for each column, the size below which a change in it means nothing."""
    xp = namespace(r)
    size = norms(r, -2)
    noise = xp.maximum(goals_for(like).noise * factor.sizes_before_centring(), FACTOR_NOISE * size)
    if rcond:
        largest = xp.linalg.svdvals(xp.where((size > noise)[:, None, :], r / size[:, None, :], 0.0))[:, :1]
        noise = xp.maximum(noise, rcond * largest * size)
    return xp.where(noise > 0, noise, 1.0)


def _by_svd(factor: Factor, r: Array, rhs: Array, noise: Array, x_scale: Array) -> _Solution:
    """The solution of least norm in the caller's units. The rank is judged in units of the noise."""
    xp = namespace(r)
    p = r.shape[2]
    varies = norms(r, -2) > noise
    u, s, vt = svd(xp.where(varies[:, None, :], r / noise[:, None, :], 0.0))
    kept = s > 1
    inverse = xp.where(kept, 1 / s, 0.0)
    vt = xp.where(kept[:, :, None] & varies[:, None, :], vt, 0.0)
    tolerance = xp.clip(xp.max(inverse, axis=1, keepdims=True) ** 2, *_NULL_SHARE_RANGE)
    identified = 1 - xp.sum(vt * vt, axis=1) <= tolerance

    # An identified coefficient is the same in any units. It takes those of the others, or its own could
    # blow the rounding in the null space up into a real shift of theirs.
    unit = noise * (x_scale / xp.max(xp.where(identified | ~varies, 0.0, x_scale), axis=1, keepdims=True))
    unit = xp.where(identified | ~varies, 0.0, unit)
    largest = xp.max(unit, axis=1, keepdims=True)
    unit = xp.where(identified, 1.0, xp.where(unit > 0, unit / largest, 0.0))
    # One spare unknown for each dropped direction keeps the rows independent, whatever the member's rank.
    spare = xp.where(kept[:, :, None], 0.0, identity(s.shape[1], s))
    system = xp.concat([vt * unit[:, None, :], spare], axis=2)
    shortest = minimum_norm_solution(system, (u.mT @ rhs) * inverse[:, :, None])[:, :p, :]

    mean = (xp.sqrt(factor.weight)[:, None] * factor.mean[:, :p] / noise)[:, None, :]
    outside = norms(mean - (mean @ vt.mT) @ vt, -1)
    has_intercept = outside <= xp.maximum(xp.sqrt(tolerance) * norms(mean, -1), p**0.5)
    return _Solution(
        coef=shortest * (unit / noise)[:, :, None],
        rank=xp.count_nonzero(kept, axis=1),
        inverse_root=vt.mT * inverse[:, None, :] / noise[:, :, None],
        identified=xp.concat([identified, has_intercept], axis=1),
    )


def _full_rank(coef: Array, inverse_root: Array) -> _Solution:
    xp = namespace(coef)
    members, p, _ = coef.shape
    return _Solution(
        coef, full((members,), p, coef, xp.int64), inverse_root, full((members, p + 1), True, coef, xp.bool)
    )


def _by_qr(factor: Factor, r: Array, rhs: Array, noise: Array, x_scale: Array) -> _Solution:
    """Back substitution, and the SVD for members that may not have full rank."""
    xp = namespace(r)
    p = r.shape[2]
    plausible = xp.all(xp.abs(diagonal(r)) > noise, axis=1)[:, None, None]
    if not xp.any(plausible):
        return _by_svd(factor, r, rhs, noise, x_scale)
    invertible = xp.where(plausible, r, identity(p, r))
    direct = _full_rank(solve_upper(invertible, rhs), invert_upper(invertible))
    bound = xp.sum((direct.inverse_root * noise[:, :, None]) ** 2, axis=(1, 2), keepdims=True)
    if xp.all(plausible & (bound < 1)):
        return direct
    general = _by_svd(factor, r, rhs, noise, x_scale)
    use_direct = plausible & (general.rank == p)[:, None, None]
    return general._replace(
        coef=xp.where(use_direct, direct.coef, general.coef),
        inverse_root=xp.where(use_direct, direct.inverse_root, general.inverse_root),
    )


def _without_null_rows(r: Array, rhs: Array, noise: Array) -> tuple[Array, Array]:
    """Zero the directions that are only rounding, which a small penalty would otherwise fit as signal."""
    xp = namespace(r)
    u, s, _ = svd(r / noise[:, None, :])
    underflows = xp.any((norms(r, -2) == 0) & xp.any(r != 0, axis=1), axis=1, keepdims=True)  # so noise is unknown
    null = (s <= 1) & ~underflows
    kept = xp.where(xp.any(null, axis=1)[:, None, None], xp.where(null[:, :, None], 0.0, u.mT), identity(s.shape[1], s))
    return kept @ r, kept @ rhs


def _wide_ridge(factor: Factor, penalty_root: Array) -> _Solution:
    """Ridge as a minimum-norm problem in the coefficients and the residuals, with no p x p matrix."""
    xp = namespace(factor.r)
    members, q, p = factor.r.shape
    system = xp.concat(
        [factor.r / penalty_root[:, None, :], xp.broadcast_to(identity(q, factor.r), (members, q, q))], axis=2
    )
    coef = minimum_norm_solution(system, factor.rhs)[:, :p, :] / penalty_root[:, :, None]
    return _full_rank(coef, full((members, p, 1), xp.nan, coef))


def solve_factor(
    factor: Factor, scales: Scales, options: Options, solver: str, like: Array, read: Reader | None = None
) -> Solved:
    """`solver` is "auto", "qr", "svd" or "precise". "precise" and robust errors need to `read` the rows again."""
    xp = namespace(like)
    _, q, p = factor.r.shape
    r, rhs = factor.r, factor.rhs
    penalty_root = options.alpha**0.5 / scales.root_weight / scales.x
    if options.alpha:
        r, rhs = _without_null_rows(r, rhs, _noise(factor, r, options.rcond, like))
    if options.alpha and q < p:
        solution = _wide_ridge(factor._replace(r=r, rhs=rhs), penalty_root)
    else:
        if options.alpha:
            r, rhs, _ = reduce_rows(
                xp.concat([r, penalty_root[:, None, :] * identity(p, r)], axis=1),
                xp.concat([rhs, xp.zeros_like(rhs)], axis=1),
            )
        method = _by_svd if solver == "svd" or q < p else _by_qr
        solution = method(factor, r, rhs, _noise(factor, r, options.rcond, like), scales.x)

    coef = solution.coef
    intercept = factor.mean[:, p:] - (factor.mean[:, None, :p] @ coef)[:, 0, :]
    squares = factor.leftover + xp.sum((factor.rhs - factor.r @ coef) ** 2, axis=1)
    enough = factor.count >= options.min_nobs
    deficient = solution.rank < p
    used = solver
    if solver in ("auto", "precise"):
        used = "svd" if xp.any(deficient & enough) else "qr"
    if solver == "precise" and read is not None and q == p and xp.any(refinable := enough & ~deficient):
        r = xp.where(refinable[:, None, None], r, identity(p, r))
        exact = refine(read, scales, factor._replace(r=r), options, coef, intercept, refinable)
        coef = xp.where(refinable[:, None, None], exact[0], coef)
        intercept = xp.where(refinable[:, None], exact[1], intercept)
        squares, used = xp.where(refinable[:, None], exact[2], squares), "precise"

    when_deficient = Status.FAILED if solver == "qr" else Status.RANK_DEFICIENT
    status = xp.where(enough, cast(deficient, xp.int8) * int(when_deficient), int(Status.NO_DATA))

    def finish(values: Array) -> Array:
        return cast(nan_unless(status <= int(Status.RANK_DEFICIENT), values), like.dtype)

    def in_target_units(squares: Array) -> Array:
        return finish(xp.sqrt(squares) * scales.y * scales.root_weight)

    unscaled = coef.mT * (scales.y[:, :, None] / scales.x[:, None, :])
    fit = Fit(status, finish(unscaled), in_target_units(squares), None, None, None, None)
    if options.statistics:
        at_origin = xp.sum((factor.mean[:, None, :p] @ solution.inverse_root) ** 2, axis=2)
        at_origin = xp.sqrt(at_origin + float(options.centre) / factor.weight[:, None])
        spread = xp.concat([norms(solution.inverse_root, -1) / scales.x, at_origin], axis=1)
        fit = fit._replace(
            intercept=finish(intercept * scales.y),
            total_norm=in_target_units(factor.leftover + xp.sum(factor.rhs**2, axis=1)),
            nobs=cast(factor.count, xp.int64),
            spread=finish(xp.where(solution.identified, spread / scales.root_weight, xp.nan)),
        )
    if options.cov_type != "nonrobust" and read is not None:
        errors = robust_errors(read, factor.mean, factor.weight, solution.inverse_root, coef, options, scales.apply)
        errors *= scales.y[:, :, None] / xp.concat([scales.x, xp.ones_like(scales.root_weight)], axis=1)[:, None, :]
        fit = fit._replace(robust_errors=finish(xp.where(solution.identified[:, None, :], errors, xp.nan)))
    return Solved(fit, cast(solution.rank, xp.int32), used)


def solve(read: Reader, options: Options, solver: str, like: Array) -> Solved:
    """Raises `UnusableValueError` on bad values, before any reach LAPACK."""
    scales = find_scales(read, options.alpha)
    return solve_factor(factorize(read, scales, options.centre), scales, options, solver, like, read)
