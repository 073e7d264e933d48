"""Standard errors that are robust to unequal variances and to autocorrelation."""

from ..._backend.namespaces import Array, cast, full, namespace
from ..block import Reader, short_blocks
from .contract import Options

# A row whose leverage is this close to 1 is fitted exactly, so its residual says nothing of its variance.
_EXACTLY_FITTED = 1e-10


def _bartlett_sum(influence: Array, residual: Array, maxlags: int) -> Array:
    """(members, k, p + 1), from (members, n, p + 1) and (members, n, k)."""
    n = residual.shape[1]
    total = (residual * residual).mT @ (influence * influence)
    for lag in range(1, min(maxlags + 1, n)):
        pairs = [a[:, lag:, :] * a[:, : n - lag, :] for a in (residual, influence)]
        total = total + 2 * (1 - lag / (maxlags + 1)) * (pairs[0].mT @ pairs[1])
    return total


def robust_errors(
    read: Reader, mean: Array, weight: Array, inverse_root: Array, coef: Array, options: Options
) -> Array:
    """One pass. Gives (members, k, p + 1), with the intercept last and without HC1's factor.

    `coef` is (members, p, k), and the inverse scatter is `inverse_root` times its transpose.
    """
    xp, (members, p, k) = namespace(coef), coef.shape
    x_mean, share = mean[:, None, :p], float(options.centre) / weight[:, None, None]
    variance = full((members, k, p + 1), 0, coef)
    recent = full((members, 0, p + 1 + k), 0, coef)  # the last rows in use, for lags across blocks
    for block in short_blocks(read):
        root = 1.0 if block.weights is None else xp.sqrt(block.weights)[:, :, None]
        x = block.zero_unused(block.x - x_mean) * root
        residual = block.zero_unused(block.y - mean[:, None, p:]) * root - x @ coef
        whitened = x @ inverse_root
        on_coef = whitened @ inverse_root.mT
        influence = xp.concat([on_coef, root * share - on_coef @ x_mean.mT], axis=2)
        if options.cov_type in ("HC2", "HC3"):
            free = 1 - xp.sum(whitened * whitened, axis=2, keepdims=True) - root * root * share
            free = xp.where(free > _EXACTLY_FITTED, free, xp.nan)
            residual = residual / (free if options.cov_type == "HC3" else xp.sqrt(free))
        if not options.maxlags:
            variance += _bartlett_sum(influence, residual, 0)
            continue
        rows = xp.concat([recent, xp.concat([influence, residual], axis=2)], axis=1)
        if block.weights is not None:  # lags count the rows in use, so the others move to the front
            used = xp.concat([full(recent.shape[:2], 1, coef), cast(block.weights != 0, xp.float64)], axis=1)
            order = xp.argsort(used, axis=1, stable=True)[:, :, None]
            rows = xp.take_along_axis(rows, xp.broadcast_to(order, rows.shape), axis=1)
        for sign, part in [(-1, recent), (1, rows)]:
            variance += sign * _bartlett_sum(part[:, :, : p + 1], part[:, :, p + 1 :], options.maxlags)
        recent = rows[:, max(rows.shape[1] - options.maxlags, 0) :, :]
    return xp.sqrt(xp.maximum(variance, 0.0))
