"""JAX, as a `Framework`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import jax
import jax.numpy as xp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .._backend import Foreign, cuda, is_on_host
from .._backend.arrays import as_array as viewed
from .operation import FACTOR, Arrays, Backward, Operation

__all__ = ["xp"]

_SELF: Foreign = sys.modules[__name__]

vjp, constant = jax.vjp, jax.lax.stop_gradient

_DLPACK_CUDA = 2


def is_own(value: Foreign) -> bool:
    return isinstance(value, jax.Array)


def as_array(value: Foreign, like: Foreign) -> Foreign:
    return xp.asarray(value) if is_on_host(value) else xp.from_dlpack(value.copy(order="C"))


def placed(values: Foreign, indices: Foreign, axis: int, length: int) -> Foreign:
    """`vmap` leaves a rule no batch axes."""
    own = xp.moveaxis(values, axis, -1)
    return xp.moveaxis(xp.zeros((*own.shape[:-1], length), own.dtype).at[..., indices].add(own), -1, axis)


@contextmanager
def in_full_precision(like: Foreign) -> Iterator[None]:
    with jax.default_matmul_precision("highest"), jax.enable_x64(True):
        yield


def _dtype_of(name: str, dtype: Foreign) -> Foreign:
    """A factor stays float64 outside JAX's 64-bit mode too, since only a rule sees it."""
    return dtype if name.startswith(FACTOR) else jax.dtypes.canonicalize_dtype(dtype)


def with_rule(forward: Callable[..., Foreign], backward: Callable[..., Foreign], *arguments: Foreign) -> Foreign:
    function = jax.custom_vjp(lambda *given: forward(*given))
    function.defvjp(
        lambda *given: (found := function(*given), (given, found)),
        lambda kept, cotangent: tuple(backward(*kept, cotangent)),
    )
    return function(*arguments)


def _in_buffers(operation: Operation, with_factors: bool, context: Foreign, out: Arrays, given: Arrays) -> None:
    kind, index = next(iter(given.values())).__dlpack_device__()
    with cuda.on_stream(index, context.stream) if kind == _DLPACK_CUDA else nullcontext(np) as library:
        found = operation.forward({name: library.asarray(each) for name, each in given.items()}, with_factors)
        for name, buffer in out.items():
            library.asarray(buffer)[...] = found[name]


def _values(operation: Operation, with_factors: bool, given: Arrays) -> Arrays:
    """Arrays that have values are run at once, so that errors and warnings come from the call itself."""
    given = {name: each.astype("f4") if each.dtype == xp.bfloat16 else each for name, each in given.items()}
    if not any(isinstance(each, jax.core.Tracer) for each in given.values()):
        found = operation.forward({name: viewed(each, name) for name, each in given.items()}, with_factors)
        dtypes = {name: _dtype_of(name, each.dtype) for name, each in found.items()}
        with jax.enable_x64(True):
            return {name: as_array(each, None).astype(dtypes[name]) for name, each in found.items()}
    empty = operation.shapes(given, with_factors).items()
    shapes = {name: jax.ShapeDtypeStruct(a.shape[1:], _dtype_of(name, a.dtype)) for name, a in empty}
    callback = buffer_callback(partial(_in_buffers, operation, with_factors), shapes, vmap_method="expand_dims")
    with jax.enable_x64(True):
        return dict(callback(given))


def run(operation: Operation, inputs: Arrays) -> Arrays:
    def function(with_factors: bool) -> Foreign:
        """One whose forward pass has the factors is what a second derivative differentiates."""
        own, wanted = jax.custom_vjp(lambda given: _values(operation, with_factors, given)), list[str]()

        def forward(primals: Arrays) -> tuple[Arrays, tuple[Arrays, Arrays]]:
            wanted[:] = {*wanted, *(name for name, each in primals.items() if each.perturbed)}
            found = function(True)(given := {name: each.value for name, each in primals.items()})
            found = {name: constant(each) if name.startswith(FACTOR) else each for name, each in found.items()}
            return {name: a for name, a in found.items() if with_factors or not name.startswith(FACTOR)}, (given, found)

        def backward(kept: tuple[Arrays, Arrays], cotangents: Arrays) -> tuple[Arrays]:
            used = {
                name: a
                for name, a in cotangents.items()
                if not isinstance(a, jax.custom_derivatives.SymbolicZero) and a.dtype != jax.float0
            }
            found = operation.backward(Backward(_SELF, *kept, used, wanted))
            return ({name: found.get(name) for name in kept[0]},)

        own.defvjp(forward, backward, symbolic_zeros=True)
        return own

    return dict(function(False)(inputs))
