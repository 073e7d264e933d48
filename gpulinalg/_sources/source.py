"""The protocol of an input array. Each kind of input is one subclass, which overrides what it does better."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from .._backend.array_types import Array, DType, Foreign
from .._backend.arrays import in_kind_of
from .._backend.namespaces import as_float64, block_entries, spans
from .._backend.placement import Placement, with_progress
from .._backend.validation import common_batch
from .._kernels.influence import magnitude_sums
from .reader import Reader, Value

if TYPE_CHECKING:
    from .table import Index, Table

# Fewer rows than this make a batched product much slower than a temporary of their size is worth.
_LEAST_ROWS = 16


class Run:
    """Some rows of a matrix, on the device that computes."""

    def __init__(self, rows: Foreign) -> None:
        self.rows = rows  # which can be multiplied by an array, on its left

    @property
    def entries(self) -> Array:
        """A matrix that holds every nonzero."""
        return self.dense(slice(None))

    def dense(self, span: slice) -> Array:
        rows: Array = self.rows[span, :]
        return rows

    def magnitude_sums(self, squared: bool, scale: float) -> tuple[Array, Array]:
        return magnitude_sums(self.rows, squared, scale)

    def transposed_times(self, b: Array) -> Array:
        return as_float64((b.T @ self.rows).T)


class Source(ABC):
    """An input, where it lies. Indexing and `mT` give views, and read nothing."""

    data: Foreign  # the caller's object
    like: Array  # has the dtype, namespace and device of what `read` gives
    is_sparse = False
    is_spread = False  # over workers, which `map_parts` then runs on

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def mT(self) -> Self: ...

    @abstractmethod
    def __getitem__(self, index: Foreign) -> Self:
        """Slices with step 1, None, an ellipsis, and integers that are not negative."""

    @abstractmethod
    def read(self) -> Array:
        """All of it, dense and in memory."""

    @abstractmethod
    def take(self, indices: Array, axis: int) -> Array:
        """Some rows or columns, dense and in memory."""

    @abstractmethod
    def load_length(self, where: Placement, axis: int, entries_each: int) -> int:
        """How much of an axis to load at a time."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def is_ready(self, where: Placement, dtype: DType) -> bool:
        """Whether `read` can be used as it is, and not a piece at a time."""
        return False

    def give(self, result: Foreign) -> Foreign:
        """A result, in this input's array type and on its device."""
        return in_kind_of(self.data, self.like, result)

    def reader(self, table: "Table", index: "Index") -> Reader:
        """For one member of a table that has this design, and is too long to load."""
        return table.streamed(index)

    def map_parts(self, where: Placement, function: Callable[..., Value], sources: Sequence["Source"]) -> list[Value]:
        """`function(where, span, *the sources' parts)` for each part of this input's first axis, where that lies.

        The sources have that axis in full, or with length 1.
        """
        return [function(where, slice(0, self.shape[0]), *sources)]

    def runs(self, where: Placement, dtype: DType, rows: int | None = None) -> Iterator[tuple[slice, Array]]:
        """Yield (span, self[..., span, :]), dense, on the device and in this dtype; by default whole, if ready."""
        n = self.shape[-2]
        if self.is_ready(where, dtype):
            return ((span, self.read()[..., span, :]) for span in spans(n, rows or n))
        runs = spans(n, rows or self.load_length(where, -2, math.prod(self.shape) // max(n, 1)))
        loaded = where.load([(self[..., span, :].read(), dtype)] for span in with_progress(runs, where.progress))
        return ((span, run) for span, (run,) in zip(runs, loaded, strict=True))

    def map_runs(
        self, where: Placement, dtype: DType, function: Callable[..., Value], beside: list[Array]
    ) -> list[Value]:
        """For a matrix: `function(run, *the same rows of the arrays beside)` for each `Run`."""
        return [function(Run(run), *(b[span, :] for b in beside)) for span, run in self.runs(where, dtype)]

    def pick(self, where: Placement, indices: Array, axis: int, dtype: DType) -> tuple[Foreign, Array]:
        """Some rows or columns of a matrix: to `give` back, and dense on the device."""
        dense = where.put(self.take(indices, axis), dtype)
        return dense, dense

    def keep_columns(self, indices: Array) -> Foreign:
        """For the caller, and no denser or nearer than the input."""
        return self.give(self.take(indices, 1))

    def affine(self, where: Placement, matrix: Array, before: Array | None, after: Array | None) -> Foreign:
        """`(self - before) @ matrix + after` in the matrix's dtype, with temporaries of bounded size."""
        n, batch = self.shape[-2], common_batch(X=self.shape[:-2], matrix=matrix.shape[:-2])
        result = where.xp.empty((*batch, n, matrix.shape[-1]), dtype=matrix.dtype, device=where.device)
        rows = max(block_entries(matrix) * n // max(math.prod(self.shape), 1), _LEAST_ROWS)
        for span, run in self.runs(where, matrix.dtype, rows):
            product = (run if before is None else run - before) @ matrix
            result[..., span, :] = product if after is None else product + after
        return result
