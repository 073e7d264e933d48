"""Powell and Reid's complete pivoting, for stiff weights, as when a few rows serve as constraints.

Plain QR loses the light rows in the rounding of the heavy ones, and then finds columns dependent that are not. Positive
weights cannot change the rank, so here it is that of the unweighted rows. QR that always pivots on the largest entry
left is accurate row by row (Higham, Accuracy and Stability of Numerical Algorithms, theorem 20.7).
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..._backend import Array, as_float64, cast, identity, namespace
from ..._backend.errors import OK, RANK_DEFICIENT, TRY_NEXT
from ..._backend.linalg import diagonal, invert_upper, norms, solve_upper
from ..._backend.noise import DEPENDENT
from ..._backend.validation import check_workspace
from ..._kernels import Block, Options, Solution
from ..._sources import Reader
from ..._summaries import BEYOND_REFINEMENT, STIFF_RATIO, ScaledTriangle, unweighted_triangle_of, weight_range
from ..heavy_rows import is_overwhelmed
from ..perturbation import has_moved
from . import precise, qr, triangular
from .solver import Solver
from .triangular import System, penalty_root, solution_of

# Plain QR has lost four digits once a pivot is this share of its column.
_SMALL_PIVOT = 1e-4
# Within this factor of the noise, neither its rank nor refinement from it can be trusted.
_NEAR_NOISE = 1e3
# Contradictions within a band of weights this wide cost at most six digits.
_BAND_RATIO = 1e6
# Of the scaled columns. Beyond it, as with a far row among such weights, a row's influence may have no digits.
_LARGEST_ROBUST_CONDITION = 1e14
_OTHER_UNIT = 0.7  # of the rows, in which every step rounds otherwise
# Beyond this ratio of weights, the rounding of a heavy row's residual would show in robust errors, even with rows of
# every weight between, as under a decay.
_RESIDUALS_LOST = 1e22


class _Reduced(NamedTuple):
    """Of [1 | x | y], where the ones are there only with an intercept. The design has q columns."""

    rows: Array  # (members, q, q + k), triangular once the design's columns are in `order`
    order: Array  # (members, q)
    leftover: Array  # (members, k)


def _rounding(sizes: Array) -> Array:
    """What elimination may leave in entries of these sizes. It is small beside each one's row, whatever the units."""
    xp = namespace(sizes)
    units = xp.max(sizes, axis=1, keepdims=True)
    in_units = xp.max(sizes / xp.where(units > 0, units, 1.0), axis=2, keepdims=True) * units
    return DEPENDENT * xp.minimum(xp.max(sizes, axis=2, keepdims=True), in_units)


def _reduce(a: Array, q: int, leftover: Array) -> _Reduced:
    xp, (_, n, width) = namespace(a), a.shape
    floor, rows, order = _rounding(xp.abs(a[:, :, :q])), [], []
    in_design = xp.arange(width, device=a.device) < q
    for _ in range(q):
        sizes = xp.abs(a[:, :, :q])
        is_spent = xp.all(sizes <= floor, axis=2, keepdims=True)  # what is left of such a row is rounding
        a, sizes = xp.where(is_spent & in_design, 0.0, a), xp.where(is_spent, 0.0, sizes)
        order.append(xp.argmax(xp.max(sizes, axis=1), axis=1))
        in_column = xp.arange(width, device=a.device) == order[-1][:, None, None]
        v = xp.sum(xp.where(in_column, a, 0.0), axis=2, keepdims=True)
        largest = xp.max(xp.abs(v), axis=1, keepdims=True)
        in_row = xp.arange(n, device=a.device)[:, None] == xp.argmax(xp.abs(v), axis=1, keepdims=True)
        v = v / xp.where(largest > 0, largest, 1.0)
        v = xp.where(in_row, v + xp.copysign(norms(v, 1)[:, None, :], v), v)
        a = a - v * ((v.mT @ a) * (2 / xp.maximum(v.mT @ v, 1.0)))
        is_pivot = in_row & (largest > 0)
        rows.append(xp.sum(xp.where(is_pivot, a, 0.0), axis=1))
        a = xp.where(is_pivot | in_column, 0.0, a)
    return _Reduced(xp.stack(rows, axis=1), xp.stack(order, axis=1), xp.hypot(leftover, norms(a[:, :, q:], 1)))


def _merge(a: _Reduced, b: _Reduced) -> _Reduced:
    xp = namespace(a.rows)
    return _reduce(xp.concat([a.rows, b.rows], axis=1), a.order.shape[1], xp.hypot(a.leftover, b.leftover))


def _of_band(
    system: System, centre: bool, unit: float, low: Array, high: Array, unscaled: Block
) -> tuple[_Reduced, Array]:
    """Of the rows with `low < weight <= high`; and the greatest weight below those."""
    xp, block, weights = namespace(system.r), system.scales.apply(unscaled), unscaled.weights
    assert weights is not None
    root = xp.sqrt(xp.where((weights > low) & (weights <= high), weights, 0.0)) * unit / system.scales.root_weight
    shifted = xp.concat([block.x, block.y], axis=2) - system.triangle.shift[:, None, :]
    a = xp.concat([xp.ones_like(root)[:, :, None][:, :, : int(centre)], shifted], axis=2) * root[:, :, None]
    below = xp.max(xp.where(weights <= low, weights, 0.0), axis=1, keepdims=True)
    return _reduce(a, block.x.shape[2] + centre, xp.zeros_like(system.triangle.leftover)), below


def _merge_bands(a: tuple[_Reduced, Array], b: tuple[_Reduced, Array]) -> tuple[_Reduced, Array]:
    return _merge(a[0], b[0]), namespace(a[1]).maximum(a[1], b[1])


def _heaviest_first(rows: Reader, system: System, centre: bool, high: Array, unit: float = 1.0) -> _Reduced:
    """A pass for each band of weights, until the rows so far have full rank.

    Heavy rows that contradict one another leave a huge residual, which must be set aside before light rows mix in.
    """
    xp, reduced, low = namespace(high), None, high / _BAND_RATIO
    while reduced is None or xp.any(high > 0):
        band, high = rows.fold(partial(_of_band, system, centre, unit, low, high), _merge_bands)
        reduced = band if reduced is None else _merge(reduced, band)
        is_full = xp.any(reduced.rows[:, -1, : reduced.order.shape[1]] != 0, axis=1, keepdims=True)
        low = xp.where(is_full, 0.0, high / _BAND_RATIO)
    return reduced


def _unweighted(rows: Reader, options: Options) -> ScaledTriangle:
    return unweighted_triangle_of(rows, options.centre, triangular.summarise(rows, options).scales)


def _needs_pivoting(only_if_lost: bool, rows: Reader, system: System, ratio: Array, options: Options) -> Array:
    """Of members that are not wide: those that have one solution, whose digits plain QR loses."""
    xp, triangle, plain = namespace(ratio), system.triangle, options._replace(alpha=0.0, rcond=0.0)
    unweighted = triangular.system_from(rows.once(_unweighted, options), plain)
    # A column that only light rows have is small itself, and still takes on the rounding of the heavy ones.
    weight, size = triangle.free_weight if options.centre else triangle.weight, norms(triangle.r, -2)
    reach = xp.maximum(size, norms(unweighted.r, -2) * xp.sqrt(weight / triangle.count)[:, None])
    small = _NEAR_NOISE * options.precision.factor_noise(size, triangle.sizes_before_centring())
    refines = only_if_lost and not options.keep_factor  # since refinement mends no inverse
    is_refined = (ratio <= BEYOND_REFINEMENT)[:, None] & refines
    small = xp.where(is_refined, small, xp.maximum(small, _SMALL_PIVOT * reach))
    is_lost = xp.any(xp.abs(diagonal(triangle.r)) <= small, axis=1)
    if options.precision.has_weights and options.statistics:
        is_lost |= is_overwhelmed(rows, options.centre)
    has_full_rank = _has_full_rank(system, options)
    if options.rcond:  # which is relative to the weighted design
        return is_lost & has_full_rank
    if options.alpha:
        return is_lost | ~has_full_rank
    return (is_lost | ~has_full_rank) & _has_full_rank(unweighted, plain)


def _has_full_rank(system: System, options: Options) -> Array:
    factored = qr.factor(system, options)
    return system.triangle.count < 0 if factored is None else factored.status == OK


def _wanted(only_if_lost: bool, rows: Reader, system: System, ratio: Array, options: Options) -> Array:
    """(members,): those that need pivoting, by the ratios of their weights."""
    if not system.is_wide:
        return (ratio > STIFF_RATIO) & _needs_pivoting(only_if_lost, rows, system, ratio, options)
    wanted = (ratio > _RESIDUALS_LOST) & (options.alpha > 0)  # short of that, the rows' own basis will do
    if namespace(ratio).any(wanted):
        check_workspace(rows.p, f"A wide ridge fit with weights {_RESIDUALS_LOST:g} times apart", "clip the weights")
    return wanted


def _substituted(system: System, reduced: _Reduced, wanted: Array, alpha: float) -> tuple[Array, Array, Array]:
    """Which of the members that are wanted have a solution; its unknowns, (members, q, k); and the inverse's root."""
    xp, p, q = namespace(wanted), system.r.shape[2], reduced.order.shape[1]
    if alpha:
        penalty = xp.zeros_like(reduced.rows)
        penalty[:, :p, q - p : q] = penalty_root(system.scales, alpha)[:, None, :] * identity(p, penalty)
        reduced = _merge(reduced, reduced._replace(rows=penalty))
    in_order = as_float64(xp.arange(q, device=wanted.device)[:, None] == reduced.order[:, None, :])
    upper = reduced.rows[:, :, :q] @ in_order
    is_solved = wanted & xp.all(diagonal(upper) != 0, axis=1)
    upper = xp.where(is_solved[:, None, None], upper, identity(q, upper))
    root = in_order @ invert_upper(upper)
    return is_solved, in_order @ solve_upper(upper, reduced.rows[:, :, q:]), root[:, q - p :, :]


def _residual_squares(reduced: _Reduced, unknowns: Array, options: Options) -> Array:
    """A penalty leaves a misfit in the triangle too, of which that in the heavy rows may be only rounding."""
    xp, q = namespace(unknowns), unknowns.shape[1]
    if not options.alpha:
        return reduced.leftover**2
    design, targets = reduced.rows[:, :, :q], reduced.rows[:, :, q:]
    misfit = xp.abs(targets - design @ unknowns)
    is_real = misfit > DEPENDENT * (xp.abs(design) @ xp.abs(unknowns))
    return reduced.leftover**2 + xp.sum(xp.where(is_real, misfit, 0.0) ** 2, axis=1)


def _solve(only_if_lost: bool, rows: Reader, options: Options) -> Solution | None:
    xp, p, (least, greatest) = namespace(rows.like), rows.p, weight_range(rows)
    if not xp.any((ratio := greatest / least) > STIFF_RATIO):
        return None
    system = triangular.summarise(rows, options)
    if not xp.any(wanted := _wanted(only_if_lost, rows, system, ratio, options)):
        return None
    reduce = partial(_heaviest_first, rows, system, options.centre, xp.where(wanted, greatest, 0.0)[:, None])
    is_solved, unknowns, root = _substituted(system, reduced := reduce(), wanted, options.alpha)
    q, shift, squares = (
        unknowns.shape[1],
        system.triangle.shift[:, None, :],
        _residual_squares(reduced, unknowns, options),
    )
    coef, level = unknowns[:, q - p :, :], xp.sum(unknowns[:, : q - p, :], axis=1, keepdims=True)
    terms = xp.concat([coef, shift[:, :, p:] - shift[:, :, :p] @ coef + level], axis=1)
    condition = norms(norms(root, -1) * norms(system.triangle.r, -2), -1)
    has_residuals = (ratio <= _RESIDUALS_LOST) & (condition <= _LARGEST_ROBUST_CONDITION)
    factored = system.factored(cast(~is_solved, xp.int8) * TRY_NEXT, options, root, has_residuals=has_residuals)

    is_unsure = is_solved
    if xp.any(may_refine := is_solved & (ratio <= BEYOND_REFINEMENT)):
        exact = precise.refined(rows, system, factored, options, terms, may_refine)
        terms = xp.where(exact.is_settled[:, None, None], exact.terms, terms)
        squares, is_unsure = xp.where(exact.is_settled[:, None], exact.squares, squares), is_solved & ~exact.is_settled
    if xp.any(is_unsure):
        again = _substituted(system, reduce(_OTHER_UNIT), wanted, options.alpha * _OTHER_UNIT**2)[1]
        is_unsure = is_unsure & has_moved(coef, again[:, -p:, :], norms(rows.once(_unweighted, options).triangle.r, -2))
        factored = replace(
            factored, status=xp.where(is_unsure & (factored.status == OK), RANK_DEFICIENT, factored.status)
        )

    fit = solution_of(rows, system, factored, options, terms[:, :p, :], terms[:, p, :], squares).fit
    if options.statistics:  # the heavy rows are fitted exactly, so only the light ones' rounding is in the residual
        lightness = xp.sqrt(least * system.triangle.count / system.triangle.weight)[:, None] / system.scales.root_weight
        fit = fit._replace(residual_noise=fit.residual_noise * cast(lightness, fit.coef.dtype))
    return Solution(fit, terms[:, :p, :], factored)


def _suits(rows: Reader, options: Options) -> bool:
    return rows.offers == "rows" and rows.is_weighted and (rows.n >= rows.p or options.alpha > 0)


SOLVER = Solver("qr", partial(_solve, False), _suits)
# Before a solver that refines, which wins back what plain QR loses as long as some digits are left.
IF_LOST = Solver("precise", partial(_solve, True), _suits)
