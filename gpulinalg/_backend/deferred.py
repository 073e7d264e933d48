"""Arrays that are never read whole: on disk, sparse, or on Dask."""

import sys
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


def is_sparse(value: Any) -> bool:
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(hasattr(module, "issparse") and module.issparse(value) for module in modules)  # type: ignore[union-attr]


def is_dask(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_stored(value: Any) -> bool:
    """A memory map, or an h5py or Zarr array."""
    return isinstance(value, np.memmap) or (
        hasattr(value, "chunks") and hasattr(value, "attrs") and not hasattr(value, "dims")
    )


@dataclass(frozen=True)
class Deferred:
    """A view of a source, which can be sliced, given new axes and transposed without reading it."""

    source: Any
    like: Any  # an empty NumPy or CuPy array, of the kind that `read` gives
    extents: tuple[range, ...]  # one for each axis of the source
    axes: tuple[int | None, ...]  # the source's axis behind each of the view's; None for one of length 1

    @classmethod
    def of(cls, source: Any) -> "Deferred":
        if is_dask(source) and np.isnan(source.shape).any():
            source = copy(source).compute_chunk_sizes()  # which works in place
        if is_sparse(source):
            source = source.tocsr()
            if not source.has_canonical_format:
                source = source.copy()
                source.sum_duplicates()
        sample = source._meta if is_dask(source) else source
        sample = sample.data if is_sparse(sample) else sample
        on_gpu = hasattr(sample, "__cuda_array_interface__")
        like = sample.ravel()[:0] if on_gpu else np.empty(0, np.dtype(source.dtype).newbyteorder("="))
        return cls(source, like, tuple(map(range, source.shape)), tuple(range(len(source.shape))))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else len(self.extents[axis]) for axis in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def dtype(self) -> Any:
        return self.like.dtype

    @property
    def device(self) -> Any:
        return self.like.device

    @property
    def mT(self) -> "Deferred":
        return replace(self, axes=(*self.axes[:-2], self.axes[-1], self.axes[-2]))

    def chunk_length(self, axis: int) -> int:
        """Reads along this axis should start at multiples of it."""
        chunks, own = getattr(self.source, "chunks", None), self.axes[axis]
        return 1 if chunks is None or own is None else int(np.max(chunks[own]))

    def __getitem__(self, index: Any) -> "Deferred":
        """Slices with step 1, None, an ellipsis, and integers that are not negative."""
        index = list(index) if isinstance(index, tuple) else [index]
        gap = index.index(...) if ... in index else len(index)
        index[gap : gap + 1] = [slice(None)] * (self.ndim - sum(i is not None and i is not ... for i in index))
        old, extents, axes = iter(self.axes), list(self.extents), []
        for entry in index:
            axis = None if entry is None else next(old)
            if axis is not None:
                extents[axis] = extents[axis][entry if isinstance(entry, slice) else slice(entry, entry + 1)]
            if not isinstance(entry, int):
                axes.append(axis)
        return replace(self, extents=tuple(extents), axes=tuple(axes))

    def arrange(self, piece: Any) -> Any:
        """An array with the source's axes, given the view's."""
        shown = [axis for axis in self.axes if axis is not None]
        hidden = tuple(slice(None) if axis in shown else 0 for axis in range(len(self.extents)))
        piece = piece[hidden].transpose([sorted(shown).index(axis) for axis in shown])
        return piece[tuple(None if axis is None else slice(None) for axis in self.axes)]

    def _dense(self, piece: Any) -> Any:
        piece = piece.compute() if is_dask(piece) else piece
        piece = piece.toarray() if is_sparse(piece) else piece
        if np.ma.is_masked(piece):
            return np.where(piece.mask, np.nan, piece.data)
        return np.asarray(piece) if isinstance(self.like, np.ndarray) else piece

    def read(self) -> Any:
        if 0 in self.shape:
            return self.like.reshape(self.shape)
        return self.arrange(self._dense(self.source[tuple(slice(e.start, e.stop) for e in self.extents)]))

    def take(self, indices: Any, axis: int) -> Any:
        """Some rows or columns of a whole source, dense and in memory. It reads each of them once."""
        distinct, positions = np.unique(indices, return_inverse=True)  # h5py wants them in order
        own = self.axes[axis]
        piece = self.source[(*[slice(None)] * (own or 0), distinct)]
        return self.arrange(self._dense(piece))[(*[slice(None)] * axis, positions)]


def source_is(kind: Any, array: Any) -> bool:
    return isinstance(array, Deferred) and bool(kind(array.source))
