"""A summary of all the rows seen so far, of size O(p^2), which is kept on the host."""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend.array_types import Foreign
from .._backend.linalg import diagonal
from .._backend.namespaces import to_host
from .._backend.noise import SINGLE, precision_of
from .._backend.records import map_fields
from .._backend.threads import quiet_blas
from .._kernels.gram.contract import Scatter
from .._sources.reader import Reader
from .scaled import ROWS_PER_COLUMN, ScaledTriangle
from .scatter import scatter_of
from .triangle import Summarised, Triangle, merge_triangles, triangle_of, triangle_of_scatter, unscaled

# What an estimator keeps, and so pickles: the names of `Triangle`'s fields, "single", "rows", and any of its own.
Kept: TypeAlias = dict[str, Foreign]


def cheapest_triangle(rows: Reader, centre: bool) -> Triangle:
    """Of one member, on the host. It makes no pass again that a fit to these rows has made.

    A scatter stands in for the rows only if it is accurate, since digits that it has lost do not come back.
    """
    if known := rows.recall(ScaledTriangle):
        return map_fields(to_host, unscaled(known))
    with quiet_blas(rows.p):
        if rows.n >= rows.p:
            scatter = map_fields(to_host, rows.recall(Scatter) or scatter_of(rows, centre, False))
            if triangle := triangle_of_scatter(scatter, precision_of(rows.like).summary_error):
                return triangle
        return map_fields(to_host, rows.fold(partial(triangle_of, centre), merge_triangles, ROWS_PER_COLUMN * rows.p))


def resolved_triangle(scatter: Scatter) -> Triangle:
    """On the host, for a scatter without targets that is known to hold all that matters, even if it is singular."""
    scatter = map_fields(to_host, scatter)
    if triangle := triangle_of_scatter(scatter, np.inf):
        return triangle
    size = np.sqrt(np.maximum(to_host(diagonal(scatter.products)), 0))[:, None, :]
    unit = np.where(size > 0, size, 1)
    values, vectors = np.linalg.eigh(to_host(scatter.products) / unit / unit.mT)
    root = np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT * size
    return Triangle(*scatter[:4], root, root[:, :, :0], scatter.target_squares)


class RunningSummary(NamedTuple):
    triangle: Triangle  # of one member
    single: bool  # whether every chunk was float32
    rows: int  # seen, whatever their weights

    @classmethod
    def of(cls, rows: Reader, triangle: Triangle) -> "RunningSummary":
        return cls(triangle, precision_of(rows.like) is SINGLE, rows.n)

    @classmethod
    def load(cls, kept: Kept) -> "RunningSummary":
        return cls(Triangle(*(kept[name] for name in Triangle._fields)), kept["single"], kept["rows"])

    def reader(self) -> Reader:
        return Summarised(self.triangle, np.empty(0, np.float32 if self.single else np.float64))

    def added_to(self, kept: Kept | None) -> Kept:
        """The one passed in is never changed."""
        triangle, single, rows = self
        if kept is not None:
            earlier = self.load(kept)
            with quiet_blas(triangle.r.shape[2]):
                triangle = merge_triangles(earlier.triangle, triangle)
            single, rows = earlier.single and single, earlier.rows + rows
        return triangle._asdict() | {"single": single, "rows": rows}
