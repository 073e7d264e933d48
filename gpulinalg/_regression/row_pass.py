"""One more pass over the rows of a solved stack, for their residuals, leverage and influence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .._backend import Array, full, namespace
from .._backend.noise import DOUBLE
from .._kernels import Block, Options
from .._sources import Merge, Reader, Value
from .factored import Factored


class Scores(NamedTuple):
    """Some consecutive rows, weighted and in the units of `Factored`. Those not in use are zero."""

    root_weight: Array  # (members, n, 1)
    residual: Array  # (members, n, k)
    # (members, n, p + 1): what a unit of the row's target adds to each term, the intercept last. It is in units of
    # the term's spread, so that its product with a residual stays in range.
    influence: Array
    whitened: Array  # (members, n, any), the centred row times `inverse_root`
    share: Array  # (members, 1, 1): 1 / the total weight, or 0 without an intercept
    doubt: Array | None  # as in `RowPass`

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
    spread: Array  # (members, 1, p + 1), never 0
    # (members, 1, 1), if a later solver could do better: a share of the inverse below this lacks the promised digits.
    doubt: Array | None

    @classmethod
    def of(cls, rows: Reader, factored: Factored, coef: Array, options: Options, may_climb: bool) -> "RowPass":
        xp, spread, error, doubt = namespace(coef), factored.spread(options.centre), factored.inverse_error, None
        if may_climb and error is not None:  # below the goal for coefficients, QR would gain no more than a digit
            doubt = xp.where(error > DOUBLE.coef_error, error / options.precision.stderr_error, 0.0)[:, None, None]
        return cls(rows, factored, coef, options.centre, xp.where(spread > 0, spread, 1.0), doubt)

    def fold(self, summarise: Callable[[Scores], Value], merge: Merge[Value]) -> Value:
        """Merge the summaries of runs of rows, in their order."""
        return self.rows.fold(partial(_scored, summarise, *self[1:]), merge)


def _scored(
    summarise: Callable[[Scores], Value],
    factored: Factored,
    coef: Array,
    centre: bool,
    spread: Array,
    doubt: Array | None,
    block: Block,
) -> Value:
    xp, p, inverse_root = namespace(coef), coef.shape[1], factored.inverse_root
    block = block if factored.scales is None else factored.scales.apply(block)
    share, shift, offset = (
        float(centre) / factored.centre.weight[:, None, None],
        factored.centre.shift,
        factored.centre.offset,
    )
    root = full((*block.x.shape[:2], 1), 1, coef) if block.weights is None else xp.sqrt(block.weights)[:, :, None]

    def centred(values: Array, columns: slice) -> Array:
        values = values - shift[:, None, columns]  # which is exact, where the rounded mean would add a bias
        values -= offset[:, None, columns]
        return values if block.weights is None else block.zero_unused(values) * root

    x = centred(block.x, slice(p))
    whitened = x @ inverse_root
    to_terms = xp.concat([inverse_root, -factored.mean[:, :, :p] @ inverse_root], axis=1) / spread.mT
    influence = whitened @ to_terms.mT
    influence[:, :, p:] += root * (share / spread[:, :, p:])
    return summarise(Scores(root, centred(block.y, slice(p, None)) - x @ coef, influence, whitened, share, doubt))
