"""A summary of all the rows seen so far, of size O(p^2), which is kept on the host."""

from typing import TypeAlias

import numpy as np

from .._backend import Foreign, map_fields, to_host
from .._backend.blas import quiet_blas
from .._backend.linalg import diagonal
from .._backend.noise import SINGLE, precision_of
from .._backend.validation import check_workspace
from .._kernels import Scatter
from .._sources import Call, Reader, posed
from .scatter import scatter_of
from .triangle import Summarised, Triangle, merge_triangles, triangle_of, triangle_of_scatter

# What an estimator keeps, and so pickles: the fields of one member's `Triangle`; "single", whether every chunk was
# float32; "rows", how many were seen, whatever their weights; and any names of its own.
Kept: TypeAlias = dict[str, Foreign]


def cheapest_triangle(rows: Reader, centre: bool) -> Triangle:
    """Of one member, on the host. It makes no pass again that a fit to these rows has made.

    A scatter stands in for the rows only if it is accurate, since digits that it has lost do not come back.
    """
    with quiet_blas(rows.p):
        if rows.n >= rows.p and not rows.recall(triangle_of, centre, 0.0):
            scatter = map_fields(to_host, rows.recall(scatter_of, centre, True) or rows.once(scatter_of, centre, False))
            if triangle := triangle_of_scatter(scatter, precision_of(rows.like).summary_error):
                return triangle
        triangle, scales = rows.once(triangle_of, centre, 0.0)
        return map_fields(to_host, triangle.converted(scales))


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


def keep(rows: Reader, triangle: Triangle) -> Kept:
    return triangle._asdict() | {"single": precision_of(rows.like) is SINGLE, "rows": rows.n}


def reader_of(kept: Kept) -> Summarised:
    like = np.empty(0, "f4" if kept["single"] else "f8")
    return Summarised(Triangle(*(kept[name] for name in Triangle._fields)), like)


def with_rows(kept: Kept | None, call: Call, centre: bool, remedy: str) -> Kept:
    """With a call's rows added. The one passed in is never changed. `remedy` is for too many columns."""
    with posed(call, batched=False) as problem:
        check_workspace(min(problem.x.shape), "A running summary", remedy)
        if kept is not None and problem.k != kept["rhs"].shape[2]:
            raise ValueError(f"y has {problem.k} targets, but earlier rows had {kept['rhs'].shape[2]}.")
        (rows,) = problem.table().stacks()
        with quiet_blas(rows.p):
            new = keep(rows, triangle := call.run(cheapest_triangle, rows, centre))
            if kept is None:
                return new
            merged = call.run(merge_triangles, reader_of(kept).triangle, triangle)
    return merged._asdict() | {"single": kept["single"] and new["single"], "rows": kept["rows"] + rows.n}
