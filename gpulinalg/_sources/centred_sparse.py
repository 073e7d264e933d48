"""The weighted rows of a sparse matrix, centred implicitly."""

from functools import cached_property
from typing import NamedTuple

from .._backend import Array, Foreign, as_float64, full, namespace
from .._backend.noise import SMALLEST_NORMAL, blocked_summation_error
from .._kernels import Block, Scatter, Sums, scatter_from_sums
from .._kernels.gram.sparse import Multiplier, column_products, with_values, without_mean


class _Weighted(NamedTuple):
    """The centred, weighted rows are `matrix - outer(root, offset)`."""

    matrix: Foreign
    shift: Array  # (p,), already taken off
    offset: Array  # (p,), the rest of the mean


class CentredSparse:
    """All the rows of one problem, from a float64 CSR matrix and a block of all that is `beside` it."""

    def __init__(self, x: Foreign, beside: Block, drop: bool) -> None:
        xp, y = namespace(beside.y), as_float64(beside.y[0, ...])
        weights = None if beside.weights is None else beside.weights[0, :]
        self.shape: tuple[int, int] = x.shape
        self.nonzeros: int = x.nnz
        self._multipliers: dict[bool, Multiplier] = {}
        self.matrix, self._plain = x, weights is None and not drop
        weights = full(x.shape[:1], 1, y) if weights is None else weights
        if drop:
            gaps = with_values(x, as_float64(xp.isnan(x.data))) @ full(x.shape[1:], 1, y)
            weights = xp.where((gaps > 0) | xp.any(xp.isnan(y), axis=1) | xp.isnan(weights), 0.0, weights)
        self.root, self.beside = xp.sqrt(weights), beside._replace(weights=weights[None, :])
        self.count = as_float64(xp.count_nonzero(weights, keepdims=True))
        self.weight = xp.sum(weights, keepdims=True)
        self._shares = xp.where(self.weight > 0, self.root / self.weight, 0.0)
        self._y = xp.where(weights[:, None] != 0, y, 0.0)

    def _weigh(self, x: Foreign) -> Foreign:
        if self._plain:
            return x
        root = self.root[x.tocoo().row]
        return with_values(x, namespace(root).where(root != 0, x.data * root, 0.0))

    @cached_property
    def _raw(self) -> _Weighted:
        zeros = full(self.shape[1:], 0, self.root)
        return _Weighted(self._weigh(self.matrix), zeros, zeros)

    @cached_property
    def _centred(self) -> _Weighted:
        """Only a column that is mostly nonzero can have a mean above its spread. Such columns are shifted
        outright, which at most doubles their entries, so centring the rest implicitly cancels nothing.
        """
        xp, x, (n, _) = namespace(self.root), self.matrix, self.shape
        mean = self._raw.matrix.T @ self._shares
        mostly_nonzero = with_values(x, xp.ones_like(x.data)).T @ (self._shares * self.root) > 0.5
        (dense,) = xp.nonzero(mostly_nonzero)
        if not dense.shape[0]:
            return self._raw._replace(offset=mean)
        pattern = xp.tile(dense, (n,)), xp.arange(n + 1) * dense.shape[0]
        matrix = self._weigh(x - type(x)((xp.tile(mean[dense], (n,)), *pattern), shape=x.shape))
        return _Weighted(matrix, xp.where(mostly_nonzero, mean, 0.0), matrix.T @ self._shares)

    def _form(self, centre: bool) -> _Weighted:
        return self._centred if centre else self._raw

    def _multiplier(self, centre: bool) -> Multiplier:
        if centre not in self._multipliers:
            self._multipliers[centre] = Multiplier(self._form(centre).matrix)
        return self._multipliers[centre]

    def targets(self, centre: bool) -> tuple[Array, Array]:
        """The shifted, weighted targets, and their shift: the mean, to rounding."""
        shares = self._shares * self.root * centre
        shift = shares @ self._y
        shift = shift + shares @ (self._y - shift)  # which makes a constant's exact
        return (self._y - shift) * self.root[:, None], shift

    def _finish(self, shift: Array, linear: Array, products: Array, squares: Array, centre: bool) -> Scatter:
        sums = Sums(self.count, self.weight, shift[None], linear[None], products[None], squares[None])
        return scatter_from_sums(sums, centre, blocked_summation_error(self.shape[0]), SMALLEST_NORMAL)

    def scatter(self, centre: bool) -> Scatter:
        xp, (x, x_shift, _), (y, y_shift) = namespace(self.root), self._form(centre), self.targets(centre)
        products = xp.concat([column_products(x), x.T @ y], axis=1) if y.shape[1] else column_products(x)
        linear = xp.concat([x.T @ self.root, self.root @ y])
        return self._finish(xp.concat([x_shift, y_shift]), linear, products, xp.sum(y * y, axis=0), centre)

    def moments(self) -> Scatter:
        x, shift, _ = self._centred
        squares = with_values(x, x.data * x.data).T @ full(self.root.shape, 1, shift)
        return self._finish(shift, x.T @ self.root, full((0, self.shape[1]), 0, shift), squares, centre=True)

    def times(self, b: Array, centre: bool = True) -> Array:
        return self._multiplier(centre).times(b) - self.root[:, None] @ (self._form(centre).offset[None, :] @ b)

    def transposed_times(self, b: Array, centre: bool = True) -> Array:
        return self._multiplier(centre).transposed_times(b) - self._form(centre).offset[:, None] @ (
            self.root[None, :] @ b
        )

    def row_products(self, column_factor: Array | None, centre: bool = True) -> tuple[Array, Array]:
        """The n x n products of the rows, and the trace that they had before the implicit centring."""
        xp, x = namespace(self.root), self._form(centre).matrix
        if column_factor is not None:
            x = with_values(x, x.data * column_factor[x.indices])
        products = column_products(x.T.tocsr())
        trace = xp.linalg.trace(products)
        if centre:
            without_mean(products, self.root)
        return products, trace
