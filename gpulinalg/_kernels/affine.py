"""`(x - before) @ matrix + after`, a run of rows at a time, so that the shifted rows stay in the cache.

On the host the runs go to the pool. A device spreads each product itself.
"""

import math

from .._backend import Array, block_entries, is_on_host, namespace, spans
from .._backend.threads import run_beside
from .._backend.validation import common_batch

_CACHED_ENTRIES = 2**16
# Fewer rows than this do not repay reading the matrix: for a batch, and for one large matrix.
_LEAST_ROWS, _LEAST_LONE_ROWS = 16, 256
_RUNS_PER_TASK = 8


def affine(x: Array, matrix: Array, before: Array | None = None, after: Array | None = None) -> Array:
    """x is (..., n, p). The others have one dtype, at least as fine as x's. Batch axes broadcast."""
    xp, n, batch = namespace(x), x.shape[-2], common_batch(X=x.shape[:-2], matrix=matrix.shape[:-2])
    result = xp.empty((*batch, n, matrix.shape[-1]), dtype=matrix.dtype, device=x.device)
    room, least = _CACHED_ENTRIES if is_on_host(x) else block_entries(x), min(matrix.shape[-1] * 4, _LEAST_LONE_ROWS)
    rows = max(room * n // max(math.prod(x.shape), 1), least if math.prod(batch) == 1 else 1, _LEAST_ROWS)
    runs = spans(n, rows)

    def fill(some: slice) -> None:
        for run in runs[some]:
            product = (x[..., run, :] if before is None else x[..., run, :] - before) @ matrix
            result[..., run, :] = product if after is None else product + after

    list(run_beside(x, fill, spans(len(runs), _RUNS_PER_TASK)))
    return result
