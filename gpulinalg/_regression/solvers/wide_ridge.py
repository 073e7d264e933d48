"""Ridge with fewer rows than columns, as a minimum-norm problem in the coefficients and the residuals."""

from ..._backend import full, identity, namespace
from ..._backend.linalg import minimum_norm_solution
from ..._kernels import Options
from ..._sources import Reader
from ..factored import Factored, Solution, Solver
from .triangular import System, penalty_root, solution_of, summarise


def factor(system: System, options: Options) -> Factored | None:
    if not system.is_wide:
        return None
    xp, (members, _, p), r = namespace(system.r), system.r.shape, system.r
    status, rank = system.status(full((members,), 0, r, xp.int8), options), full((members,), p, r, xp.int32)
    no_inverse = full((members, p, 1), xp.nan, r)
    return Factored(status, rank, system.triangle, no_inverse, scales=system.scales, has_inverse=False)


def solve(rows: Reader, system: System, factored: Factored, options: Options) -> Solution:
    xp, (members, q, p), root = namespace(system.r), system.r.shape, penalty_root(system.scales, options.alpha)
    equations = xp.concat([system.r / root[:, None, :], xp.broadcast_to(identity(q, root), (members, q, q))], axis=2)
    coef = minimum_norm_solution(equations, system.rhs, refine=True)[:, :p, :] / root[:, :, None]
    return solution_of(rows, system, factored, options, coef)


SOLVER = Solver("qr", summarise, factor, solve, suits=lambda _, options: options.alpha > 0)
