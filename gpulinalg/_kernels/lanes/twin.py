"""Compiling a twin for the kinds of its arguments, and running it on the pool."""

import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._backend import Foreign, spans
from ..._backend.threads import run_in_threads, thread_count
from ..compiler import compiled
from .code import (
    INT,
    IR,
    REAL,
    TARGET,
    Cells,
    Operand,
    Target,
    Value,
    builder,
    lanes_of,
    loop,
    smaller,
)
from .views import View

WIDTH = 8 if binding.get_host_cpu_features().get("avx512f") else 4  # narrower registers take a vector in halves

# Entries read by one task: about a millisecond, so that threads balance and Ctrl-C is prompt. Handing over fewer than
# the second number costs more than it saves.
_TASK_ENTRIES, _LEAST_TASK_ENTRIES = 2**21, 2**17
_CACHE_LINE = 64
_AXES = 3


class Fixed(NamedTuple):
    """An integer that the code is compiled for."""

    value: int


def _flattened(argument: Foreign, words: list[float]) -> Foreign:
    """Its kind, which the code is compiled for. Its numbers go into `words`."""
    if isinstance(argument, np.ndarray):
        words += [argument.__array_interface__["data"][0], *(*argument.strides, 0, 0)[:_AXES]]
        return argument.dtype.char
    if isinstance(argument, bool | Fixed | None):
        return argument
    if isinstance(argument, tuple):
        return type(argument), *(_flattened(each, words) for each in argument)
    words.append(argument)
    return float if isinstance(argument, float) else int


def _rebuilt(kind: Foreign, word: Callable[[IR], Value]) -> Foreign:
    if isinstance(kind, str):
        return View(kind, word(INT), tuple(word(INT) for _ in range(_AXES)))
    if isinstance(kind, Fixed):
        return kind.value
    if isinstance(kind, tuple):
        fields = [_rebuilt(each, word) for each in kind[1:]]
        return getattr(kind[0], "_make", tuple)(fields)
    return word(REAL if kind is float else INT) if kind in (float, int) else kind


class Task:
    """The part of the work that one call does, and its memory."""

    def __init__(self, start: Value, stop: Value, scratch: Value) -> None:
        self.start, self.stop, self.width = start, stop, TARGET.get().width
        self._scratch, self.bytes_needed = scratch, Value(INT(0))

    def room(self, count: Operand, in_lanes: bool = True) -> Cells:
        """Cells that hold anything at first. A fixed number of them may live in registers."""
        kind = lanes_of(REAL) if in_lanes else REAL
        if isinstance(count, int):
            return Cells(cgutils.alloca_once(builder(), kind, max(count, 1)))
        start, size = self.bytes_needed, count * (8 * self.width if in_lanes else 8)
        self.bytes_needed = start + (size + _CACHE_LINE - 1) // _CACHE_LINE * _CACHE_LINE
        return Cells(builder().inttoptr((self._scratch + start).ir, kind.as_pointer()))

    def members(self) -> Iterator[list[Operand]]:
        """A member for each lane. Those past the end repeat the last. Take all `room` first."""
        for first in loop(self.start, self.stop, step=self.width):
            yield [smaller(first + lane, self.stop - 1) for lane in range(self.width)]


_Variant = tuple[str, str, int, Foreign]  # a twin's module and name, the lanes' width, and the arguments' kinds
_VARIANTS: dict[str, _Variant] = {}


@intrinsic(prefer_literal=True)
def _written(_: IR, name: IR, start: IR, stop: IR, scratch: IR, words: IR) -> IR:
    def write(context: IR, into: IR, signature: IR, values: IR) -> IR:
        module, function, width, kinds = _VARIANTS[name.literal_value]
        token, count = TARGET.set(Target(into, width)), iter(range(2**31))
        try:
            task = Task(*map(Value, values[1:4]))
            arguments = _rebuilt(kinds, lambda kind: Cells(into.inttoptr(values[4], kind.as_pointer()))[next(count)])
            getattr(import_module(module), function)(task, *arguments)
            return task.bytes_needed.ir
        finally:
            TARGET.reset(token)

    return types.int64(name, start, stop, scratch, words), write


@cache
def _compiled(variant: _Variant) -> Foreign:
    """Numba tells the variants apart on disk by the name that they close over."""
    _VARIANTS[name := repr(variant)] = variant

    def twin(start: int, stop: int, scratch: int, words: int) -> int:
        return _written(name, start, stop, scratch, words)  # type: ignore[no-any-return]

    return compiled(twin)


def run(twin: Callable[..., None], members: int, cost: int, *arguments: Foreign, least: int = 1) -> None:
    """`twin(task, *arguments)` for tasks that cover the members, of which each costs as much as reading `cost` entries.

    The twin gets arrays as `View`s and numbers as `Value`s, also within tuples. Flags, None and `Fixed` integers stay
    as they are, so each choice of them is compiled once. A task has at `least` so many members.
    """
    numbers: list[float] = []
    function = _compiled((twin.__module__, twin.__name__, WIDTH, _flattened(arguments, numbers)))
    words = np.frombuffer(struct.pack("".join("d" if isinstance(each, float) else "q" for each in numbers), *numbers))
    address = words.__array_interface__["data"][0]
    needed = function(0, 0, 0, address)  # which does no work

    def run_task(_: object, span: slice) -> None:
        scratch = np.zeros(needed + _CACHE_LINE, np.uint8)
        start = -(-scratch.__array_interface__["data"][0] // _CACHE_LINE) * _CACHE_LINE
        function(span.start, span.stop, start, address)

    entries = min(max(members * cost // thread_count(), _LEAST_TASK_ENTRIES), _TASK_ENTRIES)
    size = -(-max(entries // cost, least) // WIDTH) * WIDTH
    run_in_threads(partial(run_task, (arguments, words)), spans(members, size))  # a task may outlive its caller
