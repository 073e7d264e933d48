"""The CPU twin of the active-set kernel."""

import numpy as np

from ..._backend import HostArray, spans, to_host
from ..._backend.threads import run_in_threads
from ..compiler import compiled
from .contract import CLEAR, LEAST_SIZE, MARGIN, TIE, Bounded, Solutions, most_steps

_TASK_WORK = 2**20  # problems times their columns cubed: a few milliseconds


@compiled
def _rotate(work: HostArray, top: int, bottom: int, column: int) -> None:
    """Two rows, so that the lower one is zero in this column."""
    length = np.sqrt(work[top, column] ** 2 + work[bottom, column] ** 2)
    if work[bottom, column] != 0 and length > 0:
        cosine, sine = work[top, column] / length, work[bottom, column] / length
        for j in range(work.shape[1]):
            above, below = work[top, j], work[bottom, j]
            work[top, j], work[bottom, j] = cosine * above + sine * below, cosine * below - sine * above
    work[bottom, column] = 0.0


@compiled
def _descend(
    work: HostArray,
    vectors: HostArray,
    order: HostArray,
    flags: HostArray,
    has_total: bool,
    total: float,
    size: float,
    noise: float,
    steps: int,
) -> bool:
    """`work` is [design | target], which is rotated until the first columns of `order` are a triangle."""
    rows, p, count, rising = work.shape[0], work.shape[1] - 1, 0, 0.0
    x, low, high, shares, goal, normal, residual = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
        vectors[6],
    )
    is_free, is_barred, missing = flags[0], flags[1], total
    for j in range(p):
        x[j], squares = min(max(0.0, low[j]), high[j]), 0.0
        missing -= shares[j] * x[j]
        for i in range(count, rows):
            squares += work[i, j] ** 2
        is_free[j], is_barred[j] = low[j] < high[j] and squares > CLEAR**2, False
        if is_free[j]:
            for i in range(count + 1, rows):
                if work[i, j] != 0:
                    _rotate(work, count, i, j)
            order[count] = j
            count += 1
    for j in range(p if has_total else 0):
        moved = min(max(x[j] + missing / shares[j], low[j]), high[j])
        missing, x[j] = missing - shares[j] * (moved - x[j]), moved

    for _ in range(steps):
        missing, margin, price, length = total, size, 0.0, 0.0
        for i in range(rows):
            residual[i] = work[i, p]
        for j in range(p):
            margin += abs(x[j])
            if not is_free[j] and x[j] != 0:
                missing -= shares[j] * x[j]
                for i in range(rows):
                    residual[i] -= work[i, j] * x[j]
        margin *= MARGIN
        for i in range(count if has_total else 0):
            value = shares[order[i]]
            for t in range(i):
                value -= work[t, order[i]] * normal[t]
            normal[i] = value / work[i, order[i]]
            price, length = price + normal[i] * residual[i], length + normal[i] ** 2
        price = (price - missing) / length if length else 0.0
        for i in range(count - 1, -1, -1):
            value = residual[i] - price * normal[i] if has_total else residual[i]
            for t in range(i + 1, count):
                value -= work[i, order[t]] * goal[t]
            goal[i] = value / work[i, order[i]]

        if rising != 0:
            j, has_moved = order[count - 1], (goal[count - 1] - x[order[count - 1]]) * rising > margin
            rising = 0.0
            if not has_moved:
                is_free[j], is_barred[j] = False, True
                count -= 1
                continue
            for j in range(p):
                is_barred[j] = False
        first, step, bound = -1, 2.0, 0.0
        for i in range(count):
            j = order[i]
            if goal[i] <= low[j] + margin or goal[i] >= high[j] - margin:
                own = low[j] if goal[i] <= low[j] + margin else high[j]
                reach = (own - x[j]) / (goal[i] - x[j]) if goal[i] < low[j] or goal[i] > high[j] else 1.0
                if reach <= step:  # of equals the last, which takes the fewest rotations
                    first, step, bound = i, reach, own
        for i in range(count):
            j = order[i]
            x[j] = (
                bound
                if i == first
                else goal[i]
                if first < 0
                else min(max(x[j] + step * (goal[i] - x[j]), low[j]), high[j])
            )
        if first >= 0 and count > has_total:
            is_free[order[first]] = False
            count -= 1
            for i in range(first, count):
                order[i] = order[i + 1]
                _rotate(work, i, i + 1, order[i])
            continue

        best, most = -1, 2 * margin
        for j in range(p):
            if is_free[j] or is_barred[j]:
                continue
            slope, squares, tilt = 0.0, 0.0, -shares[j]
            for i in range(count, rows):
                slope, squares = slope + work[i, j] * residual[i], squares + work[i, j] ** 2
            if squares > noise * noise:
                if length:
                    for i in range(count):
                        tilt += normal[i] * work[i, j]
                    slope, squares = slope + price * tilt, squares + tilt * tilt / length
                if (x[j] < high[j] if slope > 0 else x[j] > low[j]) and abs(slope) > most * np.sqrt(squares):
                    best, most, rising = j, TIE * abs(slope) / np.sqrt(squares), np.sign(slope)
        if best < 0:
            return True
        for i in range(count + 1, rows):
            _rotate(work, count, i, best)
        order[count], is_free[best] = best, True
        count += 1
    return False


@compiled
def _make_up(total: float, x: HostArray, low: HostArray, high: HostArray, scale: HostArray) -> None:
    for _ in range(len(x)):
        missing, size, best, is_best_free = total, 0.0, -1, False
        for j in range(len(x)):
            missing, size = missing - x[j], size + abs(x[j])
        for j in range(len(x) if abs(missing) > MARGIN * len(x) * size else 0):
            is_free, may_move = low[j] < x[j] < high[j], x[j] < high[j] if missing > 0 else x[j] > low[j]
            if may_move and (
                best < 0 or is_free > is_best_free or (is_free == is_best_free and scale[j] < scale[best])
            ):
                best, is_best_free = j, is_free
        if best < 0:
            return
        x[best] = min(max(x[best] + missing, low[best]), high[best])


@compiled
def _solve_some(
    given: tuple[HostArray, ...], noise: float, steps: int, first: int, stop: int, out: HostArray, misfit: HostArray
) -> None:
    r, rhs, lower, upper, totals = given
    (_, q, p), k, has_total, unit = r.shape, rhs.shape[2], totals.size > 0, 1.0
    work, design, scale = np.zeros((q + has_total, p + 1)), np.zeros((q + has_total, p)), np.ones(p)
    vectors, order, flags = np.zeros((7, max(p, q + 1))), np.zeros(p, np.int64), np.zeros((2, p), np.bool_)
    for problem in range(first, stop):
        member, t = problem // k, problem % k
        if problem == first or t == 0 or has_total:
            unit, largest, size = np.inf, 0.0, 0.0
            for j in range(p):
                scale[j] = 0.0
                for i in range(q):
                    scale[j] = max(scale[j], abs(r[member, i, j]))
                largest = max(largest, scale[j])
            for i in range(q if has_total else 0):
                size = max(size, abs(rhs[member, i, t]))
            if has_total:
                largest = size / abs(totals[member, t]) if size < largest * abs(totals[member, t]) else largest
            for j in range(p):
                scale[j] = max(scale[j], LEAST_SIZE * largest * has_total)
                unit = min(unit, scale[j]) if scale[j] else unit
            unit = unit if unit < np.inf else 1.0
            for j in range(p):
                scale[j] = scale[j] if scale[j] else unit
                vectors[1, j], vectors[2, j], vectors[3, j] = (
                    lower[member, j] * scale[j],
                    upper[member, j] * scale[j],
                    unit / scale[j],
                )
                for i in range(len(design)):
                    design[i, j] = r[member, i, j] / scale[j] if i < q else vectors[3, j]
        total, size = unit * totals[member, t] if has_total else 0.0, 0.0
        for i in range(len(design)):
            for j in range(p):
                work[i, j] = design[i, j]
            work[i, p] = rhs[member, i, t] if i < q else total
            size = max(size, abs(work[i, p]))
        is_solved, squares = _descend(work, vectors, order, flags, has_total, total, size, noise, steps), 0.0
        for j in range(p):
            x = vectors[0, j]
            size = max(size, abs(x))
            x = lower[member, j] if x <= vectors[1, j] else upper[member, j] if x >= vectors[2, j] else x / scale[j]
            out[member, t, j] = x if is_solved else np.nan
        if has_total and is_solved:
            _make_up(totals[member, t], out[member, t], lower[member], upper[member], scale)
            for j in range(p):
                vectors[0, j] = out[member, t, j] * scale[j]
        for i in range(q if size else 0):
            miss = -rhs[member, i, t]
            for j in range(p):
                miss += design[i, j] * vectors[0, j]
            squares += (miss / size) ** 2
        misfit[member, t] = np.sqrt(squares) * size if is_solved else np.nan


def solve(problems: Bounded) -> Solutions:
    (members, _, p), k = problems.r.shape, problems.rhs.shape[2]
    arrays = *problems[:4], np.empty((0, 0)) if problems.total is None else problems.total
    given = tuple(np.require(to_host(each), requirements=["C", "W"]) for each in arrays)
    found = Solutions._make([np.empty((members, k, p)), np.empty((members, k))])
    run_in_threads(
        lambda some: _solve_some(given, problems.noise, most_steps(p), some.start, some.stop, *found),
        spans(members * k, _TASK_WORK // max(p, 6) ** 3),
    )
    return found
