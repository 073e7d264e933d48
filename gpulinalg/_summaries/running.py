"""A summary of all the rows seen so far, of size O(p^2), which is kept on the host."""

from typing import TypeAlias

import numpy as np

from .._backend import Foreign, map_fields, to_host
from .._backend.blas import quiet_blas
from .._backend.linalg import diagonal, norms
from .._backend.noise import DOUBLE, SINGLE, Precision
from .._backend.validation import check_workspace
from .._kernels import Scatter
from .._sources import Call, Reader, posed
from .scatter import scatter_of
from .triangle import Summarised, Triangle, merge_triangles, triangle_of, triangle_of_scatter
from .whitened import whitened_triangle_of

# What an estimator keeps, and so pickles: the fields of one member's `Triangle`; "single", whether every chunk was
# float32; "rows", how many were seen, whatever their weights; "root_weight", as in `Summarised`; "noise", the last
# three fields of `Precision`; and any names of its own. 0.1.0 kept no "free_weight", "root_weight" or "noise".
Kept: TypeAlias = dict[str, Foreign]

# A scatter does not tell how much of the weight is one row's, which matters only for a column this near its noise.
_NEAR_NOISE = 1e3


def is_clear_of_noise(triangle: Triangle, precision: Precision) -> bool:
    size = norms(triangle.r, -2)
    return bool(np.all(to_host(size >= _NEAR_NOISE * precision.factor_noise(size, triangle.sizes_before_centring()))))


def _from_scatters(rows: Reader, centre: bool, precision: Precision) -> Triangle | None:
    if (whitened := rows.recall(whitened_triangle_of, centre)) and whitened.triangle and whitened.usable[0]:
        triangle: Triangle | None = map_fields(to_host, whitened.triangle)
    else:
        scatter = map_fields(to_host, rows.recall(scatter_of, centre, True) or rows.once(scatter_of, centre, False))
        triangle = triangle_of_scatter(scatter, precision.summary_error)
    return triangle if triangle and (not rows.is_weighted or is_clear_of_noise(triangle, precision)) else None


def cheapest_summary(rows: Reader, centre: bool, precision: Precision) -> Summarised:
    """Of one member, on the host. It makes no pass again that a fit to these rows has made.

    A scatter stands in for the rows only if it is accurate, since digits that it has lost do not come back.
    """
    like = np.empty(0, "f4" if precision.eps == SINGLE.eps else "f8")
    with quiet_blas(rows.p):
        may_skip_qr = rows.n >= rows.p and not rows.recall(triangle_of, centre, 0.0)
        if may_skip_qr and (triangle := _from_scatters(rows, centre, precision)):
            return Summarised(triangle, like)
        return map_fields(to_host, rows.once(triangle_of, centre, 0.0)).summarised(like)


def resolved_triangle(scatter: Scatter) -> Triangle:
    """On the host, for a scatter without targets that is known to hold all that matters, even if it is singular."""
    scatter = map_fields(to_host, scatter)
    if triangle := triangle_of_scatter(scatter, np.inf):
        return triangle
    size = np.sqrt(np.maximum(to_host(diagonal(scatter.products)), 0))[:, None, :]
    unit = np.where(size > 0, size, 1)
    values, vectors = np.linalg.eigh(to_host(scatter.products) / unit / unit.mT)
    root = np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT * size
    return Triangle(*scatter[:4], root, root[:, :, :0], scatter.target_squares, scatter.weight)


def keep(summary: Summarised, rows: int, precision: Precision) -> Kept:
    noise = precision.column_noise, precision.target_noise, precision.weight_noise
    about = {"single": precision.eps == SINGLE.eps, "rows": rows, "root_weight": summary.root_weight, "noise": noise}
    return summary.triangle._asdict() | about


def reader_of(kept: Kept) -> Summarised:
    fields, like = {"free_weight": kept["weight"]} | kept, np.empty(0, "f4" if kept["single"] else "f8")
    return Summarised(Triangle(*(fields[name] for name in Triangle._fields)), like, kept.get("root_weight", 1.0))


def precision_of_kept(kept: Kept) -> Precision:
    goals = SINGLE if kept["single"] else DOUBLE
    return goals._replace(
        **dict(zip(("column_noise", "target_noise", "weight_noise"), kept.get("noise", ()), strict=False))
    )


def _for_both(a: Precision, b: Precision) -> Precision:
    """Results are float32 only if all rows are, while each column is as noisy as its coarsest rows."""
    return (a if a.eps < b.eps else b)._replace(
        column_noise=tuple(np.maximum(a.column_noise, b.column_noise).tolist()),
        target_noise=max(a.target_noise, b.target_noise),
        weight_noise=max(a.weight_noise, b.weight_noise),
    )


def _merged(a: Summarised, b: Summarised) -> Summarised:
    root = max((each.root_weight for each in (a, b) if each.triangle.weight[0]), default=1.0)
    first, second = (each.triangle.reweighted(min(each.root_weight / root, 1.0)) for each in (a, b))
    return Summarised(merge_triangles(first, second), a.like, root)


def with_rows(kept: Kept | None, call: Call, centre: bool, remedy: str) -> Kept:
    """With a call's rows added. The one passed in is never changed. `remedy` is for too many columns."""
    with posed(call, batched=False) as problem:
        check_workspace(min(problem.x.shape), "A running summary", remedy)
        if kept is not None and problem.k != kept["rhs"].shape[2]:
            raise ValueError(f"y has {problem.k} targets, but earlier rows had {kept['rhs'].shape[2]}.")
        (rows,), precision = problem.table().stacks(), problem.precision
        with quiet_blas(rows.p):
            new = call.run(cheapest_summary, rows, centre, precision)
            if kept is None:
                return keep(new, rows.n, precision)
            merged = call.run(_merged, reader_of(kept), new)
    return kept | keep(merged, kept["rows"] + rows.n, _for_both(precision_of_kept(kept), precision))
