"""One matrix as CUR sees it: sums of magnitudes, products, and chosen rows and columns."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from .._backend.arrays import at_home, move, move_sparse, require_real, working_dtype
from .._backend.deferred import is_sparse, source_is
from .._backend.namespaces import Array, DType, as_float64, block_entries, cast, full, namespace, spans, take
from .._backend.placement import Placement
from .._backend.validation import check_matrix
from .._kernels.gram.sparse import with_values
from .._kernels.influence import magnitude_sums
from .bad_values import raise_for_bad_value
from .partitions import is_partitioned, map_parts
from .rowwise import row_runs

# A total outside this range may hide squares that overflowed or underflowed.
_SAFE_TOTALS = (1e-200, 1e200)
# Up to this many entries, float32 data is multiplied in float64, which costs nothing that one would notice.
_SMALL_ENTRIES = 2**18


def _reciprocal_power_of_two(size: float) -> float:
    return math.ldexp(1.0, min(-math.frexp(size)[1], 1023))


def _map_runs(where: Placement, a: Array, dtype: DType, function: Callable[..., Any], beside: list[Array]) -> list[Any]:
    """`function(run, *the same rows of the arrays beside)` for each dense or sparse run of rows."""
    if is_partitioned(a):
        parts = map_parts(
            where,
            lambda here, _, a, *rest: _map_runs(here, a, dtype, function, [*map(here.put, rest)]),
            [a, *beside],
            0,
        )
        return [outcome for part in parts for outcome in part]
    if source_is(is_sparse, a):
        return [function(move_sparse(a.source.astype(dtype, copy=False), where.xp), *beside)]
    return [function(run, *(b[span, :] for b in beside)) for span, run in row_runs(where, a, dtype)]


def _sums_of(run: Any, squared: bool, scale: float) -> tuple[Array, Array]:
    if not is_sparse(run):
        return magnitude_sums(run, squared, scale)
    values = with_values(run, abs(as_float64(run.data) * scale) ** (1 + squared))
    return values @ full(run.shape[1:], 1, run.data), values.T @ full(run.shape[:1], 1, run.data)


def _short_runs(run: Any, like: Array) -> list[slice]:
    return spans(run.shape[0], block_entries(like) // run.shape[1])


def _largest_of(run: Any) -> float:
    values = run.data[:, None] if is_sparse(run) else run
    xp = namespace(values)
    extremes = [xp.max(xp.abs(values[span, :])) for span in _short_runs(values, values) if span.stop]
    return float(xp.max(xp.stack(extremes))) if extremes else 0.0


class Matrix:
    """Sums and products are float64, and are those of `scale * A`, where `scale` is a power of two."""

    def __init__(self, where: Placement, a: Array, name: str = "A") -> None:
        check_matrix(a, name, batched=False)
        require_real(**{name: a})
        self.where, self._a, self._name = where, a, name
        self.shape: tuple[int, int] = a.shape
        self.dtype = working_dtype(where.xp, a)
        # Sparse products have one running sum, which would lose digits in float32.
        exact = math.prod(a.shape) <= _SMALL_ENTRIES or source_is(is_sparse, a)
        self.product_dtype: DType = where.xp.float64 if exact else self.dtype

    def _map(self, function: Callable[..., Any], *beside: Array) -> list[Any]:
        return _map_runs(self.where, self._a, self.product_dtype, function, list(beside))

    def _concat(self, parts: Any) -> Array:
        return parts[0] if len(parts) == 1 else self.where.xp.concat(parts)

    def _sums(self, squared: bool, scale: float) -> tuple[Array, Array, float, float]:
        by_row, by_columns = zip(*self._map(lambda run: _sums_of(run, squared, scale)), strict=True)
        by_column = sum(by_columns[1:], by_columns[0])
        return self._concat(by_row), by_column, float(self.where.xp.sum(by_column)), scale

    def magnitudes(self, squared: bool) -> tuple[Array, Array, float, float]:
        """Sums by row and by column, their total, and the scale that they were taken at. Bad values raise."""
        sums = self._sums(squared, 1.0)
        if _SAFE_TOTALS[0] < sums[2] < _SAFE_TOTALS[1]:
            return sums
        largest = self._map(_largest_of)
        if not all(map(math.isfinite, largest)):
            raise_for_bad_value({self._name: (self._a, slice(None))})
        return self._sums(squared, _reciprocal_power_of_two(max(largest)))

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
        return as_float64(self._concat(self._map(lambda run: run @ b))) * after

    def transposed_times(self, b: Array) -> Array:
        """`A.T @ b`."""
        b, after = self._split_scale(b)
        parts = self._map(lambda run, rows: as_float64(run.T @ rows if is_sparse(run) else (rows.T @ run).T), b)
        return sum(parts[1:], parts[0]) * after

    def squared_distance(self, left: Array, right: Array) -> float:
        """From `left @ right.T`, entry by entry."""
        left, after = self._split_scale(left / self.scale)
        right, before = cast(right, self.product_dtype), self.scale / after

        def of_run(run: Any, rows: Array) -> float:
            total = 0.0
            for span in _short_runs(run, right):
                difference = rows[span, :] @ right.T
                difference -= (run[span].toarray() if is_sparse(run) else run[span, :]) * before
                total = total + namespace(right).sum(magnitude_sums(difference, True, after)[1])
            return float(total)

        return math.fsum(self._map(of_run, left))

    def take(self, indices: Array, axis: int) -> Array:
        """Actual rows or columns, unscaled and in the working dtype. Those of a sparse matrix are sparse."""
        indices = move(indices, namespace(self._a), self._a.device)
        if source_is(is_sparse, self._a):
            with at_home(self._a):
                return self._a.source[(*[slice(None)] * axis, indices)].astype(self.dtype)
        return self.where.put(take(self._a, indices, axis), self.dtype)

    def scaled(self, taken: Array) -> Array:
        """What `take` gave, as a dense float64 part of `scale * A`."""
        return self.where.put(taken.toarray() if is_sparse(taken) else taken, self.where.xp.float64) * self.scale
