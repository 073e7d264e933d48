"""A summary of all the rows seen so far, of size O(p^2), which is kept on the host."""

from typing import Any, NamedTuple

import numpy as np

from .._backend.linalg import diagonal
from .._backend.namespaces import Array, to_host
from .._backend.threads import quiet_blas
from .._kernels import gram
from .._kernels.block import Reader, fold, map_fields
from .._kernels.gram.factor import ROWS_PER_COLUMN
from .._kernels.gram.scatter import Scatter, map_scatter
from .._kernels.gram.triangle import Triangle, merge_triangles, triangle_of, triangle_of_scatter
from .table import Table

# A chunk's scatter stands in for its rows if a solve from it would be this accurate. Otherwise QR reads them
# again, since digits that a scatter has lost do not come back.
_ALLOWED_ERROR_DOUBLE, _ALLOWED_ERROR_SINGLE = 1e-12, 1e-6


def _is_single(table: Table) -> bool:
    return bool(table.dtype == table.where.xp.float32)


class RunningSummary(NamedTuple):
    """One member. It is stored as a plain dictionary of these names and of `Triangle`'s."""

    triangle: Triangle
    single: bool  # whether every chunk was float32
    rows: int  # seen, whatever their weights

    @classmethod
    def of_rows(cls, table: Table, read: Reader, centre: bool, scatter: Scatter | None = None) -> "RunningSummary":
        """Raises `UnusableValueError` on bad values."""
        p, single = table.p, _is_single(table)
        triangle, allowed = None, _ALLOWED_ERROR_SINGLE if single else _ALLOWED_ERROR_DOUBLE
        if scatter is not None:
            triangle = triangle_of_scatter(map_scatter(to_host, scatter), allowed)
        if triangle is None:
            on_device = fold(read, lambda block: triangle_of(block, centre), merge_triangles, ROWS_PER_COLUMN * p)
            triangle = map_fields(to_host, on_device)
        return cls(triangle, single, table.n)

    @classmethod
    def of_resolved_scatter(cls, table: Table, scatter: Scatter) -> "RunningSummary":
        """For a scatter without targets that is known to hold all that matters, even if it is singular."""
        scatter = map_scatter(to_host, scatter)
        triangle = triangle_of_scatter(scatter, np.inf)
        if triangle is None:
            size = np.sqrt(np.maximum(diagonal(scatter.products), 0))[:, None, :]
            unit = np.where(size > 0, size, 1)
            values, vectors = np.linalg.eigh(scatter.products / unit / unit.mT)
            root = np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT * size
            triangle = Triangle(*scatter[:4], root, root[:, :, :0], scatter.target_squares)
        return cls(triangle, _is_single(table), table.n)

    @property
    def like(self) -> Array:
        return np.zeros((), np.float32 if self.single else np.float64)

    def after(self, stored: dict[str, Any] | None) -> "RunningSummary":
        if stored is None:
            return self
        earlier = self.load(stored)
        triangle = merge_triangles(earlier.triangle, self.triangle)
        return RunningSummary(triangle, earlier.single and self.single, earlier.rows + self.rows)

    def store(self) -> dict[str, Any]:
        return self.triangle._asdict() | {"single": self.single, "rows": self.rows}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "RunningSummary":
        return cls(Triangle(*(stored[name] for name in Triangle._fields)), stored["single"], stored["rows"])


def with_rows(stored: dict[str, Any] | None, table: Table, centre: bool) -> dict[str, Any]:
    """The stored summary with a table's rows added. The one passed in is never changed."""
    with quiet_blas(table.p):
        (stack,) = table.stacks()
        scatter = None if stack.is_wide else gram.summarize(stack.read, centre)
        return RunningSummary.of_rows(table, stack.read, centre, scatter).after(stored).store()
