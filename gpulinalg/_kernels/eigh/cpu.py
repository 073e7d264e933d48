"""The CPU twin of the eigendecomposition kernel: cyclic Jacobi, on a matrix in each lane."""

import math

import numpy as np

from ..._backend import Array, HostArray
from ..._backend.noise import EPS, SMALLEST_NORMAL
from ..lanes.code import (
    Cells,
    Operand,
    Value,
    Variable,
    any_lane,
    copysign,
    forever,
    larger,
    loop,
    splat,
    sqrt,
    when,
    where,
)
from ..lanes.twin import Fixed, Task, run
from ..lanes.views import Members, View
from .portable import MOST_JACOBI_SWEEPS, SIGN_TIE

# Entries read in the time that Jacobi's method takes, per p^3.
_COST_PER_CUBE = 8
_MOST_UNROLLED_COLUMNS = 3  # which then stay in registers


def _load_scaled(matrices: Members, p: Operand, a: Cells, vectors: Cells) -> Value:
    """Gives the scale; it is NaN, and the matrix is zero, if an entry is not finite."""
    largest, spoil = Variable(splat(SMALLEST_NORMAL)), Variable(splat(0.0))
    for i in loop(p):
        for j in loop(p):
            a[i * p + j] = value = matrices.load(i, j)
            vectors[i * p + j] = where(i == j, 1.0, 0.0)
            largest.set(larger(largest, abs(value)))
            spoil.set(where(abs(value) < math.inf, spoil, math.nan))
    shrink = 1.0 / largest
    for i in loop(p * p):
        a[i] = where(spoil == 0, a[i] * shrink, 0.0)
    return largest + spoil


def _rotate(a: Cells, vectors: Cells, p: Operand, i: Operand, j: Operand, active: Value) -> None:
    """Zero a[i, j] by the smaller of the two rotations that do so."""
    off, first, second = a[i * p + j], a[i * p + i], a[j * p + j]
    half_gap = 0.5 * (second - first)
    denominator = half_gap + copysign(sqrt(half_gap * half_gap + off * off), half_gap)
    tangent = where(active & (abs(off) > EPS * EPS), off / denominator, 0.0)
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    sine = tangent * cosine
    for k in loop(p):
        with when((k != i) & (k != j)):
            u, v = a[i * p + k], a[j * p + k]
            a[i * p + k] = a[k * p + i] = cosine * u - sine * v
            a[j * p + k] = a[k * p + j] = sine * u + cosine * v
        u, v = vectors[i * p + k], vectors[j * p + k]
        vectors[i * p + k], vectors[j * p + k] = cosine * u - sine * v, sine * u + cosine * v
    a[i * p + i], a[j * p + j] = first - tangent * off, second + tangent * off
    a[i * p + j] = a[j * p + i] = 0.0


def _diagonalise(a: Cells, vectors: Cells, p: Operand) -> None:
    sweeps = Variable(0)
    with forever() as leave_if:
        off_diagonal = Variable(splat(0.0))
        for i in loop(p):
            for j in loop(i):
                off_diagonal += a[i * p + j] * a[i * p + j]
        active = off_diagonal > EPS * EPS / 16  # a finished lane stands still, whatever its neighbours do
        leave_if(~any_lane(active) | (sweeps == MOST_JACOBI_SWEEPS))
        sweeps += 1
        for i in loop(p):
            for j in loop(i + 1, p):
                _rotate(a, vectors, p, i, j, active)


def _order(swaps: Value, values: Cells, i: Operand, j: Operand) -> None:
    values[i], values[j] = where(swaps, values[j], values[i]), where(swaps, values[i], values[j])


def _decompose_members(task: Task, matrices: View, p: Operand, count: Value, values: View, components: View) -> None:
    a, vectors = task.room(p * p), task.room(p * p)
    for members in task.members():
        scale, values_out, out = (
            _load_scaled(matrices.of(members), p, a, vectors),
            values.of(members),
            components.of(members),
        )
        _diagonalise(a, vectors, p)
        for i in loop(p):
            for j in loop(i + 1, p):
                swaps = a[i * p + i] < a[j * p + j]
                _order(swaps, a, i * p + i, j * p + j)
                for k in loop(p):
                    _order(swaps, vectors, i * p + k, j * p + k)
            values_out.store(a[i * p + i] * scale, i)
            with when(i < count):
                vector, top, leader = vectors.at(i * p), Variable(splat(0.0)), Variable(splat(0.0))
                for k in loop(p):
                    top.set(larger(top, abs(vector[k])))
                for k in loop(p - 1, -1, step=-1):
                    leader.set(where(abs(vector[k]) >= (1 - SIGN_TIE) * top, vector[k], leader))
                for k in loop(p):
                    out.store(where(leader < 0, -vector[k], vector[k]), i, k)


def eigh(matrices: Array, count: int) -> tuple[HostArray, HostArray]:
    members, p, _ = matrices.shape
    # Members are the fastest axis of the values, so that NumPy's later work on them runs in long loops.
    values, vectors = np.empty((members, p), order="F"), np.empty((members, count, p))
    side = Fixed(p) if p <= _MOST_UNROLLED_COLUMNS else p
    run(_decompose_members, members, _COST_PER_CUBE * p**3, matrices, side, count, values, vectors)
    return values, vectors
