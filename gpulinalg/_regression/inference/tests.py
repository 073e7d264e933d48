"""Covariances, t tests and Wald tests. Arrays are float64 and on the device that computes, with the fits flattened."""

from typing import NamedTuple

from ..._backend import Array, as_float64, from_host, full, identity, namespace
from ..._backend.linalg import diagonal
from ..._kernels.wald import wald_norms
from .contrasts import Hypotheses
from .kept import Estimates


class Effects(NamedTuple):
    """Each is (members, k, q)."""

    effect: Array
    stderr: Array
    tvalues: Array


def correlations(estimates: Estimates) -> Array:
    """Of the terms, (members, k or 1, p + 1, p + 1). It is 0 for a term that has no variance."""
    xp, terms = namespace(estimates.coef), identity(estimates.coef.shape[2], estimates.coef)[None, ...]
    rows = estimates.whitened(terms, checked=False)[0][:, None, ...]
    products = (rows if estimates.meat is None else rows @ estimates.meat) @ rows.mT
    size = xp.where(diagonal(products) > 0, 1 / xp.sqrt(diagonal(products)), 0.0)[..., None]
    products = products * size * size.mT
    return xp.where(terms > 0, 1.0, (products + products.mT) / 2)


def _on_device(given: Hypotheses, like: Array) -> tuple[Array, Array]:
    return from_host(given.matrix[None, ...], like), from_host(given.values, like)


def t_test(estimates: Estimates, given: Hypotheses) -> Effects:
    xp, (contrasts, values) = namespace(estimates.coef), _on_device(given, estimates.coef)
    rows, lengths = estimates.whitened(contrasts)
    effect, unit = estimates.coef @ contrasts.mT, estimates.unit[:, :, None]
    if estimates.has_deficient:
        effect = xp.where(xp.isnan(lengths)[:, None, :], xp.nan, effect)
    if estimates.meat is not None:
        unit = unit * xp.sqrt(xp.sum((rows[:, None, ...] @ estimates.meat) * rows[:, None, ...], axis=3))
    # As for the coefficients, what the rounding of a perfect fit could have made is never significant.
    stderr, floor, miss = unit * lengths[:, None, :], estimates.noise[:, :, None] * lengths[:, None, :], effect - values
    stderr = xp.where(xp.abs(miss) <= floor, xp.maximum(stderr, floor), stderr)
    return Effects(effect, stderr, miss / stderr)


def _wald(estimates: Estimates, rows: Array, effects: Array, meat: Array | None, count: Array | float) -> Array:
    xp, unit, noise = namespace(rows), estimates.unit, estimates.noise
    scale = xp.where(noise > unit, noise, unit)  # so that squares stay in range, also for a residual of zero
    plain, robust = wald_norms(rows, effects / scale[:, :, None], meat)
    value, most = (robust * scale / unit) ** 2 / count, (plain * scale / noise) ** 2 / count
    return xp.where(most <= 1, xp.where(value > most, most, value), value)


def f_test(estimates: Estimates, given: Hypotheses) -> Array:
    """(members, k), for independent hypotheses."""
    contrasts, values = _on_device(given, estimates.coef)
    rows, lengths = estimates.whitened(contrasts)
    effects = (estimates.coef @ contrasts.mT - values) / lengths[:, None, :]
    return _wald(estimates, rows, effects, estimates.meat, len(given.values))


def overall_f(estimates: Estimates, rank: Array) -> Array:
    """(members, k): that all that is estimable of the coefficients is zero. `rank` has that shape."""
    xp, (members, _, side), meat = namespace(rank), estimates.coef.shape, estimates.meat
    contrasts, noise = identity(side, rank)[None, :-1, :], estimates.inverse[:, :-1, -1:]
    if estimates.has_deficient:  # the singular vectors in units of the noise, with zeros for the null ones
        directions = xp.concat([noise * estimates.inverse[:, :-1, :-1] * noise, xp.zeros_like(noise.mT)], axis=1).mT
        contrasts = xp.where(xp.any(noise > 0, axis=1, keepdims=True), directions, contrasts)
    rows, lengths = estimates.whitened(contrasts, checked=False)
    effects = estimates.coef @ contrasts.mT / (lengths + (is_null := as_float64(lengths == 0)))[:, None, :]
    rows = xp.concat([rows[:, :, :-1] + is_null[:, :, None] * identity(side - 1, rank), rows[:, :, -1:]], axis=2)
    if meat is not None:  # which is zero along the null ones, so those get a typical variance
        spare = xp.concat([is_null, full((members, 1), 0, rank)], axis=1)[:, None, :, None] * identity(side, rank)
        meat = meat + spare * xp.max(diagonal(meat), axis=2)[:, :, None, None]
    return _wald(estimates, rows, effects, meat, as_float64(rank))
