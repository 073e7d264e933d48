"""Group labels: integers, strings, dates or categories, as positions in their sorted list."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.arrays import to_numpy
from .frames import labels_to_numpy

# Integer labels are counted instead of sorted if their range is at most this many times their number.
_COUNTED_RANGE = 4


class Keys(NamedTuple):
    """On the host."""

    labels: HostArray  # sorted and distinct
    codes: HostArray  # each row's position among them


def _distinct_objects(labels: HostArray) -> Keys:
    """By hashing, since sorting millions of Python objects is slow."""
    seen: dict[Hashable, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(label, len(seen)) for label in labels), np.int64, len(labels))
        distinct = np.fromiter(seen, object, len(seen))
        if any(label is None or label != label for label in seen):
            raise ValueError
        order = np.argsort(distinct)
    except (TypeError, ValueError):
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(
            f"groups has missing labels or labels that cannot be sorted ({kinds}); use one kind."
        ) from None
    return Keys(distinct[order], np.argsort(order)[codes])


def factorize(groups: Foreign) -> Keys:
    groups = groups.compute() if hasattr(type(groups), "compute") else groups  # which keeps Dask's masks and devices
    labels = np.asarray(to_numpy(labels_to_numpy(groups)))
    if isinstance(groups, list | tuple) and labels.dtype.kind in "Uf" and labels.tolist() != list(groups):
        labels = np.array(groups, object)  # NumPy made one type of them, and changed some
    if labels.ndim != 1:
        raise ValueError(f"groups has shape {labels.shape}; pass one label for each row.")
    if labels.dtype == object:
        return _distinct_objects(labels)
    if (missing := (labels != labels) | np.ma.getmask(groups)).any():
        raise ValueError(f"groups[{missing.argmax()}] is missing; give that row a label or leave it out.")
    if (
        labels.dtype.kind == "i"
        and labels.size
        and int(labels.max()) - int(labels.min()) < _COUNTED_RANGE * labels.size
    ):
        above_least = labels.astype(np.int64, copy=False) - labels.min()
        present = np.bincount(above_least) > 0
        distinct = (np.flatnonzero(present) + labels.min()).astype(labels.dtype)
        return Keys(distinct, (np.cumsum(present) - 1)[above_least])
    return Keys(*np.unique(labels, return_inverse=True))


def positions_of(keys: Keys, known: HostArray) -> HostArray:
    """Each row's position among the labels of a fit."""
    distinct, codes = keys
    if known.dtype.kind == "M":
        distinct = distinct.astype(known.dtype if distinct.dtype.kind != "M" else np.result_type(distinct, known))
        known = known.astype(distinct.dtype)
    position = {label: i for i, label in enumerate(known)}
    if unknown := [label for label in distinct if label not in position]:
        label = np.asarray(unknown[0]).item()
        raise ValueError(f"groups holds {label!r}, which was not fitted; leave out the rows of such groups.")
    return np.array([position[label] for label in distinct], np.int64)[codes]
