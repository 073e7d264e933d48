"""The CPU twin of the ordering kernel: a counting sort, which reads the rows in their own order."""

import numpy as np

from ..._backend import HostArray
from ..compiler import compiled


@compiled
def _count_out(codes: HostArray, places: HostArray, column: HostArray, out: HostArray) -> None:
    for row in range(len(codes)):
        group = np.uintp(codes[row] + 1)
        out[np.uintp(places[group])] = column[row]
        places[group] += 1


def sorted_rows(codes: HostArray, counts: HostArray, matrix: HostArray) -> HostArray:
    out, bits = np.empty(matrix.shape, matrix.dtype, order="F"), f"u{matrix.itemsize}"
    for column, own in zip(matrix.T, out.T, strict=True):
        given = codes.view(), column.view(bits)
        for array in given:
            array.flags.writeable = False  # one compiled version for both kinds of input
        _count_out(given[0], np.cumsum(counts) - counts, given[1], own.view(bits))
    return out
