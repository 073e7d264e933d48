"""A meat whose rounding would hide its small directions, as when some groups are far quieter than others.

It is summed again along its own eigenvectors, where each entry keeps its digits, and is then kept as a triangular root.
"""

from contextlib import suppress

import numpy as np

from ..._backend import Array, cast, full, identity, is_on_host, namespace, to_host
from ..._backend.linalg import cholesky, diagonal, qr, sum_last
from ..._backend.noise import EPS
from ..._kernels.eigh import eigh
from ..._kernels.sandwich import LEAST_MEAT_SHARE, as_root
from ..row_pass import RowPass
from .estimator import Sandwich

_MARGIN = 10  # over the share at which a test would give up
_ROUNDING = 1e-30  # a share of the trace that keeps a singular meat definite, and is far below any that is used
_ROUNDED_TERMS = 1e7 * EPS  # of scaled coefficients: a residual below this has under seven digits until it is refined
_MOST_ELIMINATED = 12  # columns, up to which one step for all matrices beats a call to LAPACK for each
_MOST_PASSES = 8  # each serves all targets that are quiet in the same directions


def _has_small_direction(matrices: Array, least: Array) -> Array:
    """Of a stack, (any, c, c): whether an eigenvalue is below `least`. Rows of zeros do not count, nor does NaN."""
    xp, (count, side, _) = namespace(matrices), matrices.shape
    if side > _MOST_ELIMINATED or count < side**2:
        shifted = matrices - least[:, None, None] * (eye := identity(side, matrices))
        if is_on_host(shifted):
            with suppress(np.linalg.LinAlgError):  # all usually pass, which LAPACK tells at half the cost
                np.linalg.cholesky(to_host(shifted))
                return least < 0
        shifted = xp.where((diagonal(matrices) == 0)[:, :, None], eye, shifted)
        return ~cholesky(xp.where(xp.isfinite(least)[:, None, None], shifted, eye))[1]
    rest, found = xp.empty((side, side, count), dtype=matrices.dtype, device=least.device), least < 0
    rest[...] = xp.moveaxis(matrices, 0, -1)
    for j in range(side):
        pivot = xp.where(rest[j, j, :] == 0, 1.0, rest[j, j, :] - least)
        found |= pivot <= 0
        for i in range(j + 1, side):
            rest[i, i:, :] -= rest[j, i, :] / pivot * rest[j, i:, :]
    return found


def needs_root(meat: Array, rows: RowPass) -> Array:
    """(members, k). The pass's `least_share` tells the error of a meat from the products of the scores."""
    xp, (members, k, side, _), trace = namespace(meat), meat.shape, sum_last(diagonal(meat))
    least, least_share = trace * (_MARGIN * LEAST_MEAT_SHARE), rows.least_share
    if rows.factored.scales is not None and rows.refinement is None:  # a far row's direction may hold only its rounding
        least = xp.maximum(least, (_ROUNDED_TERMS * xp.sum(xp.abs(rows.coef), axis=1)) ** 2)
    least = least if least_share is None else xp.maximum(least, trace * least_share[:, :, 0] / side)
    found = _has_small_direction(xp.reshape(meat, (-1, side, side)), xp.reshape(least, (-1,)))
    return xp.reshape(found, (members, k)) & (trace < xp.inf)


def _graded_root(meat: Array) -> tuple[Array, Array, Array]:
    """Of a stack whose diagonals span any range: the roots, which exist, and which have all their digits."""
    xp, side, trace = namespace(meat), meat.shape[1], sum_last(diagonal(meat))
    is_usable = (trace > 0) & (trace < xp.inf)
    meat = xp.where(is_usable[:, None, None], meat / trace[:, None, None], 0.0) + _ROUNDING * identity(side, meat)
    sizes = xp.sqrt(diagonal(meat))[:, None, :]
    upper, exists = cholesky(scaled := meat / sizes / sizes.mT)
    is_sure = ~_has_small_direction(scaled, full(trace.shape, _MARGIN * LEAST_MEAT_SHARE, trace))
    return upper * sizes * xp.sqrt(trace)[:, None, None], exists & is_usable, is_sure


def with_roots(sums_of: Sandwich, rows: RowPass, meat: Array, wanted: Array) -> Array:
    """The meats, where those that are wanted, (members, k), have become roots."""
    xp, (members, k, side, _) = namespace(meat), meat.shape
    kept, targets = meat, xp.arange(k, device=meat.device)
    for _ in range(_MOST_PASSES):
        if not xp.any(wanted):
            break
        leads = wanted & (targets == xp.argmax(cast(wanted, xp.int8), axis=1, keepdims=True))
        lead = xp.sum(xp.where(leads[:, :, None, None], meat, 0.0), axis=1)
        lead = xp.where(xp.any(leads, axis=1)[:, None, None], lead, identity(side, meat))
        turn = eigh(lead, side)[1].mT
        turned = sums_of(rows._replace(turn=turn)).meat
        assert turned is not None
        root, exists, is_sure = _graded_root(xp.reshape(turned, (-1, side, side)))
        is_done = wanted & xp.reshape(exists, (members, k)) & (leads | xp.reshape(is_sure, (members, k)))
        root = xp.where(is_done[:, :, None, None], xp.reshape(root, meat.shape) @ turn.mT[:, None, ...], 0.0)
        upper = xp.reshape(qr(xp.reshape(root, (-1, side, side)))[1], meat.shape)
        kept, wanted = xp.where(is_done[:, :, None, None], as_root(upper), kept), wanted & ~is_done & ~leads
    return kept
