"""A QR factor that takes one row at a time, by Gentleman's rotations, which need no square roots (Gentleman, 1973)."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._codegen import Operand, View, loop, scratch, sqrt, where
from .rules import TINY


class Triangle(NamedTuple):
    """Of p columns and a target. The diagonal holds the rows' squared sizes, and the rest is relative to those."""

    entries: View
    p: int
    side: Operand  # p again, which loops are unrolled for only if it is Python's

    @classmethod
    def in_scratch(cls, p: int, side: Operand) -> "Triangle":
        return cls(scratch(side + 1, side + 1), p, side)

    def _places(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(self.p + 1) for j in range(i, self.p + 1)]

    def clear(self) -> None:
        for i, j in self._places():
            self.entries[i, j] = TINY * (i == j)

    def copy(self, other: "Triangle") -> None:
        for i in loop(self.side + 1):
            for j in loop(i, self.side + 1):
                self.entries[i, j] = other.entries[i, j]

    def add_row(self, values: Sequence[Operand], weight: Operand, first: int = 0) -> None:
        """Its entries before the `first` are zero."""
        row, entries = list(values), self.entries
        for i in range(first, self.p):
            weighted, before = weight * row[i], entries[i, i]
            entries[i, i] = after = before + weighted * row[i]
            reciprocal = 1 / after
            cosine, sine = before * reciprocal, weighted * reciprocal
            weight = weight * cosine
            for j in range(i + 1, self.p + 1):
                old = entries[i, j]
                entries[i, j], row[j] = cosine * old + sine * row[j], row[j] - row[i] * old
        entries[self.p, self.p] += weight * row[self.p] * row[self.p]

    def penalise(self, weights: View, aims: View | None = None) -> None:
        """Adds a row for each unknown, which draws it toward its aim."""
        for j in loop(self.side):
            row = [*(where(j == k, 1.0, 0.0) for k in range(self.p)), 0.0 if aims is None else aims[j]]
            self.add_row(row, weights[j], j if isinstance(j, int) else 0)

    def _entry(self, i: int, j: int) -> Operand:
        return 1.0 if i == j else self.entries[i, j]

    def product(self, a: int, b: int) -> Operand:
        """Of two of the columns, `a <= b`."""
        return sum(self.entries[i, i] * self._entry(i, a) * self._entry(i, b) for i in range(a + 1))

    def explained(self) -> Operand:
        """The target's squares that the columns can fit."""
        return sum(self.entries[i, i] * self.entries[i, self.p] * self.entries[i, self.p] for i in range(self.p))

    def squares_of(self, x: Sequence[Operand]) -> Operand:
        """Of this combination of the columns."""
        rows = (sum(self._entry(i, j) * x[j] for j in range(i, self.p)) for i in range(self.p))
        return sum(self.entries[i, i] * row * row for i, row in enumerate(rows))

    def _substituted(self, x: list[Operand]) -> list[Operand]:
        for i in reversed(range(self.p - 1)):
            x[i] = x[i] - sum(self.entries[i, j] * x[j] for j in range(i + 1, self.p))
        return x

    def solution(self) -> list[Operand]:
        return self._substituted([self.entries[i, self.p] for i in range(self.p)])

    def inverse_column(self, j: Operand) -> list[Operand]:
        """Of the usual factor, without the target."""
        size = 1 / sqrt(self.entries[j, j])
        return self._substituted([where(j == i, size, 0.0) for i in range(self.p)])

    def write(self, out: View) -> None:
        """The usual factor, (p + 1, p + 1)."""
        for i in range(self.p + 1):
            size = sqrt(self.entries[i, i])
            for j in range(self.p + 1):
                out[i, j] = size * self._entry(i, j) if j >= i else 0.0
