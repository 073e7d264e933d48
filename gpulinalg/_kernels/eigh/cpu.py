"""The CPU twin of the eigendecomposition kernel: cyclic Jacobi, four matrices at once."""

import math

import numpy as np

from ..._backend import Array, HostArray
from ..._backend.noise import EPS, SMALLEST_NORMAL
from ..compiler import compiled, inlined
from ..lane_views import Members, View, load, members_from, run_on_members, store, view_of
from ..lanes import WIDTH, Lanes, Pointer, advanced, any_lane, copysign, pointer_at, splat, sqrt, where
from .portable import MOST_JACOBI_SWEEPS, SIGN_TIE

# Entries read in the time that Jacobi's method takes, per p^3.
_COST_PER_CUBE = 8


@inlined
def _larger(a: Lanes, b: Lanes) -> Lanes:
    return where(b > a, b, a)


@inlined
def _load_scaled(matrices: View, members: Members, p: int, a: Pointer, vectors: Pointer) -> Lanes:
    """Gives the scale; it is NaN, and the matrix is zero, if an entry is not finite."""
    largest, spoil = splat(SMALLEST_NORMAL), splat(0.0)
    for i in range(p):
        for j in range(p):
            a[i * p + j] = value = load(matrices, members, i, j)
            vectors[i * p + j] = splat(1.0 if i == j else 0.0)
            largest, spoil = _larger(largest, abs(value)), where(abs(value) < math.inf, spoil, math.nan)
    shrink = 1.0 / largest
    for i in range(p * p):
        a[i] = where(spoil == 0, a[i] * shrink, 0.0)
    return largest + spoil


@inlined
def _rotate(a: Pointer, vectors: Pointer, p: int, i: int, j: int, active: Lanes) -> None:
    """Zero a[i, j] by the smaller of the two rotations that do so."""
    off, first, second = a[i * p + j], a[i * p + i], a[j * p + j]
    half_gap = 0.5 * (second - first)
    denominator = half_gap + copysign(sqrt(half_gap * half_gap + off * off), half_gap)
    tangent = where(active & (abs(off) > EPS * EPS), off / denominator, 0.0)
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    sine = tangent * cosine
    for k in range(p):
        u, v = a[i * p + k], a[j * p + k]
        if k != i and k != j:
            a[i * p + k] = a[k * p + i] = cosine * u - sine * v
            a[j * p + k] = a[k * p + j] = sine * u + cosine * v
        u, v = vectors[i * p + k], vectors[j * p + k]
        vectors[i * p + k], vectors[j * p + k] = cosine * u - sine * v, sine * u + cosine * v
    a[i * p + i], a[j * p + j] = first - tangent * off, second + tangent * off
    a[i * p + j] = a[j * p + i] = splat(0.0)


@inlined
def _order(swaps: Lanes, values: Pointer, i: int, j: int) -> None:
    values[i], values[j] = where(swaps, values[j], values[i]), where(swaps, values[i], values[j])


@compiled
def _decompose_members(
    start: int, stop: int, scratch: int, matrices: View, p: int, count: int, values_out: View, vectors_out: View
) -> None:
    a = pointer_at(scratch)
    vectors = advanced(a, p * p)
    for first in range(start, stop, WIDTH):
        members = members_from(first, stop)
        scale = _load_scaled(matrices, members, p, a, vectors)
        for _ in range(MOST_JACOBI_SWEEPS):
            off_diagonal = splat(0.0)
            for i in range(p):
                for j in range(i):
                    off_diagonal += a[i * p + j] * a[i * p + j]
            active = off_diagonal > EPS * EPS / 16  # a finished lane stands still, whatever its neighbours do
            if not any_lane(active):
                break
            for i in range(p):
                for j in range(i + 1, p):
                    _rotate(a, vectors, p, i, j, active)
        for i in range(p):
            for j in range(i + 1, p):
                swaps = a[i * p + i] < a[j * p + j]
                _order(swaps, a, i * p + i, j * p + j)
                for k in range(p):
                    _order(swaps, vectors, i * p + k, j * p + k)
            store(values_out, members, i, 0, a[i * p + i] * scale)
        for i in range(count):
            vector, top, leader = advanced(vectors, i * p), splat(0.0), splat(0.0)
            for k in range(p):
                top = _larger(top, abs(vector[k]))
            for k in range(p - 1, -1, -1):
                leader = where(abs(vector[k]) >= (1 - SIGN_TIE) * top, vector[k], leader)
            for k in range(p):
                store(vectors_out, members, i, k, where(leader < 0, -vector[k], vector[k]))


def eigh(matrices: Array, count: int) -> tuple[HostArray, HostArray]:
    members, p, _ = matrices.shape
    # Members are the fastest axis of the values, so that NumPy's later work on them runs in long loops.
    values, vectors = np.empty((members, p), order="F"), np.empty((members, count, p))
    arrays, arguments = (matrices, values, vectors), (view_of(matrices), p, count, view_of(values), view_of(vectors))
    run_on_members(_decompose_members, members, _COST_PER_CUBE * p**3, 2 * p * p, arrays, *arguments)
    return values, vectors
