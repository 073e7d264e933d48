"""Rows that a fit all but passes through, as it does through an outlier, for the estimators that take leverage.

Such a row's residual, and 1 less its leverage, are differences that cancel. A fit without the row gives both, and its
influence, as products.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

from ..._backend import Array, as_float64, full, identity, map_fields, namespace, nan_unless
from ..._backend.double_double import slices
from ..._backend.errors import RANK_DEFICIENT
from ..._backend.linalg import minimum_norm_solution, row_squares
from ..._kernels import Block
from ..._kernels.statistics import Fits
from ..._sources import Loaded, Reader
from ..._summaries import scatter_of
from ..row_pass import HighRow, RowPass, Scores, in_units_of, is_row

Refit: TypeAlias = Callable[[Reader], Fits]  # in float64, with the inverse

_SHIFT_BITS = 26  # few enough that whole numbers are shifted exactly, and keep any dependence among them
_HIGH = 0.99  # a leverage that no rounding hides, and that at most one row for each term can have


class _Highest(NamedTuple):
    leverage: Array  # (members, 1, 1)
    row: Array  # (members, 1, p + 1): x and the weight
    y: Array  # (members, 1, k)
    basis: Array


def _highest(scores: Scores) -> _Highest:
    """Of the rows that are not mended yet."""
    xp, (x, y, weights, *_) = namespace(scores.basis), scores.block
    leverage = scores.leverage
    for is_mended, _ in scores.high:
        leverage = xp.where(is_mended, 0.0, leverage)
    place = xp.argmax(leverage, axis=1, keepdims=True)

    def at_place(values: Array) -> Array:
        return as_float64(xp.take_along_axis(values, place, axis=1))

    weight = full(place.shape, 1, leverage) if weights is None else at_place(weights[:, :, None])
    return _Highest(at_place(leverage), xp.concat([at_place(x), weight], axis=2), at_place(y), at_place(scores.basis))


def _higher(a: _Highest, b: _Highest) -> _Highest:
    return map_fields(partial(namespace(a.row).where, a.leverage >= b.leverage), a, b)


class _Streamed(Reader):
    """One member, whose blocks are changed as they are read."""

    def __init__(self, rows: Reader, change: Callable[[Block], Block], like: Array) -> None:
        super().__init__((1, rows.n, rows.p), like)
        self._rows, self._change = rows, change

    def blocks(self) -> Iterable[Block]:
        return map(self._change, self._rows.short_blocks(self.p))


def _without(rows: RowPass, row: Array, shift: Array) -> Reader:
    """In float64, in the units of the factor, and less a shift, (members, 1, p + k)."""
    xp, p = namespace(row), row.shape[2] - 1

    def change(given: Block) -> Block:
        block = in_units_of(rows.factored, given)
        weights = full((), 1, row) if block.weights is None else block.weights
        weights = xp.where(is_row(block, row)[:, :, 0], 0.0, weights)
        return Block(block.x - shift[:, :, :p], block.y - shift[:, :, p:], weights)

    if rows.rows.members == 1:
        return _Streamed(rows.rows, change, row)
    (block,) = rows.rows.blocks()
    return Loaded(change(block))


def _basis_for(rows: RowPass, rough: Array, on_coef: Array) -> Array:
    """A row's basis, corrected so that it gives this influence on the coefficients, if those are unique."""
    xp, root, (_, p, c) = namespace(rough), rows.factored.inverse_root, rows.factored.inverse_root.shape
    if c < p:
        return rough
    is_unique = ((rows.factored.rank == p) & xp.all(xp.isfinite(on_coef), axis=(1, 2)))[:, None, None]
    missed, unit = xp.where(is_unique, on_coef.mT - root @ rough[:, :, :c].mT, 0.0), rows.unit_stderr[:, :, :p].mT
    change = minimum_norm_solution(xp.where(is_unique, root / unit, identity(c, root)[:p, :]), missed / unit)
    return xp.concat([rough[:, :, :c] + change.mT, rough[:, :, c:]], axis=2)


def _from_the_others(rows: RowPass, found: _Highest, others: Fits, shift: Array) -> HighRow:
    """By Sherman and Morrison's formula. If the others have less rank, the leverage is exactly 1."""
    assert others.inverse is not None
    xp, p = namespace(found.row), found.row.shape[2] - 1
    x, y, root_weight = found.row[:, :, :p] - shift[:, :, :p], found.y - shift[:, :, p:], xp.sqrt(found.row[:, :, p:])
    root, mean, share = others.inverse[:, :-1, :-1], others.inverse[:, -1:, :-1], others.inverse[:, -1:, -1:]
    whitened, share_of_row = (x - mean) @ root * root_weight, share * root_weight
    free = 1 / (1 + row_squares(whitened)[:, :, None] + share_of_row**2)
    on_coef = whitened @ root.mT
    on_intercept = share_of_row * share - on_coef @ (mean + shift[:, :, :p]).mT
    influence = xp.concat([on_coef, on_intercept], axis=2) / rows.unit_stderr
    miss = (y - others.intercept[:, None, :] - x @ others.coef.mT) * root_weight
    is_spanned = ((others.status <= rows.factored.status) & (others.rank >= rows.factored.rank))[:, None, None]
    basis = _basis_for(rows, found.basis, free * on_coef)
    free, residual, influence = (xp.where(is_spanned, each, 0.0) for each in (free, free * miss, free * influence))
    return HighRow(found.row, free, residual, influence, basis)


def mended(rows: RowPass, refit: Refit) -> RowPass:
    """With the `high` rows. Each round finds one row of each, and fits the others."""
    xp, wanted = namespace(rows.coef), rows.factored.status <= RANK_DEFICIENT
    for _ in range(rows.unit_stderr.shape[2]):
        found: _Highest = rows.fold(_highest, _higher)
        if not xp.any(wanted := wanted & (found.leverage[:, 0, 0] > _HIGH)):
            break
        found = found._replace(row=nan_unless(wanted, found.row))
        shift = xp.zeros_like(rows.factored.centre.shift)[:, None, :]
        if rows.centre:  # by the others' mean, so that an offset costs the row's prediction no digits
            mean = scatter_of(_without(rows, found.row, shift), True, True).mean[:, None, :]
            shift = slices(mean, xp.abs(mean), _SHIFT_BITS)[0]
        high = _from_the_others(rows, found, refit(_without(rows, found.row, shift)), shift)
        rows = rows._replace(high=(*rows.high, high))
        wanted = wanted & (high.free[:, 0, 0] > 0)  # one row of leverage 1 leaves no errors
    return rows
