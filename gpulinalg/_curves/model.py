"""The user's model: its parameters' names, and its trace."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray, to_host
from .._backend.arrays import to_numpy
from .._codegen.derivatives import with_derivatives
from .._codegen.programs import pruned
from .._codegen.recording import NotTraceableError, Recording
from .._kernels.curves import Model, evaluate

_MOVED = 0.0137  # a share of the parameters and of x, which undoes any coincidence of the start
_LARGEST_MISFIT = 1e-9  # of a trace's values, relative to the largest: far above rounding
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


class Signature(NamedTuple):
    names: tuple[str, ...]  # after x
    required: int
    rest: str | None  # the name of any `*params`

    @classmethod
    def of(cls, model: Callable[..., Foreign]) -> "Signature":
        if not callable(model):
            raise TypeError(f"model is a {type(model).__name__}; pass a function, model(x, *params), before x and y.")
        try:
            given = inspect.signature(model).parameters.values()
        except ValueError:  # as a compiled function may have none
            return cls((), 0, "p")
        named = [each for each in given if each.kind in _POSITIONAL][1:]
        rest = next((each.name for each in given if each.kind is each.VAR_POSITIONAL), None)
        return cls(tuple(each.name for each in named), sum(each.default is each.empty for each in named), rest)

    def names_for(self, count: int) -> tuple[str, ...]:
        if count < max(self.required, 1) or (count > len(self.names) and not self.rest):
            takes = ", ".join(("x", *self.names, *[f"*{self.rest}"] * bool(self.rest)))
            raise ValueError(
                f"p0 has {count} parameters along its last axis, but the model takes ({takes}); "
                "give one for each after x."
            )
        return (*self.names[:count], *(f"{self.rest}{j}" for j in range(count - len(self.names))))


class Form(NamedTuple):
    """How the model takes its predictors."""

    is_tuple: bool = False  # several, as one argument
    is_stacked: bool = False  # which is an array
    grid: tuple[int, ...] | None = None  # the shape of each, if that has several axes

    def packed(self, columns: Sequence[HostArray]) -> Foreign:
        """Copies, since a model may write into them."""
        own = [
            np.array(each.reshape(self.grid) if self.grid and each.shape == (math.prod(self.grid),) else each)
            for each in columns
        ]
        return np.stack(own) if self.is_stacked else tuple(own) if self.is_tuple else own[0]


class Trace(NamedTuple):
    model: Model
    arrays: list[HostArray]  # the function's own, which are more columns of x


def traced(model: Callable[..., Foreign], columns: int, is_tuple: bool, p: int, n: int) -> Trace | str:
    """Afresh in every call, since its globals may have changed; or else what stands in the way."""
    recording = Recording(columns)
    x = tuple(recording.step("x", i) for i in range(columns))
    try:
        output = recording.number(model(x if is_tuple else x[0], *(recording.step("parameter", j) for j in range(p))))
    except Exception as error:  # a real fault of the model shows again when it is called on numbers
        cause = error.__cause__ if isinstance(error.__cause__, NotTraceableError) else error
        return str(cause) if str(cause).startswith("it ") else f"it needs real arrays ({type(error).__name__}: {error})"
    if any(each.shape != (n,) for each in recording.arrays):
        return "it computes with an array whose length is not the number of points"
    return Trace(Model(with_derivatives(output, p), tuple(recording.constants)), recording.arrays)


def is_faithful(trace: Trace, model: Callable[..., Foreign], form: Form, x: list[HostArray], start: HostArray) -> bool:
    """Whether it gives what the model does for some real points, at a start and elsewhere.

    A model can tell a stand-in from an array, as by its type, and takes it for a single point after `np.asarray`.
    """
    of_values = trace.model._replace(program=pruned(trace.model.program.steps, trace.model.program.outputs[:1]))
    elsewhere = np.nan_to_num(start) * (1 + _MOVED) + _MOVED * (np.nan_to_num(start) == 0)
    filled = [np.where(np.isfinite(each), each, np.arange(len(each))) for each in x]
    moved = [each + _MOVED * abs(each).mean() for each in filled]
    for params, columns in (start, x), (elsewhere, x), (elsewhere, moved):
        expected = to_host(evaluate(of_values, params, [*columns, *trace.arrays])[0])
        try:
            found = np.broadcast_to(np.asarray(to_numpy(model(form.packed(columns), *params)), float), x[0].shape)
        except Exception:
            return False
        is_finite = np.isfinite(found) & np.isfinite(expected)
        largest = np.abs(found, where=is_finite, out=np.zeros(found.shape)).max()
        if (
            np.any((abs(found - expected) > _LARGEST_MISFIT * largest) & is_finite)
            or is_finite.sum() < np.isfinite(found).sum()
        ):
            return False
    return True
