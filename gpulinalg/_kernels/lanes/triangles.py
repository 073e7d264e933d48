"""Cholesky factors and substitution, in lanes. A matrix is `Cells`, row by row, with p columns."""

from typing import NamedTuple

from .code import Cells, Operand, Variable, groups, loop, sqrt

_TOGETHER = 4  # sums at a time, which hide the latency of one another's additions


def _less_products(rows: list[Cells], other: Cells, start: Operand, j: Operand) -> list[Variable]:
    """For each row, its entry j less the product of its entries from `start` to there with the other's."""
    values = [Variable(row[j]) for row in rows]
    for t in loop(start, j):
        factor = other[t]
        for value, row in zip(values, rows, strict=True):
            value -= row[t] * factor
    return values


class Lower(NamedTuple):
    """L, with 1 / L[i, i] on its diagonal."""

    cells: Cells
    p: Operand

    def row(self, i: Operand) -> Cells:
        return self.cells.at(i * self.p)

    def factor(self) -> None:
        """In place, from a lower triangle. A pivot that is not positive gives NaN.

        Scaling the columns first would change no rounding, so it is left out.
        """
        for j in loop(self.p):
            pivots = self.row(j)
            for some in groups(j, self.p, _TOGETHER):
                rows = list(map(self.row, some))
                for row, value in zip(rows, _less_products(rows, pivots, 0, j), strict=True):
                    row[j] = value
            pivots[j] = scale = 1.0 / sqrt(pivots[j])
            for i in loop(j + 1, self.p):
                self.row(i)[j] *= scale

    def forward(self, b: Cells, count: Operand, is_upper: bool = False) -> None:
        """Solve `L u = b` in place for each of b's rows. If b `is_upper`, zeros before its diagonal are skipped."""
        for some in groups(0, count, _TOGETHER):
            rows, start = [b.at(i * self.p) for i in some], some[0] if is_upper else 0
            for j in loop(start, self.p):
                pivots = self.row(j)
                for row, value in zip(rows, _less_products(rows, pivots, start, j), strict=True):
                    row[j] = value * pivots[j]

    def back(self, b: Cells, count: Operand) -> None:
        """Solve `L.T x = b` in place for each of b's rows."""
        for some in groups(0, count, _TOGETHER):
            rows = [b.at(i * self.p) for i in some]
            for j in loop(self.p - 1, -1, step=-1):
                values = [Variable(row[j]) for row in rows]
                for t in loop(j + 1, self.p):
                    factor = self.row(t)[j]
                    for value, row in zip(values, rows, strict=True):
                        value -= row[t] * factor
                for row, value in zip(rows, values, strict=True):
                    row[j] = value * self.row(j)[j]
