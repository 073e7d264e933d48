"""The labels that a result keeps: plain dictionaries of NumPy arrays, whose keys are part of the stored format."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from .._backend import Foreign, HostArray
from .labelled import Axis, Labelled, in_memory
from .levels import Level, level_of_names


class SavedAxis(TypedDict):
    size: int
    dim: Hashable  # if it came from a DataArray
    levels: list[Level]  # none for plain positions
    role: NotRequired[str]  # its name where it needs one and has none
    order: NotRequired[HostArray]  # in which a frame shows its entries


class Saved(TypedDict):
    dim: Hashable  # the call's `dim=`
    batch: list[SavedAxis]
    rows: list[SavedAxis]  # at most one: the input's rows, or the groups
    columns: list[SavedAxis]  # of the design
    targets: list[SavedAxis]
    target: Hashable  # the name of a single one
    coords: dict[Hashable, Foreign]  # the dimensions, values and attributes of each


NOTHING = Saved(dim=None, batch=[], rows=[], columns=[], targets=[], target=None, coords={})


def saved_axis(axis: Axis) -> SavedAxis:
    index, levels = in_memory(axis.index), []
    if isinstance(index, tuple):
        levels = [level_of_names(None, index)]
    elif index is not None:
        from .containers.pandas import levels_of_index

        levels = levels_of_index(index)
    return SavedAxis(size=axis.size, dim=axis.dim, levels=levels)


def saved_coords(inputs: Iterable[Labelled], dims: Collection[Hashable]) -> dict[Hashable, Foreign]:
    """Those along these dimensions. An index keeps its values in its axis, and only its attributes here."""
    return {
        name: (coord.dims, None if name in each.coords.indexes else np.asarray(coord), dict(coord.attrs))
        for each in inputs
        if each.coords is not None
        for name, coord in each.coords.items()
        if all(dim in dims for dim in coord.dims)
    }


def positions(size: int, role: str) -> SavedAxis:
    return SavedAxis(size=size, dim=None, levels=[], role=role)


def axes_or_positions(axes: Sequence[SavedAxis], shape: Sequence[int], role: str) -> list[SavedAxis]:
    """For some axes of a result: the labels that were kept, if they cover them."""
    if not axes or math.prod(axis["size"] for axis in axes) != math.prod(shape):
        axes = [positions(size, role) for size in shape]
    return [axis | {"role": role if len(axes) == 1 else f"{role}_{i}"} for i, axis in enumerate(axes)]
