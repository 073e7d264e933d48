"""The CPU twin of the scatter kernel for one design with many targets, which it shifts a tile at a time."""

from functools import partial, reduce
from typing import Literal

import numpy as np

from ..._backend import HostArray, spans, to_host
from ..._backend.interrupts import check_wanted
from ..._backend.noise import SMALLEST_NORMAL, blocked_summation_error
from ..._backend.threads import run_blas_in_threads, thread_count
from ..block import Block
from . import portable
from .contract import LEAST_PRODUCT_ROWS, Scatter, Sums, scatter_from_sums

TILE_ENTRIES = 2**15  # which stay in a core's cache
_MOST_THREADED_SUMS = 2**20  # of which each thread keeps its own


def _sum_span(block: Block, shift: HostArray, span: slice) -> HostArray:
    """`[x | 1].T @ [x | 1 | y]` of these shifted rows, and below that the targets' squares."""
    x, y, weights = (
        to_host(block.x)[0],
        to_host(block.y)[0],
        None if block.weights is None else to_host(block.weights)[0],
    )
    p, k, length = x.shape[1], y.shape[1], min(LEAST_PRODUCT_ROWS, span.stop - span.start)
    width = min(max(TILE_ENTRIES // length, 2 * p), k)  # a narrower one would not repay reading the design
    order: Literal["C", "F"] = "F" if abs(y.strides[0]) < abs(y.strides[1]) else "C"
    designs, tiles = np.empty((length, p + 1)), np.empty((length, width), order=order)
    total = np.zeros((p + 2, p + 1 + k))
    of_targets = total[:, p + 1 :]
    for start in range(span.start, span.stop, length):
        rows = slice(start, min(start + length, span.stop))
        design = designs[: rows.stop - start]
        design[:, :p], design[:, p] = x[rows] - shift[:p], 1
        if weights is not None:
            root, (unused,) = np.sqrt(weights[rows, None]), np.nonzero(weights[rows] == 0)
            design[unused] = 0
            design *= root
        total[:-1, : p + 1] += design.T @ design
        for columns in spans(k, width):
            check_wanted()
            tile = tiles[: len(design), : columns.stop - columns.start]
            np.subtract(y[rows, columns], shift[p:][columns], out=tile)
            if weights is not None:
                tile[unused] = 0
                tile *= root
            of_targets[:-1, columns] += design.T @ tile
            of_targets[-1, columns] += np.einsum("ij,ij->j", tile, tile)
    return total


def scatter(block: Block, centre: bool) -> Scatter:
    (_, n, p), k = block.x.shape, block.y.shape[2]
    # The mean of a sample of every target could cost as much as the sums, so the heaviest row stands in for it.
    weights = np.ones(1) if block.weights is None else to_host(block.weights)[0]
    row, is_used = block.y[:, int(weights.argmax()), :], centre and weights.any()
    x_shift = portable.rough_mean(block._replace(y=block.y[:, :, :0]), centre)
    shift = np.concatenate([x_shift, row if is_used else np.zeros((1, k))], axis=1)
    threads = thread_count() if p * k <= _MOST_THREADED_SUMS else 1
    tasks = spans(n, max(-(-n // threads), LEAST_PRODUCT_ROWS))
    total = reduce(np.add, run_blas_in_threads(partial(_sum_span, block, shift[0]), tasks))
    total = np.delete(total, p, axis=1)[None]
    sums = Sums(*block.count_and_weight(), shift, total[:, p], total[:, :p], total[:, -1, p:])
    return scatter_from_sums(sums, centre, blocked_summation_error(n), SMALLEST_NORMAL)
