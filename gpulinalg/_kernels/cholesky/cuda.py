"""The CUDA twin of the whitening kernel."""

from pathlib import Path

from ..._backend import Array
from ..launch import Kernel, dense, launch_teams, room
from .portable import LEAST_SIZE

MOST_COLUMNS = 384  # beyond which one block takes longer than the launches of the portable steps
_THREADS = 256
KERNELS = [Kernel(Path(__file__).with_name("whiten.cu"), "whiten")]


def whitening(gram: Array) -> tuple[Array, Array, Array]:
    upper, inverse, bound = room(gram, gram.shape, gram.shape, ())
    launch_teams(KERNELS[0], [*dense(gram), gram.shape[0], LEAST_SIZE, upper, inverse, bound], 1, _THREADS)
    return upper, inverse, bound
