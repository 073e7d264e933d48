"""A batch of problems in the caller's arrays, read as stacks of members and blocks of rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product, starmap
from typing import TypeAlias

from .._backend import Array, DType, Foreign, block_entries, is_on_host, namespace, spans
from .._backend.arrays import is_complex
from .._backend.placement import Placement, with_progress
from .._backend.threads import run_beside
from .._kernels import Block
from .._kernels.screening import without_gaps
from .loaded import RUN_COLUMNS, Loaded
from .reader import Reader, Value
from .source import Source

Index: TypeAlias = tuple[slice, ...]  # into the batch axes, and then perhaps the rows
_PARTS_PER_BLOCK = 8  # so that a part of a complex design stays in the cache


def _as_real(block: Block) -> Block:
    """The real problem whose solution has each complex unknown's real part and then its imaginary part."""
    xp, (x, y, *_), (members, n, p) = namespace(block.x), block, block.x.shape
    pairs: Foreign = xp.empty((members, 2, n, p), dtype=x.dtype, device=x.device)

    def fill(part: tuple[slice, slice]) -> None:
        pairs[part[0], 0, part[1], :] = conjugate = xp.conj(x[*part, :])
        conjugate *= 1j
        pairs[part[0], 1, part[1], :] = conjugate

    most = block_entries(x) // (_PARTS_PER_BLOCK * p) if is_on_host(x) else members * n
    list(run_beside(x, fill, list(product(spans(members, most // n), spans(n, most)))))
    parts = pairs.view(pairs.real.dtype) if is_on_host(x) else xp.stack([xp.real(pairs), xp.imag(pairs)], axis=4)
    return Block(xp.reshape(parts, (members, 2 * n, 2 * p)), xp.concat([xp.real(y), xp.imag(y)], axis=1), None)


def tiles(shape: tuple[int, ...], most: int) -> Iterator[Index]:
    """Boxes of at most this many positions, or of one, that cover a shape in C order."""
    steps = [most // max(math.prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    return product(*map(spans, shape, steps))


def cut(source: Source, index: Index) -> Source:
    """Axes of length 1 broadcast, and so stay."""
    return source[(*(s if n > 1 else slice(None) for s, n in zip(index, source.shape, strict=False)), ...)]


def _of_parts(dtype: DType, drop: bool, names: list[str], where: Placement, *parts: Source) -> "Table":
    return Table(where, dtype, drop, **{"y": parts[0][..., :0]} | dict(zip(names, parts, strict=True)))


class Table:
    """The fields of a `Block`, with the axes of a batch in place of its members, of any dtype and anywhere.

    All have every batch axis, but possibly with length 1. Only a bounded piece is ever converted or copied.
    """

    def __init__(
        self,
        where: Placement,
        dtype: DType,
        drop: bool,
        x: Source,
        y: Source,
        weights: Source | None = None,
        keys: Source | None = None,
        offset: Source | None = None,
        constants: Source | None = None,
    ) -> None:
        xp, self.where, self.dtype, self.x, self.drop = where.xp, where, dtype, x, drop
        self.is_complex, self.is_weighted = is_complex(x.like) or is_complex(y.like), drop or weights is not None
        self.n, self.p, self.k = x.shape[-2], x.shape[-1] * (2 if self.is_complex else 1), y.shape[-1]
        fields = {"x": x, "y": y, "weights": weights, "keys": keys, "offset": offset, "constants": constants}
        named = {name: each for name, each in fields.items() if each}
        self._names, self._sources = list(named), list(named.values())
        given = [name for name in named if self.k or name != "y"]
        self.given = [named[name] for name in given]
        # The same table of a placement and parts of those. It holds no data, so it can be sent to a worker.
        self.on_parts = partial(_of_parts, dtype, drop, given)
        loaded = (xp.complex64 if dtype == xp.float32 else xp.complex128) if self.is_complex else dtype
        self._dtypes = [{"x": loaded, "y": loaded, "keys": xp.int64}.get(name, xp.float64) for name in named]
        self._ready = [source.is_ready(where, dtype) for source, dtype in zip(self._sources, self._dtypes, strict=True)]
        axes = zip(*(source.shape[: x.ndim - 2] for source in self._sources), strict=True)
        self.batch = tuple(0 if 0 in lengths else max(lengths) for lengths in axes)
        self.shares_design = all(math.prod(each.shape[: x.ndim - 2]) == 1 for each in (x, *self._sources[2:]))
        self.like = xp.empty((0,), dtype=dtype, device=where.device)

    @property
    def rows_per_load(self) -> int:
        return self.x.load_length(self.where, -2, self.p + self.k)

    def map_stacks(self, function: Callable[[Reader], Value], most_members: int | None = None) -> list[Value]:
        """`function(rows)` for each stack. A batch that is spread over workers is done there."""
        distributed = [source for source in self.given if self.batch and source.is_distributed and source.shape[0] > 1]
        if not distributed:
            return list(map(function, self.stacks(most_members)))
        table_of = self.on_parts

        def of_part(where: Placement, _: slice, *parts: Source) -> list[Value]:
            return table_of(where, *parts).map_stacks(function, most_members)

        return [value for part in distributed[0].map_parts(self.where, of_part, self.given) for value in part]

    def stacks(self, most_members: int | None = None) -> Iterator[Reader]:
        """All members, in the order of the flattened batch."""
        members = most_members or math.prod(self.batch)
        ready = not self.is_complex and all(self._ready[:2])
        if (self.x.sums_own_rows and not self.batch) or (not ready and self.n > self.rows_per_load):
            reader = getattr(self.x, "reader", Streamed)  # a kind of input may have a better one
            return (reader(self, index) for index in tiles(self.batch, 1))
        if not ready or sum(length > 1 for length in self.batch) > 1:  # flattening two axes may copy
            members = min(members, self.x.load_length(self.where, 0, (self.p + self.k) * self.n) if self.batch else 1)
        return (Loaded(block, self.drop) for block in self.load(tiles(self.batch, members)))

    def design_alone(self) -> "Table":
        """The first member's design and weights, with one target of zeros."""
        parts = self.cut(tuple(slice(1) for _ in self.batch))
        zeros = self.where.xp.zeros((*parts["x"].shape[:-1], 1), dtype=self.dtype, device=self.where.device)
        return Table(self.where, self.dtype, False, parts["x"], Source(zeros), parts.get("weights"))

    def cut(self, index: Index) -> dict[str, Source]:
        """By their names in a `Block`."""
        return {name: cut(source, index) for name, source in zip(self._names, self._sources, strict=True)}

    def load(self, indices: Iterable[Index]) -> Iterator[Block]:
        shown = with_progress(indices, self.where.progress)
        pieces = ([source.read() for source in self.cut(index).values()] for index in shown)
        if all(self._ready):
            return map(self._flatten, pieces)
        return map(self._flatten, self.where.load(list(zip(piece, self._dtypes, strict=True)) for piece in pieces))

    def _flatten(self, arrays: list[Array]) -> Block:
        xp, axes, flat = self.where.xp, len(self.batch), []
        batch = tuple(map(max, zip(*(array.shape[:axes] for array in arrays), strict=True)))
        for array in arrays:
            rest = array.shape[axes:]
            whole = array if array.shape[:axes] == batch else xp.broadcast_to(array, batch + rest)
            flat.append(whole if axes == 1 else xp.reshape(whole, (math.prod(batch), *rest)))
        block = Block(**dict(zip(self._names, flat, strict=True)))
        return _as_real(block) if self.is_complex else block


class Streamed(Reader):
    """One member of a table, whose rows are loaded afresh in each pass."""

    def __init__(self, table: Table, index: Index) -> None:
        super().__init__((1, table.n, table.p), table.like)
        self.table, self._index, self.is_weighted = table, index, table.is_weighted

    def blocks(self) -> Iterator[Block]:
        for block in self.table.load((*self._index, span) for span in spans(self.n, self.table.rows_per_load)):
            yield without_gaps(block) if self.table.drop else block

    def map_columns(self, function: Callable[[slice, Array], Array], dtype: DType, most: int) -> Iterable[Array]:
        design = cut(self.table.x, self._index)[(*[0] * len(self._index), ...)]
        return starmap(function, design.mT.runs(self.table.where, dtype, RUN_COLUMNS))
