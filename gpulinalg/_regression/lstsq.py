"""Least squares without an intercept or statistics."""

from dataclasses import dataclass, field
from typing import Any

from .._backend.arrays import is_complex, working_dtype
from .._backend.errors import Status, UnusableValueError
from .._backend.namespaces import Array, cast
from .._backend.placement import Placement, place
from .._backend.results import Result
from .._backend.validation import check_matrix, common_batch
from .._kernels.normal_equations.contract import Options
from .._sources.bad_values import raise_for_bad_value
from .._sources.table import Table
from .driver import check_solver, solve_table, solver_for, warn_of_hard_problems
from .shapes import targets_as_columns


@dataclass(frozen=True, repr=False, eq=False)
class LstsqResult(Result):
    """The result of `lstsq`.

    Attributes
    ----------
    solution : array, (..., p) or (..., p, k)
    residual_ss : array, (...) or (..., k)
        The sum of squared residuals, whatever the rank.
    rank : array, (...)
    status : array, (...)
        A `Status` for each problem.
    solver : str
        The most careful solver that ran.
    device : str
        Where it ran.

    Examples
    --------
    >>> gl.lstsq([[1.0, 0.0], [0.0, 2.0], [0.0, 0.0]], [1.0, 4.0, 3.0])
    LstsqResult(solution=<2>, residual_ss=9, rank=2, solver='precise', device='cpu')
    """

    __module__ = "gpulinalg"

    solution: Array
    residual_ss: Array
    rank: Array
    status: Array = field(repr=False)
    solver: str
    device: str


def _without_rows_or_columns(where: Placement, a: Array, b: Array, dtype: Any) -> tuple[Array, ...]:
    xp = where.xp
    batch, p, k = common_batch(a=a.shape[:-2], b=b.shape[:-2]), a.shape[-1], b.shape[-1]
    raise_for_bad_value({"b": (b, slice(None))})
    magnitude = xp.abs(where.put(b)) if is_complex(b) else where.put(b)
    squares = xp.broadcast_to(xp.sum(cast(magnitude, dtype) ** 2, axis=-2), (*batch, k))
    if is_complex(a) or is_complex(b):
        dtype = xp.result_type(dtype, xp.complex64)
    status = Status.RANK_DEFICIENT if p else Status.OK
    return (
        xp.zeros((*batch, p, k), dtype=dtype, device=where.device),
        xp.asarray(squares, copy=True),
        xp.zeros(batch, dtype=xp.int32, device=where.device),
        xp.full(batch, int(status), dtype=xp.int8, device=where.device),
    )


def lstsq(
    a: Any, b: Any, *, rcond: float | None = None, solver: str = "auto", device: str | None = None
) -> LstsqResult:
    """Minimise ``norm(a @ x - b)``, for one problem or a batch.

    Parameters
    ----------
    a : array, (..., n, p)
        Real or complex. Batch axes of length 1 broadcast.
    b : array, (..., n) or (..., n, k)
        With one axis fewer than `a`, one target; with as many, k targets.
    rcond : float, optional
        Singular values of the column-scaled `a` below `rcond` times the largest count as zero.
        By default only those within rounding of zero do.
    solver : {"auto", "precise", "cholesky", "qr", "svd"}
        "auto" uses the normal equations, and QR or the SVD for just the problems that need them.
        "precise" gives the exact solution, rounded. The others use that method alone.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.

    Returns
    -------
    LstsqResult
        In the array type of `a`. A rank-deficient or wide problem gets its minimum-norm solution.

    Warns
    -----
    RankWarning
        Once, with the count, if any problem is rank-deficient or failed.

    Examples
    --------
    >>> a = np.random.default_rng(0).normal(size=(1000, 20, 3))
    >>> fit = gl.lstsq(a, a @ [1.0, 2.0, 3.0])
    >>> fit.solution.shape, fit.solution[0].round(9)
    ((1000, 3), array([1., 2., 3.]))
    """
    options = Options(rcond=check_solver(solver, rcond))
    with place(device, a=a, b=b) as (where, (a, b)):
        xp = where.xp
        check_matrix(a, "a", may_be_empty=True)
        b, single = targets_as_columns(a, b, "a", "b")
        dtype = working_dtype(xp, a, b)
        if 0 in a.shape[-2:]:
            solution, squares, rank, status = _without_rows_or_columns(where, a, b, dtype)
            used = "svd" if solver == "auto" else solver
        else:
            table = Table(where, dtype, a, b, None)
            try:
                (fit, rank, used), all_ok = solve_table(table, options, solver_for(table, solver))
            except UnusableValueError:
                raise_for_bad_value({"a": (a, slice(None)), "b": (b, slice(-1 if single else None))})
                raise
            solution, p = fit.coef.mT, a.shape[-1]
            if table.is_complex:
                parts = cast(solution, xp.result_type(dtype, xp.complex64))
                solution, rank = parts[:, :p, :] + 1j * parts[:, p:, :], rank // 2
            if not all_ok:
                warn_of_hard_problems(fit.status, stacklevel=2)
            solution = xp.reshape(solution, (*table.batch, p, table.k))
            squares = xp.reshape(fit.residual_norm, (*table.batch, table.k))
            squares *= squares
            rank, status = xp.reshape(rank, table.batch), xp.reshape(fit.status, table.batch)
        if single:
            solution, squares = solution[..., 0], squares[..., 0]
        return LstsqResult(
            where.give(solution), where.give(squares), where.give(rank), where.give(status), used, where.name
        )
