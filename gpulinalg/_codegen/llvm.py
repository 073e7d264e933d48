"""The CPU's back end, which writes LLVM's assembly language, with a problem in each lane of a SIMD vector."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np

from .._backend import Foreign
from .backend import LIBRARY, Backend, Element, Memory, Term
from .formulas import Formula

ENTRY = "kernel"  # void (i64 first member, i64 stop, ptr scratch, ptr arguments)

_TYPES = {bool: "i1", int: "i64", float: "double"}
_OF_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_OF_FLOATS |= {name: f"fcmp o{name}" for name in ("lt", "le", "gt", "ge", "eq")} | {"ne": "fcmp une"}
_OF_INTEGERS = {name: name for name in ("add", "sub", "mul", "and", "or")}
_OF_INTEGERS |= {"floordiv": "udiv", "mod": "urem", "shift_left": "shl", "shift_right": "lshr"}
_OF_INTEGERS |= {name: f"icmp s{name}" for name in ("lt", "le", "gt", "ge")} | {"eq": "icmp eq", "ne": "icmp ne"}
_CASTS = {"bool_to_int": "zext", "bool_to_float": "uitofp", "int_to_float": "sitofp", "float_to_int": "fptosi"}
_CASTS |= {"bits_of": "bitcast", "from_bits": "bitcast"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "copysign": "copysign", "fma": "fma"}
# Code in lanes is already as it should be, so unrolling or vectorising its loops would only slow the compile.
_AS_WRITTEN = '!{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.disable_nonforced"}'


def _stored_type(dtype: np.dtype[Foreign]) -> str:
    return {4: "float", 8: "double"}[dtype.itemsize] if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


class Llvm(Backend):
    """A `Memory` is a pointer, or one for each lane."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self._numbers = width, count()
        self._entry: list[str] = []
        self._body: list[str] = []
        self._after: dict[str, None] = {}  # declarations and metadata

    def text(self) -> str:
        header = f"define void @{ENTRY}(i64 %first, i64 %stop, ptr noalias %scratch, ptr %arguments) nounwind {{"
        return "\n".join([header, *self._entry, *self._body, "ret void", "}", *self._after])

    def _emit(self, instruction: str, at_entry: bool = False) -> str:
        name = f"%v{next(self._numbers)}"
        (self._entry if at_entry else self._body).append(f"{name} = {instruction}")
        return name

    def _vector(self, scalar: str, varies: bool = True) -> str:
        return f"<{self.width} x {scalar}>" if varies else scalar

    def _type(self, term: Term) -> str:
        return self._vector(_TYPES[term.element], term.varies)

    def _typed(self, term: Term) -> str:
        return f"{self._type(term)} {term.handle}"

    def _word(self, place: int, kind: str) -> str:
        pointer = self._emit(f"getelementptr i64, ptr %arguments, i64 {place}", at_entry=True)
        return self._emit(f"load {kind}, ptr {pointer}", at_entry=True)

    def number(self, place: int, name: str, element: Element) -> Term:
        return Term(self._word(place, _TYPES[element]), element)

    def array(self, place: int, name: str, dtype: np.dtype[Foreign]) -> Memory:
        return Memory((self._word(place, "ptr"),), dtype)

    def scratch(self, size: Formula, dtype: np.dtype[Foreign], in_lanes: bool) -> tuple[Memory, int]:
        """The offsets of the pieces come before the arguments, in reverse."""
        lanes = self.width if in_lanes else 1
        if isinstance(size, int):
            pointer = self._emit(f"alloca [{size} x {self._vector(_stored_type(dtype), lanes > 1)}]", at_entry=True)
        else:
            self.scratch_sizes.append(f"{size} * {lanes}")
            offset = self._word(-len(self.scratch_sizes), "i64")
            pointer = self._emit(f"getelementptr i64, ptr %scratch, i64 {offset}", at_entry=True)
        return Memory((pointer,), dtype, lanes > 1), lanes * dtype.itemsize

    def constant(self, value: float, element: Element) -> Term:
        return Term(f"0x{struct.pack('>d', value).hex()}" if element is float else str(value).lower(), element)

    def _shuffled(self, kind: str, a: str, b: str, picks: Iterable[int]) -> str:
        mask = [f"i32 {pick}" for pick in picks]
        return self._emit(f"shufflevector {kind} {a}, {kind} {b}, <{len(mask)} x i32> <{', '.join(mask)}>")

    def _gathered(self, scalar: str, handles: Iterable[str]) -> str:
        vector = "poison"
        for lane, handle in enumerate(handles):
            vector = self._emit(f"insertelement {self._vector(scalar)} {vector}, {scalar} {handle}, i32 {lane}")
        return vector

    def _instruction(self, operation: str, operands: Sequence[Term], result: str) -> str:
        first, typed = operands[0], list(map(self._typed, operands))
        if operation in _CASTS:
            return f"{_CASTS[operation]} {typed[0]} to {result}"
        if operation in _INTRINSICS:
            name = f"{result} @llvm.{_INTRINSICS[operation]}.{f'v{self.width}' * first.varies}f64"
            self._after[f"declare {name}({', '.join([result] * len(typed))})"] = None
            return f"call {name}({', '.join(typed)})"
        match operation:
            case "select" | "in_lane":
                return f"{'select' if operation == 'select' else 'extractelement'} {', '.join(typed)}"
            case "not":
                return f"icmp eq {typed[0]}, zeroinitializer"
            case "int_to_bool" | "float_to_bool":
                return f"{'icmp ne' if first.element is int else 'fcmp une'} {typed[0]}, zeroinitializer"
            case "negative":
                return f"fneg {typed[0]}" if first.element is float else f"sub {result} zeroinitializer, {first.handle}"
            case "any_lane":
                return f"icmp ne i{self.width} {self._emit(f'bitcast {typed[0]} to i{self.width}')}, 0"
        name = (_OF_FLOATS if first.element is float else _OF_INTEGERS)[operation]
        fuses = name in ("fadd", "fsub", "fmul") and self.contracts
        flags = " contract" if fuses else " nsw" * (name in ("add", "sub", "mul"))  # integers never wrap
        flags += " reassoc" * (fuses and self.reorders and self.width == 1)
        return f"{name}{flags} {typed[0]}, {operands[1].handle}"

    def _called(self, function: str, operands: Sequence[Term], varies: bool) -> Term:
        """It is declared pure, so that a call can leave a loop."""
        types = ", ".join(["double"] * len(operands))
        self._after[f"declare double @{function}({types}) nounwind willreturn speculatable memory(none)"] = None

        def in_lane(lane: int) -> str:
            own = [self._emit(f"extractelement {self._typed(a)}, i32 {lane}") if varies else a.handle for a in operands]
            return self._emit(f"call double @{function}({', '.join(f'double {each}' for each in own)})")

        return Term(self._gathered("double", map(in_lane, range(self.width))) if varies else in_lane(0), float, varies)

    def apply(self, operation: str, operands: Sequence[Term], element: Element, varies: bool) -> Term:
        if operation in LIBRARY:
            return self._called(operation, operands, varies)
        kind = self._vector(_TYPES[element], varies)
        if operation not in ("splat", "from_lanes"):
            return Term(self._emit(self._instruction(operation, operands, kind)), element, varies)
        if operation == "splat" and not operands[0].handle.startswith("%"):
            return Term(f"splat ({self._typed(operands[0])})", element, True)
        vector = self._gathered(_TYPES[element], [each.handle for each in operands])
        if operation == "splat":
            vector = self._shuffled(kind, vector, "poison", [0] * self.width)
        return Term(vector, element, True)

    def declare(self, initial: Term) -> tuple[str, str]:
        variable = self._emit(f"alloca {self._type(initial)}", at_entry=True), self._type(initial)
        self.write(variable, initial)
        return variable

    def read(self, variable: tuple[str, str]) -> str:
        return self._emit(f"load {variable[1]}, ptr {variable[0]}")

    def write(self, variable: tuple[str, str], value: Term) -> None:
        self._body.append(f"store {self._typed(value)}, ptr {variable[0]}")

    def _moved(self, pointer: str, offset: Foreign) -> str:
        return self._emit(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def moved_by_lane(self, memory: Memory, index: Term, stride: Term) -> Memory:
        pointers = []
        for lane in range(self.width):
            own = self._emit(f"extractelement {self._typed(index)}, i32 {lane}")
            start = self._moved(
                memory.handle[lane % len(memory.handle)], lane * memory.dtype.itemsize * memory.in_lanes
            )
            pointers.append(self._moved(start, self._emit(f"mul i64 {own}, {stride.handle}")))
        return Memory(tuple(pointers), memory.dtype)

    def _loads(self, memory: Memory, offset: Term, kind: str) -> list[str]:
        align = ", align 1" * (not memory.in_lanes)  # which is all that NumPy promises
        return [self._emit(f"load {kind}, ptr {self._moved(each, offset.handle)}{align}") for each in memory.handle]

    def _widened(self, handle: str, memory: Memory, varies: bool) -> Term:
        term, stored = Term(handle, memory.element, varies), self._vector(_stored_type(memory.dtype), varies)
        if stored == self._type(term):
            return term
        cast = {"f": "fpext", "i": "sext", "u": "zext", "b": "trunc"}[memory.dtype.kind]
        return term._replace(handle=self._emit(f"{cast} {stored} {handle} to {self._type(term)}"))

    def load(self, memory: Memory, offset: Term) -> Term:
        scalar = _stored_type(memory.dtype)
        parts = self._loads(memory, offset, self._vector(scalar, memory.in_lanes))
        handle = self._gathered(scalar, parts) if parts[1:] else parts[0]
        return self._widened(handle, memory, memory.in_lanes or len(parts) > 1)

    def load_pair(self, memory: Memory, offset: Term) -> list[Term]:
        scalar, width = _stored_type(memory.dtype), self.width

        def joined(pairs: list[str]) -> str:
            half = len(pairs) // 2
            if not half:
                return pairs[0]
            kind = f"<{len(pairs)} x {scalar}>"
            return self._shuffled(kind, joined(pairs[:half]), joined(pairs[half:]), range(2 * len(pairs)))

        pairs = self._loads(memory, offset, f"<2 x {scalar}>")
        even, odd = (self._widened(joined(pairs[i::2]), memory, True).handle for i in (0, 1))
        picks = ([lane // 2 * 2 + which + lane % 2 * width for lane in range(width)] for which in (0, 1))
        return [Term(self._shuffled(self._vector("double"), even, odd, each), float, True) for each in picks]

    def store(self, memory: Memory, offset: Term, value: Term) -> None:
        in_lanes, scalar = memory.in_lanes or len(memory.handle) > 1, _stored_type(memory.dtype)
        if not in_lanes and (value.varies or self.mask):
            raise TypeError("The lanes would store different things in one place.")
        if in_lanes and not value.varies:
            value = self.apply("splat", [value], value.element, True)
        if self.mask:
            value = self.apply("select", [self.mask, value, self.load(memory, offset)], value.element, True)
        stored, handle = self._vector(scalar, in_lanes), value.handle
        if stored != self._type(value):
            cast = {float: "fptrunc", int: "trunc", bool: "zext"}[value.element]
            handle = self._emit(f"{cast} {self._typed(value)} to {stored}")
        for lane, pointer in enumerate(memory.handle):
            part = f"{stored} {handle}"
            if len(memory.handle) > 1:
                part = f"{scalar} {self._emit(f'extractelement {part}, i32 {lane}')}"
            place = self._moved(pointer, offset.handle)
            self._body.append(f"store {part}, ptr {place}{', align 1' * (not memory.in_lanes)}")

    def raise_to(self, memory: Memory, offset: Term, value: Term) -> None:
        if self.width > 1:
            raise TypeError("An atomic operation needs one problem at a time.")
        place, narrow = self._moved(memory.handle[0], offset.handle), self._emit(f"trunc {self._typed(value)} to i32")
        self._emit(f"atomicrmw max ptr {place}, i32 {narrow} monotonic")

    def prefetch(self, memory: Memory, offset: Term) -> None:
        self._after["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        place, read, keep_in_l2, data = self._moved(memory.handle[0], offset.handle), 0, 2, 1
        self._body.append(f"call void @llvm.prefetch.p0(ptr {place}, i32 {read}, i32 {keep_in_l2}, i32 {data})")

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _branch(self, condition: Term, taken: str, other: str, next_label: str) -> None:
        self._body += [f"br i1 {condition.handle}, label %{taken}, label %{other}", f"{next_label}:"]

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        body, end = self._label(), self._label()
        self._branch(condition, body, end, body)
        yield
        self._body += [f"br label %{end}", f"{end}:"]

    @contextmanager
    def forever(self, as_written: bool = True) -> Iterator[Callable[[Term], None]]:
        top, end, hints = self._label(), self._label(), f"!{next(self._numbers)}"
        self._body += [f"br label %{top}", f"{top}:"]
        yield lambda condition: self._branch(condition, end, rest := self._label(), rest)
        self._after[f"{hints} = distinct !{{{hints}{f', {_AS_WRITTEN}' * as_written}}}"] = None
        self._body += [f"br label %{top}, !llvm.loop {hints}", f"{end}:"]

    @contextmanager
    def counting(self, start: Term, stop: Term, step: int, is_shared: bool) -> Iterator[Term]:
        """With one problem at a time, LLVM may vectorise the loops that a team would share."""
        variable = self.declare(start)
        with self.forever(as_written=self.width > 1 or not is_shared) as leave_if:
            index = Term(self.read(variable), int)
            leave_if(self.apply("ge" if step > 0 else "le", [index, stop], bool, False))
            yield index
            self.write(variable, Term(self._emit(f"add nsw i64 {index.handle}, {step}"), int))

    @contextmanager
    def members(self) -> Iterator[Term]:
        last = Term(self._emit("sub i64 %stop, 1"), int)
        with self.counting(Term("%first", int), Term("%stop", int), self.width, False) as first:
            lanes = [first]
            for lane in range(1, self.width):
                own = Term(self._emit(f"add i64 {first.handle}, {lane}"), int)
                lanes.append(self.apply("select", [self.apply("lt", [own, last], bool, False), own, last], int, False))
            yield self.apply("from_lanes", lanes, int, True) if lanes[1:] else first
