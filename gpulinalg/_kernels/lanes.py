"""A SIMD type for Numba: one float64 from each of four problems.

The CPU twins read like scalar code for one problem, and solve four at once. That vectorises the
factorisations too, and needs no recompiling for each shape or dtype.
"""

import operator
from collections.abc import Callable
from typing import TypeAlias

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .._backend import Foreign

WIDTH = 4

Lanes: TypeAlias = Foreign  # WIDTH float64 values; comparing two gives a mask
Pointer: TypeAlias = Foreign  # to Lanes
_IR: TypeAlias = Foreign  # an object of Numba's or LLVM's

_DOUBLE, _INT32, _BYTES = ir.DoubleType(), ir.IntType(32), ir.IntType(8).as_pointer()
_VECTOR, _BITS = ir.VectorType(_DOUBLE, WIDTH), ir.VectorType(ir.IntType(1), WIDTH)


class _LanesType(types.Type):
    pass


class _MaskType(types.Type):
    pass


_lanes, _mask = _LanesType("gpulinalg.Lanes"), _MaskType("gpulinalg.Mask")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS))


def _vector(context: _IR, builder: _IR, value: _IR, kind: _IR) -> _IR:
    if kind in (_lanes, _mask):
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)(None))


def _define(functions: list[_IR], operands: list[tuple[_IR, ...]], result: _IR, emit: Callable[..., _IR]) -> None:
    """Give each function, for these classes of operand types, the code `emit(builder, *vectors)`."""

    def infer(*kinds: _IR) -> _IR:
        fits = any(len(kinds) == len(classes) and all(map(isinstance, kinds, classes)) for classes in operands)
        return result if fits else None

    def lower(context: _IR, builder: _IR, signature: _IR, values: _IR) -> _IR:
        return emit(builder, *(_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    typers = {1: lambda a: infer(a), 2: lambda a, b: infer(a, b), 3: lambda a, b, c: infer(a, b, c)}
    for function in functions:
        type_callable(function)(lambda _: typers[len(operands[0])])
        for classes in operands:
            lower_builtin(function, *classes)(lower)


def _llvm(name: str) -> Callable[..., _IR]:
    def emit(builder: _IR, *values: _IR) -> _IR:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), values)

    return emit


def _declared(name: str) -> _IR:
    def only_in_compiled_code(*_: _IR) -> None:
        raise TypeError(f"{name} exists only in compiled code")

    only_in_compiled_code.__name__ = only_in_compiled_code.__qualname__ = name
    return only_in_compiled_code


splat, sqrt, copysign, where, any_lane = map(_declared, ("splat", "sqrt", "copysign", "where", "any_lane"))

_ONE = [(_LanesType,)]
_TWO = [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _both = [getattr(operator, _name), getattr(operator, f"i{_name}")]
    _define(_both, _TWO, _lanes, lambda builder, a, b, op=_instruction: getattr(builder, op)(a, b, flags=["contract"]))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define([getattr(operator, _name)], _TWO, _mask, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b))
_define([operator.ne], _TWO, _mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_define([operator.and_, operator.iand], [(_MaskType, _MaskType)], _mask, lambda builder, a, b: builder.and_(a, b))
_define([operator.or_, operator.ior], [(_MaskType, _MaskType)], _mask, lambda builder, a, b: builder.or_(a, b))
_define([operator.invert], [(_MaskType,)], _mask, lambda builder, a: builder.xor(a, _BITS([1] * WIDTH)))
_define([operator.neg], _ONE, _lanes, lambda builder, a: builder.fneg(a))
_define([abs], _ONE, _lanes, _llvm("fabs"))
_define([sqrt], _ONE, _lanes, _llvm("sqrt"))
_define([copysign], _TWO, _lanes, _llvm("copysign"))
_define([splat], [(types.Number,)], _lanes, lambda builder, a: a)
_CHOICES = [(_MaskType, *pair) for pair in [*_TWO, (types.Number, types.Number)]]
_define([where], _CHOICES, _lanes, lambda builder, mask, a, b: builder.select(mask, a, b))
_NONE = ir.IntType(WIDTH)(0)
_define([any_lane], [(_MaskType,)], types.boolean, lambda b, a: b.icmp_unsigned("!=", b.bitcast(a, _NONE.type), _NONE))


@intrinsic
def pointer_at(_: _IR, address: _IR) -> _IR:
    def emit(context: _IR, builder: _IR, signature: _IR, values: _IR) -> _IR:
        return builder.inttoptr(values[0], _VECTOR.as_pointer())

    return numba.types.CPointer(_lanes)(types.int64), emit


@intrinsic
def advanced(_: _IR, pointer: _IR, count: _IR) -> _IR:
    def emit(context: _IR, builder: _IR, signature: _IR, values: _IR) -> _IR:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def prefetch(_: _IR, address: _IR) -> _IR:
    def emit(context: _IR, builder: _IR, signature: _IR, values: _IR) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_in_l2, data = _INT32(0), _INT32(2), _INT32(1)
        builder.call(function, [builder.inttoptr(values[0], _BYTES), read, keep_in_l2, data])

    return types.void(types.int64), emit


def _gatherer(element: _IR) -> _IR:
    @intrinsic
    def gather(_: _IR, starts: _IR, offset: _IR) -> _IR:
        def emit(context: _IR, builder: _IR, signature: _IR, values: _IR) -> _IR:
            vector = ir.VectorType(element, WIDTH)(None)
            for lane in range(WIDTH):
                start = builder.inttoptr(builder.extract_value(values[0], lane), _BYTES)
                address = builder.bitcast(builder.gep(start, [values[1]]), element.as_pointer())
                vector = builder.insert_element(vector, builder.load(address, align=1), _INT32(lane))
            return builder.fpext(vector, _VECTOR)

        return _lanes(starts, types.int64), emit

    return gather


def _scatterer(element: _IR) -> _IR:
    @intrinsic
    def scatter(_: _IR, starts: _IR, offset: _IR, value: _IR) -> _IR:
        def emit(context: _IR, builder: _IR, signature: _IR, values: _IR) -> None:
            convert = builder.fptosi if isinstance(element, ir.IntType) else builder.fptrunc
            vector = convert(values[2], ir.VectorType(element, WIDTH))
            for lane in range(WIDTH):
                address = builder.add(builder.extract_value(values[0], lane), values[1])
                target = builder.inttoptr(address, element.as_pointer())
                builder.store(builder.extract_element(vector, _INT32(lane)), target)

        return types.void(starts, types.int64, _lanes), emit

    return scatter


gather_single, gather_double = map(_gatherer, (ir.FloatType(), _DOUBLE))
scatter_single, scatter_double = map(_scatterer, (ir.FloatType(), _DOUBLE))
scatter_byte, scatter_long = map(_scatterer, (ir.IntType(8), ir.IntType(64)))
