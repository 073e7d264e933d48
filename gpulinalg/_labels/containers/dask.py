"""Dask frames and series. They become Dask arrays, after one pass for their lengths and a digest of their index."""

from collections.abc import Iterable
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd

from ..._backend import DType, Foreign, HostArray
from ..labelled import Axis, Labelled
from ..levels import Level
from . import pandas
from .columns import Dummies

_DUMMIES = Dummies(
    of_frame="dd.get_dummies({name}.categorize([{column}]), columns=[{column}], drop_first=True)",
    of_series="dd.get_dummies({name}.astype('category').cat.as_known(), drop_first=True)",
)


class _Digest(NamedTuple):
    """Of an index: its length, and the sums of its labels' hashes, alone and times their positions."""

    size: int
    total: int
    moment: int


def _digest(index: Foreign) -> _Digest:
    hashes = pd.util.hash_pandas_object(index).to_numpy()
    return _Digest(len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64)))


def _digest_of_rows(partition: Foreign) -> _Digest:
    return _digest(getattr(partition, "index", partition))


def _joined(parts: Iterable[_Digest]) -> _Digest:
    size = total = moment = 0
    for part in parts:
        size, total, moment = size + part.size, total + part.total, moment + part.moment + size * part.total
    return _Digest(size, total % 2**64, moment % 2**64)


class LazyIndex(NamedTuple):
    """It comes to the client only if it differs from another, or a result keeps it."""

    lazy: Foreign
    parts: tuple[_Digest, ...]

    def compute(self) -> Foreign:
        return self.lazy.compute()

    def matches(self, other: Foreign) -> bool:
        return _joined(self.parts) == _joined(other.parts if isinstance(other, LazyIndex) else [_digest(other)])


def _described(value: Foreign, name: str) -> tuple[Labelled, list[Foreign]]:
    """With the partitions that were measured: Dask may cut another view of the same frame elsewhere."""
    if not hasattr(value, "_meta") or not hasattr(value, "divisions"):
        raise TypeError(f"{name} is a Dask {type(value).__name__}; pass a Dask array, frame or series.")
    described, partitions = pandas.axes(value._meta, name), value.to_delayed()
    parts = dask.compute(*(dask.delayed(_digest_of_rows)(partition) for partition in partitions))
    rows = Axis(sum(part.size for part in parts), LazyIndex(value.index, parts) if described.axes else None)
    measured = [(partition, part.size) for partition, part in zip(partitions, parts, strict=True)]
    return Labelled(value, "dask", (rows, *described.axes[1:]), described.name), measured


def axes(value: Foreign, name: str) -> Labelled:
    return _described(value, name)[0]


def _floats(partition: Foreign, name: str, dtype: DType) -> HostArray:
    return np.asarray(pandas.numbers(partition, name, _DUMMIES).values, dtype)


def numbers(value: Foreign, name: str) -> Labelled:
    described = pandas.numbers(getattr(value, "_meta", None), name, _DUMMIES)  # which refuses text before any pass
    labelled, partitions = _described(value, name)
    dtype, (_, *width) = described.values.dtype, described.values.shape
    if dtype.kind != "f" or object in (list(value.dtypes) if width else []):  # a partition may differ from its meta
        dtype = np.result_type(dtype, np.float64)
    chunks = [
        da.from_delayed(dask.delayed(_floats)(partition, name, dtype), (size, *width), dtype)
        for partition, size in partitions
    ]
    return labelled._replace(values=da.concatenate(chunks), eps=described.eps)


def levels(value: Foreign) -> list[Level]:
    return pandas.levels(value.compute())
