"""Traced: some rows of one member in scratch memory, and the passes over them."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..._backend import Foreign
from ..._codegen import (
    Operand,
    Variable,
    View,
    at_run_time,
    each,
    larger,
    largest,
    least,
    loop,
    smaller,
    sum_over,
    total,
    where,
)
from ..triangles import scratch_for_rows
from . import rows
from .contract import Model, Movement, Observed, Stage, Sums, Survey

Totals = TypeVar("Totals", Sums, Survey, Movement)
_TILE = 4, 3  # products that are summed at a time, which with their factors fill the registers of any CPU


def _blocks(stop: Operand, size: int) -> Iterator[list[Operand]]:
    """The last may repeat its last index."""
    for first in loop(0, stop, step=size):
        yield [first, *(smaller(first + i, stop - 1) for i in range(1, size))]


def _tiles(q: Operand, has_triangle: bool) -> Iterator[list[tuple[Operand, Operand]]]:
    """Places in a lower triangle, and with None for a row, in a vector."""
    height, width = _TILE
    if isinstance(q, int):
        pairs = [(a, b) for a in (*range(q * has_triangle), None) for b in range(q if a is None else a + 1)]
        count = -(-len(pairs) // (height * width))
        yield from (pairs[len(pairs) * i // count : len(pairs) * (i + 1) // count] for i in range(count))
        return
    for some in _blocks(q, height) if has_triangle else ():
        yield from ([(a, b) for a in some for b in others] for others in _blocks(some[-1] + 1, width))
    yield from ([(None, b) for b in others] for others in _blocks(q, 2 * width))


class Table:
    """A row that is left out holds zeros. Loops over the q columns are unrolled if that is one of Python's integers."""

    def __init__(self, model: Model, length: Operand, q: Operand) -> None:
        self.model, self.length, self.q = model, length, q
        self.x, others = scratch_for_rows(length, q), scratch_for_rows(length, 6).mT
        self.observed, self.eta, self.weight, self.score = (
            Observed(*(others[j] for j in range(3))),
            *(others[j] for j in range(3, 6)),
        )

    def _row(self, i: Operand) -> Observed:
        return Observed._make(column[i] for column in self.observed)

    def _over_rows(self, kind: type[Totals], of_row: Callable[[Operand], Totals]) -> Totals:
        """Sums; or of movements, the largest. A field that is a number of Python's is left as zero."""
        totals, is_sum = [Variable(0.0) for _ in kind._fields], kind is not Movement
        for i in each(self.length):
            for own, term in zip(totals, terms := of_row(i), strict=True):
                if type(term) is not float:
                    own.set(own + term if is_sum else larger(own, term))
        joined = total if is_sum else largest
        return kind._make(0.0 if type(term) is float else joined(own) for own, term in zip(totals, terms, strict=True))

    def load(self, block: Foreign, member: Operand, first: Operand | None, centre: Operand, drop: Operand) -> Survey:
        """All its rows; or those from a `first`, of which any beyond its last are left out."""
        x, y, weights, offset = (a and a[member] for a in (block.x, block.y, block.weights, block.offset))

        def of_row(i: Operand) -> Survey:
            row, size = i if first is None else smaller(first + i, x.shape[0] - 1), Variable(0.0)
            weight = Variable(1.0) if weights is None else weights[row]
            for j in loop(1, self.q):
                self.x[i, j] = value = x[row][j - 1]
                size += abs(value)
            weight = weight if first is None else where(first + i == row, weight, 0.0)
            given = Observed(y[row, 0], weight, Variable(0.0) if offset is None else offset[row])
            observed, faults = rows.screened(self.model, given, size, drop)
            for column, value in zip(self.observed, observed, strict=True):
                column[i] = value
            self.x[i, 0] = where(observed.weight != 0, centre, 0.0)
            return rows.surveyed(self.model, observed, faults)

        return self._over_rows(Survey, of_row)

    def widen(self, low: View, high: View) -> None:
        """These ranges of y, and then of x's columns, to hold the rows in use."""
        for some in _blocks(at_run_time(self.q), _TILE[0]):
            ranges = [(Variable(low[j]), Variable(high[j])) for j in some]
            for i in each(self.length):
                is_used = self.observed.weight[i] != 0
                for j, (lowest, highest) in zip(some, ranges, strict=True):
                    value = where(is_used, where(j == 0, self.observed.y[i], self.x[i, j]), math.nan)
                    lowest.set(smaller(lowest, value))
                    highest.set(larger(highest, value))
            for j, (lowest, highest) in zip(some, ranges, strict=True):
                low[j], high[j] = least(lowest), largest(highest)

    def take_off(self, shift: View, origin: Operand) -> None:
        for i in each(self.length):
            is_used = self.observed.weight[i] != 0
            self.observed.y[i] = rows.from_origin(self.model, self._row(i), origin).y
            for j in loop(1, self.q):
                self.x[i, j] = where(is_used, self.x[i, j] - shift[j], 0.0)

    def _times(self, i: Operand, *vectors: View) -> list[Variable]:
        sums = [Variable(0.0) for _ in vectors]
        for j in loop(self.q):
            for own, vector in zip(sums, vectors, strict=True):
                own += self.x[i, j] * vector[j]
        return sums

    def move_to(self, params: View, step: View) -> Movement:
        def of_row(i: Operand) -> Movement:
            linear, change = self._times(i, params, step)
            self.eta[i] = linear + self.observed.offset[i]
            return rows.moved(self.model, self._row(i), linear, change)

        return self._over_rows(Movement, of_row)

    def contradiction(self, step: View) -> Movement:
        def of_row(i: Operand) -> Movement:
            terms = sum_over(self.q, lambda j: abs(self.x[i, j] * step[j]))
            return Movement(0.0, rows.contradicts(self.model, self._row(i), self._times(i, step)[0], terms))

        return self._over_rows(Movement, of_row)

    def residual_size(self, i: Operand) -> Operand:
        return rows.residual_size(self._row(i), self.eta[i])

    def weigh(
        self, stage: Stage, mean_of_y: Operand, nuisance: Operand, inverse_root: Foreign = None, has_cost: bool = True
    ) -> Sums:
        def of_row(i: Operand) -> Sums:
            variance = Variable(0.0)
            for j in loop(0 if inverse_root is None else self.q):
                variance += self._times(i, inverse_root.mT[j])[0] ** 2
            found = rows.weighted(self.model, stage, self._row(i), self.eta[i], mean_of_y, nuisance, variance)
            self.weight[i], self.score[i] = found.weight, found.score
            return found.sums if has_cost else found.sums._replace(cost=0.0)

        return self._over_rows(Sums, of_row)

    def likelihood_sums(self, dispersion: Operand, nuisance: Operand) -> Sums:
        return self._over_rows(
            Sums, lambda i: rows.likelihood_sums(self.model, self._row(i), self.eta[i], dispersion, nuisance)
        )

    def multiply(self, products: View, has_triangle: bool = True) -> None:
        """As in `Linearised`, from the last `weigh`."""
        for pairs in _tiles(self.q, has_triangle):
            sums = [Variable(0.0) for _ in pairs]
            for i in each(self.length):
                for own, (a, b) in zip(sums, pairs, strict=True):
                    own += (self.score[i] if a is None else self.weight[i] * self.x[i, a]) * self.x[i, b]
            for own, (a, b) in zip(sums, pairs, strict=True):
                products[products.shape[0] - 1 if a is None else a, b] = total(own)
