"""The GPU's back end, which writes CUDA C for a thread or a team of threads with a problem each."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np

from .._backend import Foreign
from .backend import LIBRARY, Backend, Element, Memory, Term
from .formulas import Formula
from .statements import Access, Statement

WARP = 32
TILE_COLUMNS = 16  # of a warp's tile in shared memory: a row is one transaction with global memory
C_TYPES = {bool: "bool", int: "Index", float: "double"}

_STORED_TYPES = {"b1": "bool", "f4": "float", "f8": "double", "i1": "signed char", "i2": "short", "i4": "int"}
_STORED_TYPES |= {"i8": "Index", "u1": "unsigned char", "u2": "unsigned short", "u4": "unsigned"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "/", "mod": "%", "and": "&", "or": "|"}
_OPERATORS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "shift_right": ">>"}
_TEMPLATES = {name: f"{{0}} {sign} {{1}}" for name, sign in _OPERATORS.items()}
_TEMPLATES |= {"select": "{0} ? {1} : {2}", "negative": "-{0}", "not": "!{0}", "shift_left": "(Index({0}) << ({1}))"}
_OF_FLAGS = {"and": "{0} && {1}", "or": "{0} || {1}"}
_UNFUSED = {"add": "__dadd_rn({0}, {1})", "sub": "__dsub_rn({0}, {1})", "mul": "__dmul_rn({0}, {1})"}
_FUNCTIONS = {"abs": "fabs", "bits_of": "__double_as_longlong", "from_bits": "__longlong_as_double"}
_FUNCTIONS |= {
    name: name
    for name in ["sqrt", "rsqrt", "floor", "copysign", "fma", "exp", "exp2", "log", "log1p", "hypot", *LIBRARY]
}
# It hides a variable's value from the optimiser, which can then work out nothing from it ahead of time.
_OPAQUE = """#ifdef __CUDA_ARCH__
  #define OPAQUE(index) asm volatile("" : "+l"(index))
  #else
  #define OPAQUE(index)
  #endif"""
_OF_TEAMS = "team_sum", "team_max", "team_min"


def _origin() -> str:
    """The function, outside the tracer, that is being traced."""
    frame = inspect.currentframe()
    while frame and (
        frame.f_globals["__name__"].startswith((__package__, "contextlib")) or "<" in frame.f_code.co_name
    ):
        frame = frame.f_back
    return frame.f_code.co_qualname.replace("<locals>.", "") if frame else ""


class CudaC(Backend):
    """A `Memory` is the name of a pointer."""

    def __init__(self, team: int) -> None:
        super().__init__()
        self.team, self._numbers = team, count(1)
        self.parameters: dict[int, tuple[str, str, bool]] = {}  # by place: the type, the name, and if it is an array
        self.declarations: dict[str, None] = {}
        self.body: list[Statement] = []
        self._pointers: list[str] = []  # into scratch memory
        self._block, self._loops = self.body, list[Statement]()

    def _add(self, template: str, *operands: Term, **options: Foreign) -> Statement:
        self._block.append(Statement(template, [each.handle for each in operands], origin=_origin(), **options))
        return self._block[-1]

    def _name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def has(self, operation: str) -> bool:
        return operation in _FUNCTIONS

    def number(self, place: int, name: str, element: Element) -> Term:
        self.parameters[place] = C_TYPES[element], f"{name}_", False  # no word of C's or CUDA's ends like that
        return Term(f"{name}_", element)

    def array(self, place: int, name: str, dtype: np.dtype[Foreign]) -> Memory:
        self.parameters[place] = _STORED_TYPES[dtype.str[1:]], f"{name}_", True
        return Memory(f"{name}_", dtype)

    def scratch(self, size: Formula, dtype: np.dtype[Foreign], in_lanes: bool) -> tuple[Memory, int | Term]:
        name, c_type = self._name("scratch"), _STORED_TYPES[dtype.str[1:]]
        if isinstance(size, int) and (self.team == 1 or self.is_shared_out):
            self.declarations[f"{c_type} {name}[{max(size, 1)}];"] = None
            return Memory(name, dtype), 1
        start = f"start{len(self.scratch_sizes)}{' * teams' * (self.team == 1)}"
        self.scratch_sizes.append(size)
        self._pointers.append(name)
        self.declarations[f"{c_type}* const {name} = ({c_type}*)own_scratch + {start};"] = None
        return Memory(name, dtype), Term("teams", int) if self.team == 1 else 1

    def forget_offsets(self) -> None:
        if self.team == 1 and self.scratch_sizes:
            self.declarations[_OPAQUE] = None
            self._add("OPAQUE(teams)")
        elif self.scratch_sizes:  # a team's entries are adjacent, so there is no stride to hide
            self.declarations = {each.replace("* const ", "* "): None for each in (*self.declarations, _OPAQUE)}
            for name in self._pointers:
                self._add(f"OPAQUE({name})")

    def warp_tile(self, member: Term) -> tuple[Memory, Term, Term, Term]:
        """With this thread's lane, how many lanes have a problem, and where the warp's part starts."""
        entries = WARP * (TILE_COLUMNS + 1)  # which spreads a column over the banks
        self.declarations[f"__shared__ double tiles[THREADS / {WARP} * {entries}];"] = None
        self.declarations[f"const int lane = threadIdx.x % {WARP}, own_tile = threadIdx.x / {WARP} * {entries};"] = None
        threads = Term(self._add("lanes_in_use(members - ({0}) + lane)", member, c_type="int"), int)
        return Memory("tiles", np.dtype(float)), Term("lane", int), threads, Term("own_tile", int)

    def sync_warp(self, threads: Term) -> None:
        self._add("sync_first_lanes({0})", threads)

    def constant(self, value: float, element: Element) -> Term:
        if element is float and not math.isfinite(value):
            return Term("NOT_A_NUMBER" if math.isnan(value) else "INFINITE" if value > 0 else "-INFINITE", float)
        return Term(repr(value).lower(), element)

    def apply(self, operation: str, operands: Sequence[Term], element: Element, varies: bool) -> Term:
        slots = ", ".join(f"{{{i}}}" for i in range(len(operands)))
        if operation in _OF_TEAMS:
            return Term(self._add(f"{operation}<TEAM>({slots})", *operands, c_type="double"), float)
        special = _OF_FLAGS if element is bool else _UNFUSED if element is float and not self.contracts else {}
        function = C_TYPES[element] if "_to_" in operation else _FUNCTIONS.get(operation)
        template = f"{function}({slots})" if function else special.get(operation) or _TEMPLATES[operation]
        return Term(self._add(template, *operands, c_type=C_TYPES[element], is_pure=True), element)

    def declare(self, initial: Term) -> tuple[str, str]:
        name, c_type = self._name("v"), C_TYPES[initial.element]
        self.declarations[f"{c_type} {name};"] = None
        self.write((name, c_type), initial)
        return name, c_type

    def read(self, variable: tuple[str, str]) -> Statement:
        return self._add(variable[0], c_type=variable[1], is_pure=True)

    def write(self, variable: tuple[str, str], value: Term) -> None:
        self._add(f"{variable[0]} = {{0}}", value)

    def load(self, memory: Memory, offset: Term) -> Term:
        c_type, entry = C_TYPES[memory.element], f"{memory.handle}[{{0}}]"
        template = entry if c_type == _STORED_TYPES[memory.dtype.str[1:]] else f"{c_type}({entry})"
        access = Access(memory.handle, False)
        return Term(self._add(template, offset, c_type=c_type, is_pure=True, access=access), memory.element)

    def store(self, memory: Memory, offset: Term, value: Term, template: str = "{name}[{{0}}] = {{1}}") -> None:
        guard = "if (rank == 0) " * (self.team > 1 and not self.is_shared_out)
        self._add(guard + template.format(name=memory.handle), offset, value, access=Access(memory.handle, True))

    def raise_to(self, memory: Memory, offset: Term, value: Term) -> None:
        self.store(memory, offset, value, "atomicMax(&{name}[{{0}}], int({{1}}))")

    @contextmanager
    def _opened(self, template: str, *operands: Term, **options: Foreign) -> Iterator[Statement]:
        statement = self._add(template, *operands, body=[], **options)
        loops = self._loops + [statement] * statement.repeats
        with self.setting("_block", statement.body), self.setting("_loops", loops):
            yield statement

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        with self._opened("if ({0})", condition):
            yield

    @contextmanager
    def forever(self) -> Iterator[Callable[[Term], None]]:
        label, jumps = self._name("end"), []

        def leave_if(condition: Term) -> None:
            jumps.append(self._loops[-1] is not own)
            self._add(f"if ({{0}}) {f'goto {label}' if jumps[-1] else 'break'}", condition)

        with self._opened("ROLLED while (true)", repeats=True) as own:
            yield leave_if
        if any(jumps):
            self._add(f"{label}:")

    @contextmanager
    def counting(self, start: Term, stop: Term, step: int, is_shared: bool) -> Iterator[Term]:
        i, is_shared = self._name("i"), is_shared and self.team > 1
        first = "{0}" if not is_shared else f"{'{0} + ' * (start.handle != '0')}rank{f' * {step}' * (step != 1)}"
        header = f"ROLLED for (Index {i} = {first}; {i} {'<' if step > 0 else '>'} {{1}}; "
        header += f"{i} += {step * self.team if is_shared else step})"
        with self._opened(header, start, stop, repeats=True, is_shared=is_shared):
            yield Term(i, int)

    @contextmanager
    def members(self) -> Iterator[Term]:
        """Whether it is a loop is settled once all scratch memory is known."""
        with self._opened("FOR_MEMBERS", repeats=True):
            yield Term("member", int)
