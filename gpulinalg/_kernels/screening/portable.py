"""The definition of the screening kernel."""

from ..._backend import Array, cast, full, namespace
from ..block import Block


def weights_without_gaps(block: Block) -> Array:
    xp = namespace(block.x)
    weights = full(block.x.shape[:2], 0, block.x)
    for span in block.row_spans():
        x, y, given, _ = block.rows(span)
        gap = xp.any(xp.isnan(x), axis=2) | xp.any(xp.isnan(y), axis=2)
        weights[:, span] = cast(~gap, xp.float64) if given is None else xp.where(gap | xp.isnan(given), 0.0, given)
    return weights


def has_bad_value(block: Block) -> Array:
    xp, (x, y, weights, _) = namespace(block.x), block
    clean = xp.all(xp.isfinite(block.zero_unused(x))) & xp.all(xp.isfinite(block.zero_unused(y)))
    return ~(clean if weights is None else clean & xp.all((weights >= 0) & (weights < xp.inf)))
