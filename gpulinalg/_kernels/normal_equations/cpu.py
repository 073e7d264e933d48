"""The CPU twin of the normal-equation kernel. portable.py defines the arithmetic and the decisions."""

import math
from functools import cache

from ..._backend import Foreign
from ..._backend.errors import NO_DATA, OK, TRY_NEXT
from ..._backend.noise import EPS, SMALLEST_NORMAL
from ..block import Block
from ..compiler import compiled, inlined
from ..lane_rows import TILE_ROWS, Rows, carve, column, load_tile, rows_of, scratch_lanes, sum_rows, tile_width
from ..lane_views import Members, View, members_from, run_on_members, store, store_integer, view_of
from ..lanes import WIDTH, Lanes, Pointer, advanced, any_lane, splat, sqrt, where
from .contract import Factor, Fit, Options, empty_outputs, fine_columns, thresholds

_Reals = tuple[float, ...]
_Counts = tuple[int, int]  # `min_nobs` and `fine_columns`
_Views = tuple[View, ...]

_OK, _NO_DATA, _TRY_NEXT = float(OK), float(NO_DATA), float(TRY_NEXT)
_VECTORS = 6
# With this few columns, loops cost more than the arithmetic in them, so each count is compiled on its own.
_MOST_UNROLLED_COLUMNS = 4


@inlined
def _factor(matrix: Pointer, width: int, p: int) -> None:
    """Cholesky in place, with 1 / L[i, i] on the diagonal. A pivot that is not positive gives NaN.

    Scaling the columns first would change no rounding, so it is left out.
    """
    for j in range(p):
        pivot_row = advanced(matrix, j * width)
        for i in range(j, p):
            row = advanced(matrix, i * width)
            value = row[j]
            for t in range(j):
                value -= row[t] * pivot_row[t]
            row[j] = 1.0 / sqrt(value) if i == j else value * pivot_row[j]


@inlined
def _substitute_forward(factor: Pointer, width: int, start: int, p: int, b: Pointer) -> Lanes:
    """Solve L u = b in place, where b is zero before `start`. Gives the squared norm of u."""
    squares = splat(0.0)
    for i in range(start, p):
        row = advanced(factor, i * width)
        value = b[i]
        for t in range(start, i):
            value -= row[t] * b[t]
        b[i] = value = value * row[i]
        squares += value * value
    return squares


@inlined
def _substitute_back(factor: Pointer, width: int, p: int, b: Pointer) -> None:
    for i in range(p - 1, -1, -1):
        row = advanced(factor, i * width)
        b[i] = value = b[i] * row[i]
        for t in range(i):
            b[t] -= row[t] * value


@inlined
def _read_residual(
    rows: Rows, members: Members, shift: Pointer, tile: Pointer, coef: Pointer, level: Lanes, with_residual: Pointer
) -> tuple[Lanes, Lanes, Lanes]:
    """The residual's weighted sum and sum of squares, and the magnitude of the shifted target."""
    n, p, centre = rows[3], rows[4], rows[6]
    for j in range(p):
        with_residual[j] = splat(0.0)
    total, squares, magnitude = splat(0.0), splat(0.0), splat(0.0)
    for begin in range(0, n, TILE_ROWS):
        end = min(begin + TILE_ROWS, n)
        load_tile(rows, members, begin, end, shift, tile)
        for i in range(end - begin):
            target, root = column(tile, p)[i], column(tile, p + 1)[i] if centre else splat(0.0)
            residual = target - level * root
            for j in range(p):
                residual -= column(tile, j)[i] * coef[j]
            for j in range(p):
                with_residual[j] += column(tile, j)[i] * residual
            total, squares = total + root * residual, squares + residual * residual
            magnitude += abs(target)
    return total, squares, magnitude


@inlined
def _store_factor(out: _Views, members: Members, factor: Pointer, width: int, p: int, shift: Pointer) -> None:
    (_, shift_out, offset_out, upper_out, _), offset = out, advanced(shift, width)
    for i in range(p + 1):
        store(shift_out, members, i, 0, shift[i])
        store(offset_out, members, i, 0, offset[i])
    for i in range(p):
        row = advanced(factor, i * width)
        for j in range(p):
            store(upper_out, members, j, i, row[j] if j < i else 1.0 / row[i] if j == i else splat(0.0))


@inlined
def _squared_noise(noise: float, squares: Lanes, weight: Lanes, mean: Lanes, reals: _Reals) -> Lanes:
    """One column's part in `Precision.residual_noise`."""
    dependent, offset_share = reals[-2:]
    of_offset = mean * (noise * offset_share)
    return weight * of_offset * of_offset + squares * (noise * noise + dependent * dependent)


@inlined
def _solve_members(
    start: int, stop: int, scratch: int, rows: Rows, counts: _Counts, reals: _Reals, out: _Views, keep_factor: bool
) -> None:
    alpha, rcond, unit_error, coef_goal, residual_goal, largest_solve_error, largest_noise_share = reals[:7]
    (min_nobs, is_fine), (coarse_noise, fine_noise, target_noise, _, _) = counts, reals[7:]
    status_out, coef_out, residual_out, intercept_out, total_out, nobs_out, spread_out, noise_out = out[:8]
    factor_out = out[-5:]
    p, centre, width = rows[4], rows[6], tile_width(rows)
    tile, matrix, shift = carve(scratch, rows)
    offset, raw_squares, variance = advanced(shift, width), advanced(shift, 2 * width), advanced(shift, 3 * width)
    coef, change = advanced(shift, 4 * width), advanced(shift, 5 * width)
    with_residual, linear = advanced(matrix, p * width), advanced(matrix, (p + 1) * width)
    zero = splat(0.0)

    for first in range(start, stop, WIDTH):
        members = members_from(first, stop)
        count, weight = sum_rows(rows, members, shift, tile, matrix)
        per_weight = where(weight > 0, 1.0 / weight, 0.0) if centre else zero
        residual_sum, residual_squares, magnitude = linear[p] if centre else zero, with_residual[p], zero
        for i in range(p):
            row = advanced(matrix, i * width)
            raw_squares[i], offset[i], coef[i] = row[i], zero, zero
            if centre:
                offset[i] = linear[i] * per_weight
                for j in range(i + 1):
                    row[j] -= offset[i] * linear[j]
            row[i] += alpha
        _factor(matrix, width, p)
        if keep_factor:
            offset[p] = residual_sum * per_weight
            store(factor_out[0], members, 0, 0, weight)
            _store_factor(factor_out, members, matrix, width, p, shift)

        underflow = SMALLEST_NORMAL * count
        solve_error, noise_share = splat(-unit_error * (p - 1) * (p - 1) / p), zero
        for i in range(p):
            for j in range(i, p):
                change[j] = splat(1.0) if j == i else zero
            variance[i] = _substitute_forward(matrix, width, i, p, change)
            rounding, mean = unit_error * (raw_squares[i] + alpha), shift[i] + offset[i]
            solve_error += where(rounding > underflow, variance[i] * rounding, math.nan)
            size, noise = raw_squares[i] + weight * mean * mean, fine_noise if is_fine >> i & 1 else coarse_noise
            noise_share += variance[i] * (noise * noise * size + p * rcond * rcond * raw_squares[i])
        target_rounding = unit_error * residual_squares
        target_mean = shift[p] + residual_sum * per_weight
        target_squares = residual_squares - residual_sum * per_weight * residual_sum
        faint, enough = ~(target_rounding > underflow), count >= min_nobs
        usable = enough & (solve_error < largest_solve_error) & (noise_share < largest_noise_share)

        level, squares, error, pending, is_first = zero, zero, splat(1.0), usable, True
        while True:
            for j in range(p):
                change[j] = with_residual[j] - offset[j] * residual_sum - alpha * coef[j]
            gain = _substitute_forward(matrix, width, 0, p, change)
            _substitute_back(matrix, width, p, change)
            level_change, lost = residual_sum * per_weight, target_rounding
            for j in range(p):
                gain += alpha * change[j] * (2.0 * coef[j] + change[j])
                level_change -= offset[j] * change[j]
                lost += unit_error * raw_squares[j] * change[j] * change[j]
                coef[j] += where(pending, change[j], 0.0)
            level, error = level + where(pending, level_change, 0.0), error * solve_error
            squares = where(pending, residual_squares - residual_sum * per_weight * residual_sum - gain, squares)
            usable &= (abs(squares) < math.inf) & ~(faint & (magnitude > 0))
            unfinished = (error > coef_goal) & (error * error > EPS * solve_error)
            if is_first:
                unfinished |= faint | ~(lost < residual_goal * squares)
            pending, is_first = pending & usable & unfinished, False
            if not any_lane(pending):
                break
            residual_sum, residual_squares, magnitude = _read_residual(
                rows, members, shift, tile, coef, level, with_residual
            )

        spoil = where(usable, 0.0, math.nan)
        store_integer(status_out, members, where(usable, _OK, where(enough, _TRY_NEXT, _NO_DATA)))
        store(residual_out, members, 0, 0, sqrt(where(squares > 0, squares, 0.0)) + spoil)
        for j in range(p):
            store(coef_out, members, 0, j, coef[j] + spoil)
            if keep_factor:
                store(factor_out[4], members, j, 0, coef[j])
        if spread_out[0]:
            intercept, rounded = shift[p], _squared_noise(target_noise, target_squares, weight, target_mean, reals)
            for j in range(p):
                intercept -= shift[j] * coef[j]
                change[j] = shift[j] + offset[j]
                noise = fine_noise if is_fine >> j & 1 else coarse_noise
                centred = raw_squares[j] - weight * offset[j] * offset[j]
                rounded += _squared_noise(noise, centred, weight, change[j], reals) * coef[j] * coef[j]
                store(spread_out, members, j, 0, sqrt(variance[j]) + spoil)
            at_origin = per_weight + _substitute_forward(matrix, width, 0, p, change)
            store(spread_out, members, p, 0, sqrt(at_origin) + spoil)
            store(intercept_out, members, 0, 0, intercept + level + spoil)
            store(total_out, members, 0, 0, sqrt(where(target_squares > 0, target_squares, 0.0)) + spoil)
            store(noise_out, members, 0, 0, sqrt(abs(rounded)) + spoil)
            store_integer(nobs_out, members, count)


@cache
def _solver(fixed_p: int, keep_factor: bool) -> Foreign:
    """For exactly this many columns, or with 0, for any number. Unless it keeps the factor, it has no code for that."""

    def solve_members(
        start: int, stop: int, scratch: int, rows: Rows, counts: _Counts, reals: _Reals, out: _Views
    ) -> None:
        x, y, weights, n, p, _, centre, drop = rows
        rows = x, y, weights, n, fixed_p if fixed_p else p, 1, centre, drop
        _solve_members(start, stop, scratch, rows, counts, reals, out, keep_factor)

    return compiled(solve_members)


def solve(block: Block, options: Options) -> tuple[Fit, Factor]:
    """For one target."""
    members, n, p = block.x.shape
    fit, factor = empty_outputs(block.x, options)
    rows, keeps = rows_of(block, options.centre, options.drop), options.keep_factor
    out = tuple(map(view_of, (*fit, *factor) if keeps else fit))
    solver, room = _solver(p if p <= _MOST_UNROLLED_COLUMNS else 0, keeps), scratch_lanes(block, _VECTORS)
    arguments = rows, (options.min_nobs, fine_columns(options)), thresholds(n, options), out
    run_on_members(solver, members, n * block.width, room, (block, fit, factor), *arguments)
    return fit, factor
