"""The solution of least norm in the caller's units, whatever the rank."""

from dataclasses import dataclass, replace

from ..._backend import Array, cast, namespace
from ..._backend.errors import FAILED, RANK_DEFICIENT
from ..._backend.linalg import minimum_norm_solution, norms, svd
from ..._backend.noise import NULL_SHARE_RANGE, counts_to_rank
from ..._kernels import Options
from ..._kernels.careful.contract import MISFIT
from ..._sources import Reader
from ..factored import Factored, Solution, Solver
from .triangular import System, solution_of, summarise


@dataclass(frozen=True, kw_only=True)
class _Decomposed(Factored):
    identified: Array
    # In units of the noise, with zeros for the null directions: u, 1 / the singular values, and vt.
    parts: tuple[Array, Array, Array]
    varies: Array  # (members, p)


def factor(system: System, options: Options, when_deficient: int = RANK_DEFICIENT) -> _Decomposed:
    xp, triangle, p = namespace(system.r), system.triangle, system.r.shape[2]
    varies, r = system.in_units_of_noise()
    u, s, vt = svd(r)
    kept = counts_to_rank(s)
    inverse, rank = xp.where(kept, 1 / s, 0.0), cast(xp.count_nonzero(kept, axis=1), xp.int32)
    vt = xp.where(kept[:, :, None] & varies[:, None, :], vt, 0.0)
    least, most = NULL_SHARE_RANGE
    tolerance = xp.minimum(xp.maximum(xp.max(inverse, axis=1, keepdims=True) ** 2, least), most)
    mean = (xp.sqrt(triangle.weight)[:, None] * triangle.mean[:, :p] / system.noise)[:, None, :]
    has_intercept = norms(mean - (mean @ vt.mT) @ vt, -1) <= xp.maximum(xp.sqrt(tolerance) * norms(mean, -1), p**0.5)
    identified = xp.concat([1 - xp.sum(vt * vt, axis=1) <= tolerance, has_intercept], axis=1)
    status, root = system.status(cast(rank < p, xp.int8) * when_deficient, options), vt.mT * inverse[:, None, :]
    known = status, rank, triangle, root / system.noise[:, :, None]
    return _Decomposed(
        *known, identified=identified, scales=system.scales, noise=system.noise, parts=(u, inverse, vt), varies=varies
    )


def _shortest(system: System, factored: _Decomposed, coordinates: Array) -> Array:
    """In units of the noise, the solution that is shortest in the caller's."""
    xp, p, x_scale, (_, _, vt) = namespace(system.r), system.r.shape[2], system.scales.x, factored.parts
    # An identified coefficient is the same in any units. It takes those of the others, or its own could
    # blow the rounding in the null space up into a real shift of theirs.
    identified = factored.identified[:, :p]
    fixed = identified | ~factored.varies
    unit = xp.where(fixed, 0.0, system.noise * (x_scale / xp.max(xp.where(fixed, 0.0, x_scale), axis=1, keepdims=True)))
    unit = xp.where(identified, 1.0, xp.where(unit > 0, unit / xp.max(unit, axis=1, keepdims=True), 0.0))
    return minimum_norm_solution(vt * unit[:, None, :], coordinates, refine=True) * unit[:, :, None]


def solve(rows: Reader, system: System, factored: _Decomposed, options: Options) -> Solution:
    xp, (u, inverse, vt), r = namespace(system.r), factored.parts, system.r / system.noise[:, None, :]
    coordinates = (u.mT @ system.rhs) * inverse[:, :, None]
    scaled, coef = vt.mT @ coordinates, _shortest(system, factored, coordinates)
    misfit = xp.where(inverse[:, :, None] > 0, u.mT @ (r @ (coef - scaled)), 0.0)
    fits = norms(misfit, 1) <= MISFIT * norms(xp.abs(r) @ xp.abs(scaled), 1)
    coef = xp.where(fits[:, None, :], coef, scaled)
    # A column with a large offset is small in these units, which costs the others digits. One step wins them back.
    step = vt.mT @ ((u.mT @ (system.rhs - r @ coef)) * inverse[:, :, None])
    coef = coef + xp.where(factored.identified[:, : rows.p, None], step, 0.0)
    return solution_of(rows, system, factored, options, coef / system.noise[:, :, None])


SOLVER = Solver("svd", summarise, factor, solve)
# For a caller who asked for a solver that needs full rank: a deficient member fails, and its rank says why.
RANK_ALONE = replace(SOLVER, factor=lambda system, options: factor(system, options, FAILED))
