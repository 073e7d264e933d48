"""The CUDA twin of the eigendecomposition kernel."""

from pathlib import Path

from ..._backend import Array, namespace
from ..launch import WARP, launch, launch_teams, strided, template
from . import portable

_MOST_IN_REGISTERS, _IN_SHARED_MEMORY = 8, (16, 32)  # columns, with their eigenvectors: for a thread, and for a warp
_WARPS_PER_BLOCK = 2
_BY_THREAD = template(Path(__file__).with_name("jacobi.cu"), "jacobi_eigh", range(1, _MOST_IN_REGISTERS + 1))
_BY_WARP = template(Path(__file__).with_name("warp_jacobi.cu"), "warp_jacobi_eigh", _IN_SHARED_MEMORY)
KERNELS = [*_BY_THREAD.values(), *_BY_WARP.values()]


def eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    xp, (members, p, _) = namespace(matrices), matrices.shape
    if p > _IN_SHARED_MEMORY[-1]:
        return portable.eigh(matrices, count)
    values, vectors = xp.empty((members, p), dtype=xp.float64), xp.empty((members, count, p), dtype=xp.float64)
    settings = members, count, portable.MOST_JACOBI_SWEEPS, portable.SIGN_TIE
    arguments = [*strided(matrices, 3), *settings, values, vectors]
    if p <= _MOST_IN_REGISTERS:
        launch_teams(_BY_THREAD[p,], arguments, members)
    else:
        kernel, warps = _BY_WARP[min(size for size in _IN_SHARED_MEMORY if size >= p),], _WARPS_PER_BLOCK
        launch(kernel, [*arguments, p], tasks=members, per_block=warps, threads=warps * WARP)
    return values, vectors
