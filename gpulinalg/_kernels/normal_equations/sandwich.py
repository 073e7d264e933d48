"""Standard errors that are robust to unequal variances and to autocorrelation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._backend.namespaces import Array, cast, full, namespace
from ..block import Block, Reader, fold
from .contract import Options

# A row whose leverage is this close to 1 is fitted exactly, so its residual says nothing of its variance.
_EXACTLY_FITTED = 1e-10


class _Scores(NamedTuple):
    """Some consecutive rows. The ends are kept for the lags that reach into their neighbours."""

    variance: Array  # (members, k, p + 1)
    head: Array  # (members, at most maxlags, p + 1 + k): the first rows in use, then zeros
    tail: Array  # the last rows in use, after zeros
    head_used: Array  # (members, at most maxlags, 1)
    tail_used: Array


def _bartlett_sum(rows: Array, split: int, maxlags: int) -> Array:
    """From each row's influence on the coefficients, and after `split` its residuals."""
    n, total = rows.shape[1], 0.0
    for lag in range(min(maxlags + 1, n)):
        pairs = rows[:, lag:, :] * rows[:, : n - lag, :]
        total = total + (2 * (1 - lag / (maxlags + 1)) if lag else 1) * (pairs[:, :, split:].mT @ pairs[:, :, :split])
    return total


def _packed(rows: Array, used: Array, to_front: bool) -> tuple[Array, Array]:
    """Lags count the rows in use, so those move together, in their order."""
    xp = namespace(rows)
    order = xp.argsort(-used if to_front else used, axis=1, stable=True)
    return xp.take_along_axis(rows, xp.broadcast_to(order, rows.shape), axis=1), xp.take_along_axis(used, order, axis=1)


def _with_ends(variance: Array, first: tuple[Array, Array], last: tuple[Array, Array], maxlags: int) -> _Scores:
    head, head_used = (a[:, : min(maxlags, a.shape[1]), :] for a in _packed(*first, to_front=True))
    tail, tail_used = (a[:, max(a.shape[1] - maxlags, 0) :, :] for a in _packed(*last, to_front=False))
    return _Scores(variance, head, tail, head_used, tail_used)


def _merge(maxlags: int, a: _Scores, b: _Scores) -> _Scores:
    variance = a.variance + b.variance
    if not maxlags:
        return a._replace(variance=variance)
    join, split = partial(namespace(variance).concat, axis=1), variance.shape[2]
    for sign, rows in [(1, join([a.tail, b.head])), (-1, a.tail), (-1, b.head)]:
        variance = variance + sign * _bartlett_sum(rows, split, maxlags)
    first = join([a.head, b.head]), join([a.head_used, b.head_used])
    return _with_ends(variance, first, (join([a.tail, b.tail]), join([a.tail_used, b.tail_used])), maxlags)


def robust_errors(
    read: Reader,
    mean: Array,
    weight: Array,
    inverse_root: Array,
    coef: Array,
    options: Options,
    prepare: Callable[[Block], Block] = lambda block: block,
) -> Array:
    """One pass. Gives (members, k, p + 1), with the intercept last and without HC1's factor.

    `coef` is (members, p, k), and the inverse scatter is `inverse_root` times its transpose.
    """
    p, maxlags = coef.shape[1], options.maxlags
    x_mean, share = mean[:, None, :p], float(options.centre) / weight[:, None, None]

    def of_block(block: Block) -> _Scores:
        xp, block = namespace(coef), prepare(block)
        root = full((*block.x.shape[:2], 1), 1, coef) if block.weights is None else xp.sqrt(block.weights)[:, :, None]
        x = block.zero_unused(block.x - x_mean) * root
        residual = block.zero_unused(block.y - mean[:, None, p:]) * root - x @ coef
        whitened = x @ inverse_root
        on_coef = whitened @ inverse_root.mT
        if options.cov_type in ("HC2", "HC3"):
            free = 1 - xp.sum(whitened * whitened, axis=2, keepdims=True) - root * root * share
            free = xp.where(free > _EXACTLY_FITTED, free, xp.nan)
            residual = residual / (free if options.cov_type == "HC3" else xp.sqrt(free))
        rows = xp.concat([on_coef, root * share - on_coef @ x_mean.mT, residual], axis=2)
        if not maxlags:
            return _Scores(_bartlett_sum(rows, p + 1, 0), None, None, None, None)
        packed = _packed(rows, cast(root != 0, xp.float64), to_front=True)
        return _with_ends(_bartlett_sum(packed[0], p + 1, maxlags), packed, packed, maxlags)

    variance = fold(read, of_block, partial(_merge, maxlags)).variance
    return namespace(variance).sqrt(namespace(variance).maximum(variance, 0.0))
