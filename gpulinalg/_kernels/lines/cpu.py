"""The CPU twin of the kernel for lines with gaps. A line's products are those of all entries less those of its gaps."""

from functools import partial

import numpy as np

from ..._backend import HostArray, spans, to_host
from ..._backend.threads import run_in_threads, thread_count
from ..compiler import compiled
from .contract import (
    DAMPING,
    FREE,
    LEAST_DOUBT,
    MOST_RAISED_DOUBT,
    PATCH,
    PATCHY,
    THIN,
    THIN_SHARE,
    UNDECIDED,
    Lines,
    Solved,
)

_GROUP = 32  # lines at a time, which share the cache's lines if they are columns
_TILE = 512  # entries at a time, whose part of the factor stays in the cache
_PITCH = _TILE + 8  # so that rows do not compete for the cache's sets
_TASK_ENTRIES, _SAMPLED_LINES = 2**19, 16
# Nothing here allocates, and code that counts references takes twice as long to compile.
_exact = partial(compiled, _nrt=False)
_summing = partial(_exact, fastmath={"reassoc", "contract"})


@_exact
def _load(x: HostArray, tile: HostArray) -> None:
    if abs(x.strides[0]) < abs(x.strides[1]):
        for e in range(x.shape[1]):
            for i in range(x.shape[0]):
                tile[i, e] = x[i, e]
    else:
        for i in range(x.shape[0]):
            for e in range(x.shape[1]):
                tile[i, e] = x[i, e]


@_exact
def _list_and_shift(
    values: HostArray, root: HostArray, last: HostArray, by: float, by_seen: bool, listed: HostArray
) -> int:
    """Lists the gaps, or the entries that are seen. Any other entry is left as NaN."""
    count = 0
    for e in range(len(root)):
        listed[count] = e
        count += ((values[e] == values[e]) == by_seen) & (root[e] != 0)
    for e in range(len(root)):
        values[e] = (values[e] - by * last[e]) * root[e] if root[e] != 0 else np.nan
    return count


@_summing
def _add_dots(values: HostArray, table: HostArray, start: int, first: int, sums: HostArray) -> None:
    """With the table's rows from `first` on, four at a time, and its entries from `start` on."""
    for a in range(first // 4 * 4, len(table), 4):
        r0, r1, r2, r3 = table[a, start:], table[a + 1, start:], table[a + 2, start:], table[a + 3, start:]
        s0 = s1 = s2 = s3 = 0.0
        for e in range(len(values)):
            value = values[e]
            s0, s1, s2, s3 = s0 + value * r0[e], s1 + value * r1[e], s2 + value * r2[e], s3 + value * r3[e]
        sums[a], sums[a + 1], sums[a + 2], sums[a + 3] = (
            sums[a] + s0,
            sums[a + 1] + s1,
            sums[a + 2] + s2,
            sums[a + 3] + s3,
        )


@_summing
def _to_residuals(values: HostArray, table: HostArray, start: int, coef: HostArray) -> float:
    """With zeros for NaN. Gives the sum of their squares."""
    for a in range(0, len(table), 4):
        r0, r1, r2, r3 = table[a, start:], table[a + 1, start:], table[a + 2, start:], table[a + 3, start:]
        c0, c1, c2, c3 = coef[a], coef[a + 1], coef[a + 2], coef[a + 3]
        for e in range(len(values)):
            values[e] -= c0 * r0[e] + c1 * r1[e] + c2 * r2[e] + c3 * r3[e]
    squares = 0.0
    for e in range(len(values)):
        values[e] = value = values[e] if values[e] == values[e] else 0.0
        squares += value * value
    return squares


@_summing
def _factor(matrix: HostArray, lower: HostArray) -> None:
    """From an upper triangle, with the reciprocals on the diagonal."""
    for i in range(lower.shape[1]):
        for j in range(i + 1):
            value = matrix[j, i]
            for t in range(j):
                value -= lower[i, t] * lower[j, t]
            lower[i, j] = 1 / np.sqrt(value) if i == j else value * lower[j, j]


@_summing
def _forward(lower: HostArray, b: HostArray, first: int) -> float:
    """For a b that is zero before `first`. Gives the squared length of the solution."""
    squares = 0.0
    for i in range(first, len(b)):
        value = b[i]
        for t in range(first, i):
            value -= lower[i, t] * b[t]
        b[i] = value * lower[i, i]
        squares += b[i] * b[i]
    return squares


@_exact
def _marked(seen: HostArray, total: HostArray, doubt: HostArray, mark: float, work: HostArray) -> float:
    """The line's new mark. After the factor in `work`, it leaves its doubts and what they are raised by."""
    q, share, worst, most_added = len(total), 0.0, 0.0, 0.0
    lower, inflation, b = work[:q], work[q], work[q + 1]
    for a in range(q):
        b[:] = 0
        b[a] = 1
        found = _forward(lower, b, a) * total[a, a]
        inflation[a] = found if found < 1 / DAMPING else 1 / DAMPING
        worst, most_added = max(worst, inflation[a]), max(most_added, doubt[a] * (inflation[a] - 1))
        share += (seen[a, a] / total[a, a] if total[a, a] else 1.0) / q
    growth = max(doubt[q] * share, 1.0)
    if share * worst > PATCHY and most_added * growth > THIN_SHARE:
        mark = PATCH
    elif most_added > THIN_SHARE or worst > UNDECIDED:
        mark = max(mark, THIN)
    for a in range(q):
        b[a] = (
            min(doubt[a] * LEAST_DOUBT / doubt[0], MOST_RAISED_DOUBT) if inflation[a] > UNDECIDED and doubt[a] else 0.0
        )
        inflation[a] = min(doubt[a] * (growth if mark == PATCH else 1.0), 1.0) + b[a]
    return mark


@_exact
def _step(
    seen: HostArray, rhs: HostArray, total: HostArray, doubt: HostArray, coef: HostArray, mark: float, work: HostArray
) -> float:
    q = len(total)
    lower, own, raised, b = work[:q], work[q], work[q + 1], work[q + 2]
    for a in range(q):
        seen[a, a] += DAMPING * total[a, a] + (total[a, a] == 0)
    _factor(seen, lower)
    mark = _marked(seen, total, doubt, mark, work)
    if mark != FREE:
        for a in range(q):
            penalty = own[a] * total[a, a]
            seen[a, a] += penalty
            rhs[a] -= penalty * coef[a]
        _factor(seen, lower)
    b[:] = 0
    for again in range(2):
        for a in range(q):
            b[a] = rhs[a] + again * total[a, a] * (DAMPING * b[a] + raised[a] * (b[a] + coef[a]))
        _forward(lower, b, 0)
        for a in range(q - 1, -1, -1):
            b[a] *= lower[a, a]
            for t in range(a):
                b[t] -= lower[a, t] * b[a]
    for a in range(q):
        coef[a] += b[a]
    return float(mark)


@_exact
def _fit(
    twice: HostArray,
    table: HostArray,
    last: HostArray,
    root: HostArray,
    in_use: HostArray,
    doubt: HostArray,
    total: HostArray,
    by_seen: bool,
    span: tuple[int, int, int, int],
    coef: HostArray,
    squares: HostArray,
    marks: HostArray,
    room: tuple[HostArray, ...],
) -> None:
    x, q, width = twice[0], total.shape[1], coef.shape[2]
    tile, picked, sums, own, work, listed = room
    for m in range(span[0], span[1]):
        for first in range(span[2], span[3], _GROUP):
            count = min(_GROUP, span[3] - first)
            sums[:count] = 0
            for start in range(0, x.shape[2], _TILE):
                stop = min(start + _TILE, x.shape[2])
                _load(x[m, first : first + count, start:stop], tile)
                for i in range(count):
                    if in_use[m, first + i] == 0:
                        continue
                    values, line = tile[i, : stop - start], coef[m, first + i]
                    some = _list_and_shift(values, root[m, start:stop], last[m, start:stop], line[-1], by_seen, listed)
                    for a in range(width - 1):
                        own[a] = line[a]
                    squares[m, first + i] += _to_residuals(values, table[m], start, own)
                    _add_dots(values, table[m], start, 0, sums[i, q])
                    for a in range(q):
                        row, out = table[m, a, start:], picked[a]
                        for e in range(some):
                            out[e] = row[listed[e]]
                    for a in range(q if some else 0):
                        _add_dots(picked[a, :some], picked, 0, a, sums[i, a])
            for i in range(count):
                for a in range(0 if by_seen else q):
                    for b in range(a, q):
                        sums[i, a, b] = total[m, a, b] - sums[i, a, b]
                if in_use[m, first + i] != 0:
                    line, mark = coef[m, first + i], marks[m, first + i]
                    marks[m, first + i] = _step(sums[i], sums[i, q], total[m], doubt[m], line, mark, work)


def solve(lines: Lines) -> Solved:
    x, factor, weights, in_use, before, doubt = map(to_host, lines[:-1])
    (members, count, length), width, q, root = x.shape, factor.shape[2], lines.q, np.sqrt(weights)
    table = np.zeros((members, -(-width // 4) * 4, length))
    np.multiply(factor.mT, root[:, None, :], out=table[:, :width], where=root[:, None, :] != 0)
    total, coef = table[:, :q] @ table[:, :q].mT, before.copy()
    squares: HostArray = np.zeros(in_use.shape)
    marks: HostArray = np.zeros_like(squares) if lines.marks is None else to_host(lines.marks).copy()
    sample = slice(None, None, -(-count // _SAMPLED_LINES))
    is_counted = (in_use[0, sample, None] != 0) & (root[0] != 0)
    by_seen = 2 * np.count_nonzero(np.isnan(x[0, sample]) & is_counted) > np.count_nonzero(is_counted)
    twice = np.broadcast_to(x, (2, *x.shape))  # which has no layout and cannot be written, so one compile serves all
    small = [np.array(each, order="C") for each in (factor[:, :, -1], root, in_use, doubt)]

    def work(span: tuple[slice, slice]) -> None:
        ends = span[0].start, span[0].stop, span[1].start, span[1].stop
        padded = table.shape[1]
        shapes = (_GROUP, _PITCH), (padded, _PITCH), (_GROUP, q + 1, padded), (padded,), (q + 3, q)
        room = *map(np.zeros, shapes), np.empty(_PITCH, np.uint32)
        _fit(twice, table, *small, total, bool(by_seen), ends, coef, squares, marks, room)

    entries = min(x.size // (2 * thread_count()) + 1, _TASK_ENTRIES)
    runs = spans(count, -(-entries // length) if entries < _GROUP * length else entries // (_GROUP * length) * _GROUP)
    run_in_threads(work, [(some, run) for some in spans(members, entries // (count * length)) for run in runs])
    return Solved(coef, squares, total, marks)
