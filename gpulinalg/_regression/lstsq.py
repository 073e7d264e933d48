"""Least squares without an intercept or statistics."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Array, Foreign, cast
from .._backend.arrays import is_complex
from .._backend.errors import OK, RANK_DEFICIENT, RankWarning
from .._backend.results import Result
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import check_option
from .._kernels import Options
from .._labels import Backend, Saved
from .._sources import Problem, Shown, enter, posed, raise_for_bad_value
from . import tables
from .method import Method, check_rcond
from .shared import fit_table, fit_with_covariance
from .short_way import solved_directly
from .solvers import SolverName, ladder_of
from .statistics import deficiency_note, report

Field: TypeAlias = Literal["solution", "statistics"]


@dataclass(frozen=True, repr=False, eq=False)
class LstsqResult(Result):
    """The result of `lstsq` or `bounded_lstsq`.

    Attributes
    ----------
    solution : array, (..., p) or (..., p, k)
    residual_ss : array, (...) or (..., k)
        The sum of squared residuals, whatever the rank.
    rank : array, (...)
    status : array, (...)
        A `Status` for each problem.
    feature_names : tuple or None
        The column names, if `a` was a data frame.
    solver : str
        The most careful solver that ran.
    device : str
        Where it ran.

    Examples
    --------
    >>> gl.lstsq([[1.0, 0.0], [0.0, 2.0], [0.0, 0.0]], [1.0, 4.0, 3.0])
    LstsqResult(solution=<2>, residual_ss=9, rank=2, solver='precise', device='cpu')
    """

    solution: Foreign
    residual_ss: Foreign
    rank: Foreign
    status: Foreign = field(repr=False)
    solver: str
    device: str
    feature_names: tuple[Foreign, ...] | None = field(default=None, repr=False)
    _labels: Saved | None = field(default=None, repr=False)

    def to_frame(self, field: Field = "solution", *, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each problem and target.

        Parameters
        ----------
        field : {"solution", "statistics"}
            A column for each of `a`'s; or ``residual_ss``, ``rank`` and ``status``.
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> gl.bounded_lstsq(np.eye(2), [0.5, -1.0]).to_frame().to_dict("list")
        {'x0': [0.5], 'x1': [0.0]}
        """
        check_option(field, "field", get_args(Field))
        own, is_multi = self.__getstate__(), self.residual_ss.ndim > self.status.ndim
        own |= {
            name: np.repeat(own[name][..., None], own["solution"].shape[-1], -1)
            for name in ("rank", "status")
            if is_multi
        }
        own |= {"coef": own["solution"].mT if is_multi else own["solution"], "intercept": own["residual_ss"]}
        kind = {"multi_target": is_multi, "fit_intercept": False, "groups": None, "rolling": False}
        fit: Foreign = SimpleNamespace(**own, **kind, _statistics=("residual_ss", "rank", "status"))
        return tables.to_frame(fit, "coef" if field == "solution" else field, backend)


def result_of(problem: Problem, arrays: Sequence[Array], solver: str) -> LstsqResult:
    """From its first four fields, whose batch may be flat, and which have an axis of targets even for one."""
    call, batch, targets = problem.call, problem.batch, () if problem.single_target else (problem.k,)
    shapes = (*batch, problem.x.shape[-1], *targets), (*batch, *targets), batch, batch
    solution, squares, rank, status = map(call.first.give, map(call.where.xp.reshape, arrays, shapes))
    return LstsqResult(solution, squares, rank, status, solver, call.where.name, call.columns, call.labels.saved())


def _without_rows_or_columns(problem: Problem) -> tuple[Array, ...]:
    where, dtype, batch, p = problem.call.where, problem.dtype, problem.batch, problem.x.shape[-1]
    raise_for_bad_value(where, [Shown("b", problem.y)])
    xp, b, k = where.xp, where.put(problem.y.read()), problem.k
    squares = xp.broadcast_to(xp.sum(cast(xp.abs(b) if is_complex(b) else b, dtype) ** 2, axis=-2), (*batch, k))
    if is_complex(problem.x.like) or is_complex(b):
        dtype = xp.result_type(dtype, xp.complex64)
    return (
        xp.zeros((*batch, p, k), dtype=dtype, device=where.device),
        xp.asarray(squares, copy=True),
        xp.zeros(batch, dtype=xp.int32, device=where.device),
        xp.full(batch, RANK_DEFICIENT if p else OK, dtype=xp.int8, device=where.device),
    )


def with_inverse(
    a: Foreign, b: Foreign, rcond: float | None, solver: SolverName, device: str | None, keeps_inverse: bool
) -> tuple[LstsqResult, Array | None]:
    """`lstsq`, with the packed inverses if they are kept."""
    options = Options(rcond=check_rcond(rcond), statistics=keeps_inverse)  # which also set an inverse's accuracy
    method = Method(options, ladder_of(solver), keep_covariance=keeps_inverse)
    with enter(device, {"a": a, "b": b}, flat_is_column=True) as call, posed(call, is_raw=True) as problem:
        if 0 in problem.x.shape[-2:]:
            return result_of(problem, _without_rows_or_columns(problem), method.ladder.name), None
        fits, used, tally, _ = solved = call.run(
            fit_with_covariance if keeps_inverse else fit_table, table := problem.table(), method, problem.precision
        )
        if not solved.all_ok:
            report(tally, fits.status, fits.coef[:, 0, :], fits.unit_stderr, problem, method, stacklevel=3)
        solution, squares, rank = fits.coef.mT, fits.residual_norm, fits.rank
        if table.is_complex:
            parts = cast(solution, call.where.xp.result_type(table.dtype, call.where.xp.complex64))
            solution, rank = parts[:, ::2, :] + 1j * parts[:, 1::2, :], rank // 2
        squares *= squares
        return result_of(problem, (solution, squares, rank, fits.status), used), fits.inverse


def lstsq(
    a: Foreign, b: Foreign, *, rcond: float | None = None, solver: SolverName = "auto", device: str | None = None
) -> LstsqResult:
    """Minimise ``norm(a @ x - b)``, for one problem or a batch.

    Parameters
    ----------
    a : array, (..., n, p), or (n,) for one column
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
    if is_transformed(a, b):
        return transformed(lstsq, locals())
    if rcond is None and solver == "auto" and (found := solved_directly(a, b, device)):
        if is_wide := a.shape[0] < a.shape[1]:
            warnings.warn(f"{deficiency_note(1, 1)}.", RankWarning, stacklevel=2)
        status, used = (RANK_DEFICIENT, "cholesky") if is_wide else (OK, "precise")
        return LstsqResult(*found, np.int32(min(a.shape)), np.int8(status), used, "cpu")
    return with_inverse(a, b, rcond, solver, device, keeps_inverse=False)[0]
