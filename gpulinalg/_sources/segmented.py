"""The reader of groups and windows for the kernels that take segments of uneven length."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._backend import Array, block_entries, namespace, to_host
from .._kernels import Block, Ragged, Scatter, gram, screening
from .loaded import Loaded
from .reader import Reader

# Overlapping members that would take more products than this from their rows go faster by a scan of summaries.
_MOST_DIRECT_WORK = 2**33


class Segmented(Reader):
    """Its blocks are padded, so a solver that needs them takes its parts. `scanned` gives the same members."""

    def __init__(self, ragged: Ragged, scanned: Callable[[], Reader] | None = None) -> None:
        super().__init__((ragged.members, ragged.n, ragged.block.x.shape[2]), ragged.block.x)
        self._ragged, self._scanned, self.is_weighted = ragged, scanned, ragged.block.weights is not None

    @property
    def ragged(self) -> Ragged:
        return self._ragged

    def blocks(self) -> Iterable[Block]:
        return [self._ragged.padded()]

    def has_bad_value(self) -> bool:
        return bool(screening.has_bad_value(self._ragged.block))

    def scatters(self, centre: bool, double: bool) -> Iterable[Scatter]:
        return [gram.scatter_of_segments(self._ragged, centre)]

    def split(self, size: int = 1) -> Iterator[Reader]:
        lengths, done = np.maximum(to_host(self._ragged.extents()[2]), 1), 0
        most_rows = size * block_entries(self.like) // self._ragged.block.width
        while done < self.members:
            longest = np.maximum.accumulate(np.maximum(lengths[done : done + most_rows // lengths[done] + 1], self.p))
            count = max(int(np.count_nonzero(longest * np.arange(1, len(longest) + 1) <= most_rows)), 1)
            some = self._ragged.some(namespace(self.like).arange(done, done + count, device=self.like.device))
            yield Loaded(some._replace(longest=int(lengths[done : (done := done + count)].max())).padded())

    def select(self, indices: Array) -> Iterator[Reader]:
        if self._scanned and indices.shape[0] * self.n * self.p > _MOST_DIRECT_WORK:
            yield from self._scanned().select(indices)
        else:
            yield Segmented(self._ragged.some(indices))
