"""One matrix as CUR sees it: sums of magnitudes, products, and chosen rows and columns."""

import math
from collections.abc import Iterator
from functools import cached_property

from .._backend.arrays import move, require_real, working_dtype
from .._backend.namespaces import Array, DType, as_float64, block_entries, cast, namespace, take
from .._backend.placement import Placement
from .._backend.validation import check_matrix
from .._kernels.influence import magnitude_sums
from .bad_values import raise_for_bad_value
from .rowwise import row_runs

# A total outside this range may hide squares that overflowed or underflowed.
_SAFE_TOTALS = (1e-200, 1e200)
# Up to this many entries, float32 data is multiplied in float64, which costs nothing that one would notice.
_SMALL_ENTRIES = 2**18


def _reciprocal_power_of_two(size: float) -> float:
    return math.ldexp(1.0, min(-math.frexp(size)[1], 1023))


class Matrix:
    """Sums and products are float64, and are those of `scale * A`, where `scale` is a power of two."""

    def __init__(self, where: Placement, a: Array, name: str = "A") -> None:
        check_matrix(a, name, batched=False)
        require_real(**{name: a})
        self.where, self.name, self._a = where, name, a
        self.shape: tuple[int, int] = a.shape
        self.dtype = working_dtype(where.xp, a)
        self.product_dtype: DType = where.xp.float64 if math.prod(a.shape) <= _SMALL_ENTRIES else self.dtype

    def _runs(self, rows: int | None = None) -> Iterator[tuple[slice, Array]]:
        return row_runs(self.where, self._a, self.product_dtype, rows)

    def _short_runs(self) -> Iterator[tuple[slice, Array]]:
        return self._runs(block_entries(self.where.put(0.0)) // self.shape[1])

    def _sums(self, squared: bool, scale: float) -> tuple[Array, Array]:
        by_row, by_column = [], None
        for _, run in self._runs():
            rows, columns = magnitude_sums(run, squared, scale)
            by_row.append(rows)
            by_column = columns if by_column is None else by_column + columns
        return by_row[0] if len(by_row) == 1 else self.where.xp.concat(by_row), by_column

    def _largest(self) -> float:
        xp = self.where.xp
        largest = float(xp.max(xp.stack([xp.max(xp.abs(run)) for _, run in self._short_runs()])))
        if not math.isfinite(largest):
            raise_for_bad_value({self.name: (self._a, slice(None))})
        return largest

    def magnitudes(self, squared: bool) -> tuple[Array, Array, float, float]:
        """Sums by row and by column, their total, and the scale that they were taken at. Bad values raise."""
        scale = 1.0
        by_row, by_column = self._sums(squared, scale)
        total = float(self.where.xp.sum(by_column))
        if not _SAFE_TOTALS[0] < total < _SAFE_TOTALS[1]:
            scale = _reciprocal_power_of_two(self._largest())
            by_row, by_column = self._sums(squared, scale)
            total = float(self.where.xp.sum(by_column))
        return by_row, by_column, total, scale

    @cached_property
    def _normalized(self) -> tuple[Array, Array, float, float]:
        by_row, by_column, total, scale = self.magnitudes(squared=True)
        more = _reciprocal_power_of_two(total**0.5) if scale == 1 else 1.0
        return by_row * more**2, by_column * more**2, total * more**2, scale * more

    @property
    def row_squares(self) -> Array:
        return self._normalized[0]

    @property
    def column_squares(self) -> Array:
        return self._normalized[1]

    @property
    def total_squares(self) -> float:
        return self._normalized[2]

    @property
    def scale(self) -> float:
        return self._normalized[3]

    def _split_scale(self, b: Array) -> tuple[Array, float]:
        """Half of the scale goes on before a product and half after, so that neither side leaves the range."""
        before = _reciprocal_power_of_two(self.scale**-0.5)
        return cast(b * before, self.product_dtype), self.scale / before

    def times(self, b: Array) -> Array:
        """`A @ b`."""
        b, after = self._split_scale(b)
        parts = [run @ b for _, run in self._runs()]
        return as_float64(parts[0] if len(parts) == 1 else self.where.xp.concat(parts)) * after

    def transposed_times(self, b: Array) -> Array:
        """`A.T @ b`."""
        b, after = self._split_scale(b)
        return sum(as_float64(b[span, :].T @ run) for span, run in self._runs()).T * after  # type: ignore[union-attr]

    def squared_distance(self, left: Array, right: Array) -> float:
        """From `left @ right.T`, entry by entry."""
        left, after = self._split_scale(left / self.scale)
        right, before, total = cast(right, self.product_dtype), self.scale / after, 0.0
        for span, run in self._short_runs():
            difference = left[span, :] @ right.T
            difference -= run * before
            total = total + self.where.xp.sum(magnitude_sums(difference, True, after)[1])
        return float(total)

    def take(self, indices: Array, axis: int) -> Array:
        """Actual rows or columns, unscaled and in the working dtype."""
        indices = move(indices, namespace(self._a), self._a.device)
        return self.where.put(take(self._a, indices, axis), self.dtype)

    def scaled(self, taken: Array) -> Array:
        """What `take` gave, as a dense float64 part of `scale * A`."""
        return as_float64(taken) * self.scale
