"""The CUDA twin of the eigendecomposition kernel."""

from pathlib import Path

from ..._backend import Array, namespace
from ..launch import Kernel, launch, strided
from . import portable

_MOST_COLUMNS = 8  # whose matrix and eigenvectors fit in one thread's registers
_THREADS = 128

KERNELS = [Kernel(Path(__file__).with_name("jacobi.cu"), f"jacobi_eigh<{p}>") for p in range(1, _MOST_COLUMNS + 1)]


def eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    xp, (members, p, _) = namespace(matrices), matrices.shape
    if p > _MOST_COLUMNS:
        return portable.eigh(matrices, count)
    values, vectors = xp.empty((members, p), dtype=xp.float64), xp.empty((members, count, p), dtype=xp.float64)
    settings = members, count, portable.MOST_JACOBI_SWEEPS, portable.SIGN_TIE
    arguments = [*strided(matrices, 3), *settings, values, vectors]
    launch(KERNELS[p - 1], arguments, tasks=members, per_block=_THREADS, threads=_THREADS)
    return values, vectors
