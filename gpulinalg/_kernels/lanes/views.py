"""Reading and writing the caller's arrays, with a member in each lane."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

from ..._backend import Foreign
from .code import (
    BYTE,
    INT,
    INT32,
    IR,
    REAL,
    Cells,
    Operand,
    Value,
    builder,
    converted,
    lanes_of,
    loop,
    shuffled,
    smaller,
    when,
)

_ELEMENTS = {"f": ir.FloatType(), "d": REAL, "b": BYTE, "l": INT, "q": INT}


class View(NamedTuple):
    """An array of up to three axes. Strides are in bytes."""

    dtype: str  # its character
    address: Value
    strides: tuple[Value, ...]

    @property
    def itemsize(self) -> int:
        return 4 if self.dtype == "f" else 1 if self.dtype == "b" else 8

    def offset(self, *indices: Operand) -> Operand:
        """Of an entry, from the start of its member."""
        return sum(index * stride for index, stride in zip(indices, self.strides[1:], strict=False))

    def item(self, member: Operand, *indices: Operand) -> Value:
        """One entry of a float array, as a scalar."""
        start = builder().inttoptr((self.address + member * self.strides[0]).ir, BYTE.as_pointer())
        return Value(builder().fpext(_load(start, self.offset(*indices), _ELEMENTS[self.dtype]), REAL))

    def integer(self, index: Operand) -> Value:
        """One entry of an int64 array with one axis."""
        return Value(_load(builder().inttoptr(self.address.ir, BYTE.as_pointer()), index * self.strides[0], INT))

    def of(self, members: Sequence[Operand]) -> "Members":
        addresses = (self.address + member * self.strides[0] for member in members)
        return Members(self, [builder().inttoptr(address.ir, BYTE.as_pointer()) for address in addresses])


def members_of(views: Iterable[Foreign], members: Sequence[Operand]) -> list["Members"]:
    """For a record of arrays, whose fields a twin gets as `View`s."""
    return [view.of(members) for view in views]


def _pointer(start: IR, offset: Operand, kind: IR) -> IR:
    return builder().bitcast(builder().gep(start, [converted(offset, INT)]), kind.as_pointer())


def _load(start: IR, offset: Operand, kind: IR) -> IR:
    return builder().load(_pointer(start, offset, kind), align=1)


def _joined(vectors: list[IR]) -> IR:
    if len(vectors) == 1:
        return vectors[0]
    first, second = _joined(vectors[: len(vectors) // 2]), _joined(vectors[len(vectors) // 2 :])
    return shuffled(first, second, range(2 * first.type.count))


class Members(NamedTuple):
    """Some members of an array, one for each lane."""

    view: View
    starts: list[IR]

    def _gathered(self, offset: Operand) -> Value:
        element = _ELEMENTS[self.view.dtype]
        vector = lanes_of(element)(ir.Undefined)
        for lane, start in enumerate(self.starts):
            vector = builder().insert_element(vector, _load(start, offset, element), INT32(lane))
        return Value(builder().fpext(vector, lanes_of(REAL)))

    def _pair(self, offset: Operand) -> list[Value]:
        """Two entries that lie side by side, with half of the loads and a third of the shuffles."""
        width, pair = len(self.starts), ir.VectorType(_ELEMENTS[self.view.dtype], 2)
        even, odd = (_joined([_load(start, offset, pair) for start in self.starts[i::2]]) for i in (0, 1))
        even, odd = (builder().fpext(each, lanes_of(REAL)) for each in (even, odd))
        picks = ([lane // 2 * 2 + which + lane % 2 * width for lane in range(width)] for which in (0, 1))
        return [Value(shuffled(even, odd, each)) for each in picks]

    def load(self, *indices: Operand) -> Value:
        return self._gathered(self.view.offset(*indices))

    def store(self, value: Operand, *indices: Operand) -> None:
        element, offset = _ELEMENTS[self.view.dtype], self.view.offset(*indices)
        convert = builder().fptosi if isinstance(element, ir.IntType) else builder().fptrunc
        vector = convert(converted(value, lanes_of(REAL)), lanes_of(element))
        for lane, start in enumerate(self.starts):
            builder().store(builder().extract_element(vector, INT32(lane)), _pointer(start, offset, element))

    def copy_rows(
        self, begin: Operand, height: Operand, columns: Operand, shift: Cells | None, out: Cells, pitch: int
    ) -> None:
        """Rows from `begin` on, less `shift`, into columns that are `pitch` apart."""
        view, row_step, column_step = self.view, *self.view.strides[1:]

        def put(i: Operand, j: Operand, value: Value) -> None:
            out[j * pitch + i] = value if shift is None else value - shift[j]

        # The last pair of an odd number overlaps the one before.
        along_rows = (column_step == view.itemsize) & (columns > 1)
        along_columns = ~along_rows & (row_step == view.itemsize) & (height > 1)
        if not (isinstance(columns, int) and columns < 2):
            with when(along_rows):
                for i in loop(height):
                    for first in loop(columns, step=2):
                        j = smaller(first, columns - 2)
                        for which, value in enumerate(self._pair((begin + i) * row_step + j * view.itemsize)):
                            put(i, j + which, value)
        with when(along_columns):
            for j in loop(columns):
                for first in loop(height, step=2):
                    i = smaller(first, height - 2)
                    for which, value in enumerate(self._pair((begin + i) * view.itemsize + j * column_step)):
                        put(i + which, j, value)
        with when(~along_rows & ~along_columns):
            for j in loop(columns):
                for i in loop(height):
                    put(i, j, self.load(begin + i, j))


def prefetch(address: Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [BYTE.as_pointer(), INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder().module, kind, "llvm.prefetch.p0")
    read, keep_in_l2, data = INT32(0), INT32(2), INT32(1)
    builder().call(function, [builder().inttoptr(address.ir, BYTE.as_pointer()), read, keep_in_l2, data])
