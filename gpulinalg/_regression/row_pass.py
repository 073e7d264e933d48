"""One more pass over the rows of a solved stack, for their residuals, leverage and influence."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

from .._backend import (
    Array,
    add,
    as_float64,
    block_entries,
    concat_members,
    full,
    identity,
    is_on_host,
    map_fields,
    namespace,
    overwrite_members,
    spans,
    take,
    take_members,
)
from .._backend import double_double as dd
from .._backend.errors import OK
from .._backend.linalg import diagonal, row_squares
from .._backend.noise import DOUBLE, EPS, SMALLEST_NORMAL, summation_error
from .._kernels import Block, Options, sandwich, scores
from .._kernels.factored import Factored, Mean
from .._kernels.sandwich import ScoreSums
from .._kernels.sandwich.rules import least_free
from .._kernels.scores import Model, Weighing
from .._sources import Merge, Reader, Value

_MOST_TARGETS = 4  # beyond which they had better share each row's influence
_NEWTON_STEPS = 3  # toward an inverse, which take an error of 1e-2 to rounding
_MOST_LAGS = 2**12  # whose scores a CPU kernel holds, and a GPU's thread goes through


class HighRow(NamedTuple):
    """For each member, a row of leverage near 1, with the `Scores` that a fit of the others gives it."""

    row: Array  # (members, 1, p + 1): its x and its weight, or NaN if the member has none
    free: Array  # (members, 1, 1): 1 less its leverage
    residual: Array  # (members, 1, k)
    influence: Array  # (members, 1, p + 1)
    basis: Array  # (members, 1, c + 1)


def is_row(block: Block, row: Array) -> Array:
    """(members, n, 1), for a `HighRow.row`. Two rows that were alike would have leverages of at most a half."""
    is_same = namespace(row).all(block.x == row[:, :, :-1], axis=2, keepdims=True)
    return is_same if block.weights is None else is_same & (block.weights[:, :, None] == row[:, :, -1:])


def in_units_of(factored: Factored, block: Block) -> Block:
    return block if factored.scales is None else factored.scales.apply(block)


class Scores(NamedTuple):
    """Some consecutive rows, weighted and in the units of `Factored`. Those not in use are zero."""

    root_weight: Array  # (members, n, 1)
    residual: Array  # (members, n, k)
    basis: Array  # (members, n, c + 1), as in `ScoreSums.meat`
    block: Block  # neither weighted nor centred
    to_terms: Array  # as in `RowPass`, like the next two
    least_share: Array | None
    with_meat: bool
    high: list[tuple[Array, HighRow]]  # each with its `is_row`
    exact_leverage: Array | None  # of a refined pass, whose basis is orthonormal only to the factor's rounding

    @property
    def influence(self) -> Array:
        """(members, n, p + 1): what a unit of the row's target adds to each term."""
        influence = self.basis @ self.to_terms.mT
        for is_high, row in self.high if self.block.curvature is None else ():
            influence = namespace(influence).where(is_high, row.influence, influence)
        return influence

    @property
    def leverage(self) -> Array:
        """(members, n, 1)."""
        return row_squares(self.basis)[:, :, None] if self.exact_leverage is None else self.exact_leverage

    def sums(self, variances: Array) -> ScoreSums:
        """For independent rows with these variances, (members, n, k)."""
        influence = self.influence
        meat = weighted_products(variances, self.basis, self.basis) if self.with_meat else None
        return ScoreSums(variances.mT @ (influence * influence), meat)


def weighted_products(weights: Array, a: Array, b: Array) -> Array:
    """(members, k, c, c): for each column of the weights, (members, n, k), the sum of the rows' outer products."""
    xp, (members, n, k), c = namespace(a), weights.shape, a.shape[2]

    def of_run(run: slice) -> Array:
        if k < c:
            return (weights[:, run, :].mT[:, :, :, None] * a[:, None, run, :]).mT @ b[:, None, run, :]
        outer = xp.reshape(a[:, run, :, None] * b[:, run, None, :], (members, run.stop - run.start, c * c))
        return xp.reshape(weights[:, run, :].mT @ outer, (members, k, c, c))

    return reduce(add, map(of_run, spans(n, max(block_entries(a) // (members * min(k, c) * c), c))))


def add_sums(a: ScoreSums, b: ScoreSums) -> ScoreSums:
    return map_fields(add, a, b)


class Refinement(NamedTuple):
    """What the rounding of the factor and of the coefficients leaves in rows that are multiplied exactly."""

    inverse_gram: Array  # (members, c + 1, c + 1), of the whitened rows; near the identity
    fitted: Array  # (members, c + 1, k): what those rows fit of the residuals


class RowPass(NamedTuple):
    rows: Reader
    factored: Factored
    coef: Array  # (members, p, k), in the units of `factored`
    centre: bool
    unit_stderr: Array  # (members, 1, p + 1): the classical errors at unit noise, never 0
    # (members, 1, 1), if a later solver could do better: a share of the inverse below this lacks the promised digits.
    least_share: Array | None
    packed: Array | None  # as in `Factored`, if the covariance is kept
    refinement: Refinement | None = None
    high: tuple[HighRow, ...] = ()
    turn: Array | None = None  # (members, c + 1, c + 1): an orthogonal change of the basis
    bread: Array | None = None  # (members, c + 1, c + 1), in that basis, if it is not the identity

    @classmethod
    def of(cls, rows: Reader, factored: Factored, coef: Array, options: Options, may_climb: bool) -> "RowPass":
        goal = options.precision.stderr_error if may_climb else None
        factored = sandwich.compacted(factored) if options.keep_inverse else factored
        found = sandwich.before_rows(factored, options.centre, goal, options.keep_inverse)
        return cls(rows, factored, coef, options.centre, *found)

    @property
    def _root_share(self) -> Array:
        """(members,), of a unit of weight in the mean."""
        return namespace(self.coef).sqrt(float(self.centre) / self.factored.centre.weight)

    @property
    def to_terms(self) -> Array:
        """(members, p + 1, c + 1), from the basis of `Scores` to the terms, the intercept last. Each is in units of
        its `unit_stderr`, so that a product with a residual stays in range.
        """
        root, (members, p, c) = self.factored.inverse_root, self.factored.inverse_root.shape
        out = full((members, p + 1, c + 1), 0, root)
        shift, offset = self.factored.centre.shift[:, None, :p], self.factored.centre.offset[:, None, :p]
        of_mean = dd.matmul(dd.exact_sum(shift, offset), root)[0] if self.refinement else (shift + offset) @ root
        out[:, :p, :c], out[:, p:, :c] = root, -of_mean
        out[:, p, c] = self._root_share
        return (out if self.turn is None else out @ self.turn) / self.unit_stderr.mT

    def _whitened(self, block: Block, root: Array) -> tuple[Array, Array]:
        """The weighted rows in the basis of the inverse's root, and their residuals."""
        p, shift, offset = self.coef.shape[1], self.factored.centre.shift, self.factored.centre.offset

        def centred(values: Array, columns: slice) -> Array:
            values = values - shift[:, None, columns]  # where the rounded mean would add a bias
            values -= offset[:, None, columns]
            return values if block.weights is None else block.zero_unused(values) * root

        x = centred(block.x, slice(p))
        return x @ self.factored.inverse_root, centred(block.y, slice(p, None)) - x @ self.coef

    def _whitened_exactly(self, block: Block, root: Array) -> tuple[Array, Array]:
        """The same, but each entry is rounded relative to itself and not to the terms that cancel in it."""
        p, shift, offset = self.coef.shape[1], self.factored.centre.shift, self.factored.centre.offset

        def centred(values: Array, columns: slice) -> dd.Pair:
            shifted = dd.exact_sum(as_float64(values), -shift[:, None, columns])
            return dd.add(shifted, (-offset[:, None, columns], 0.0))

        x = centred(block.x, slice(p))
        residual = dd.add(centred(block.y, slice(p, None)), dd.matmul(x, -self.coef))[0]
        return block.zero_unused(dd.matmul(x, self.factored.inverse_root)[0]) * root, block.zero_unused(residual) * root

    def _scored(self, summarise: Callable[[Scores], Value], to_terms: Array, block: Block) -> Value:
        xp, block, leverage = namespace(self.coef), in_units_of(self.factored, block), None
        root = (
            full((*block.x.shape[:2], 1), 1, self.coef) if block.weights is None else xp.sqrt(block.weights)[:, :, None]
        )
        basis, residual = (self._whitened_exactly if self.refinement else self._whitened)(block, root)
        basis = xp.concat([basis, root * self._root_share[:, None, None]], axis=2)
        if self.refinement:
            whitened, basis = basis, basis @ self.refinement.inverse_gram
            residual, leverage = (
                residual - whitened @ self.refinement.fitted,
                xp.sum(whitened * basis, axis=2, keepdims=True),
            )
        for is_high, row in (high := [(is_row(block, each.row), each) for each in self.high]):
            residual, basis = xp.where(is_high, row.residual, residual), xp.where(is_high, row.basis, basis)
        basis = basis if self.turn is None else basis @ self.turn
        if self.bread is not None:
            leverage = row_squares(basis)[:, :, None] if leverage is None else leverage
            basis = basis @ self.bread
        with_meat = self.packed is not None
        return summarise(Scores(root, residual, basis, block, to_terms, self.least_share, with_meat, high, leverage))

    def fold(self, summarise: Callable[[Scores], Value], merge: Merge[Value]) -> Value:
        """Merge the summaries of runs of rows, in their order."""
        model = self._replace(rows=None)  # type: ignore[arg-type]  # since it may be sent to Dask's workers
        return self.rows.fold(partial(model._scored, summarise, self.to_terms), merge)

    def refined(self) -> "RowPass":
        """Two passes, after which the residuals and the influence have lost no digits to the condition number."""
        xp, (members, _, k), side = namespace(self.coef), self.coef.shape, self.factored.inverse_root.shape[2] + 1
        inverse = eye = identity(side, self.coef)[None, ...]
        exact = self._replace(refinement=Refinement(eye, full((members, side, k), 0, eye)))
        products = exact.fold(lambda each: each.basis.mT @ xp.concat([each.basis, each.residual], axis=2), add)
        for _ in range(_NEWTON_STEPS):  # which pass over the null directions, as a factor would not
            inverse = inverse + inverse @ (eye - products[:, :, :side] @ inverse)
        first = Refinement(inverse, inverse @ products[:, :, side:])
        step = self._replace(refinement=first).fold(lambda each: each.basis.mT @ each.residual, add)
        return self._replace(refinement=first._replace(fitted=first.fitted + step))

    def select(self, indices: Array) -> Iterator["RowPass"]:
        done, factored = 0, self.factored
        for rows in self.rows.select(indices):
            some = indices[done : (done := done + rows.members)]
            centre = take_members(Mean(factored.centre.weight, factored.centre.shift, factored.centre.offset), some)
            status, rank, root, coef, unit_stderr = (
                take(each, some)
                for each in (factored.status, factored.rank, factored.inverse_root, self.coef, self.unit_stderr)
            )
            own = Factored(status, rank, centre, root, scales=factored.scales and take_members(factored.scales, some))
            least_share, packed = (
                None if each is None else take(each, some) for each in (self.least_share, self.packed)
            )
            yield RowPass(rows, own, coef, self.centre, unit_stderr, least_share, packed)

    @property
    def _is_altered(self) -> bool:
        """So that only `fold` gives its scores."""
        return self.refinement is not None or bool(self.high) or self.turn is not None or self.bread is not None

    def by_twin(self, leverage_power: int = 0, lags: int = 0) -> ScoreSums | None:
        """From a kernel that makes the whole pass, if there is one. It sums rows that have keys by cluster."""
        if self._is_altered:
            return None
        has_twin = sandwich.has_twin_for_rows(self.coef, max(self.factored.inverse_root.shape[1:]))
        if not (has_twin and (self.rows.whole is None or min(lags, self.rows.n) <= _MOST_LAGS) and self.rows.ragged):
            return None
        model = self.factored, self.coef, self.unit_stderr, self.least_share
        weighing = Weighing(self.centre, leverage_power, lags)
        return sandwich.score_sums(self.rows.ragged, *model, weighing, self.packed is not None)

    def _suits_products(self, lags: int) -> bool:
        """They pay on the host, for few targets, and from a plain Cholesky factor. Lags need all rows at hand."""
        rows, is_plain = self.rows, self.factored.scales is None and self.factored.upper is not None
        has_lags = not lags or (rows.whole is not None and lags < min(rows.n, _MOST_LAGS))
        return is_plain and has_lags and is_on_host(self.coef) and self.coef.shape[2] <= _MOST_TARGETS

    def sums(self, leverage_power: int, lags: int, by_rows: Callable[["RowPass"], ScoreSums]) -> ScoreSums:
        """From the products of the scores. That takes half of the arithmetic of each row's influence,
        but can cancel, so the members where it does, and the stacks that it does not suit, go `by_rows`.
        """
        if found := self.by_twin(leverage_power, lags):
            return found
        if self._is_altered or (self.rows.windows is None and not self._suits_products(lags)):
            return by_rows(self)
        xp, factored, p = namespace(self.coef), self.factored, self.coef.shape[1]
        root, centre = factored.inverse_root, factored.centre
        least = least_free(full(root.shape[:1], 0, root) if self.least_share is None else self.least_share[:, 0, 0])
        model = Model(centre.shift, centre.offset, self.coef, root, float(self.centre) / centre.weight, least)
        if self.rows.windows is None:
            of_block = partial(scores.products, model=model, weighing=Weighing(self.centre, leverage_power, lags))
            squares = diagonal(products := self.rows.fold(of_block, add, least_rows=self.rows.n))
        else:
            products, squares = scores.products_of_windows(self.rows.windows, model, self.centre)

        # A copy, since BLAS takes twice as long over a small matrix times its own transpose.
        from_basis = full((root.shape[0], p + 1, p + self.centre), 0, root)
        from_basis[:, :p, :p], from_basis[:, p, p:] = root.mT, self._root_share[:, None]
        to_terms = (self.to_terms @ from_basis)[:, None, :, :]
        variances = xp.vecdot(to_terms @ products, to_terms)
        rounding = summation_error(self.rows.n) * (squares @ (to_terms * to_terms)[:, 0, ...].mT)
        in_range = (squares > SMALLEST_NORMAL / EPS) & (squares < xp.inf)
        is_sure = xp.all(rounding <= DOUBLE.stderr_error * variances, axis=(1, 2)) & xp.all(in_range, axis=(1, 2))
        sums = ScoreSums(variances)
        if self.packed is not None:
            sums = ScoreSums(variances, from_basis[:, None, ...] @ products @ from_basis[:, None, ...].mT)
        (unsure,) = xp.nonzero(is_unsure := ~is_sure & (factored.status == OK))
        if unsure.shape[0]:
            overwrite_members(sums, is_unsure, unsure, concat_members(list(map(by_rows, self.select(unsure)))))
        return sums
