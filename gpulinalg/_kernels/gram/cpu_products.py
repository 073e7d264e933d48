"""Adding up the products of runs of rows with themselves.

NumPy copies each product's triangle into the other, which for many columns costs a tenth of a short run's product.
So those go straight to SciPy's BLAS, which also adds up a few at a time.
"""

from collections.abc import Callable

import numpy as np

from ..._backend import DType, HostArray, spans
from ..fortran import routine
from .contract import LONG_SINGLE_RUN

_MIRROR_SIDE = 64  # of a square that stays in the cache


def direct_product(dtype: DType) -> Callable[..., None]:
    """Get it before the pool runs, so that the library is loaded when its threads are limited."""
    return routine("blas", "ssyrk" if dtype.itemsize == 4 else "dsyrk", 10)


class Products:
    """A float64 sum of `run.T @ run`."""

    def __init__(self, columns: int, dtype: DType, syrk: Callable[..., None] | None) -> None:
        self._total: HostArray | None = None
        self._pending, self._rows = np.zeros((columns, columns), dtype), 0
        self._syrk = syrk

    def add(self, run: HostArray) -> HostArray:
        """For a run that is contiguous along either axis. Gives its columns' squares."""
        pending, (n, m) = self._pending, run.shape
        if self._rows and (self._syrk is None or self._rows + n > LONG_SINGLE_RUN):
            self._flush()
        before, one = pending.diagonal().copy() if self._rows else 0, np.ones(1, run.dtype)
        if self._syrk is None:
            np.matmul(run.T, run, out=pending)
        else:
            by_column = run.strides[0] < run.strides[1]
            step = max(max(run.strides) // run.itemsize, n if by_column else m)
            self._syrk(b"U", b"T" if by_column else b"N", m, n, one, run, step, one * bool(self._rows), pending, m)
        self._rows += n
        return pending.diagonal() - before

    def _flush(self) -> HostArray:
        self._rows = 0
        if self._total is None:
            self._total = self._pending.astype(float)
        else:
            self._total += self._pending
        return self._total

    def lower(self) -> HostArray:
        """The sum, of which only the lower triangle may be filled in."""
        return self._pending if self._total is None and self._pending.dtype == float else self._flush()


def mirror(lower: HostArray) -> HostArray:
    """Copy a square matrix's lower triangle into its upper one."""
    for span in spans(len(lower), _MIRROR_SIDE):
        lower[: span.start, span] = lower[span, : span.start].T
        lower[span, span] = np.where(np.tri(span.stop - span.start, dtype=bool), lower[span, span], lower[span, span].T)
    return lower
