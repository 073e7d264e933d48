"""One more pass over the rows of a solved stack, for their residuals, leverage and influence."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

from .._backend import Array, add, full, is_on_host, namespace, take_members
from .._backend.errors import OK
from .._backend.linalg import diagonal
from .._backend.noise import DOUBLE, EPS, SMALLEST_NORMAL, summation_error
from .._kernels import Block, Factor, Options, sandwich, scores
from .._kernels.sandwich.contract import EXACTLY_FITTED
from .._kernels.scores import Model, Weighing
from .._sources import Merge, Reader, Value
from .factored import Factored

_MOST_TARGETS = 4  # beyond which they had better share each row's influence
_MOST_LAGS = 2**12  # whose scores a CPU kernel holds, and a GPU's thread goes through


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
        goal = options.precision.stderr_error if may_climb else None
        return cls(rows, factored, coef, options.centre, *sandwich.spread_and_doubt(factored, options.centre, goal))

    def fold(self, summarise: Callable[[Scores], Value], merge: Merge[Value]) -> Value:
        """Merge the summaries of runs of rows, in their order."""
        return self.rows.fold(partial(_scored, summarise, *self[1:]), merge)

    def _select(self, indices: Array) -> Iterator["RowPass"]:
        done, factored = 0, self.factored
        for rows in self.rows.select(indices):
            some = indices[done : (done := done + rows.members)]
            centre = take_members(cast(Factor, factored.centre), some)
            own = Factored(factored.status[some], factored.rank[some], centre, factored.inverse_root[some])
            doubt = None if self.doubt is None else self.doubt[some]
            yield RowPass(rows, own, self.coef[some], self.centre, self.spread[some], doubt)

    def _suits_products(self, lags: int) -> bool:
        """They pay on the host, for few targets, and from a plain Cholesky factor. Lags need all rows at hand."""
        rows, is_plain = self.rows, self.factored.scales is None and self.factored.upper is not None
        has_lags = not lags or (rows.whole is not None and lags < min(rows.n, _MOST_LAGS))
        return is_plain and has_lags and is_on_host(self.coef) and self.coef.shape[2] <= _MOST_TARGETS

    def variances(self, leverage_power: int, lags: int, by_rows: Callable[["RowPass"], Array]) -> Array:
        """Each term's, from the products of the scores. That takes half of the arithmetic of each row's influence,
        but can cancel, so the members where it does, and the stacks that it does not suit, go `by_rows`.
        """
        weighing = Weighing(self.centre, leverage_power, lags)
        has_twin = sandwich.has_twin_for_rows(self.coef, max(self.factored.inverse_root.shape[1:]))
        if has_twin and (self.rows.whole is None or min(lags, self.rows.n) <= _MOST_LAGS) and self.rows.ragged:
            return sandwich.variances(self.rows.ragged, self.factored, self.coef, self.spread, self.doubt, weighing)
        if not self._suits_products(lags):
            return by_rows(self)
        xp, factored, p = namespace(self.coef), self.factored, self.coef.shape[1]
        root, centre, mean = factored.inverse_root, factored.centre, factored.mean[:, :, :p]
        least_free = full(root.shape[:1], EXACTLY_FITTED, root)
        least_free = least_free if self.doubt is None else xp.maximum(self.doubt[:, 0, 0], least_free)
        model = Model(centre.shift, centre.offset, self.coef, root, float(self.centre) / centre.weight, least_free)
        of_block = partial(scores.products, model=model, weighing=weighing)
        products = self.rows.fold(of_block, add, least_rows=self.rows.n)

        to_terms = full((root.shape[0], p + 1, p + self.centre), 0, root)
        to_terms[:, :p, :p] = inverse = root @ root.mT
        if self.centre:
            to_terms[:, p:, :p], to_terms[:, p, p] = -mean @ inverse, model.share
        to_terms = (to_terms / self.spread.mT)[:, None, :, :]
        variances, squares = xp.vecdot(to_terms @ products, to_terms), diagonal(products)
        rounding = summation_error(self.rows.n) * xp.vecdot(to_terms * to_terms, squares[:, :, None, :])
        in_range = (squares > SMALLEST_NORMAL / EPS) & (squares < xp.inf)
        is_sure = xp.all(rounding <= DOUBLE.stderr_error * variances, axis=(1, 2)) & xp.all(in_range, axis=(1, 2))
        (unsure,) = xp.nonzero(~is_sure & (factored.status == OK))
        if unsure.shape[0]:
            variances[unsure] = xp.concat([by_rows(part) for part in self._select(unsure)])
        return variances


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
