"""The definition of the score kernel."""

from functools import reduce

from ..._backend import Array, add, full, namespace, spans
from ..._backend.linalg import row_squares
from ..._backend.threads import run_beside
from ..block import Block
from ..gram.contract import LEAST_PRODUCT_ROWS
from .contract import Model, Weighing


def _of_run(block: Block, model: Model, weighing: Weighing) -> Array:
    xp, (members, n, p), (centre, power, lags) = namespace(model.coef), block.x.shape, weighing
    root = full((members, n, 1), 1, model.coef) if block.weights is None else xp.sqrt(block.weights)[:, :, None]
    rows = xp.concat([block.x, block.y], axis=2) - model.shift[:, None, :]
    rows -= model.offset[:, None, :]
    rows = rows if block.weights is None else block.zero_unused(rows) * root
    x = rows[:, :, :p]
    residual = rows[:, :, p:] - x @ model.coef
    if power:
        free = 1 - row_squares(x @ model.inverse_root)[:, :, None] - root * root * model.share[:, None, None]
        residual = residual / xp.where(free > model.least_free[:, None, None], free, xp.nan) ** (power / 2)
    scores = residual.mT[:, :, :, None] * (xp.concat([x, root], axis=2) if centre else x)[:, None, :, :]
    if lags:  # two rows share `lags + 1 - lag` windows, so squaring each window's sum weighs them as Bartlett does
        sums = xp.cumulative_sum(scores, axis=2)
        scores = xp.concat([sums, xp.broadcast_to(sums[:, :, -1:, :], (*sums.shape[:2], lags, sums.shape[3]))], axis=2)
        scores[:, :, lags + 1 :, :] -= sums[:, :, :-1, :]
    return scores.mT @ scores / (lags + 1)


def products(block: Block, model: Model, weighing: Weighing) -> Array:
    def of_members(span: slice) -> Array:
        some, own = block.members(span), model.members(span)
        runs = spans(some.x.shape[1], some.x.shape[1]) if weighing.lags else some.row_spans(LEAST_PRODUCT_ROWS)
        return reduce(add, (_of_run(some.rows(run), own, weighing) for run in runs))

    return namespace(model.coef).concat(list(run_beside(block.x, of_members, block.member_spans())))
