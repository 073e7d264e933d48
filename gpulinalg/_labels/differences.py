"""How two indexes differ. Each is a pandas Index, a `LazyIndex`, a tuple of column names, or None."""

from typing import Literal, TypeAlias

import numpy as np

from .._backend import Foreign
from .._backend.arrays import is_null
from .exits import as_index
from .labelled import Axis, Names, in_memory
from .saved import saved_axis

Difference: TypeAlias = Literal["order", "labels"] | None


def comparable(names: Foreign) -> Names:
    return tuple(None if is_null(name) else name for name in names)


def _plain(index: Foreign) -> Foreign:
    """pandas takes equal labels for different ones if only one index is backed by Arrow."""
    return as_index(saved_axis(Axis(len(index), index)))


def difference(a: Foreign, b: Foreign) -> Difference:
    """A difference in length is left to the check of shapes."""
    if a is b or a is None or b is None:
        return None
    for lazy, other in ((a, b), (b, a)):
        if hasattr(type(lazy), "matches") and lazy.matches(other):
            return None
    a, b = in_memory(a), in_memory(b)
    if len(a) != len(b):
        return None
    if isinstance(a, tuple) or isinstance(b, tuple):
        a, b = comparable(a), comparable(b)
        return None if a == b else "order" if set(a) == set(b) else "labels"
    if a.equals(b) or (a := _plain(a)).equals(b := _plain(b)):
        return None
    if a.nlevels != b.nlevels or not (a.isin(b).all() and b.isin(a).all()):
        return "labels"
    return None if a.astype(object).equals(b.astype(object)) else "order"  # only their dtypes may differ


def are_same_times(index: Foreign, naive: Foreign) -> bool:
    """Whether periods, or times with a zone, are those of a coordinate that has neither."""
    if naive.dtype.kind != "M" or getattr(naive, "tz", "") is not None:
        return False
    if getattr(index, "tz", None) is not None:
        return any(naive.equals(each) for each in (index.tz_convert(None), index.tz_localize(None)))
    return hasattr(index, "to_timestamp") and bool(naive.to_period(index.freq).equals(index))


def is_displaced(a: Foreign, b: Foreign) -> bool:
    """Whether a name that both have is in another place in each. Numbers may only be positions."""
    places = {name: j for j, name in enumerate(a) if isinstance(name, str)}
    return any(places.get(name, j) != j for j, name in enumerate(b))


def is_shuffled(a: Foreign, b: Foreign) -> bool:
    """Whether the rows that both have come in another order in each."""
    a, b = in_memory(a), in_memory(b)
    return a.nlevels == b.nlevels and difference(a[a.isin(b)], b[b.isin(a)]) == "order"


def is_default(index: Foreign) -> bool:
    """Whether it counts from zero, perhaps afresh in each partition, as a frame's does if nobody sets one."""
    if index.dtype.kind != "i" or index.hasnans:
        return False
    labels = np.asarray(index)
    return bool(np.all((labels == 0) | (np.diff(labels, prepend=-1) == 1)))
