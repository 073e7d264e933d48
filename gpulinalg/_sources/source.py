"""An input array. This class is one in memory; every other kind is a subclass, which overrides what differs."""

import math
from collections.abc import Callable, Iterator, Sequence

from .._backend import Array, DType, Foreign, HostArray, as_float64, is_on_host, namespace, spans, take, to_host
from .._backend.arrays import at_home, in_kind_of, move
from .._backend.placement import Placement, with_progress
from .._backend.validation import common_batch
from .._kernels.affine import affine
from .._kernels.influence import magnitude_sums
from .reader import Value


class Source:
    """An input, where it lies. Indexing and `mT` give views, and read nothing."""

    is_sparse = False
    is_stored = False  # never to be read whole
    is_distributed = False  # over workers, which `map_parts` then runs on

    def __init__(self, like: Array, data: Foreign = None) -> None:
        self.like = like  # has the dtype, namespace and device of what `read` gives
        self.data: Foreign = like if data is None else data  # the caller's object

    @property
    def shape(self) -> tuple[int, ...]:
        return self.like.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_chunked(self) -> bool:
        """Whether reading one row reads others too."""
        return False

    @property
    def is_cut_by_column(self) -> bool:
        """Whether each run of its rows lies in several workers' parts."""
        return False

    @property
    def mT(self) -> "Source":
        return Source(self.like.mT)

    def __getitem__(self, index: Foreign) -> "Source":
        """Slices with step 1, None, an ellipsis, and integers that are not negative."""
        return Source(self.like[index])

    def as_column(self) -> "Source":
        """Of a whole input that has one axis."""
        return Source(self.like[:, None], self.data)

    def in_memory(self, where: Placement, dtype: DType) -> Array:
        """All of a matrix, on the device."""
        return where.put(self.read(), dtype)

    def whole(self, where: Placement, dtype: DType) -> Foreign:
        """All of it, for arithmetic whose result goes to the caller: on the device, unless it is lazy."""
        return where.put(self.read(), dtype)

    def distributed_alike(self, other: "Source") -> "Source":
        """A design for these targets, which is lazy if they are."""
        return other

    @property
    def sums_own_rows(self) -> bool:
        """Whether its own reader is better even for a matrix that one load would hold."""
        return self.is_distributed

    def read(self) -> Array:
        """All of it, dense and in memory."""
        return self.like

    def on_host(self) -> HostArray:
        with at_home(self.like):
            return to_host(self.read())

    def take(self, indices: Array, axis: int) -> Array:
        """Some rows or columns, dense and in memory."""
        return take(self.like, move(indices, namespace(self.like), self.like.device), axis)

    def some_rows(self, rows: HostArray) -> "Source":
        """Of a matrix, in increasing order. They stay unread unless all of it is in memory."""
        return Source(self.take(rows, 0))

    def load_length(self, where: Placement, axis: int, entries_each: int) -> int:
        """How much of an axis to load at a time."""
        return max(where.load_entries() // max(entries_each, 1), 1)

    def row_spans(self, where: Placement) -> list[slice]:
        """A load each."""
        n = self.shape[-2]
        return spans(n, self.load_length(where, -2, math.prod(self.shape) // max(n, 1)))

    def pieces(self, where: Placement) -> Iterator[Array]:
        """Those rows, as they are and where they lie."""
        return (self[..., span, :].read() for span in self.row_spans(where))

    def is_ready(self, where: Placement, dtype: DType) -> bool:
        """Whether it can be used as it is, and not a piece at a time."""
        is_there = namespace(self.like) is where.xp and self.like.device == where.device
        return is_there and self.like.dtype == dtype and not where.progress

    def give(self, result: Foreign) -> Foreign:
        """A result, in this input's array type and on its device."""
        return in_kind_of(self.data, self.like, result)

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
        runs = spans(n, rows) if rows else self.row_spans(where)
        loaded = where.load([(self[..., span, :].read(), dtype)] for span in with_progress(runs, where.progress))
        return ((span, run) for span, (run,) in zip(runs, loaded, strict=True))

    def map_runs(self, where: Placement, dtype: DType, function: Callable[..., Value], *beside: Array) -> list[Value]:
        """For a matrix: `function(run, *the same rows of the arrays beside)` for runs, as sources on the device."""
        return [function(Source(run), *(b[span, :] for b in beside)) for span, run in self.runs(where, dtype)]

    def map_rows(self, where: Placement, function: Callable[..., Array], width: int, dtype: DType) -> Foreign:
        """For a matrix: the rows of `function(where, span, part)`, (span, width), joined. Lazy if this input is."""
        return function(where, slice(0, self.shape[0]), self)

    def magnitude_sums(self, squared: bool, scale: float) -> tuple[Array, Array]:
        """Of a run: by row and by column."""
        return magnitude_sums(self.like, squared, scale)

    def transposed_times(self, b: Array) -> Array:
        """Of a run."""
        return as_float64((b.T @ self.like).T)

    def nonzeros(self) -> Array:
        """Of a run: a matrix that holds at least those."""
        return self.like

    def pick(self, where: Placement, indices: Array, axis: int, dtype: DType) -> tuple[Foreign, Array]:
        """Some rows or columns of a matrix: to `give` back, and dense on the device."""
        dense = where.put(self.take(indices, axis), dtype)
        return dense, dense

    def keep_columns(self, indices: Array) -> Foreign:
        """For the caller, and no denser or nearer than the input."""
        return self.give(self.take(indices, 1))

    def affine(self, where: Placement, matrix: Array, before: Array | None, after: Array | None) -> Foreign:
        """`(self - before) @ matrix + after` in the matrix's dtype, with temporaries of bounded size."""
        if self.is_ready(where, matrix.dtype):
            return affine(self.read(), matrix, before, after)
        n, batch = self.shape[-2], common_batch(X=self.shape[:-2], matrix=matrix.shape[:-2])
        home = to_host(matrix[..., :0]) if is_on_host(self.like) else matrix  # the host's rows may not fit on a GPU
        result = (xp := namespace(home)).empty((*batch, n, matrix.shape[-1]), dtype=home.dtype, device=home.device)
        for span, run in self.runs(where, matrix.dtype):
            result[..., span, :] = move(affine(run, matrix, before, after), xp, home.device)
        return result
