"""Reading one array as runs of rows."""

import math
from collections.abc import Callable, Iterator

from .._backend.namespaces import Array, DType, block_entries, spans
from .._backend.placement import Placement
from .._backend.validation import check_matrix, common_batch

# Fewer rows than this make a batched product much slower than a temporary of their size is worth.
_LEAST_ROWS = 16


def row_runs(
    where: Placement, a: Array, dtype: DType, rows: int | None = None
) -> Iterator[tuple[slice, Array]]:
    """Yield (span, a[..., span, :]) on the device and in this dtype.

    By default an array that is there already comes whole.
    """
    n = a.shape[-2]
    ready = where.holds(a, dtype)
    if rows is None:
        rows = n if ready else where.load_entries // max(math.prod(a.shape) // max(n, 1), 1)
    runs = spans(n, rows)
    if ready:
        return ((span, a[..., span, :]) for span in runs)
    loaded = where.load([(a[..., span, :], dtype)] for span in runs)
    return ((span, run) for span, (run,) in zip(runs, loaded, strict=True))


def map_rows(
    where: Placement,
    a: Array,
    name: str,
    dtype: DType,
    batch: tuple[int, ...],
    function: Callable[[Array], Array],
) -> Array:
    """Apply a function of each row, whose own batch shape is `batch`, with temporaries of bounded size."""
    check_matrix(a, name, may_be_empty=True)
    common_batch(**{name: a.shape[:-2], "the fit": batch})
    xp, n = where.xp, a.shape[-2]
    rows = max(block_entries(where.put(0.0)) * n // max(math.prod(a.shape), 1), _LEAST_ROWS)
    result = None
    for span, run in row_runs(where, a, dtype, rows):
        part = function(run)
        if n <= rows:
            return part
        if result is None:
            result = xp.empty((*part.shape[:-2], n, part.shape[-1]), dtype=part.dtype, device=where.device)
        result[..., span, :] = part
    return result
