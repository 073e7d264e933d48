"""From a stack's rows to small problems with the same solutions: by Cholesky where that is accurate, and else by QR."""

from typing import NamedTuple

from ..._backend import Array, as_float64, cast, concat_members, namespace, overwrite_members
from ..._backend.errors import OK
from ..._backend.linalg import singular_values, svd
from ..._backend.noise import DOUBLE, Precision, counts_to_rank
from ..._kernels import Options
from ..._sources import Reader
from ..solvers import cholesky, triangular


class Reduced(NamedTuple):
    """In float64 and the caller's units. The squared residual is that of `r @ x - rhs`, plus `leftover` squared."""

    r: Array  # (members, q, p)
    rhs: Array  # (members, q, k)
    leftover: Array  # (members, k)
    rank: Array  # (members,)


def by_qr(rows: Reader, options: Options) -> Reduced:
    system = triangular.summarise(rows, options)
    xp, triangle = namespace(system.r), system.triangle.converted(system.scales)
    rank = xp.count_nonzero(counts_to_rank(singular_values(system.in_units_of_noise()[1])), axis=1)
    return Reduced(triangle.r, triangle.rhs, triangle.leftover, cast(rank, xp.int32))


def without_null_directions(rows: Reader, options: Options) -> Reduced:
    """For centred rows, whose columns are noisier than their size shows. Those directions stay in the residual."""
    system = triangular.summarise(rows, options)
    xp, triangle, (varies, in_noise) = (
        namespace(system.r),
        system.triangle.converted(system.scales),
        system.in_units_of_noise(),
    )
    u, s, _ = svd(in_noise)
    r, rhs, kept = triangle.r * as_float64(varies)[:, None, :], triangle.rhs, counts_to_rank(s)
    if not xp.all(kept):
        r, rhs = xp.where(kept[:, :, None], u.mT @ r, 0.0), u.mT @ rhs
    return Reduced(r, rhs, triangle.leftover, cast(xp.count_nonzero(kept, axis=1), xp.int32))


def reduced(rows: Reader, precision: Precision) -> tuple[Reduced, str]:
    """With the name of the most careful solver that it took."""
    goals = precision._replace(coef_error=DOUBLE.coef_error)
    options = Options(keep_factor=True, double=True, precision=goals, largest_solve_error=precision.summary_error)
    if rows.n < rows.p:
        return by_qr(rows, options), "qr"
    xp, steps = namespace(rows.like), cholesky.SOLVER.steps_for(rows, options)
    factored = steps.factor(summary := steps.summarise(rows, options), options)
    assert factored is not None
    assert factored.upper is not None
    fit, coef = steps.solve(rows, summary, factored, options)
    found = Reduced(factored.upper, factored.upper @ coef, as_float64(fit.residual_norm), factored.rank)
    (hard,) = xp.nonzero(is_hard := fit.status != OK)
    if not hard.shape[0]:
        return found, "cholesky"
    overwrite_members(found, is_hard, hard, concat_members([by_qr(part, options) for part in rows.select(hard)]))
    return found, "qr"
