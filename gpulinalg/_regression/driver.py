"""Taking each problem of a table to the cheapest solver that gets it right."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence

from .._backend.errors import RankWarning, Status
from .._backend.namespaces import Array, full, namespace
from .._backend.validation import check_non_negative, check_option, check_workspace
from .._kernels import normal_equations
from .._kernels.block import concat_members, overwrite_members
from .._kernels.gram.factor import find_scales
from .._kernels.gram.sparse import SparseRows
from .._kernels.normal_equations.contract import Fit, Options
from .._kernels.normal_equations.portable import solve_in_passes
from .._sources.table import Stack, Table
from . import orthogonal, sparse_wide
from .orthogonal import Solved

_LEAST_TO_MOST_CAREFUL = ("cholesky", "qr", "svd", "precise")

# Up to this size a lone problem is solved exactly in a few milliseconds. Each target costs as much again.
_PRECISE_ENTRIES = 10_000
_PRECISE_TARGETS = 16


def check_solver(solver: str, rcond: float | None) -> float:
    """Gives the cutoff to use; 0 leaves the rank to the noise in the data."""
    check_option(solver, "solver", ("auto", *_LEAST_TO_MOST_CAREFUL))
    return 0.0 if rcond is None else check_non_negative(rcond, "rcond")


def most_careful(solvers: Iterable[str]) -> str:
    return max(solvers, key=_LEAST_TO_MOST_CAREFUL.index)


def join(parts: Sequence[Solved]) -> Solved:
    if len(parts) == 1:
        return parts[0]
    rank = namespace(parts[0].rank).concat([part.rank for part in parts])
    return Solved(concat_members([part.fit for part in parts]), rank, most_careful(part.solver for part in parts))


def finish_failed(fit: Fit, p: int, solve_again: Callable[[Array], Solved] | None) -> Solved:
    """Complete a fit by the normal equations. `solve_again` takes the mask of its FAILED members."""
    xp = namespace(fit.status)
    rank = full(fit.status.shape, p, fit.status, xp.int32)
    rank[fit.status != 0] = 0
    failed = fit.status == int(Status.FAILED)
    if solve_again is None or not xp.any(failed):
        return Solved(fit, rank, "cholesky")
    again = solve_again(failed)
    overwrite_members(fit, failed, again.fit)
    rank[failed] = again.rank
    return Solved(fit, rank, again.solver)


def solve_stack(stack: Stack, options: Options, solver: str, like: Array) -> tuple[Solved, bool]:
    """The solutions, and whether all are known to be OK."""
    xp = namespace(like)

    def carefully(chosen: Array) -> Solved:
        return join([orthogonal.solve(part.read, options, solver, like) for part in stack.select(chosen, options.drop)])

    if stack.is_wide and solver == "auto" and isinstance(stack.read, SparseRows):
        return sparse_wide.solve(stack.read, options, like), False
    if solver != "cholesky" and (solver != "auto" or stack.is_wide):
        return carefully(full((stack.size,), True, like, xp.bool)), False
    if stack.whole is None:
        fit = solve_in_passes(stack.read, options, like)
    else:
        fit = normal_equations.solve(stack.whole, options)
    p = fit.coef.shape[2]
    rank = full((stack.size,), p, like, xp.int32)
    if not xp.any(fit.status):
        return Solved(fit, rank, "cholesky"), True
    if solver == "cholesky":
        find_scales(stack.read)  # bad values raise; they are not the solver's failure
    return finish_failed(fit, p, None if solver == "cholesky" else carefully), False


def _no_members(table: Table) -> Solved:
    xp, p, k = table.where.xp, table.p, table.k
    shapes = [(0,), (0, k, p), (0, k), (0, k), (0, k), (0,), (0, p + 1)]
    dtypes = [xp.int8, *[table.dtype] * 4, xp.int64, table.dtype]
    fit = Fit(*(full(shape, 0, table.like, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)))
    return Solved(fit, full((0,), 0, table.like, xp.int32), "cholesky")


def warn_of_hard_problems(status: Array, stacklevel: int) -> None:
    xp = namespace(status)
    deficient, failed = (int(xp.count_nonzero(status == int(s))) for s in (Status.RANK_DEFICIENT, Status.FAILED))
    total, notes = math.prod(status.shape), []
    if deficient:
        notes.append(f"{deficient} of {total} problems are rank-deficient and got the minimum-norm solution")
    if failed:
        notes.append(f"{failed} of {total} problems are beyond the solver asked for and are NaN; try solver='auto'")
    if notes:
        warnings.warn(f"{', and '.join(notes)}. See the result's status.", RankWarning, stacklevel=stacklevel + 1)


def solver_for(table: Table, solver: str) -> str:
    """A lone small problem gets the exact solution by default."""
    small = table.n * table.p <= _PRECISE_ENTRIES and table.k <= _PRECISE_TARGETS
    return "precise" if solver == "auto" and small and math.prod(table.batch) == 1 else solver


def solve_table(table: Table, options: Options, solver: str) -> tuple[Solved, bool]:
    """All members, flattened, and whether all are known to be OK. Bad values raise `UnusableValueError`."""
    if not math.prod(table.batch):
        return _no_members(table), True
    check_workspace(min(table.n, table.p), "This problem", "reduce its columns first, for example with pca")
    if solver == "cholesky":
        check_workspace(table.p, "solver='cholesky'", "use solver='auto'")
    parts, all_ok = zip(*table.map_stacks(lambda stack, like: solve_stack(stack, options, solver, like)), strict=True)
    return join(parts), all(all_ok)
