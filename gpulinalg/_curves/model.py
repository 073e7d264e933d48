"""The user's model: its parameters' names, and its trace."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._codegen.derivatives import with_derivatives
from .._codegen.recording import NotTraceableError, Recording
from .._kernels.curves import Model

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


class Trace(NamedTuple):
    model: Model
    arrays: list[HostArray]  # the function's own, which are more columns of x


def traced(model: Callable[..., Foreign], columns: int, is_tuple: bool, p: int, n: int) -> Trace | str:
    """Afresh in every call, since its globals may have changed; or else what stands in the way."""
    recording = Recording(columns)
    x, params = (
        tuple(recording.step("x", i) for i in range(columns)),
        (recording.step("parameter", j) for j in range(p)),
    )
    try:
        with np.errstate(all="ignore"):
            output = recording.number(model(x if is_tuple else x[0], *params))
    except NotTraceableError as error:
        return str(error)
    except Exception as error:  # a real fault of the model shows again when it is called on numbers
        cause = error.__cause__ if isinstance(error.__cause__, NotTraceableError) else error
        return str(cause) if str(cause).startswith("it ") else f"it needs real arrays ({type(error).__name__}: {error})"
    if any(each.shape != (n,) for each in recording.arrays):
        return "it computes with an array of another length than the points'"
    return Trace(Model(with_derivatives(output, p), tuple(recording.constants)), recording.arrays)
