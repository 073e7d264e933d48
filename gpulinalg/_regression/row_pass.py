"""One more pass over the rows of a solved stack, for their residuals, leverage and influence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .._backend import Array, full, namespace
from .._kernels import Block
from .._sources import Merge, Reader, Value
from .factored import Factored


class Scores(NamedTuple):
    """Some consecutive rows, weighted and in the units of `Factored`. Those not in use are zero."""

    root_weight: Array  # (members, n, 1)
    residual: Array  # (members, n, k)
    influence: Array  # (members, n, p + 1): what a unit of the row's target adds to each term, the intercept last
    whitened: Array  # (members, n, any), the centred row times `inverse_root`
    share: Array  # (members, 1, 1): 1 / the total weight, or 0 without an intercept

    @property
    def leverage(self) -> Array:
        """(members, n, 1)."""
        squares = namespace(self.whitened).sum(self.whitened * self.whitened, axis=2, keepdims=True)
        return squares + self.root_weight * self.root_weight * self.share


class RowPass(NamedTuple):
    rows: Reader
    factored: Factored
    coef: Array  # (members, p, k), in the units of `factored`
    centre: bool

    def fold(self, summarise: Callable[[Scores], Value], merge: Merge[Value]) -> Value:
        """Merge the summaries of runs of rows, in their order."""
        return self.rows.fold(partial(_scored, summarise, self.factored, self.coef, self.centre), merge)


def _scored(summarise: Callable[[Scores], Value], factored: Factored, coef: Array, centre: bool, block: Block) -> Value:
    xp, p, mean, inverse_root = namespace(coef), coef.shape[1], factored.mean, factored.inverse_root
    block = block if factored.scales is None else factored.scales.apply(block)
    share = float(centre) / factored.centre.weight[:, None, None]
    root = full((*block.x.shape[:2], 1), 1, coef) if block.weights is None else xp.sqrt(block.weights)[:, :, None]
    x = block.zero_unused(block.x - mean[:, :, :p]) * root
    residual = block.zero_unused(block.y - mean[:, :, p:]) * root - x @ coef
    whitened = x @ inverse_root
    on_coef = whitened @ inverse_root.mT
    influence = xp.concat([on_coef, root * share - on_coef @ mean[:, :, :p].mT], axis=2)
    return summarise(Scores(root, residual, influence, whitened, share))
