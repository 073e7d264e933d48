"""The definition of the screening kernel, with its rules, which take arrays and traced values alike."""

import math

from ..._backend import Array, Flag, Real, cast, full, namespace
from ..block import Block


def weight_without_gap(has_gap: Flag, weight: Real) -> Real:
    xp = namespace(weight)
    return xp.where(has_gap | xp.isnan(weight), 0.0, weight)


def is_usable(value: Real, weight: Real | None) -> Flag:
    is_finite = namespace(value).isfinite(value)
    return is_finite if weight is None else is_finite | (weight == 0)


def is_weight(weight: Real) -> Flag:
    return (weight >= 0) & (weight < math.inf)


def weights_without_gaps(block: Block) -> Array:
    xp = namespace(block.x)
    weights = full(block.x.shape[:2], 0, block.x)
    for span in block.row_spans():
        x, y, given, *_ = block.rows(span)
        gap = xp.any(xp.isnan(x), axis=2) | xp.any(xp.isnan(y), axis=2)
        weights[:, span] = cast(~gap, xp.float64) if given is None else weight_without_gap(gap, given)
    return weights


def has_bad_value(block: Block) -> Array:
    xp, weights = namespace(block.x), None if block.weights is None else block.weights[:, :, None]
    is_clean = xp.all(is_usable(block.x, weights)) & xp.all(is_usable(block.y, weights))
    return ~(is_clean if weights is None else is_clean & xp.all(is_weight(weights)))
