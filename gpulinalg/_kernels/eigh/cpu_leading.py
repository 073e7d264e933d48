"""The CPU twin of the eigendecomposition kernel for a few eigenvectors of one large matrix."""

import numpy as np

from ..._backend import Array, HostArray
from ..fortran import routine
from . import portable

_dsyevr = routine("lapack", "dsyevr", 21)
_WORK_PER_ROW, _INTEGER_WORK_PER_ROW = 70, 10  # LAPACK's block size plus 6, at most; and the least it allows


def _largest_last(matrix: Array, count: int) -> tuple[HostArray, HostArray] | None:
    """None if LAPACK finds fewer, as it can in a tight cluster."""
    p, lower = matrix.shape[0], np.array(matrix, order="C")
    values, vectors, support = np.empty(p), np.empty((count, p)), np.empty(2 * p, np.intc)
    work, integer_work = np.empty(_WORK_PER_ROW * p), np.empty(_INTEGER_WORK_PER_ROW * p, np.intc)
    found, failure = np.zeros(1, np.intc), np.zeros(1, np.intc)
    problem = b"V", b"I", b"L", p, lower, p, 0.0, 0.0, p - int(count) + 1, p, 0.0
    _dsyevr(*problem, found, values, vectors, p, support, work, work.size, integer_work, integer_work.size, failure)
    return (values[:count], vectors) if found[0] == count and not failure[0] else None


def eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    if np.isfinite(np.asarray(matrices)).all() and (found := _largest_last(matrices[0], count)):
        return found[0][None, ::-1], portable.with_fixed_signs(found[1][None, ::-1])
    return portable.eigh(matrices, count)
