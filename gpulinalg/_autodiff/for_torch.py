"""PyTorch, as a `Framework`."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import array_api_compat.torch as xp
import numpy as np
import torch

from .._backend import Foreign, cuda, is_on_host
from .._backend.arrays import as_array as viewed
from .operation import FACTOR, Arrays, Backward, Operation

__all__ = ["xp"]

_SELF: Foreign = sys.modules[__name__]

vjp = torch.func.vjp


def is_own(value: Foreign) -> bool:
    return isinstance(value, torch.Tensor)


def as_array(value: Foreign, like: Foreign) -> Foreign:
    return torch.from_dlpack((np.asarray(value) if is_on_host(value) else value).copy(order="C")).to(like.device)


def constant(array: Foreign) -> Foreign:
    return array.detach()


def placed(values: Foreign, indices: Foreign, axis: int, length: int) -> Foreign:
    own = values.movedim(axis, -1)
    return (
        own.new_zeros(*own.shape[:-1], length)
        .scatter_add(-1, indices[..., None, :].expand(own.shape), own)
        .movedim(-1, axis)
    )


def in_full_precision(like: Foreign) -> AbstractContextManager[object]:
    context: AbstractContextManager[object] = torch.autocast(like.device.type, enabled=False)
    return context


def _refuse_forward_mode(*_: Foreign) -> None:
    raise NotImplementedError("gpulinalg has no forward-mode derivatives; use backward, torch.func.grad or jacrev.")


class _WithRule(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule, jvp = True, staticmethod(_refuse_forward_mode)

    @staticmethod
    def forward(forward: Callable[..., Foreign], _: Foreign, *arguments: Foreign) -> Foreign:
        return forward(*arguments)

    @staticmethod
    def setup_context(ctx: Foreign, inputs: Foreign, output: Foreign) -> None:
        ctx.rule = inputs[1]
        ctx.save_for_backward(*inputs[2:], output)

    @staticmethod
    def backward(ctx: Foreign, cotangent: Foreign) -> Foreign:
        *arguments, output = ctx.saved_tensors
        with in_full_precision(output):
            return None, None, *ctx.rule(arguments, output, cotangent)


with_rule = _WithRule.apply


class _Call:
    def __init__(self, operation: Operation, inputs: Arrays) -> None:
        self.operation, self.inputs, self.outputs, self.with_factors = operation, list(inputs), list[str](), False

    def note(self, tensors: Foreign) -> None:
        """Within `torch.vmap`, whether a gradient is being recorded shows only once the tensors are unwrapped."""
        self.with_factors |= torch.is_grad_enabled() and any(each.requires_grad for each in tensors)


class _Opaque(torch.autograd.Function):  # type: ignore[misc]
    jvp = staticmethod(_refuse_forward_mode)

    @staticmethod
    def forward(call: _Call, *tensors: Foreign) -> Foreign:
        like = tensors[0]
        stream = like.is_cuda and cuda.on_stream(like.device.index, torch.cuda.current_stream(like.device).cuda_stream)
        with stream or nullcontext():
            given = {name: viewed(each.detach(), name) for name, each in zip(call.inputs, tensors, strict=True)}
            found = call.operation.forward(given, call.with_factors)
            call.outputs = list(found)
            return tuple(as_array(each, like) for each in found.values())

    @staticmethod
    def setup_context(ctx: Foreign, inputs: Foreign, output: Foreign) -> None:
        ctx.call, named = inputs[0], zip(inputs[0].outputs, output, strict=True)
        ctx.save_for_backward(*inputs[1:], *output)
        ctx.mark_non_differentiable(
            *(
                each
                for name, each in named
                if name.startswith(FACTOR) or not (each.is_floating_point() or each.is_complex())
            )
        )
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Foreign, *cotangents: Foreign) -> Foreign:
        call, saved = ctx.call, iter(ctx.saved_tensors)
        inputs, outputs = ({name: next(saved) for name in names} for names in (call.inputs, call.outputs))
        used = {name: each for name, each in zip(call.outputs, cotangents, strict=True) if each is not None}
        wanted = [name for name, needs in zip(call.inputs, ctx.needs_input_grad[1:], strict=True) if needs]
        return None, *map(call.operation.backward(Backward(_SELF, inputs, outputs, used, wanted)).get, call.inputs)

    @staticmethod
    def vmap(info: Foreign, in_dims: Foreign, call: _Call, *tensors: Foreign) -> Foreign:
        given = [
            each[None] if axis is None else each.movedim(axis, 0)
            for each, axis in zip(tensors, in_dims[1:], strict=True)
        ]
        call.note(given)
        found = _Opaque.apply(call, *given)
        return tuple(each.expand(info.batch_size, *each.shape[1:]) for each in found), (0,) * len(found)


def run(operation: Operation, inputs: Arrays) -> Arrays:
    (call := _Call(operation, inputs)).note(inputs.values())
    found = _Opaque.apply(call, *inputs.values())
    return dict(zip(call.outputs, found, strict=True))
