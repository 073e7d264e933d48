"""Arrays in traced code: the caller's, and scratch memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._backend import Foreign
from .backend import Memory, Term, current
from .control import each, loop, sum_over
from .llvm import Llvm
from .values import Operand, Value, formula_of, term_of, varies


def _on_cpu() -> Llvm:
    backend = current()
    assert isinstance(backend, Llvm)
    return backend


@dataclass(frozen=True, eq=False)
class View:
    """Indexed as an array is, by integers that are not negative. Fewer of them than axes give a view.

    Entries are read as float64, int64 or flags, and are converted back as they are stored.
    """

    memory: Memory
    shape: tuple[Operand, ...]
    strides: tuple[Operand, ...]  # in the back end's unit
    offset: Operand = 0

    __iter__ = None

    @property
    def mT(self) -> "View":
        (*batch, rows, columns), (*others, down, across) = self.shape, self.strides
        return replace(self, shape=(*batch, columns, rows), strides=(*others, across, down))

    @property
    def dense(self) -> "View":
        """For one whose last axis is known to be contiguous, which saves registers and lets a CPU load vectors."""
        step = self.memory.dtype.itemsize if isinstance(current(), Llvm) else 1
        return replace(self, strides=(*self.strides[:-1], step))

    def _moved(self, indices: tuple[Operand, ...]) -> tuple[Memory, Operand]:
        memory, offset = self.memory, self.offset
        for index, stride in zip(indices, self.strides[: len(indices)], strict=True):
            if varies(index):
                memory = _on_cpu().moved_by_lane(memory, index.term, term_of(stride, int))
            elif isinstance(index, Value) or index:
                offset = offset + index * stride
        return memory, offset

    def at(self, *indices: Operand) -> "View":
        """With these indices as its origin, and the same axes."""
        memory, offset = self._moved(indices)
        return replace(self, memory=memory, offset=offset)

    def run(self, first: Operand, length: Operand) -> "View":
        """A slice of the first axis."""
        return replace(self.at(first), shape=(length, *self.shape[1:]))

    def __getitem__(self, index: Foreign) -> Operand:
        indices = index if isinstance(index, tuple) else (index,)
        memory, offset = self._moved(indices)
        if len(indices) < len(self.strides):
            return View(memory, self.shape[len(indices) :], self.strides[len(indices) :], offset)
        return Value(current().load(memory, term_of(offset, int)))

    def __setitem__(self, index: Foreign, value: Operand) -> None:
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != len(self.strides):
            raise IndexError(f"A store needs {len(self.strides)} indices, not {len(indices)}.")
        memory, offset = self._moved(indices)
        current().store(memory, term_of(offset, int), term_of(value, memory.element))

    def raise_to(self, index: Operand, value: Operand) -> None:
        """An entry of an int32 vector, which other problems may be raising too. None may read it meanwhile."""
        memory, offset = self._moved((index,))
        current().raise_to(memory, term_of(offset, int), term_of(value, int))

    def indices(self) -> Iterator[tuple[Operand, ...]]:
        """All of them, with those of the last axis shared out among the team."""

        def from_axis(axis: int) -> Iterator[tuple[Operand, ...]]:
            if axis + 1 == len(self.shape):
                return ((i,) for i in each(self.shape[axis]))
            return ((i, *rest) for i in loop(self.shape[axis]) for rest in from_axis(axis + 1))

        return from_axis(0)

    def fill(self, value: Operand) -> None:
        for index in self.indices():
            self[index] = value

    def lane(self, number: Operand) -> "View":
        """Of scratch memory in lanes."""
        memory = self.memory._replace(in_lanes=False)
        return replace(self, memory=memory, offset=self.offset + number * memory.dtype.itemsize)

    def pair_at(self, *indices: Operand) -> list[Value]:
        """For a CPU's lanes: a float and the next in memory, with half of the loads and a third of the shuffles."""
        memory, offset = self._moved(indices)
        return list(map(Value, _on_cpu().load_pair(memory, term_of(offset, int))))

    def prefetch(self, bytes_ahead: Operand) -> None:
        """On a CPU. The place need not be within the array."""
        _on_cpu().prefetch(self.memory, term_of(self.offset + bytes_ahead, int))


def dot(a: View, b: View) -> Value:
    """Of a vector and the start of another."""
    return sum_over(a.shape[0], lambda i: a[i] * b[i])


def forget_offsets() -> None:
    """Within a long loop or kernel: a GPU then finds its places in scratch memory afresh, to spare registers."""
    current().forget_offsets()


def scratch(*shape: Operand, element: type = float, in_lanes: bool = True) -> View:
    """Memory for one problem, which holds anything at first. Its shape must follow from the arguments alone.

    That of one thread may live in registers if its shape is of Python's integers, as it must be within an `each`.
    Otherwise a GPU interleaves the threads' entries, and gives a team shared memory if that has the room.
    """
    size, backend = math.prod(shape), current()
    formula = formula_of(size)
    if formula is None or (backend.is_shared_out and not isinstance(size, int)):
        raise TypeError("The size of this scratch memory is not known in time.")
    memory, step = backend.scratch(formula, np.dtype(np.float64 if element is float else np.int64), in_lanes)
    unit = Value(step) if isinstance(step, Term) else step
    return View(memory, shape, tuple(math.prod(shape[axis + 1 :]) * unit for axis in range(len(shape))))
