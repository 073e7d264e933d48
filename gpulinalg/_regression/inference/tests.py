"""Covariances, t tests and Wald tests. Arrays are float64 and on the device that computes, with the fits flattened."""

import math
from typing import NamedTuple

import numpy as np

from ..._backend import Array, as_float64, block_entries, from_host, full, identity, namespace, spans
from ..._backend.linalg import diagonal
from ..._backend.noise import DEPENDENT
from ..._kernels.wald import Joint, wald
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
    both = from_host(np.c_[given.matrix, given.values], like)
    return both[None, :, :-1], both[:, -1]


def _shares(rows: Array, meat: Array) -> Array:
    """(members, k, q): of the meat along each row, or NaN where that is only its rounding."""
    xp, parts = namespace(rows), []
    for span in spans(rows.shape[1], block_entries(rows) // max(math.prod(meat.shape[:3]), 1)):
        parts.append(xp.sum((rows[:, None, span, :] @ meat) * rows[:, None, span, :], axis=3))
    shares = parts[0] if len(parts) == 1 else xp.concat(parts, axis=2)
    return xp.where(shares < DEPENDENT * xp.sum(diagonal(meat), axis=2, keepdims=True), xp.nan, shares)


def t_test(estimates: Estimates, given: Hypotheses) -> Effects:
    xp, (contrasts, values) = namespace(estimates.coef), _on_device(given, estimates.coef)
    rows, lengths = estimates.whitened(contrasts)
    effect, unit = estimates.coef @ contrasts.mT, estimates.unit[:, :, None]
    if estimates.has_deficient:
        effect = xp.where(xp.isnan(lengths)[:, None, :], xp.nan, effect)
    if estimates.meat is not None:
        unit = unit * xp.sqrt(_shares(rows, estimates.meat))
    # As for the coefficients, what the rounding of a perfect fit could have made is never significant.
    stderr, floor, miss = unit * lengths[:, None, :], estimates.noise[:, :, None] * lengths[:, None, :], effect - values
    stderr = xp.where(xp.abs(miss) <= floor, xp.maximum(stderr, floor), stderr)
    return Effects(effect, stderr, miss / stderr)


def f_test(estimates: Estimates, given: Hypotheses) -> Array:
    """(members, k), for independent hypotheses."""
    contrasts, values = _on_device(given, estimates.coef)
    rows, lengths = estimates.whitened(contrasts)
    effects = (estimates.coef @ contrasts.mT - values) / lengths[:, None, :]
    count = full(estimates.unit.shape, len(given.values), rows)
    return wald(Joint(rows, effects, estimates.meat, estimates.unit, estimates.noise, count))


def _estimable(estimates: Estimates, terms: Array) -> tuple[Array, Array, Array | None]:
    """Rows, effects and meat for all that a design can estimate. Null directions get effects of zero."""
    xp, (members, _, side), meat, noise = (
        namespace(terms),
        estimates.coef.shape,
        estimates.meat,
        estimates.inverse[:, :-1, -1:],
    )
    directions = xp.concat([noise * estimates.inverse[:, :-1, :-1] * noise, xp.zeros_like(noise.mT)], axis=1).mT
    contrasts = xp.where(xp.any(noise > 0, axis=1, keepdims=True), directions, terms)
    rows, lengths = estimates.whitened(contrasts, checked=False)
    effects = estimates.coef @ contrasts.mT / (lengths + (is_null := as_float64(lengths == 0)))[:, None, :]
    if meat is not None:  # which is zero along those, so they get a typical variance
        spare = xp.concat([is_null, full((members, 1), 0, terms)], axis=1)[:, None, :, None] * identity(side, terms)
        meat = meat + spare * xp.max(diagonal(meat), axis=2)[:, :, None, None]
    return rows + is_null[:, :, None] * terms, effects, meat


def overall_f(estimates: Estimates, rank: Array) -> Array:
    """(members, k): that all that is estimable of the coefficients is zero. `rank` has that shape."""
    terms = identity(estimates.coef.shape[2], rank)[None, :-1, :]
    if estimates.has_deficient:
        rows, effects, meat = _estimable(estimates, terms)
    else:
        rows, lengths = estimates.whitened(terms)
        effects, meat = estimates.coef[:, :, :-1] / lengths[:, None, :], estimates.meat
    return wald(Joint(rows, effects, meat, estimates.unit, estimates.noise, as_float64(rank)))
