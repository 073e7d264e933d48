"""Values that write machine code as Python computes with them.

A twin is a Python function that runs once, when it is compiled. Its arithmetic on a `Value` becomes instructions, while
all else happens at that time: `if` picks what to compile, and a list comprehension fills registers. Numba takes ten
times as long to work the same code out from bytecode. The rules:

- `loop`, `when` and `forever` are the control flow of the compiled code.
- What changes within one of those, and is read in the next turn or afterwards, must be a `Variable` or in `Cells`.
- Python's own numbers are constants, and a `loop` over constants is unrolled.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self, TypeAlias

from llvmlite import ir
from numba.core import cgutils

from ..._backend import Foreign

IR: TypeAlias = Foreign  # an object of LLVM's
Operand: TypeAlias = Foreign  # a `Value`, or a number or flag of Python's

FLAG, BYTE, INT32, INT, REAL = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
_CONSTANTS = {bool: FLAG, int: INT, float: REAL}


class Target(NamedTuple):
    builder: IR
    width: int


TARGET: ContextVar[Target] = ContextVar("gpulinalg_lanes")


def builder() -> IR:
    return TARGET.get().builder


def lanes_of(element: IR) -> IR:
    return ir.VectorType(element, TARGET.get().width)


def shuffled(a: IR, b: IR, picks: Sequence[int]) -> IR:
    return builder().shuffle_vector(a, b, ir.VectorType(INT32, len(picks))(list(map(INT32, picks))))


def _type_of(operand: Operand) -> IR:
    return operand.type if isinstance(operand, Value) else _CONSTANTS[type(operand)]


def converted(operand: Operand, kind: IR) -> IR:
    """Integers become reals, and scalars fill every lane."""
    element = getattr(kind, "element", kind)
    if not isinstance(operand, Value):
        constant = ir.Constant(element, float(operand) if element == REAL else int(operand))
        return constant if element is kind else kind([constant] * kind.count)
    value = operand.ir
    if value.type == INT and element == REAL:
        value = builder().sitofp(value, REAL)
    if value.type == kind:
        return value
    first = builder().insert_element(kind(ir.Undefined), value, INT32(0))
    return shuffled(first, first, [0] * kind.count)


def _alike(*operands: Operand, in_lanes: bool = False) -> tuple[list[IR], bool]:
    """In their common type, and whether that is real."""
    kinds = list(map(_type_of, operands))
    elements = [getattr(kind, "element", kind) for kind in kinds]
    element = next(each for each in (REAL, INT, FLAG) if each in elements)
    kind = lanes_of(element) if in_lanes or any(isinstance(each, ir.VectorType) for each in kinds) else element
    return [converted(operand, kind) for operand in operands], element == REAL


def _arithmetic(of_reals: str, of_integers: str, swap: bool = False) -> Callable[["Value", Operand], "Value"]:
    def apply(a: "Value", b: Operand) -> "Value":
        values, are_real = _alike(b, a) if swap else _alike(a, b)
        if are_real:  # products may fuse with sums, and nothing is reordered
            return Value(getattr(builder(), of_reals)(*values, flags=["contract"]))
        return Value(getattr(builder(), of_integers)(*values))

    return apply


def _comparison(sign: str) -> Callable[["Value", Operand], "Value"]:
    def compare(a: "Value", b: Operand) -> "Value":
        values, are_real = _alike(a, b)
        of_reals = builder().fcmp_unordered if sign == "!=" else builder().fcmp_ordered
        return Value((of_reals if are_real else builder().icmp_signed)(sign, *values))

    return compare


class Value:
    """An integer, a float64 or a flag, or one of the last two for each lane. `//` and `%` are for no negatives."""

    def __init__(self, value: IR) -> None:
        self._value, self.type = value, value.type

    @property
    def ir(self) -> IR:
        return self._value

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __floordiv__, __rfloordiv__ = _arithmetic("", "udiv"), _arithmetic("", "udiv", swap=True)
    __mod__ = _arithmetic("", "urem")
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))  # type: ignore[assignment]

    def __neg__(self) -> "Value":
        return self * -1

    def __invert__(self) -> "Value":
        return Value(builder().xor(self.ir, converted(True, self.type)))

    def __abs__(self) -> "Value":
        return _intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("This is known only when the code runs; use `when` or `where`.")


def _in_place(apply: Callable[[Value, Operand], Value]) -> Callable[["Variable", Operand], "Variable"]:
    return lambda variable, other: variable.set(apply(variable, other))


class Variable(Value):
    """Changed by `set`, `+=` and the like, but never by `=`."""

    def __init__(self, initial: Operand) -> None:
        self.type = _type_of(initial)
        self._slot = cgutils.alloca_once(builder(), self.type)
        self.set(initial)

    @property
    def ir(self) -> IR:
        return builder().load(self._slot)

    def set(self, value: Operand) -> Self:
        builder().store(converted(value, self.type), self._slot)
        return self

    __iadd__, __isub__, __imul__ = map(_in_place, (operator.add, operator.sub, operator.mul))
    __iand__, __ior__ = map(_in_place, (operator.and_, operator.or_))


class Cells:
    """An array of lanes, or of reals."""

    def __init__(self, pointer: IR) -> None:
        self.pointer = pointer

    def at(self, index: Operand) -> "Cells":
        return Cells(builder().gep(self.pointer, [converted(index, INT)], inbounds=True))

    def __getitem__(self, index: Operand) -> Value:
        return Value(builder().load(self.at(index).pointer))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        builder().store(converted(value, self.pointer.type.pointee), self.at(index).pointer)

    def set_lane(self, index: Operand, lane: Operand, value: Operand) -> None:
        Cells(builder().bitcast(self.at(index).pointer, REAL.as_pointer()))[lane] = value

    def fill(self, count: Operand, value: Operand) -> None:
        for i in loop(count):
            self[i] = value


def _intrinsic(name: str, *operands: Operand) -> Value:
    values, _ = _alike(*operands)
    kind = values[0].type
    suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder().module, signature, f"llvm.{name}.{suffix}")
    return Value(builder().call(function, values))


def sqrt(a: Operand) -> Value:
    return _intrinsic("sqrt", a)


def copysign(a: Operand, b: Operand) -> Value:
    return _intrinsic("copysign", a, b)


def splat(a: Operand) -> Value:
    """The same number, or flag, in every lane."""
    return Value(converted(a, lanes_of(FLAG if _type_of(a) == FLAG else REAL)))


def where(condition: Operand, a: Operand, b: Operand) -> Operand:
    if isinstance(condition, bool):
        return a if condition else b
    values, _ = _alike(a, b, in_lanes=isinstance(condition.type, ir.VectorType))
    return Value(builder().select(condition.ir, *values))


def smaller(a: Operand, b: Operand) -> Operand:
    return where(b < a, b, a)


def larger(a: Operand, b: Operand) -> Operand:
    """`a` if either is NaN."""
    return where(b > a, b, a)


def any_lane(mask: Value) -> Value:
    none = ir.IntType(mask.type.count)(0)
    return Value(builder().icmp_unsigned("!=", builder().bitcast(mask.ir, none.type), none))


@contextmanager
def when(condition: Operand) -> Iterator[None]:
    with builder().if_then(converted(condition, FLAG)):
        yield


def _as_written(branch: IR) -> None:
    """Keep LLVM from unrolling or vectorising a loop, which here only slows the compile."""
    module = builder().module
    hints = [module.add_metadata([f"llvm.loop.{hint}"]) for hint in ("unroll.disable", "disable_nonforced")]
    identity = ir.MDValue(module, hints, str(len(module.metadata)))
    identity.operands = (identity, *hints)
    branch.set_metadata("llvm.loop", identity)


@contextmanager
def forever() -> Iterator[Callable[[Operand], None]]:
    """Yields a function that leaves the loop if its argument holds."""
    top, end = builder().append_basic_block(), builder().append_basic_block()

    def leave_if(condition: Operand) -> None:
        builder().cbranch(converted(condition, FLAG), end, rest := builder().append_basic_block())
        builder().position_at_end(rest)

    builder().branch(top)
    builder().position_at_end(top)
    yield leave_if
    _as_written(builder().branch(top))
    builder().position_at_end(end)


def loop(*bounds: Operand, step: int = 1) -> Iterator[Operand]:
    """As `range`, with no `break`."""
    start, stop = bounds if len(bounds) == 2 else (0, *bounds)
    if isinstance(start, int) and isinstance(stop, int):
        yield from range(start, stop, step)
        return
    index = Variable(start)
    with forever() as leave_if:
        leave_if(index >= stop if step > 0 else index <= stop)
        yield index + 0
        index += step


def groups(start: Operand, stop: Operand, size: int) -> Iterator[list[Operand]]:
    """The indices, a few at a time, whose work then overlaps. The last group may repeat its last index, so load
    all of a group before storing any of it.
    """
    for first in loop(start, stop, step=size):
        if isinstance(first, int):
            yield list(range(first, min(first + size, stop)))
        else:
            yield [first, *(smaller(first + i, stop - 1) for i in range(1, size))]
