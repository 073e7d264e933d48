"""A kernel's arguments: the kinds that it is compiled for, and the numbers that it is then given."""

import inspect
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from .._backend import Foreign
from .backend import Backend
from .values import Value
from .views import View

LARGEST_COUNT = 2**62  # which no data reaches, so a larger limit means the same


class Fixed(NamedTuple):
    """An integer, a name, a rule or a program that the code is compiled for."""

    value: Foreign  # which is hashable


_KEPT_AS_THEY_ARE = bool, Fixed, type(None)


def flatten(argument: Foreign, flat: list[Foreign], strides_in_bytes: bool) -> Foreign:
    """Gives its kind. Its numbers go into `flat`, where an array is followed by its shape and its strides."""
    if (kind := type(argument)) is float or (kind is int and argument < LARGEST_COUNT):  # first, for short calls
        flat.append(argument)
        return kind
    if isinstance(argument, tuple) and kind is not Fixed:
        return kind, *[flatten(each, flat, strides_in_bytes) for each in argument]
    if isinstance(argument, np.generic):
        argument = argument.item()
    elif (strides := getattr(argument, "strides", None)) is not None:
        flat += argument, *argument.shape, *(strides if strides_in_bytes else [s // argument.itemsize for s in strides])
        return argument.dtype, len(strides)
    if isinstance(argument, _KEPT_AS_THEY_ARE):
        return argument
    flat.append(argument if isinstance(argument, float) else min(int(argument), LARGEST_COUNT))
    return type(flat[-1])


def _rebuilt(kind: Foreign, name: str, backend: Backend, places: Iterator[int]) -> Foreign:
    def number(name: str, element: type) -> Value:
        place = next(places)
        return Value(backend.number(place, name, element), f"arguments[{place}]")

    match kind:
        case Fixed(value):
            return value
        case (np.dtype() as dtype, axes):
            memory = backend.array(next(places), name, dtype)
            shape, strides = (tuple(number(f"{name}_{part}{i}", int) for i in range(axes)) for part in ("size", "step"))
            return View(memory, shape, strides)
        case (record, *kinds):
            named = zip(getattr(record, "_fields", range(len(kinds))), kinds, strict=True)
            fields = [_rebuilt(each, f"{name}_{field}", backend, places) for field, each in named]
            return getattr(record, "_make", tuple)(fields)
    return number(name, kind) if kind in (float, int) else kind


def trace(kernel: Callable[..., None], kinds: Foreign, backend: Backend) -> None:
    """Runs it once, on stand-ins for arguments of the kinds that `flatten` gave for their tuple."""
    places, named = count(), zip(inspect.signature(kernel).parameters, kinds[1:], strict=True)
    with backend.tracing():
        kernel(*[_rebuilt(kind, name, backend, places) for name, kind in named])
