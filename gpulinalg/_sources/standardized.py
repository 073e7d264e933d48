"""A matrix whose columns have been shifted and scaled."""

from .._backend import Foreign, HostArray, to_host
from .._backend.arrays import working_dtype
from .._backend.namespaces import NUMPY
from .._backend.placement import Placement
from .source import Source
from .stored import Stored


class _OnReading:
    def __init__(self, matrix: Source, mean: HostArray, factor: HostArray) -> None:
        self._matrix, self._mean, self._factor = matrix, mean, factor
        self.shape, self.dtype = matrix.shape, working_dtype(NUMPY, to_host(matrix.like))

    def __getitem__(self, index: tuple[Foreign, Foreign]) -> HostArray:
        rows, columns = index
        if not isinstance(rows, slice):
            piece = self._matrix[:, columns].take(rows, 0)
        else:
            piece = self._matrix[index].read() if isinstance(columns, slice) else self._matrix[rows, :].take(columns, 1)
        result: HostArray = ((to_host(piece) - self._mean[columns]) * self._factor[columns]).astype(self.dtype)
        return result


def standardized(matrix: Source, where: Placement, mean: HostArray, factor: HostArray) -> Source:
    """`(matrix - mean) * factor`. One in memory is copied, and any other is worked out whenever it is read."""
    if matrix.is_stored:
        return Stored.of(_OnReading(matrix, mean, factor), None)
    dtype, put = working_dtype(where.xp, matrix.like), where.put
    result = where.xp.empty(matrix.shape, dtype=dtype, device=where.device)
    for span, run in matrix.runs(where, dtype, matrix.load_length(where, -2, matrix.shape[1])):
        result[span, :] = put((run - put(mean)) * put(factor), dtype)
    return Source(result)
