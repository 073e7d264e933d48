"""Rows to their count, mean and centred scatter.

Contract: the result is a `Scatter` whose entry (i, j) is good to a few times
`sqrt(rounding[i] * rounding[j])`. Data is shifted before it is multiplied, with no copy of full size.
Products are float64, except that a twin may multiply short runs of float32 rows in float32 unless `double`
is set. Bad values never raise.
"""

from functools import reduce

from ..block import Block, Reader
from ..dispatch import use_cpu_twin, use_cuda_twin
from . import portable
from .scatter import Scatter, merge


def _scatter_of_block(block: Block, centre: bool, double: bool) -> Scatter:
    if use_cuda_twin(block.x):
        from . import cuda

        return cuda.scatter(block, centre, double)
    if use_cpu_twin(block.x):
        from . import cpu

        return cpu.scatter(block, centre, double)
    return portable.scatter(block, centre)


def summarize(read: Reader, centre: bool, double: bool = False) -> Scatter:
    return reduce(merge, (_scatter_of_block(block, centre, double) for block in read()))
