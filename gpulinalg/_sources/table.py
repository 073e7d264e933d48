"""A batch of problems in the caller's arrays, read as stacks of members and blocks of rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from .._backend.arrays import is_complex
from .._backend.namespaces import Array, DType, namespace, spans, take
from .._backend.placement import Placement
from .._kernels.block import Block, Reader, map_fields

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

    def stacks(self, most_members: int | None = None) -> Iterator[Stack]:
        """All members, in the order of the flattened batch."""
        members = most_members or math.prod(self.batch)
        ready = not self.is_complex and all(
            self.where.holds(array, dtype) for array, dtype in self._arrays[:2]
        )
        rows_per_load = self.where.load_entries // (self.p + self.k)
        if not ready and self.n > rows_per_load:
            for index in self._batch_pieces(1):
                yield Stack(1, partial(self._stream, index, rows_per_load), None, self.n < self.p)
            return
        if not ready or sum(length > 1 for length in self.batch) > 1:  # flattening two axes may copy
            members = min(members, rows_per_load // self.n)
        pieces = ((*index, slice(None)) for index in self._batch_pieces(max(members, 1)))
        for block in self._load(pieces):
            yield loaded_stack(block, self.drop)

    def _batch_pieces(self, most_members: int) -> Iterator[Index]:
        steps, room = [], most_members
        for length in reversed(self.batch):
            steps.append(max(min(length, room), 1))
            room //= length
        return product(*map(spans, self.batch, reversed(steps)))

    def _stream(self, index: Index, rows: int) -> Iterator[Block]:
        for block in self._load((*index, span) for span in spans(self.n, rows)):
            yield block.without_gaps() if self.drop else block

    def _load(self, indices: Iterable[Index]) -> Iterator[Block]:
        def cut(array: Array, index: Index) -> Array:
            return array[
                (*(s if n > 1 else slice(None) for s, n in zip(index, array.shape, strict=False)), ...)
            ]

        pieces = ([(cut(array, index), dtype) for array, dtype in self._arrays] for index in indices)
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
