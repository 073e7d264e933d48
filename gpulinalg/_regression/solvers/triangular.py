"""What the solvers that start from a triangle share: their summary, and the way from coefficients to a fit."""

import math
from typing import NamedTuple, TypedDict

from ..._backend.array_types import Array
from ..._backend.errors import NO_DATA, RANK_DEFICIENT
from ..._backend.linalg import norms, svd
from ..._backend.namespaces import cast, identity, namespace
from ..._backend.records import nan_unless
from ..._kernels.normal_equations.contract import Fit, Options, not_asked_for
from ..._sources.reader import Reader
from ..._summaries.scaled import ScaledTriangle, Scales, reduce_rows
from ..._summaries.triangle import scaled_triangle_of
from ..factored import Factored, Solution


class System(NamedTuple):
    """Minimise `norm(r @ coef - rhs)`, in the triangle's units. Unless it `is_wide`, any penalty is folded in."""

    triangle: ScaledTriangle
    r: Array  # (members, q, p)
    rhs: Array  # (members, q, k)
    noise: Array  # (members, p): for each column, the size below which a change in it means nothing

    @property
    def is_wide(self) -> bool:
        return self.r.shape[1] < self.r.shape[2]

    def in_units_of_noise(self) -> tuple[Array, Array]:
        """Which columns vary, and r without the others. Its singular values above 1 count to the rank."""
        varies = norms(self.r, -2) > self.noise
        return varies, namespace(self.r).where(varies[:, None, :], self.r / self.noise[:, None, :], 0.0)

    def fields(self, status: Array, options: Options) -> "_Fields":
        """Those of `Factored` that are the triangle's, and the status with `NO_DATA` in it."""
        count, weight, shift, offset, *_, scales = self.triangle
        status = namespace(status).where(count >= options.min_nobs, status, NO_DATA)
        return {"status": status, "weight": weight, "shift": shift, "offset": offset, "scales": scales}


class _Fields(TypedDict):
    status: Array
    weight: Array
    shift: Array
    offset: Array
    scales: Scales


def penalty_root(triangle: ScaledTriangle, alpha: float) -> Array:
    """(members, p), in the triangle's units."""
    return math.sqrt(alpha) / triangle.scales.root_weight / triangle.scales.x


def _noise(triangle: ScaledTriangle, r: Array, options: Options) -> Array:
    xp, size = namespace(r), norms(r, -2)
    noise = options.precision.factor_noise(size, triangle.sizes_before_centring())
    if options.rcond:
        largest = xp.linalg.svdvals(xp.where((size > noise)[:, None, :], r / size[:, None, :], 0.0))[:, :1]
        noise = xp.maximum(noise, options.rcond * largest * size)
    return xp.where(noise > 0, noise, 1.0)


def _without_null_rows(r: Array, rhs: Array, noise: Array) -> tuple[Array, Array]:
    """Zero the directions that are only rounding, which a small penalty would otherwise fit as signal."""
    xp = namespace(r)
    u, s, _ = svd(r / noise[:, None, :])
    underflows = xp.any((norms(r, -2) == 0) & xp.any(r != 0, axis=1), axis=1, keepdims=True)  # so noise is unknown
    null = (s <= 1) & ~underflows
    kept = xp.where(xp.any(null, axis=1)[:, None, None], xp.where(null[:, :, None], 0.0, u.mT), identity(s.shape[1], s))
    return kept @ r, kept @ rhs


def _system_of(rows: Reader, options: Options) -> System:
    triangle = rows.once(scaled_triangle_of, options.centre, options.alpha)
    xp, r, rhs = namespace(rows.like), triangle.r, triangle.rhs
    noise = _noise(triangle, r, options)
    if options.alpha:
        r, rhs = _without_null_rows(r, rhs, noise)
    if options.alpha and r.shape[1] == rows.p:
        penalty = penalty_root(triangle, options.alpha)[:, None, :] * identity(rows.p, r)
        r, rhs, _ = reduce_rows(xp.concat([r, penalty], axis=1), xp.concat([rhs, xp.zeros_like(rhs)], axis=1))
        noise = _noise(triangle, r, options)
    return System(triangle, r, rhs, noise)


def summarise(rows: Reader, options: Options) -> System:
    """A member that climbs from one of these solvers to the next takes its system along."""
    return rows.once(_system_of, options)


def intercept_and_squares(triangle: ScaledTriangle, coef: Array) -> tuple[Array, Array]:
    """Each (members, k), in the triangle's units. The squares are the residual's."""
    mean, p = triangle.mean, coef.shape[1]
    misfit = namespace(coef).sum((triangle.rhs - triangle.r @ coef) ** 2, axis=1)
    return mean[:, p:] - (mean[:, None, :p] @ coef)[:, 0, :], triangle.leftover + misfit


def solution_of(
    rows: Reader, system: System, factored: Factored, options: Options, coef: Array, *rest: Array
) -> Solution:
    """From coefficients in the triangle's units, and the rest of `intercept_and_squares` if they are known better."""
    xp, triangle, scales = namespace(coef), system.triangle, system.triangle.scales
    intercept, squares = rest or intercept_and_squares(triangle, coef)
    solved = factored.status <= RANK_DEFICIENT

    def finish(values: Array) -> Array:
        return cast(nan_unless(solved, values), rows.like.dtype)

    def as_norm(squares: Array) -> Array:
        return finish(xp.sqrt(squares) * scales.y * scales.root_weight)

    solution = factored.status, finish(coef.mT * (scales.y[:, :, None] / scales.x[:, None, :])), as_norm(squares)
    if not options.statistics:
        return Solution(Fit(*solution, *[not_asked_for(rows.members, rows.like)] * 4), coef)
    fit = Fit(
        *solution,
        intercept=finish(intercept * scales.y),
        total_norm=as_norm(triangle.leftover + xp.sum(triangle.rhs**2, axis=1)),
        nobs=cast(triangle.count, xp.int64),
        spread=finish(
            factored.in_callers_units(factored.spread(options.centre)[:, None, :])[:, 0, :] / scales.root_weight
        ),
    )
    return Solution(fit, coef)
