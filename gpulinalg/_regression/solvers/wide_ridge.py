"""Ridge with fewer rows than columns, as a minimum-norm problem in the coefficients and the residuals."""

from ..._backend.linalg import minimum_norm_solution
from ..._backend.namespaces import full, identity, namespace
from ..._kernels.normal_equations.contract import Options
from ..._sources.reader import Reader
from ..factored import Factored, Solution, Solver
from .triangular import System, penalty_root, solution_of, summarise


def factor(system: System, options: Options) -> Factored | None:
    xp, (members, _, p) = namespace(system.r), system.r.shape
    if not system.is_wide:
        return None
    return Factored(
        **system.fields(full((members,), 0, system.r, xp.int8), options),
        rank=full((members,), p, system.r, xp.int32),
        inverse_root=full((members, p, 1), xp.nan, system.r),
        has_inverse=False,
    )


def solve(rows: Reader, system: System, factored: Factored, options: Options) -> Solution:
    xp, (members, q, p), root = namespace(system.r), system.r.shape, penalty_root(system.triangle, options.alpha)
    equations = xp.concat([system.r / root[:, None, :], xp.broadcast_to(identity(q, root), (members, q, q))], axis=2)
    coef = minimum_norm_solution(equations, system.rhs)[:, :p, :] / root[:, :, None]
    return solution_of(rows, system, factored, options, coef)


SOLVER = Solver("qr", summarise, factor, solve, suits=lambda _, options: options.alpha > 0)
