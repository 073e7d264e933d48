"""Row and column sums of the magnitudes in a matrix, in one read.

Contract: gives the float64 sums of `abs(scale * a)`, or of its square, by row (m,) and by column (n,), with
no temporary of the matrix's size. The same input gives the same bits on every run. Bad values and overflow
show as sums that are not finite.
"""

from ..._backend import Array, to_host
from ..dispatch import use_cpu_twin, use_cuda_twin
from . import portable


def magnitude_sums(a: Array, squared: bool, scale: float = 1.0) -> tuple[Array, Array]:
    if use_cuda_twin(a):
        from . import cuda

        return cuda.magnitude_sums(a, squared, scale)
    if use_cpu_twin(a):
        from . import cpu

        return cpu.magnitude_sums(to_host(a), squared, scale)
    return portable.magnitude_sums(a, squared, scale)
