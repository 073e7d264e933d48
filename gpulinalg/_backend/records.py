"""Named tuples whose arrays all have the members of a stack as their first axis."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from .array_types import Array, Foreign
from .namespaces import is_cupy, is_numpy, namespace, take

Record = TypeVar("Record", bound=tuple[Foreign, ...])


def map_fields(function: Callable[..., Array], *records: Record) -> Record:
    """Apply a function array by array, also in nested records. None and numbers are the first record's."""
    values = []
    for group in zip(*records, strict=True):
        if isinstance(group[0], tuple):
            values.append(map_fields(function, *group))
        else:
            values.append(group[0] if isinstance(group[0], float | None) else function(*group))
    kind: Callable[..., Record] = type(records[0])
    return kind(*values)


def add(a: Array, b: Array) -> Array:
    return a + b


def take_members(record: Record, indices: Array) -> Record:
    return map_fields(lambda array: take(array, indices), record)


def concat_members(records: Sequence[Record]) -> Record:
    if len(records) == 1:
        return records[0]
    return map_fields(lambda *arrays: namespace(arrays[0]).concat(arrays, axis=0), *records)


def chosen_members(mask: Array, a: Record, b: Record) -> Record:
    """From `a` where the mask holds, and otherwise from `b`."""
    return map_fields(lambda x, y: namespace(x).where(mask[(...,) + (None,) * (x.ndim - 1)], x, y), a, b)


def overwrite_members(target: Record, mask: Array, indices: Array, values: Record) -> None:
    """`indices` are the mask's. The standard cannot assign by them, and by a mask a GPU waits each time."""
    for old, new in zip(target, values, strict=True):
        if not isinstance(old, float | None) and 0 not in old.shape:
            old[indices if is_numpy(old) or is_cupy(old) else mask] = new


def nan_unless(kept: Array, values: Array) -> Array:
    """NaN for the members outside a mask."""
    xp = namespace(values)
    return xp.where(kept[(...,) + (None,) * (values.ndim - 1)], values, xp.nan)
