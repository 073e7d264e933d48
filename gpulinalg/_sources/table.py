"""A batch of problems in the caller's arrays, read as stacks of members and blocks of rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from .._backend.arrays import is_complex, move_sparse
from .._backend.deferred import is_sparse, source_is
from .._backend.namespaces import Array, DType, as_float64, namespace, spans, take
from .._backend.placement import Placement, with_progress
from .._kernels.block import Block, Reader, map_fields
from .._kernels.gram.sparse import SparseRows
from .partitions import is_partitioned, map_parts, merge_parts

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Stack:
    """Consecutive members of a batch. `whole` holds all their rows, unless those must be streamed."""

    size: int
    read: Reader  # rows with NaN already have weight zero, if they are to be dropped
    whole: Block | None  # here they do not
    is_wide: bool  # has fewer rows than columns

    def select(self, chosen: Array, drop: bool) -> Iterator["Stack"]:
        """The members under a mask, a few at a time."""
        if self.whole is None or self.size == 1:
            yield self
            return
        xp, whole = namespace(chosen), self.whole
        (indices,) = xp.nonzero(chosen)
        for span in spans(indices.shape[0], whole.member_spans()[0].stop):
            yield loaded_stack(map_fields(partial(take, indices=indices[span]), whole), drop)


def loaded_stack(block: Block, drop: bool) -> Stack:
    return Stack(
        block.x.shape[0],
        lambda: [block.without_gaps() if drop else block],
        block,
        block.x.shape[1] < block.x.shape[2],
    )


def _as_real(block: Block) -> Block:
    """The real problem whose solution is the complex one's real part followed by its imaginary part."""
    xp = namespace(block.x)
    x, y, _ = block
    upper, lower = xp.concat([xp.real(x), -xp.imag(x)], axis=2), xp.concat([xp.imag(x), xp.real(x)], axis=2)
    return Block(xp.concat([upper, lower], axis=1), xp.concat([xp.real(y), xp.imag(y)], axis=1), None)


def _cut(array: Array, index: Index) -> Array:
    return array[(*(s if n > 1 else slice(None) for s, n in zip(index, array.shape, strict=False)), ...)]


def _with_gaps(arrays: Iterable[Array], present: list[bool]) -> tuple[Array, Array, Array]:
    remaining = iter(arrays)
    x, y, weights = (next(remaining) if there else None for there in present)
    return x, y, weights


@dataclass(frozen=True)
class _Partitions:
    """The reader of one problem whose rows are on Dask's workers."""

    table: "Table"

    def __call__(self) -> Iterator[Block]:
        """Brings the rows to the client, a chunk at a time. Every pass that can uses `across` instead."""
        table = self.table
        return table.stream((), table.where.load_length(table.given()[0][0], -2, table.p + table.k))

    def across(self, summarize: Callable[[Reader], Any], merge: Callable[[Any, Any], Any]) -> Any:
        (arrays, present), dtype, drop = self.table.given(), self.table.dtype, self.table.drop

        def of_part(where: Placement, _: slice, *parts: Array) -> Any:
            (stack,) = Table(where, dtype, *_with_gaps(parts, present), drop).stacks()
            return summarize(stack.read)

        return merge_parts(self.table.where, of_part, merge, arrays, axis=0)


class Table:
    """x (*batch, n, p), y (*batch, n, k) and weights (*batch, n), of any dtype and anywhere.

    All have every batch axis, but possibly with length 1. Only a bounded piece is ever converted or copied.
    """

    def __init__(
        self,
        where: Placement,
        dtype: DType,
        x: Array,
        y: Array | None,
        weights: Array | None,
        drop: bool = False,
    ) -> None:
        xp = where.xp
        self.where, self.dtype, self.drop = where, dtype, drop
        self.is_complex = is_complex(x) or (y is not None and is_complex(y))
        loaded = (xp.complex64 if dtype == xp.float32 else xp.complex128) if self.is_complex else dtype
        self._arrays = [(x, loaded), (x[..., :0] if y is None else y, loaded)]
        if weights is not None:
            self._arrays.append((weights, xp.float64))
        axes = zip(*(array.shape[: x.ndim - 2] for array, _ in self._arrays), strict=True)
        self.batch: tuple[int, ...] = tuple(0 if 0 in lengths else max(lengths) for lengths in axes)
        self.n: int = x.shape[-2]
        self.k: int = 0 if y is None else y.shape[-1]
        self.p: int = x.shape[-1] * (2 if self.is_complex else 1)
        self.like = xp.zeros((), dtype=dtype, device=where.device)

    def given(self) -> tuple[list[Array], list[bool]]:
        """The arrays that there are, and which of x, y and the weights those are."""
        present = [True, self.k > 0, len(self._arrays) > 2]
        return [array for (array, _), there in zip(self._arrays, present, strict=False) if there], present

    def map_stacks(self, function: Callable[[Stack, Array], Any], most_members: int | None = None) -> list[Any]:
        """`function(stack, like)` for each stack. A batch on Dask is split among the workers."""
        (arrays, present), dtype, drop = self.given(), self.dtype, self.drop
        if not any(is_partitioned(a) and a.shape[0] > 1 for a in arrays if self.batch):
            return [function(stack, self.like) for stack in self.stacks(most_members)]

        def of_part(where: Placement, _: slice, *parts: Array) -> list[Any]:
            return Table(where, dtype, *_with_gaps(parts, present), drop).map_stacks(function, most_members)

        return [outcome for part in map_parts(self.where, of_part, arrays, axis=0) for outcome in part]

    def stacks(self, most_members: int | None = None) -> Iterator[Stack]:
        """All members, in the order of the flattened batch."""
        where, x = self.where, self._arrays[0][0]
        members, width = most_members or math.prod(self.batch), self.p + self.k
        ready = not self.is_complex and all(where.holds(array, dtype) for array, dtype in self._arrays[:2])
        rows_per_load = where.load_length(x, -2, width)
        if not self.batch and is_partitioned(x):
            yield Stack(1, _Partitions(self), None, self.n < self.p)
        elif not ready and self.n > rows_per_load:
            for index in self._batch_pieces(1):
                yield Stack(1, self._reader(index, rows_per_load), None, self.n < self.p)
        else:
            if not ready or sum(length > 1 for length in self.batch) > 1:  # flattening two axes may copy
                members = min(members, where.load_length(x, 0, width * self.n) if self.batch else 1)
            pieces = ((*index, slice(None)) for index in self._batch_pieces(max(members, 1)))
            yield from (loaded_stack(block, self.drop) for block in self._load(pieces))

    def _reader(self, index: Index, rows: int) -> Reader:
        read, x, put = partial(self.stream, index, rows), self._arrays[0][0], self.where.put
        if not source_is(is_sparse, x) or self.is_complex:
            return read
        y, *weights = (put(_cut(array, index)) for array, _ in self._arrays[1:])
        xp, matrix = self.where.xp, move_sparse(x.source.astype("f8", copy=False), self.where.xp)
        flat_weights = as_float64(xp.reshape(weights[0], (-1,))) if weights else None
        return SparseRows(read, matrix, xp.reshape(y, (self.n, self.k)), flat_weights, self.drop)

    def _batch_pieces(self, most_members: int) -> Iterator[Index]:
        steps, room = [], most_members
        for length in reversed(self.batch):
            steps.append(max(min(length, room), 1))
            room //= length
        return product(*map(spans, self.batch, reversed(steps)))

    def stream(self, index: Index, rows: int) -> Iterator[Block]:
        for block in self._load((*index, span) for span in spans(self.n, rows)):
            yield block.without_gaps() if self.drop else block

    def _load(self, indices: Iterable[Index]) -> Iterator[Block]:
        shown = with_progress(indices, self.where.progress)
        pieces = ([(_cut(array, index), dtype) for array, dtype in self._arrays] for index in shown)
        if all(self.where.holds(array, dtype) for array, dtype in self._arrays):
            return (self._flatten([array for array, _ in piece]) for piece in pieces)
        return map(self._flatten, self.where.load(pieces))

    def _flatten(self, arrays: list[Array]) -> Block:
        xp, axes = self.where.xp, len(self.batch)
        batch = tuple(map(max, zip(*(array.shape[:axes] for array in arrays), strict=True)))

        def flat(array: Array) -> Array:
            rest = array.shape[axes:]
            if array.shape[:axes] != batch:
                array = xp.broadcast_to(array, batch + rest)
            return array if axes == 1 else xp.reshape(array, (math.prod(batch), *rest))

        block = Block(flat(arrays[0]), flat(arrays[1]), flat(arrays[2]) if len(arrays) > 2 else None)
        return _as_real(block) if self.is_complex else block
