"""From a stack's rows to small problems with the same solutions: by Cholesky where that is accurate, and else by QR."""

from functools import partial
from typing import NamedTuple

from .._backend import Array, as_float64, cast, concat_members, namespace, overwrite_members, take
from .._backend.errors import OK
from .._backend.linalg import norms, reduce_rows, singular_values, svd
from .._backend.noise import DOUBLE, Precision, counts_to_rank
from .._kernels import Block, Options
from .._regression.solvers import cholesky, triangular
from .._sources import Reader

# A total can force a huge residual, and QR's error grows with that times the square of the condition number.
_LARGEST_CONDITION = 1e3


class Reduced(NamedTuple):
    """In float64 and the caller's units. The squared residual is that of `r @ x - rhs`, plus `leftover` squared."""

    r: Array  # (members, q, p)
    rhs: Array  # (members, q, k)
    leftover: Array  # (members, k)
    rank: Array  # (members,)


def _without_common_part(total: Array, block: Block) -> tuple[Array, Array, Array]:
    """What all of a row's entries share adds only itself times the total. Taking out the least loses no digits."""
    xp, x, y = namespace(block.x), as_float64(block.x), as_float64(block.y)
    common = xp.take_along_axis(x, xp.argmax(-xp.abs(x), axis=2, keepdims=True), axis=2)
    x = x - common
    is_spent = xp.all(x == 0, axis=2, keepdims=True)  # so its residual, however large, is set aside
    y = y - common * total[:, None, :]
    if block.weights is not None:
        roots = xp.sqrt(block.weights)[:, :, None]
        x, y = (xp.where(roots == 0, 0.0, each * roots) for each in (x, y))
    r, rhs, leftover = reduce_rows(x, xp.where(is_spent, 0.0, y))
    return r, rhs, xp.hypot(leftover, norms(xp.where(is_spent, y, 0.0), 1))


def _merge(a: tuple[Array, Array, Array], b: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    xp = namespace(a[0])
    r, rhs, leftover = reduce_rows(xp.concat([a[0], b[0]], axis=1), xp.concat([a[1], b[1]], axis=1))
    return r, rhs, xp.hypot(xp.hypot(a[2], b[2]), leftover)


def by_qr(rows: Reader, options: Options, total: Array | None) -> Reduced:
    system = triangular.summarise(rows, options)
    xp, triangle = namespace(system.r), system.triangle.converted(system.scales)
    values = singular_values(system.in_units_of_noise()[1])
    rank = cast(xp.count_nonzero(counts_to_rank(values), axis=1), xp.int32)
    found = Reduced(triangle.r, triangle.rhs, triangle.leftover, rank)
    if total is None or not xp.any(is_ill := (rank == rows.p) & (values[:, 0] > _LARGEST_CONDITION * values[:, -1])):
        return found
    r, rhs, leftover = rows.fold(partial(_without_common_part, total), _merge, rows.p)
    is_ill = (is_ill & xp.all(xp.isfinite(leftover), axis=1))[:, None]
    r, rhs = xp.where(is_ill[:, :, None], r, found.r), xp.where(is_ill[:, :, None], rhs, found.rhs)
    return Reduced(r, rhs, xp.where(is_ill, leftover, found.leftover), rank)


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


def reduced(rows: Reader, precision: Precision, total: Array | None) -> tuple[Reduced, str]:
    """With the name of the most careful solver that it took."""
    goals = precision._replace(coef_error=DOUBLE.coef_error)
    options = Options(keep_factor=True, double=True, precision=goals, largest_solve_error=precision.summary_error)
    if rows.n < rows.p:
        return by_qr(rows, options, total), "qr"
    xp, solution = namespace(rows.like), cholesky.SOLVER.version_for(rows, options).solve(rows, options)
    assert solution is not None
    fit, coef, factored = solution
    assert factored.upper is not None
    found = Reduced(factored.upper, factored.upper @ coef, as_float64(fit.residual_norm), factored.rank)
    (hard,) = xp.nonzero(is_hard := fit.status != OK)
    if not hard.shape[0]:
        return found, "cholesky"
    parts, done = [], 0
    for part in rows.select(hard):
        own = hard[done : (done := done + part.members)]
        parts.append(by_qr(part, options, None if total is None else take(total, own)))
    overwrite_members(found, is_hard, hard, concat_members(parts))
    return found, "qr"
