"""Whitening a run of rows in place, as one triangular product."""

from collections.abc import Callable

import numpy as np

from ..._backend import HostArray
from ..fortran import routine
from .contract import Whitening

_dtrmm = routine("blas", "dtrmm", 11)


def in_place(whitening: Whitening) -> Callable[[HostArray], None]:
    """For one member's float64 runs of `[x | y | 1] - shift`, which are contiguous along either axis."""
    p, size = whitening.inverse.shape[1], whitening.shift.shape[1] + 1
    upper = np.eye(size, order="F")
    upper[:p, :-1] = np.c_[whitening.inverse[0], -whitening.coef[0]]

    def whiten(run: HostArray) -> None:
        step = max(run.strides) // run.itemsize
        if run.strides[0] < run.strides[1]:
            _dtrmm(b"R", b"U", b"N", b"N", len(run), size, 1.0, upper, size, run, step)
        else:
            _dtrmm(b"L", b"U", b"T", b"N", size, len(run), 1.0, upper, size, run, max(step, size))

    return whiten
