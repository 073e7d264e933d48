"""What a framework is asked to run, and what it must offer."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from .._backend import Foreign
from .._labels import Labelled

Arrays: TypeAlias = dict[str, Foreign]

FACTOR = "factor_"  # the start of the name of an output that only a rule reads, and takes for a constant
_BFLOAT16_EPS = 2.0**-7


class Framework(Protocol):
    """A module."""

    xp: Foreign

    def as_array(self, value: Foreign, like: Foreign) -> Foreign:
        """From a NumPy or CuPy array, on the device of `like`."""

    def is_own(self, value: Foreign) -> bool: ...

    def constant(self, array: Foreign) -> Foreign: ...

    def placed(self, values: Foreign, indices: Foreign, axis: int, length: int) -> Foreign:
        """In zeros, along one of the last two axes. The indices are (..., count)."""

    def in_full_precision(self, like: Foreign) -> AbstractContextManager[object]: ...

    def vjp(self, function: Callable[..., Foreign], *arguments: Foreign) -> tuple[Foreign, Callable[..., Foreign]]: ...

    def with_rule(
        self, forward: Callable[..., Foreign], backward: Callable[..., Foreign], *arguments: Foreign
    ) -> Foreign:
        """`forward(*arguments)`, whose arguments' cotangents are `backward(arguments, output, cotangent)`, or None."""

    def run(self, operation: "Operation", inputs: Arrays) -> Arrays: ...


class Backward(NamedTuple):
    """What a rule is given. Only outputs that were used have a cotangent."""

    framework: Framework
    inputs: Arrays
    outputs: Arrays
    cotangents: Arrays
    wanted: Collection[str]


@dataclass(eq=False)
class Operation:
    """Of NumPy or CuPy arrays that all have the same number of batch axes, to which a transform may add more.

    Its `forward` takes them, and whether to give the factors too. With an empty batch it must give the outputs' shapes.
    """

    name: str
    forward: Callable[[Arrays, bool], Arrays]
    rule: Callable[[Backward], Arrays] | None = None
    fields: Collection[str] = ()  # the outputs that the rule is for
    refusals: Mapping[str, str] = field(default_factory=dict)  # why an input has no gradient; under "", why none has

    def shapes(self, given: Arrays, with_factors: bool) -> Arrays:
        """Outputs with an empty first axis, for inputs of these shapes and dtypes. It also checks the options."""
        dtypes = {name: "f4" if str(each.dtype) == "bfloat16" else each.dtype for name, each in given.items()}
        return self.forward(
            {name: np.empty((0, *given[name].shape), dtype) for name, dtype in dtypes.items()}, with_factors
        )

    def backward(self, given: Backward) -> Arrays:
        """Each gradient that is wanted, in the shape and dtype of its input."""
        xp, used = given.framework.xp, [name for name in given.cotangents if not name.startswith(FACTOR)]
        if not used:
            return {}
        if lacking := [name for name in used if name not in self.fields]:
            raise NotImplementedError(
                f"{lacking[0].split()[0]} of {self.name} has no gradient; keep it out of the loss with .detach() or "
                "jax.lax.stop_gradient." + f" Those of {', '.join(self.fields)} exist." * bool(self.fields)
            )
        for name in filter(self.refusals.__contains__, ("", *given.wanted)):
            raise NotImplementedError(f"{self.name} has no gradient {self.refusals[name]}.")
        assert self.rule is not None
        with given.framework.in_full_precision(given.outputs[used[0]]):
            found = self.rule(_in_widest_dtype(given))
            return {
                name: xp.astype(summed_to(xp, found[name], own.shape), own.dtype, copy=False)
                for name, own in given.inputs.items()
                if name in given.wanted and name in found
            }


def _in_widest_dtype(given: Backward) -> Backward:
    """That of the outputs, among which a factor may be float64 for float32 data."""
    xp = given.framework.xp
    floats = {name: each for name, each in given.outputs.items() if xp.isdtype(each.dtype, "real floating")}
    dtype = xp.float64 if any(each.dtype == xp.float64 for each in floats.values()) else xp.float32

    def widened(arrays: Arrays) -> Arrays:
        return {name: xp.astype(each, dtype, copy=False) for name, each in arrays.items()}

    return given._replace(
        inputs=widened(given.inputs), outputs=given.outputs | widened(floats), cotangents=widened(given.cotangents)
    )


def summed_to(xp: Foreign, array: Foreign, shape: tuple[int, ...]) -> Foreign:
    """What broadcasting from this shape has spread, added up again. Both have as many axes."""
    axes = tuple(axis for axis, length in enumerate(shape) if length == 1 != array.shape[axis])
    return xp.broadcast_to(xp.sum(array, axis=axes, keepdims=True) if axes else array, shape)


def with_rounding(array: Foreign, dtype: Foreign) -> Foreign:
    """NumPy has no bfloat16, so the rounding of such an input, which decides its rank, goes beside it."""
    return Labelled(array, eps=(_BFLOAT16_EPS,)) if "bfloat16" in str(dtype) else array
