"""Arrays in memory, on any device."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Self

from .._backend.array_types import Array, DType, Foreign
from .._backend.arrays import move
from .._backend.namespaces import cast, is_numpy, namespace, spans, take
from .._backend.placement import Placement
from .._backend.records import take_members
from .._backend.threads import run_blas_in_threads, thread_count
from .._kernels.block import Block
from .reader import Reader
from .source import Source

RUN_COLUMNS = 4096  # enough to repay writing an n x n product, and still about one rounding in float32
_MOST_THREADED_ROWS = 4096  # above which an n x n product for each thread takes too much memory


class Dense(Source):
    def __init__(self, array: Array, data: Foreign = None) -> None:
        self.like, self.data = array, array if data is None else data

    @property
    def shape(self) -> tuple[int, ...]:
        return self.like.shape

    @property
    def mT(self) -> Self:
        return type(self)(self.like.mT)

    def __getitem__(self, index: Foreign) -> Self:
        return type(self)(self.like[index])

    def read(self) -> Array:
        return self.like

    def take(self, indices: Array, axis: int) -> Array:
        return take(self.like, move(indices, namespace(self.like), self.like.device), axis)

    def load_length(self, where: Placement, axis: int, entries_each: int) -> int:
        return max(where.load_entries // max(entries_each, 1), 1)

    def is_ready(self, where: Placement, dtype: DType) -> bool:
        array = self.like
        return (
            not where.progress
            and namespace(array) is where.xp
            and array.device == where.device
            and array.dtype == dtype
        )


class Loaded(Reader):
    """A stack whose rows are all on the device that computes."""

    whole: Block

    def __init__(self, block: Block, drop: bool = False) -> None:
        members, n, p = block.x.shape
        super().__init__(members, n, p, block.x)
        self.whole, self.drops = block, drop

    @cached_property
    def _in_use(self) -> Block:
        return self.whole.without_gaps() if self.drops else self.whole

    def blocks(self) -> Iterable[Block]:
        return [self._in_use]

    def map_columns(self, function: Callable[[slice, Array], Array], dtype: DType, most: int) -> Iterable[Array]:
        columns = self.whole.x[0, ...].T

        def of_span(span: slice) -> Array:
            return function(span, cast(columns[span, :], dtype))

        if not is_numpy(columns) or self.n > _MOST_THREADED_ROWS:
            yield from map(of_span, spans(self.p, RUN_COLUMNS))
            return
        threads = thread_count()
        tasks = spans(
            self.p, math.ceil(self.p / threads / math.ceil(self.p / threads / most))
        )  # as many for each thread
        for some in spans(len(tasks), max(threads, RUN_COLUMNS * threads // most)):
            yield from run_blas_in_threads(of_span, tasks[some])

    def split(self) -> list[Reader]:
        parts = self.whole.member_spans()
        return [self] if len(parts) == 1 else [Loaded(self.whole.members(span), self.drops) for span in parts]

    def select(self, indices: Array) -> Iterator[Reader]:
        if self.members == 1:
            yield self
            return
        for span in spans(indices.shape[0], self.whole.member_spans()[0].stop):
            part = Loaded(take_members(self.whole, indices[span]), self.drops)
            part._inherited = self._summaries, indices[span]
            yield part
