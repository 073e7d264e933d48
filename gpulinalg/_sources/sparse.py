"""SciPy's and CuPy's sparse matrices. Only bounded blocks of them are ever made dense."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext

from .._backend import Array, DType, Foreign, as_float64, cast, full, namespace
from .._backend.arrays import at_home, is_foreign_array, is_sparse, move, move_sparse
from .._backend.placement import Placement
from .._kernels import Block, Scatter
from .._kernels.gram.sparse import MOST_DENSITY, with_values
from .centred_sparse import CentredSparse
from .reader import Reader, Value
from .source import Source
from .stored import Stored
from .table import Index, Streamed, Table

_LEAST_KEPT_SPARSE = 2**19  # entries, below which dense products take less than the sparse ones' fixed cost


class _SparseRows(Streamed):
    sparse: CentredSparse

    def __init__(self, table: Table, index: Index, matrix: Foreign) -> None:
        super().__init__(table, index)
        where, xp, parts = table.where, table.where.xp, table.cut(index)
        beside = {
            name: xp.reshape(
                where.put(each.read(), None if name == "keys" else xp.float64), (1, *each.shape[len(index) :])
            )
            for name, each in parts.items()
            if name != "x"
        }
        self.sparse = CentredSparse(matrix, Block(beside["y"][:, :, :0], **beside), table.drop)

    def scatters(self, centre: bool, double: bool) -> Iterable[Scatter]:
        return [self.sparse.scatter(centre)]

    def moments(self) -> Iterable[Scatter]:
        return [self.sparse.moments()]

    def scatter_times(self, mean: Array, b: Array) -> Array:
        return self.sparse.transposed_times(self.sparse.times(b))


class Sparse(Stored):
    is_sparse = True

    @staticmethod
    def recognises(value: object) -> bool:
        return is_sparse(value)

    @classmethod
    def open(cls, data: Foreign) -> Source:
        if data.ndim != 2:
            return Source(data.toarray())
        with at_home(data.data) if is_foreign_array(getattr(data, "data", None)) else nullcontext():
            data = data.tocsr()
            if not data.has_canonical_format:
                data = data.copy()
                data.sum_duplicates()
        return cls.of(data, data.data)

    @property
    def sums_own_rows(self) -> bool:
        entries = math.prod(self.shape)
        is_tall = self.ndim == 2 and self.shape[0] > self.shape[1]
        return is_tall and entries >= _LEAST_KEPT_SPARSE and self.data.nnz < MOST_DENSITY * entries

    def fetch(self, index: tuple[Foreign, ...]) -> Foreign:
        return self.data[index].toarray()

    def _moved(self, where: Placement, dtype: DType) -> Foreign:
        with at_home(self.like):
            converted = self.data.astype(dtype, copy=False)
        return move_sparse(converted, where.xp)

    def reader(self, table: Table, index: Index) -> Reader:
        if table.is_complex:
            return Streamed(table, index)
        return _SparseRows(table, index, self._moved(table.where, "f8"))

    def map_runs(self, where: Placement, dtype: DType, function: Callable[..., Value], *beside: Array) -> list[Value]:
        moved = self._moved(where, dtype)
        return [function(self.of(moved, moved.data), *beside)]

    def magnitude_sums(self, squared: bool, scale: float) -> tuple[Array, Array]:
        values = with_values(self.data, namespace(self.like).abs(as_float64(self.data.data) * scale) ** (1 + squared))
        return values @ full(self.shape[1:], 1, self.like), values.T @ full(self.shape[:1], 1, self.like)

    def transposed_times(self, b: Array) -> Array:
        return as_float64(self.data.T @ b)

    def nonzeros(self) -> Array:
        return namespace(self.like).reshape(self.data.data, (-1, 1))

    def pick(self, where: Placement, indices: Array, axis: int, dtype: DType) -> tuple[Foreign, Array]:
        with at_home(self.like):
            indices = move(indices, namespace(self.like), self.like.device)
            picked = self.data[(*[slice(None)] * axis, indices)].astype(dtype)
            dense = picked.toarray()
        return picked, where.put(dense)

    def keep_columns(self, indices: Array) -> Foreign:
        with at_home(self.like):
            return self.data[:, indices]

    def affine(self, where: Placement, matrix: Array, before: Array | None, after: Array | None) -> Foreign:
        if matrix.ndim > 2:
            return super().affine(where, matrix, before, after)
        exact = as_float64(matrix)  # since it is centred only after the product
        product = self._moved(where, "f8") @ exact
        product -= 0 if before is None else as_float64(before) @ exact
        return cast(product if after is None else product + after, matrix.dtype)
