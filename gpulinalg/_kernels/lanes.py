"""A SIMD type for Numba: one float64 from each of four problems.

The CPU twins read like scalar code for one problem, and solve four at once. That vectorises the
factorisations too, and needs no recompiling for each shape or dtype.
"""

import operator
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .._backend.array_types import Foreign
from .._backend.namespaces import spans
from .._backend.threads import run_in_threads

WIDTH = 4

Function = TypeVar("Function", bound=Callable[..., Foreign])
Lanes: TypeAlias = Foreign  # WIDTH float64 values; comparing two gives a mask
Pointer: TypeAlias = Foreign  # to Lanes
Members: TypeAlias = tuple[int, int, int, int]
# An array of up to three axes: its address (0 if absent or empty), its strides in bytes, and its item size.
View: TypeAlias = tuple[int, int, int, int, int]

# Entries read by one task: about a millisecond, so that threads balance and Ctrl-C is prompt.
_TASK_ENTRIES = 2**21

_DOUBLE, _INT32, _BYTES = ir.DoubleType(), ir.IntType(32), ir.IntType(8).as_pointer()
_VECTOR, _BITS = ir.VectorType(_DOUBLE, WIDTH), ir.VectorType(ir.IntType(1), WIDTH)


class _LanesType(types.Type):
    pass


class _MaskType(types.Type):
    pass


_lanes, _mask = _LanesType("gpulinalg.Lanes"), _MaskType("gpulinalg.Mask")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS))


def compiled(function: Callable[..., Foreign], **options: Foreign) -> Foreign:
    """Compile on first use, and keep the code on disk if there is anywhere to keep it."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True, **options)
    except RuntimeError:  # no folder is writable
        return numba.njit(function, nogil=True, error_model="numpy", **options)


def inlined(function: Function) -> Function:
    """For functions that only compiled code calls."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher: Function = numba.njit(function, error_model="numpy", **options)
    return dispatcher


def _vector(context: Foreign, builder: Foreign, value: Foreign, kind: Foreign) -> Foreign:
    if kind in (_lanes, _mask):
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)(None))


def _define(
    functions: list[Foreign], operands: list[tuple[Foreign, ...]], result: Foreign, emit: Callable[..., Foreign]
) -> None:
    """Give each function, for these classes of operand types, the code `emit(builder, *vectors)`."""

    def infer(*kinds: Foreign) -> Foreign:
        fits = any(len(kinds) == len(classes) and all(map(isinstance, kinds, classes)) for classes in operands)
        return result if fits else None

    def lower(context: Foreign, builder: Foreign, signature: Foreign, values: Foreign) -> Foreign:
        return emit(builder, *(_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    typers = {1: lambda a: infer(a), 2: lambda a, b: infer(a, b), 3: lambda a, b, c: infer(a, b, c)}
    for function in functions:
        type_callable(function)(lambda _: typers[len(operands[0])])
        for classes in operands:
            lower_builtin(function, *classes)(lower)


def _llvm(name: str) -> Callable[..., Foreign]:
    def emit(builder: Foreign, *values: Foreign) -> Foreign:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), values)

    return emit


def _declared(name: str) -> Foreign:
    def only_in_compiled_code(*_: Foreign) -> None:
        raise TypeError(f"{name} exists only in compiled code")

    only_in_compiled_code.__name__ = only_in_compiled_code.__qualname__ = name
    return only_in_compiled_code


splat, sqrt, copysign, where, any_lane = map(_declared, ("splat", "sqrt", "copysign", "where", "any_lane"))

_ONE = [(_LanesType,)]
_TWO = [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(
        [getattr(operator, _name), getattr(operator, f"i{_name}")],
        _TWO,
        _lanes,
        lambda builder, a, b, instruction=_instruction: getattr(builder, instruction)(a, b, flags=["contract"]),
    )
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(
        [getattr(operator, _name)],
        _TWO,
        _mask,
        lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b),
    )
_define([operator.ne], _TWO, _mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_define([operator.and_, operator.iand], [(_MaskType, _MaskType)], _mask, lambda builder, a, b: builder.and_(a, b))
_define([operator.or_, operator.ior], [(_MaskType, _MaskType)], _mask, lambda builder, a, b: builder.or_(a, b))
_define([operator.invert], [(_MaskType,)], _mask, lambda builder, a: builder.xor(a, _BITS([1] * WIDTH)))
_define([operator.neg], _ONE, _lanes, lambda builder, a: builder.fneg(a))
_define([abs], _ONE, _lanes, _llvm("fabs"))
_define([sqrt], _ONE, _lanes, _llvm("sqrt"))
_define([copysign], _TWO, _lanes, _llvm("copysign"))
_define([splat], [(types.Number,)], _lanes, lambda builder, a: a)
_define(
    [where],
    [(_MaskType, *pair) for pair in [*_TWO, (types.Number, types.Number)]],
    _lanes,
    lambda builder, mask, a, b: builder.select(mask, a, b),
)
_define(
    [any_lane],
    [(_MaskType,)],
    types.boolean,
    lambda builder, a: builder.icmp_unsigned("!=", builder.bitcast(a, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0)),
)


@intrinsic
def pointer_at(_: Foreign, address: Foreign) -> Foreign:
    def emit(context: Foreign, builder: Foreign, signature: Foreign, values: Foreign) -> Foreign:
        return builder.inttoptr(values[0], _VECTOR.as_pointer())

    return numba.types.CPointer(_lanes)(types.int64), emit


@intrinsic
def advanced(_: Foreign, pointer: Foreign, count: Foreign) -> Foreign:
    def emit(context: Foreign, builder: Foreign, signature: Foreign, values: Foreign) -> Foreign:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def prefetch(_: Foreign, address: Foreign) -> Foreign:
    def emit(context: Foreign, builder: Foreign, signature: Foreign, values: Foreign) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_in_l2, data = _INT32(0), _INT32(2), _INT32(1)
        builder.call(function, [builder.inttoptr(values[0], _BYTES), read, keep_in_l2, data])

    return types.void(types.int64), emit


def _gatherer(element: Foreign) -> Foreign:
    @intrinsic
    def gather(_: Foreign, starts: Foreign, offset: Foreign) -> Foreign:
        def emit(context: Foreign, builder: Foreign, signature: Foreign, values: Foreign) -> Foreign:
            vector = ir.VectorType(element, WIDTH)(None)
            for lane in range(WIDTH):
                start = builder.inttoptr(builder.extract_value(values[0], lane), _BYTES)
                address = builder.bitcast(builder.gep(start, [values[1]]), element.as_pointer())
                vector = builder.insert_element(vector, builder.load(address, align=1), _INT32(lane))
            return builder.fpext(vector, _VECTOR)

        return _lanes(starts, types.int64), emit

    return gather


def _scatterer(element: Foreign) -> Foreign:
    @intrinsic
    def scatter(_: Foreign, starts: Foreign, offset: Foreign, value: Foreign) -> Foreign:
        def emit(context: Foreign, builder: Foreign, signature: Foreign, values: Foreign) -> None:
            convert = builder.fptosi if isinstance(element, ir.IntType) else builder.fptrunc
            vector = convert(values[2], ir.VectorType(element, WIDTH))
            for lane in range(WIDTH):
                address = builder.add(builder.extract_value(values[0], lane), values[1])
                builder.store(
                    builder.extract_element(vector, _INT32(lane)),
                    builder.inttoptr(address, element.as_pointer()),
                )

        return types.void(starts, types.int64, _lanes), emit

    return scatter


_gather_single, _gather_double = map(_gatherer, (ir.FloatType(), _DOUBLE))
_scatter_single, _scatter_double, _scatter_byte, _scatter_long = map(
    _scatterer, (ir.FloatType(), _DOUBLE, ir.IntType(8), ir.IntType(64))
)


@inlined
def members_from(first: int, stop: int) -> Members:
    """Lanes past the end repeat the last member."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inlined
def _starts(view: View, members: Members) -> Members:
    address, stride = view[0], view[1]
    a, b, c, d = members
    return address + a * stride, address + b * stride, address + c * stride, address + d * stride


@inlined
def load(view: View, members: Members, i: int, j: int) -> Lanes:
    """Entry (i, j) of each member of a float array."""
    starts, offset = _starts(view, members), i * view[2] + j * view[3]
    return _gather_double(starts, offset) if view[4] == 8 else _gather_single(starts, offset)


@inlined
def load_column(view: View, members: Members, begin: int, end: int, j: int, shift: Lanes, out: Pointer) -> None:
    """Rows `begin` to `end` of column j, less `shift`."""
    starts, step = _starts(view, members), view[2]
    offset = begin * step + j * view[3]
    if view[4] == 8 and view[1] == 0:  # all members share the array, so one load serves every lane
        for i in range(end - begin):
            out[i] = _gather_double((view[0], view[0], view[0], view[0]), offset + i * step) - shift
    elif view[4] == 8:
        for i in range(end - begin):
            out[i] = _gather_double(starts, offset + i * step) - shift
    else:
        for i in range(end - begin):
            out[i] = _gather_single(starts, offset + i * step) - shift


@inlined
def store(view: View, members: Members, i: int, j: int, value: Lanes) -> None:
    if view[4] == 8:
        _scatter_double(_starts(view, members), i * view[2] + j * view[3], value)
    else:
        _scatter_single(_starts(view, members), i * view[2] + j * view[3], value)


@inlined
def store_integer(view: View, members: Members, value: Lanes) -> None:
    if view[4] == 8:
        _scatter_long(_starts(view, members), 0, value)
    else:
        _scatter_byte(_starts(view, members), 0, value)


def view_of(array: Foreign) -> View:
    """The caller must keep the array alive while the view is in use."""
    if array is None or not array.size:
        return 0, 0, 0, 0, 8
    a, b, c = (*array.strides, 0, 0)[:3]
    return array.__array_interface__["data"][0], a, b, c, array.itemsize


def run_on_members(function: Foreign, members: int, cost: int, scratch_lanes: int, *arguments: Foreign) -> None:
    """Call `function(start, stop, scratch address, *arguments)` on the pool. `cost` is in entries per member."""
    alignment = 8 * WIDTH

    def run(span: slice) -> None:
        scratch = np.zeros((scratch_lanes + 1) * WIDTH)
        function(span.start, span.stop, -(-view_of(scratch)[0] // alignment) * alignment, *arguments)

    run_in_threads(run, spans(members, WIDTH * max(_TASK_ENTRIES // (cost * WIDTH), 1)))
