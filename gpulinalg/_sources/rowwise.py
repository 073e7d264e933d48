"""Reading one array as runs of rows."""

import math
from collections.abc import Iterator
from functools import partial

from .._backend.arrays import move_sparse
from .._backend.deferred import Deferred, is_sparse, source_is
from .._backend.namespaces import Array, DType, as_float64, block_entries, cast, spans
from .._backend.placement import Placement, place, with_progress
from .._backend.threads import on_one_core
from .._backend.validation import check_matrix, common_batch
from .partitions import is_partitioned

# Fewer rows than this make a batched product much slower than a temporary of their size is worth.
_LEAST_ROWS = 16


def row_runs(where: Placement, a: Array, dtype: DType, rows: int | None = None) -> Iterator[tuple[slice, Array]]:
    """Yield (span, a[..., span, :]), dense, on the device and in this dtype.

    By default an array that is there already comes whole. One that is stored in chunks comes in whole chunks.
    """
    n = a.shape[-2]
    if where.holds(a, dtype):
        return ((span, a[..., span, :]) for span in spans(n, rows or n))
    if rows is None or (isinstance(a, Deferred) and a.chunk_length(-2) > 1):
        rows = where.load_length(a, -2, math.prod(a.shape) // max(n, 1))
    runs = spans(n, rows)
    loaded = where.load([(a[..., span, :], dtype)] for span in with_progress(runs, where.progress))
    return ((span, run) for span, (run,) in zip(runs, loaded, strict=True))


def _affine_chunk(matrix: Array, before: Array | None, after: Array | None, chunk: Array) -> Array:
    with on_one_core(), place("auto", single_read=True, X=chunk) as (where, (a,)):
        return affine(where, a, "X", *(None if b is None else where.put(b) for b in (matrix, before, after)))


def _lazy_affine(a: Deferred, matrix: Array, before: Array | None, after: Array | None) -> Array:
    source = a.source.rechunk({a.ndim - 1: -1})
    if matrix.ndim > 2:  # Dask itself pairs each member with its own fit
        product = (source if before is None else source - before) @ matrix
        return product if after is None else product + after
    meta = a.like.astype(matrix.dtype).reshape((0,) * a.ndim)
    chunks = (*source.chunks[:-1], matrix.shape[1:])
    return source.map_blocks(partial(_affine_chunk, matrix, before, after), chunks=chunks, meta=meta)


def affine(
    where: Placement,
    a: Array,
    name: str,
    matrix: Array,
    before: Array | None = None,
    after: Array | None = None,
) -> Array:
    """`(a - before) @ matrix + after` in the matrix's dtype, with temporaries of bounded size. Lazy on Dask."""
    check_matrix(a, name, may_be_empty=True)
    batch = common_batch(**{name: a.shape[:-2], "the fit": matrix.shape[:-2]})
    if is_partitioned(a):
        return _lazy_affine(a, matrix, before, after)
    if source_is(is_sparse, a) and not batch:  # centred after the product, so in float64
        exact = as_float64(matrix)
        product = move_sparse(a.source.astype("f8", copy=False), where.xp) @ exact
        product -= 0 if before is None else as_float64(before) @ exact
        return cast(product if after is None else product + after, matrix.dtype)
    n = a.shape[-2]
    result = where.xp.empty((*batch, n, matrix.shape[-1]), dtype=matrix.dtype, device=where.device)
    rows = max(block_entries(matrix) * n // max(math.prod(a.shape), 1), _LEAST_ROWS)
    for span, run in row_runs(where, a, matrix.dtype, rows):
        product = (run if before is None else run - before) @ matrix
        result[..., span, :] = product if after is None else product + after
    return result
