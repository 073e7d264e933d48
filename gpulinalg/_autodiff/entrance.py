"""From a transformed call's arguments to arrays of its framework that all have the same batch axes."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from importlib import import_module
from typing import TypeVar

import numpy as np

from .._backend import Foreign, namespace
from .._backend.results import Result
from .._backend.transforms import class_in, is_transformed
from .._labels import take_off
from .._sources import Problem, as_source, enter, posed
from .operation import Arrays, Framework, with_rounding

Kind = TypeVar("Kind", bound=Result)


def framework_of(values: Iterable[Foreign]) -> tuple[Framework, Foreign]:
    """The one that is transforming some of them, and one of its arrays."""
    like = next(each for each in values if is_transformed(each) or isinstance(each, class_in("torch", "Tensor")))
    name = "for_torch" if isinstance(like, class_in("torch", "Tensor")) else "for_jax"
    framework: Foreign = import_module(f".{name}", __package__)
    return framework, like


def opened(values: Arrays) -> tuple[Framework, Arrays]:
    """Those that are not None, as arrays of that framework."""
    framework, like = framework_of(values.values())

    def own(name: str, value: Foreign) -> Foreign:
        return value if framework.is_own(value) else framework.as_array(as_source(value, name).read(), like)

    return framework, {name: own(name, value) for name, value in values.items() if value is not None}


def stand_in(array: Foreign) -> Foreign:
    """Ones of its shape, which take no memory, for the plain checks of shapes."""
    return np.broadcast_to(1.0, tuple(array.shape))


def checked(arrays: Arrays, is_raw: bool = False) -> Problem:
    """Of a design, and any targets and weights."""
    with (
        enter("cpu", {name: stand_in(each) for name, each in arrays.items()}, flat_is_column=len(arrays) > 1) as call,
        posed(call, is_raw=is_raw) as problem,
    ):
        return problem


def with_axes(xp: Foreign, array: Foreign, count: int) -> Foreign:
    return xp.reshape(array, (1,) * (count - array.ndim) + tuple(array.shape))


def for_each_member(targets: Foreign, *batches: tuple[int, ...]) -> Foreign:
    """A transform may batch an option alone, and a plain call takes its batch from the data."""
    batch = np.broadcast_shapes(targets.shape[:-2], *batches)
    return namespace(targets).broadcast_to(targets, (*batch, *targets.shape[-2:]))


def asked_for(options: Arrays) -> Arrays:
    """What ran is not known before it runs."""
    return {"solver": options.get("solver", "auto"), "device": options["device"] or "auto"}


def column_names(framework: Framework, value: Foreign) -> Foreign:
    return None if framework.is_own(value) else take_off(value, "X").column_names


class Plain:
    """Makes a plain call. It keeps the result if that is the caller's own, and not of a transform's larger batch."""

    def __init__(self, function: Callable[..., Foreign], inputs: Arrays) -> None:
        self._name, first = next(iter(inputs.items()))
        self._function, self._axes, self._dtype = function, first.ndim, first.dtype
        self.own: Foreign = None
        self.may_lack_rank = True  # unless the caller's own result shows otherwise, which spares a rule some terms

    def is_own(self, first: Foreign) -> bool:
        return bool(first.ndim == self._axes)

    def __call__(self, given: Arrays, *arguments: Foreign, **options: Foreign) -> Foreign:
        """The first of the `given` goes before the arguments."""
        found = self._function(with_rounding(given[self._name], self._dtype), *arguments, **options)
        self.own = found if self.is_own(given[self._name]) else None
        return found

    def result(self, kind: type[Kind], about: Arrays, **arrays: Foreign) -> Kind:
        """With these arrays. All else is the plain result's, or what is known `about` it, or None.

        Compiled code makes its calls after this, and nothing is kept of them.
        """
        own, self.own, self._axes = self.own, None, -1
        self.may_lack_rank = getattr(own, "status", None) is None or bool(own.status.any())
        rest = {field.name: getattr(own, field.name) if own else about.get(field.name) for field in fields(kind)}
        return kind(**rest | arrays)
