"""Products of a sparse matrix, with itself and with vectors."""

from functools import cached_property

from ..._backend import Array, Foreign, block_entries, full, namespace, spans
from ..dispatch import use_cpu_twin
from . import cpu_sparse

# Above this share of nonzeros, BLAS on blocks made dense is faster than visiting pairs of them.
MOST_DENSITY = 0.1


def with_values(matrix: Foreign, values: Array) -> Foreign:
    """A CSR matrix of the same pattern."""
    return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def column_products(matrix: Foreign) -> Array:
    """`matrix.T @ matrix`, dense. CuPy's sparse product can return zeros silently, so it is not used."""
    n, p = matrix.shape
    if use_cpu_twin(matrix.data, max(matrix.nnz // n, 1)) and matrix.nnz < MOST_DENSITY * n * p:
        return cpu_sparse.column_products(matrix)
    total = full((p, p), 0, matrix.data)
    for span in spans(n, max(block_entries(total) // p, min(p, 1024))):
        dense = matrix[span].toarray()
        total += dense.T @ dense
    return total


class Multiplier:
    """A CSR matrix that is to multiply many blocks of vectors."""

    def __init__(self, matrix: Foreign) -> None:
        self.matrix = matrix

    def _has_twin(self, b: Array) -> bool:
        return b.ndim == 2 and b.shape[1] >= cpu_sparse.HELD_COLUMNS and use_cpu_twin(self.matrix.data, b.shape[1])

    @cached_property
    def _transposed(self) -> Foreign:
        return self.matrix.T.tocsr()

    def times(self, b: Array) -> Array:
        return cpu_sparse.times(self.matrix, b) if self._has_twin(b) else self.matrix @ b

    def transposed_times(self, b: Array) -> Array:
        return cpu_sparse.times(self._transposed, b) if self._has_twin(b) else self.matrix.T @ b


def without_mean(products: Array, root: Array) -> None:
    """Turn the products of weighted rows into those of the centred rows, in place."""
    unit = root / namespace(root).linalg.vector_norm(root)
    along = products @ unit
    along -= unit * (unit @ along / 2)
    pair = namespace(root).stack([unit, along])
    products -= pair.T @ namespace(root).flip(pair, axis=0)
