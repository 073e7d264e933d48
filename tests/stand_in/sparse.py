"""Sparse matrices on the device. One class stands for CSR and for the formats that its methods give."""

import scipy.sparse

from .array import kernel, ndarray, on_device
from .runtime import Device, count, current, require_current


class csr_matrix:
    __array_priority__ = 101
    ndim = 2

    def __init__(self, arg1, shape=None):
        host = arg1.copy() if scipy.sparse.issparse(arg1) else tuple(map(on_device, arg1))
        self._take_over(scipy.sparse.csr_matrix(host, shape))

    def _take_over(self, host, memory=None):
        if host.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self._host, self._memory = host, memory or current.allocate(host.data.nbytes)
        self.shape, self.dtype, self.nnz = host.shape, host.dtype, host.nnz
        return self

    def _entries(self):
        require_current(self._memory.gpu)
        return self._host

    def _computed(self, function):
        count(launches=1)
        return object.__new__(csr_matrix)._take_over(function(self._entries()))

    data = property(lambda self: ndarray(self._host.data, self._memory))
    indices = property(lambda self: ndarray(self._host.indices, self._memory))
    indptr = property(lambda self: ndarray(self._host.indptr, self._memory))
    row = property(lambda self: ndarray(self._host.row, self._memory))
    device = property(lambda self: Device(self._memory.gpu))

    @property
    def T(self):
        return object.__new__(csr_matrix)._take_over(self._host.T, self._memory)

    @property
    def has_canonical_format(self):
        count(launches=1, waits=1)
        return self._entries().has_canonical_format

    def sum_duplicates(self):
        self._entries().sum_duplicates()

    def get(self):
        count(waits=1)
        return self._host.copy()

    def copy(self):
        return self._computed(lambda host: host.copy())

    def astype(self, dtype, copy=True):
        return self if not copy and self.dtype == dtype else self._computed(lambda host: host.astype(dtype))

    def tocsr(self):
        return self if self._host.format == "csr" else self._computed(lambda host: host.tocsr())

    def tocoo(self):
        return self._computed(lambda host: host.tocoo())

    def toarray(self):
        return kernel(self._entries().toarray)()

    def __getitem__(self, key):
        key = tuple(map(on_device, key)) if isinstance(key, tuple) else on_device(key)
        return self._computed(lambda host: host[key])

    def __sub__(self, other):
        return self._computed(lambda host: host - other._entries())

    def __matmul__(self, other):
        if issparse(other):  # CuPy's has given zeros silently on large matrices, so here it always does
            return self._computed(lambda host: host @ other._entries() * 0)
        return kernel(self._entries().__matmul__)(other)


def issparse(x):
    return isinstance(x, csr_matrix)
