"""Rows to their count, mean and centred scatter.

Contract: the result is a `Scatter` whose entry (i, j) is good to a few times
`sqrt(rounding[i] * rounding[j])`. Data is shifted before it is multiplied, with no copy of full size.
Products are float64, except that a twin may multiply short runs of float32 rows in float32 unless `double`
is set. Bad values never raise.
"""

from functools import reduce
from operator import add

from ..._backend.namespaces import Array, full, namespace, spans
from ..block import Block, Reader, across, fold
from ..dispatch import use_cpu_twin, use_cuda_twin
from ..tolerances import SMALLEST_NORMAL, blocked_summation_error
from . import portable
from .factor import Scales
from .portable import LEAST_PRODUCT_ROWS
from .scatter import Scatter, Sums, merge, scatter_from_sums
from .sparse import SparseRows

_SAMPLE_COLUMNS = 2048  # at a time, so that the sample of a very wide table stays small


def _scatter_of_block(block: Block, centre: bool, double: bool) -> Scatter:
    if use_cuda_twin(block.x):
        from . import cuda

        return cuda.scatter(block, centre, double)
    if use_cpu_twin(block.x):
        from . import cpu

        return cpu.scatter(block, centre, double)
    return portable.scatter(block, centre)


def summarize(read: Reader, centre: bool, double: bool = False) -> Scatter:
    def of_part(part: Reader) -> Scatter:
        if isinstance(part, SparseRows):
            return part.scatter(centre)
        return reduce(merge, (_scatter_of_block(block, centre, double) for block in part()))

    return across(read, of_part, merge)


def summarize_scaled(read: Reader, scales: Scales) -> Scatter:
    """Centred, in float64, and with nothing that can overflow."""
    return fold(read, lambda block: _scatter_of_block(scales.apply(block), True, True), merge, LEAST_PRODUCT_ROWS)


def _moments_of_block(block: Block) -> Scatter:
    (_, n, p), shifted_moments = block.x.shape, portable.shifted_moments
    if use_cpu_twin(block.x):
        from .cpu_moments import shifted_moments
    parts = [portable.rough_mean(block._replace(x=block.x[:, :, span]), True) for span in spans(p, _SAMPLE_COLUMNS)]
    shift = namespace(block.x).concat(parts, axis=1)
    linear, squares = shifted_moments(block, shift)
    sums = Sums(*block.count_and_weight(), shift, linear, full((1, 0, p), 0, shift), squares)
    return scatter_from_sums(sums, True, blocked_summation_error(n), SMALLEST_NORMAL)


def moments(read: Reader) -> Scatter:
    """Means and centred squares alone, with no p x p matrix: x's columns are the result's targets."""

    def of_part(part: Reader) -> Scatter:
        return part.moments() if isinstance(part, SparseRows) else reduce(merge, map(_moments_of_block, part()))

    return across(read, of_part, merge)


def scatter_times(read: Reader, mean: Array, b: Array) -> Array:
    """One member's centred scatter times b, (p, any), in one pass and with no p x p matrix."""

    def of_block(block: Block) -> Array:
        centred = block.zero_unused(block.x - mean)[0, ...]
        return centred.T @ (centred @ b if block.weights is None else centred @ b * block.weights.T)

    def of_part(part: Reader) -> Array:
        if isinstance(part, SparseRows):
            return part.transposed_times(part.times(b))
        return fold(part, of_block, add, least_rows=4 * b.shape[1])

    return across(read, of_part, add)
