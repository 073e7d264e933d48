"""Passing over the rows of a block, a tile at a time, and summing their products."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._backend import Foreign
from ..._codegen import (
    Fixed,
    Operand,
    Value,
    Variable,
    View,
    any_lane,
    at_run_time,
    forever,
    groups,
    in_lane,
    lane_count,
    logical_not,
    loop,
    scratch,
    smaller,
    splat,
    sqrt,
    when,
    where,
)
from ..block import Block

TILE_ROWS = 32  # a tile then stays in the first-level cache up to about 30 columns
_PITCH = TILE_ROWS + 2  # so that the entries of a row fall in different sets of the cache
_CACHE_LINE = 64
_SIDE = 3  # of the square of sums that fits in the registers beside its factors
_ROWS_TOGETHER = 8
_MOST_SUMS = 12  # in registers at once
# With this few columns, loops cost more than the arithmetic in them, so each count is compiled on its own.
# Only the plainest code has the second number, since the compile's time grows with its cube otherwise.
_MOST_UNROLLED_COLUMNS, MOST_SUMMED_UNROLLED = 4, 8
_MOST_PREFETCHED_BYTES = 2**16  # of a member; the lanes' next ones must fit in the second-level cache
_NO_WEIGHTS = np.broadcast_to(1.0, (1, 1))  # with no strides, so that every row has this weight


class Shape(NamedTuple):
    """The columns of a tile are [x | 1 | y], with the ones only if they are centred."""

    p: Foreign
    k: Foreign
    centre: bool

    @classmethod
    def of(cls, block: Block, centre: bool, most_unrolled: int) -> "Shape":
        p, k = block.x.shape[2], block.y.shape[2]
        return cls(Fixed(p) if p <= most_unrolled and k <= 1 else p, Fixed(k) if k <= 1 else k, centre)

    def for_factoring(self) -> "Shape":
        """With loops over p, unless it is tiny."""
        is_large = isinstance(self.p, int) and self.p > _MOST_UNROLLED_COLUMNS
        return self._replace(p=at_run_time(self.p)) if is_large else self

    @property
    def q(self) -> Operand:
        return self.p + int(self.centre)

    @property
    def m(self) -> Operand:
        return self.q + self.k


class Rows(NamedTuple):
    """A block, as the argument of a twin."""

    x: Foreign
    y: Foreign
    weights: Foreign
    n: Foreign
    shape: Shape
    # Integers, since a choice that is made once for each tile is not worth a compile.
    weighted: Foreign
    drop: Foreign

    @classmethod
    def of(cls, block: Block, centre: bool, drop: bool = False, most_unrolled: int = _MOST_UNROLLED_COLUMNS) -> "Rows":
        x, y, weights, *_ = block
        flags = int(weights is not None), int(drop)
        return cls(
            x,
            y,
            _NO_WEIGHTS if weights is None else weights,
            x.shape[1],
            Shape.of(block, centre, most_unrolled),
            *flags,
        )


class Sums:
    """Weighted sums over the rows of [x | 1 | y] - shift: each column's products with [x | 1], and y's squares."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.cells, self.shift = shape, scratch(shape.m, shape.q + 1), scratch(shape.p + shape.k)
        self.count, self.weight = Variable(0.0), Variable(0.0)

    def row(self, i: Operand) -> Operand:
        """As far as the diagonal. A target's square follows its products."""
        return self.cells[i]

    def target(self, t: Operand) -> Operand:
        return self.row(self.shape.q + t)


class Extent(NamedTuple):
    """If it applies, each lane uses only its rows from the first to the stop."""

    applies: Value
    first: Value
    stop: Value


class Tile:
    """Some rows of the lanes' members, less a shift and times the root of their weight."""

    def __init__(self, rows: Rows, spare_columns: Operand = 1) -> None:
        self.rows, self.shape, self._width = rows, rows.shape, lane_count()
        self._cells = scratch(rows.shape.m + spare_columns, _PITCH)
        self.height, self._upcoming, self._share = Variable(0), Variable(0), Variable(0)
        self.extent: Extent | None = None

    def column(self, j: Operand) -> Operand:
        """Those after the last are spare, and the first of them is overwritten by each load."""
        return self._cells[j]

    def turn_to(self, member: Value) -> None:
        self._first = in_lane(member, 0)
        self._x, self._y, self._weights = (view[member] for view in self.rows[:3])

    def _data_columns(self) -> Iterator[View]:
        yield from map(self.column, loop(self.shape.p))
        yield from map(self.column, loop(self.shape.q, self.shape.m))

    def find_shift(self, shift: View) -> None:
        """Each member's first row in use. It is as near the mean as any row, and needs no pass over the data."""
        rows, (p, k, centre) = self.rows, self.shape
        shift.fill(0.0)
        if not centre:
            return
        i, searching, weight = Variable(0), Variable(splat(True)), Variable(1.0)
        with forever() as leave_if:
            with when(rows.weighted != 0):
                weight.set(self._weights[i])
            whole = Variable(weight == weight)
            for view, first, count in (self._x, 0, p), (self._y, p, k):
                for j in loop(count):
                    value = view[i, j]
                    whole &= value == value
                    # An infinite shift would turn its own row into NaN, and so into a gap.
                    shift[first + j] = where(searching, where(abs(value) < math.inf, value, 0.0), shift[first + j])
            searching &= ~((weight != 0) & (whole | (rows.drop == 0)))
            i += 1
            leave_if(~any_lane(searching) | (i >= rows.n))
        for j in loop(p + k):
            shift[j] = where(searching, 0.0, shift[j])

    def _copy(self, source: View, columns: Operand, shift: View | None, first_column: Operand) -> None:
        """Its first rows, less the shift."""
        (row_step, column_step), itemsize, height = source.strides, source.memory.dtype.itemsize, self.height

        def put(i: Operand, j: Operand, value: Value) -> None:
            self.column(first_column + j)[i] = value if shift is None else value - shift[j]

        # The last pair of an odd number overlaps the one before.
        along_rows = (column_step == itemsize) & (columns > 1)
        along_columns = logical_not(along_rows) & (row_step == itemsize) & (height > 1)
        if not (isinstance(columns, int) and columns < 2):
            with when(along_rows):
                for i in loop(height):
                    for first in loop(columns, step=2):
                        j = smaller(first, columns - 2)
                        for which, value in enumerate(replace(source, strides=(row_step, itemsize)).pair_at(i, j)):
                            put(i, j + which, value)
        with when(along_columns):
            for j in loop(columns):
                for first in loop(height, step=2):
                    i = smaller(first, height - 2)
                    for which, value in enumerate(replace(source, strides=(itemsize, column_step)).pair_at(i, j)):
                        put(i + which, j, value)
        with when(logical_not(along_rows | along_columns)):
            for j in loop(columns):
                for i in loop(height):
                    put(i, j, source[i, j])

    def _weigh(self, begin: Operand, count: Variable, total: Variable) -> None:
        rows, shape, given = self.rows, self.shape, self.column(self.shape.m)
        with when(rows.weighted != 0):
            as_column = replace(self._weights, strides=(*self._weights.strides, 0))
            self._copy(as_column.at(begin), 1, None, shape.m)
        tile_total = Variable(0.0)
        for i in loop(self.height):
            weight, factor = Variable(1.0), Variable(1.0)
            with when(rows.weighted != 0):
                factor.set(sqrt(weight.set(given[i])))
            if self.extent:
                weight.set(where((self.extent.first <= begin + i) & (self.extent.stop > begin + i), weight, 0.0))
            with when(rows.drop != 0):
                probe = Variable(abs(weight))  # NaN if any term is, and never from infinities, which cannot cancel
                for column in self._data_columns():
                    probe += abs(column[i])
                weight.set(where(probe == probe, weight, 0.0))
            used = weight != 0
            count += where(used, 1.0, 0.0)
            tile_total += weight
            for column in self._data_columns():
                column[i] = where(used, column[i] * factor, 0.0)
            if shape.centre:
                self.column(shape.p)[i] = where(used, factor, 0.0)
        total += tile_total

    def each(self, shift: View, count: Variable, weight: Variable) -> Iterator[Operand]:
        """One pass: loads each tile and yields its first row. It leaves the number of rows in use and their weight."""
        rows, (p, k, centre), x = self.rows, self.shape, self.rows.x
        count.set(0.0)
        weight.set(0.0)
        for begin in loop(rows.n, step=TILE_ROWS):
            self.height.set(smaller(rows.n - begin, TILE_ROWS))
            self._copy(self._x.at(begin), p, shift, 0)
            self._copy(self._y.at(begin), k, shift.at(p), self.shape.q)
            with when(rows.y.strides[1] > _CACHE_LINE):  # members are columns of y; no processor foresees such strides
                for i in loop(begin, begin + self.height):
                    rows.y.at(self._first + 2 * self._width, i).prefetch(0)
            is_plain = (rows.weighted | rows.drop) == 0
            is_plain = is_plain & ~self.extent.applies if self.extent else is_plain
            with when(~is_plain):
                self._weigh(begin, count, weight)
            with when(is_plain):
                count += self.height
                weight += self.height
                if centre:
                    self.column(p).run(0, self.height).fill(1.0)
            # In C order the next members follow these. The products ask for a share of them at each step, so that
            # arithmetic hides the memory's latency.
            row_bytes = p * (self._width * x.memory.dtype.itemsize)
            self._upcoming.set((self._first + self._width) * x.strides[0] + begin * row_bytes)
            self._share.set(where(x.strides[0] <= _MOST_PREFETCHED_BYTES, row_bytes, 0))
            yield begin

    def some_rows(self) -> Iterator[list[Operand]]:
        """A few at a time, whose sums then overlap. The last ones may be past the height, where anything goes."""
        for first in loop(self.height, step=_ROWS_TOGETHER):
            yield [first + i for i in range(_ROWS_TOGETHER)]

    def subtract_fit(self, coef: View, level: View) -> None:
        """Turn the targets into residuals. `coef` has a row for each, and `level` their intercepts."""
        p, k, centre = self.shape
        for t in loop(k):
            target, own = self.column(self.shape.q + t), coef[t]
            for some in self.some_rows():
                values = [Variable(target[i] - level[t] * self.column(p)[i] if centre else target[i]) for i in some]
                for j in loop(p):
                    for value, i in zip(values, some, strict=True):
                        value -= self.column(j)[i] * own[j]
                for value, i in zip(values, some, strict=True):
                    target[i] = value

    def _add(self, pairs: list[tuple[View, View, View]], blocks: Operand) -> None:
        """Add to each first cell the product of the two columns beside it. There are so many `blocks` of pairs."""
        sums, lines = [Variable(0.0) for _ in pairs], 2 if isinstance(blocks, int) else 1
        step = smaller(self._share // blocks + 1, lines * _CACHE_LINE)
        for i in loop(self.height):
            for line in range(lines):
                self.rows.x.prefetch(self._upcoming + line * _CACHE_LINE)
            self._upcoming += step
            values: dict[int, Value] = {}
            for total, (_, *two) in zip(sums, pairs, strict=True):
                values |= {id(column): column[i] for column in two if id(column) not in values}
                total += values[id(two[0])] * values[id(two[1])]
        for out, value in [(out, out[0] + total) for (out, _, _), total in zip(pairs, sums, strict=True)]:
            out[0] = value

    def add_products(self, out: View, first: Operand, stop: Operand, most: Operand, origin: Operand = 0) -> None:
        """Add the products of the columns from `first` to `stop` with those before them, of the `most` first ones.

        Entries of `out` just above its diagonal may be added to as well. Columns count from `origin`.
        """

        def column(j: Operand) -> Operand:
            return self.column(origin + j)

        if isinstance(stop, int):
            columns = [column(j) for j in range(stop)]
            pairs = [(out[i].at(j), columns[i], columns[j]) for i in range(stop) for j in range(min(i + 1, most))]
            blocks = -(-len(pairs) // _MOST_SUMS)
            for block in range(blocks):
                self._add(pairs[block * len(pairs) // blocks : (block + 1) * len(pairs) // blocks], blocks)
            return
        across, down = (most + _SIDE - 1) // _SIDE, (stop + _SIDE - 1) // _SIDE
        blocks = across * down - across * (across - 1) // 2
        for some in groups(first, stop, _SIDE):
            left = list(map(column, some))
            for others in groups(0, smaller(some[-1] + 1, most), _SIDE):
                right = list(map(column, others))
                pairs = [
                    (out[i].at(j), a, b)
                    for i, a in zip(some, left, strict=True)
                    for j, b in zip(others, right, strict=True)
                ]
                self._add(pairs, blocks)

    def add_to(self, sums: Sums, first: Operand = 0) -> None:
        """Only the rows of `sums` from `first` on are sure to be added to."""
        q, k, m = self.shape.q, self.shape.k, self.shape.m
        is_square = isinstance(k, int)  # with one target at most, its square is on the diagonal
        self.add_products(sums.cells, first, m, m if is_square else q)
        if not is_square:
            for some in groups(q, m, 4):
                columns = zip(some, map(self.column, some), strict=True)
                self._add([(sums.row(i).at(q), column, column) for i, column in columns], m)
