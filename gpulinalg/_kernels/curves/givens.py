"""A QR factor that takes one row at a time, by Gentleman's rotations, which need no square roots (Gentleman, 1973)."""

from typing import NamedTuple

from ..._codegen import Operand, Variable, View, loop, scratch, sqrt, sum_over, where
from .rules import TINY


class Triangle(NamedTuple):
    """Of p columns and a target. The diagonal holds the rows' squared sizes, and the rest is relative to those."""

    entries: View
    row: View  # the next one, which is used up
    p: Operand  # if it is Python's, loops are unrolled and the entries are registers

    @classmethod
    def in_scratch(cls, p: Operand) -> "Triangle":
        return cls(scratch(p + 1, p + 1), scratch(p + 1), p)

    def clear(self) -> None:
        for i in loop(self.p + 1):
            for j in loop(i, self.p + 1):
                self.entries[i, j] = where(i == j, TINY, 0.0)

    def copy(self, other: "Triangle") -> None:
        for i in loop(other.p + 1):
            for j in loop(i, other.p + 1):
                self.entries[i, j] = other.entries[i, j]

    def add_row(self, weight: Operand, first: Operand = 0) -> None:
        """Its entries before the `first` count as zero."""
        entries, row, weight = self.entries, self.row, Variable(weight)
        for i in loop(first, self.p):
            weighted, before = weight * (leading := row[i]), entries[i, i]
            entries[i, i] = after = before + weighted * leading
            reciprocal = 1 / after
            cosine, sine = before * reciprocal, weighted * reciprocal
            weight *= cosine
            for j in loop(i + 1, self.p + 1):
                old, new = entries[i, j], row[j]
                entries[i, j], row[j] = cosine * old + sine * new, new - leading * old
        entries[self.p, self.p] += weight * row[self.p] * row[self.p]

    def penalise(self, weights: View, aims: View | None = None) -> None:
        """Adds a row for each unknown, which draws it toward its aim."""
        for j in loop(self.p):
            for k in loop(j, self.p):
                self.row[k] = where(j == k, 1.0, 0.0)
            self.row[self.p] = 0.0 if aims is None else aims[j]
            self.add_row(weights[j], j)

    def _entry(self, i: Operand, j: Operand) -> Operand:
        return where(i == j, 1.0, self.entries[i, j])

    def product(self, a: Operand, b: Operand) -> Operand:
        """Of two of the columns, `a <= b`."""
        return sum_over(a + 1, lambda i: self.entries[i, i] * self._entry(i, a) * self._entry(i, b))

    def explained(self) -> Operand:
        """The target's squares that the columns can fit."""
        return sum_over(self.p, lambda i: self.entries[i, i] * self.entries[i, self.p] * self.entries[i, self.p])

    def _beyond(self, i: Operand, x: View) -> Operand:
        return sum_over(self.p, lambda j: self.entries[i, j] * x[j], start=i + 1)

    def squares_of(self, x: View) -> Operand:
        """Of this combination of the columns."""
        return sum_over(self.p, lambda i: self.entries[i, i] * (own := x[i] + self._beyond(i, x)) * own)

    def _substitute(self, x: View) -> None:
        for i in loop(self.p - 1, -1, step=-1):
            x[i] -= self._beyond(i, x)

    def solve(self, out: View) -> None:
        for i in loop(self.p):
            out[i] = self.entries[i, self.p]
        self._substitute(out)

    def invert_column(self, j: Operand, out: View) -> None:
        """Of the usual factor, without the target."""
        size = 1 / sqrt(self.entries[j, j])
        for i in loop(self.p):
            out[i] = where(i == j, size, 0.0)
        self._substitute(out)

    def write(self, out: View) -> None:
        """The usual factor, (p + 1, p + 1)."""
        for i in loop(self.p + 1):
            size = sqrt(self.entries[i, i])
            for j in loop(self.p + 1):
                out[i, j] = where(j >= i, size * self._entry(i, j), 0.0)
