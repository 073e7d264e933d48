"""Noticing arrays that PyTorch or JAX is differentiating, batching or compiling, without importing either."""

import sys
from collections.abc import Callable
from typing import TypeVar

from .array_types import Foreign

Outcome = TypeVar("Outcome")

# What such arrays get in place of each call or method, by its name. The top layer fills it in.
TRANSFORMED: dict[str, Callable[..., Foreign]] = {}


def class_in(library: str, name: str) -> Foreign:
    """For `isinstance`. It is empty until the library has been imported, perhaps by another thread."""
    return getattr(sys.modules.get(library), name, ())


def _is_transformed(value: Foreign) -> bool:
    if isinstance(value, class_in("torch", "Tensor")):
        torch = sys.modules["torch"]
        if torch.compiler.is_compiling() or (value.requires_grad and torch.is_grad_enabled()):
            return True
        return bool(torch._C._functorch.is_functorch_wrapped_tensor(value))
    return isinstance(value, class_in("jax.core", "Tracer"))


def is_transformed(*values: Foreign) -> bool:
    return ("torch" in sys.modules or "jax" in sys.modules) and any(_is_transformed(each) for each in values)


def transformed(plain: Callable[..., Outcome], arguments: dict[str, Foreign]) -> Outcome:
    """What stands for this call or method. `torch.compile` runs it as it is, between two graphs."""
    if arguments.pop("labelled", False):
        raise NotImplementedError("labelled=True cannot be differentiated, batched or compiled; leave it out.")
    call: Callable[..., Outcome] = TRANSFORMED[plain.__name__]
    if "torch._dynamo" in sys.modules:
        call = sys.modules["torch"].compiler.disable(call)
    return call(**arguments)
