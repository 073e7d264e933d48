"""Sums over the rows of a sparse matrix. Centring is implicit, so `rounding` is that of the raw squares."""

from dataclasses import dataclass
from typing import Any

from ..._backend.namespaces import Array, as_float64, block_entries, full, namespace, spans
from ..block import Reader
from ..dispatch import use_cpu_twin
from ..tolerances import SMALLEST_NORMAL, blocked_summation_error
from .scatter import Scatter, Sums, scatter_from_sums

# Above this share of nonzeros, BLAS on blocks made dense is faster than visiting pairs of them.
_MOST_DENSITY = 0.1


def with_values(matrix: Any, values: Array) -> Any:
    """A CSR matrix of the same pattern."""
    return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def column_products(matrix: Any) -> Array:
    """`matrix.T @ matrix`, dense. CuPy's sparse product can return zeros silently, so it is not used."""
    n, p = matrix.shape
    if use_cpu_twin(matrix.data, max(matrix.nnz // n, 1)) and matrix.nnz < _MOST_DENSITY * n * p:
        from . import cpu_sparse

        return cpu_sparse.column_products(matrix)
    total = full((p, p), 0, matrix.data)
    for span in spans(n, max(block_entries(total) // p, min(p, 1024))):
        dense = matrix[span].toarray()
        total += dense.T @ dense
    return total


@dataclass(frozen=True)
class SparseRows:
    """A reader of dense blocks that also has all the rows, each times the root of its weight, in sparse form."""

    read: Reader
    x: Any  # (n, p) float64 CSR, with zeros in the rows that are left out
    y: Array  # (n, k) float64, likewise
    root: Array  # (n,)

    @classmethod
    def weighted(cls, read: Reader, x: Any, y: Array, weights: Array | None, drop: bool) -> "SparseRows":
        xp, y = namespace(y), as_float64(y)
        if weights is None and not drop:
            return cls(read, x, y, full(x.shape[:1], 1, y))
        weights = full(x.shape[:1], 1, y) if weights is None else weights
        if drop:
            gaps = with_values(x, as_float64(xp.isnan(x.data))) @ full(x.shape[1:], 1, y)
            weights = xp.where((gaps > 0) | xp.any(xp.isnan(y), axis=1) | xp.isnan(weights), 0.0, weights)
        root = xp.sqrt(weights)
        by_entry = root[x.tocoo().row]
        x = with_values(x, xp.where(by_entry != 0, x.data * by_entry, 0.0))
        return cls(read, x, xp.where(root[:, None] != 0, y * root[:, None], 0.0), root)

    def __call__(self) -> Any:
        return self.read()

    def count_and_weight(self) -> tuple[Array, Array]:
        xp = namespace(self.root)
        return as_float64(xp.count_nonzero(self.root, keepdims=True)), xp.sum(
            self.root * self.root, keepdims=True
        )

    def _finish(self, shift: Array, linear: Array, products: Array, squares: Array, centre: bool) -> Scatter:
        sums = Sums(*self.count_and_weight(), shift[None], linear[None], products[None], squares[None])
        return scatter_from_sums(sums, centre, blocked_summation_error(self.x.shape[0]), SMALLEST_NORMAL)

    def scatter(self, centre: bool) -> Scatter:
        xp, weight = namespace(self.root), self.count_and_weight()[1]
        y_shift = self.root @ self.y * xp.where(centre & (weight > 0), 1 / weight, 0.0)
        y, products = self.y - self.root[:, None] * y_shift, column_products(self.x)
        if y.shape[1]:
            products = xp.concat([products, self.x.T @ y], axis=1)
        shift = xp.concat([full(self.x.shape[1:], 0, y), y_shift])
        linear = xp.concat([self.x.T @ self.root, self.root @ y])
        return self._finish(shift, linear, products, xp.sum(y * y, axis=0), centre)

    def moments(self) -> Scatter:
        p = self.x.shape[1]
        squares = with_values(self.x, self.x.data * self.x.data).T @ full(self.root.shape, 1, self.root)
        return self._finish(
            full((p,), 0, squares), self.x.T @ self.root, full((0, p), 0, squares), squares, True
        )

    def times(self, mean: Array, b: Array) -> Array:
        """The centred, weighted rows times b."""
        return self.x @ b - self.root[:, None] * (mean @ b)

    def transposed_times(self, mean: Array, b: Array) -> Array:
        return self.x.T @ b - mean[:, None] * (self.root @ b)

    def row_products(self, column_factor: Array | None, centre: bool) -> tuple[Array, Array]:
        """The n x n products of the centred rows, and the trace that they had before centring."""
        xp = namespace(self.root)
        x = (
            self.x
            if column_factor is None
            else with_values(self.x, self.x.data * column_factor[self.x.indices])
        )
        products = column_products(x.T.tocsr())
        trace = xp.linalg.trace(products)
        if centre:
            unit = self.root / xp.linalg.vector_norm(self.root)
            along = products @ unit
            along -= unit * (unit @ along / 2)
            products -= unit[:, None] * along
            products -= along[:, None] * unit
        return products, trace
