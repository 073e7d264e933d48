"""The CPU twin of the eigendecomposition kernel for a few eigenvectors of one large matrix."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from ..._backend import Array, HostArray
from . import portable

# SciPy's own wrapper holds the GIL, which would block Ctrl-C and every other thread for minutes.
_dsyevr = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 21)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dsyevr")
)
_WORK_PER_ROW, _INTEGER_WORK_PER_ROW = 70, 10  # LAPACK's block size plus 6, at most; and the least it allows


def _largest_last(matrix: Array, count: int) -> tuple[HostArray, HostArray] | None:
    """None if LAPACK finds fewer, as it can in a tight cluster."""
    p, lower = matrix.shape[0], np.array(matrix, order="C")
    values, vectors, support = np.empty(p), np.empty((count, p)), np.empty(2 * p, np.intc)
    work, integer_work = np.empty(_WORK_PER_ROW * p), np.empty(_INTEGER_WORK_PER_ROW * p, np.intc)
    sizes = p, p - count + 1, 0, 0, work.size, integer_work.size
    side, first, found, failure, *room = (np.array([size], np.intc) for size in sizes)
    zero, modes = np.zeros(1), [np.frombuffer(letter, "S1") for letter in (b"V", b"I", b"L")]
    problem = *modes, side, lower, side, zero, zero, first, side, zero
    outputs = found, values, vectors, side, support, work, room[0], integer_work, room[1], failure
    _dsyevr(*(array.ctypes.data for array in (*problem, *outputs)))
    return (values[:count], vectors) if found[0] == count and not failure[0] else None


def eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    if np.isfinite(np.asarray(matrices)).all() and (found := _largest_last(matrices[0], count)):
        return found[0][None, ::-1], portable.with_fixed_signs(found[1][None, ::-1])
    return portable.eigh(matrices, count)
