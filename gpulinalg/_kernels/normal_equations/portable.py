"""The definition of the normal-equation kernel."""

import operator
from functools import reduce
from typing import NamedTuple

from ..._backend.errors import Status
from ..._backend.linalg import cholesky, diagonal, invert_upper, solve_upper, sum_rows
from ..._backend.namespaces import EPS, Array, cast, full, identity, is_numpy, namespace
from ..._backend.threads import run_blas_in_threads
from .. import gram
from ..block import Block, Reader, across, concat_members, map_fields, nan_unless
from ..gram.scatter import Scatter
from ..tolerances import SMALLEST_NORMAL
from .contract import LARGEST_NOISE_SHARE, LARGEST_SOLVE_ERROR, Fit, Goals, Options, goals_for
from .sandwich import robust_errors


class _Factored(NamedTuple):
    """The scatter plus the penalty is `upper.mT @ upper`."""

    upper: Array  # (members, p, p)
    inverse_root: Array  # (members, p, p); the inverse scatter is this times its transpose
    variance: Array  # (members, p), the diagonal of the inverse scatter
    solve_error: Array  # (members,)
    usable: Array  # (members,)


class _Residual(NamedTuple):
    """Weighted sums of the residual r, each (members, any, k)."""

    with_columns: Array  # centred x times r
    total: Array
    squares: Array  # about r's mean
    magnitude: Array  # of the shifted target, to tell zero from underflow


def _factor(scatter: Scatter, options: Options, goals: Goals) -> _Factored:
    xp = namespace(scatter.products)
    p = scatter.products.shape[1]
    eye = identity(p, scatter.products)
    matrix = scatter.products[:, :, :p]
    squares = diagonal(matrix)
    rounding = scatter.rounding[:, :p]
    if options.alpha:
        matrix, rounding = matrix + options.alpha * eye, rounding + EPS * options.alpha
    positive = (rounding > scatter.underflow * scatter.count[:, None]) & (diagonal(matrix) > 0)
    usable = xp.all(positive, axis=1) & xp.isfinite(xp.sum(scatter.rounding, axis=1))
    size = xp.sqrt(xp.where(usable[:, None], diagonal(matrix), 1.0))[:, :, None]
    upper, exists = cholesky(xp.where(usable[:, None, None], matrix / size / size.mT, eye))
    inverse_root = invert_upper(upper) / size
    variance = xp.sum(inverse_root * inverse_root, axis=2)

    solve_error = scatter.solve_error(variance, options.alpha)
    size_before_centring = squares + scatter.weight[:, None] * scatter.mean[:, :p] ** 2
    noise = goals.noise**2 * size_before_centring + (p * options.rcond**2) * squares
    usable &= exists & (solve_error < LARGEST_SOLVE_ERROR) & (xp.sum(variance * noise, axis=1) < LARGEST_NOISE_SHARE)
    return _Factored(upper * size.mT, inverse_root, variance, solve_error, usable)


def _residual(read: Reader, scatter: Scatter, coef: Array, level: Array, centre: bool) -> _Residual:
    """One pass, for the residual of the shifted data."""
    xp = namespace(coef)
    p, shift = coef.shape[1], scatter.shift[:, None, :]

    def sums(block: Block) -> _Residual:
        x = block.zero_unused(block.x - shift[:, :, :p])
        y = block.zero_unused(block.y - shift[:, :, p:])
        r = y - level - x @ coef
        weighted = r if block.weights is None else r * block.weights[:, :, None]
        return _Residual(x.mT @ weighted, *(sum_rows(a)[:, None, :] for a in (weighted, weighted * r, xp.abs(y))))

    def add(a: _Residual, b: _Residual) -> _Residual:
        return map_fields(operator.add, a, b)

    def of_block(block: Block) -> _Residual:
        pieces = [block.rows(span) for span in block.row_spans()]
        threaded = is_numpy(coef) and block.y.shape[2] <= p  # otherwise the partial sums are too large to keep
        return reduce(add, run_blas_in_threads(sums, pieces) if threaded else map(sums, pieces))

    with_columns, total, squares, magnitude = across(read, lambda part: reduce(add, map(of_block, part())), add)
    if centre:
        with_columns = with_columns - scatter.offset[:, :p, None] * total
        squares = squares - total * (total / scatter.weight[:, None, None])
    return _Residual(with_columns, total, squares, magnitude)


def solve_scatter(read: Reader | None, scatter: Scatter, options: Options, like: Array) -> tuple[Fit, bool]:
    """The fit, and whether it is known to be OK throughout. Without a reader, one that needs it fails."""
    xp, goals = namespace(like), goals_for(like)
    p = scatter.products.shape[1]
    upper, inverse_root, variance, solve_error, usable = _factor(scatter, options, goals)
    x_offset = scatter.offset[:, None, :p]

    def step(coef: Array, gradient: Array, squares: Array) -> tuple[Array, Array]:
        """The correction to `coef`, and the residual sum of squares after it."""
        if options.alpha:
            gradient = gradient - options.alpha * coef
        gradient = xp.where(usable[:, None, None], gradient, 0.0)
        change = solve_upper(upper, solve_upper(upper, gradient, transposed=True))
        gain = gradient + options.alpha * (2 * coef + change) if options.alpha else gradient
        return change, squares - sum_rows(change * gain)[:, None, :]

    coef, squares = step(0.0, scatter.products[:, :, p:], scatter.target_squares[:, None, :])
    level = scatter.offset[:, None, p:] - x_offset @ coef

    # The residual found by subtraction is lost when the fit is close, or when the target's squares vanish.
    lost = scatter.rounding[:, None, p:] + scatter.rounding[:, None, :p] @ (coef * coef)
    faint = ~scatter.in_range()[:, None, p:]
    unfinished = xp.any(faint | ~(lost < goals.residual * squares), axis=(1, 2))
    goal = xp.maximum(xp.sqrt(EPS * xp.abs(solve_error)), goals.coef)  # or QR's own error, if that is larger
    error = solve_error
    unfinished = unfinished | (error > goal)
    enough = scatter.count >= options.min_nobs
    all_solved = bool(xp.all(usable & enough & ~unfinished))
    if read is None:
        usable &= ~unfinished
    while read and not all_solved and xp.any(usable & unfinished):
        residual = _residual(read, scatter, coef, level, options.centre)
        change, squares = step(coef, residual.with_columns, residual.squares)
        coef = coef + change
        if options.centre:
            level = level + residual.total / scatter.weight[:, None, None] - x_offset @ change
        usable &= xp.all(xp.isfinite(squares) & ~(faint & (residual.magnitude > 0)), axis=(1, 2))
        error = error * solve_error
        unfinished = error > goal

    solved = usable & enough
    status = xp.where(enough, cast(~usable, xp.int8) * int(Status.FAILED), int(Status.NO_DATA))

    def finish(values: Array) -> Array:
        return cast(values if all_solved else nan_unless(solved, values), like.dtype)

    fit = Fit(status, finish(coef.mT), finish(xp.sqrt(xp.maximum(squares[:, 0, :], 0.0))), None, None, None, None)
    if options.statistics:
        intercept = scatter.shift[:, None, p:] - scatter.shift[:, None, :p] @ coef + level
        at_origin = xp.sum((scatter.mean[:, None, :p] @ inverse_root) ** 2, axis=2)
        at_origin = at_origin + float(options.centre) / scatter.weight[:, None]
        fit = fit._replace(
            intercept=finish(intercept[:, 0, :]),
            total_norm=finish(xp.sqrt(xp.maximum(scatter.target_squares, 0.0))),
            nobs=cast(scatter.count, xp.int64),
            spread=finish(xp.sqrt(xp.concat([variance, at_origin], axis=1))),
        )
    if options.cov_type != "nonrobust":
        errors = full((*fit.residual_norm.shape, p + 1), xp.nan, like)
        if read is not None:
            errors = robust_errors(read, scatter.mean, scatter.weight, inverse_root, coef, options)
        fit = fit._replace(robust_errors=finish(errors))
    return fit, all_solved


def solve_in_passes(read: Reader, options: Options, like: Array) -> Fit:
    """Solve from rows that need not be in memory at once. `like` has their dtype and device.

    The reader does the dropping of rows. Well-conditioned problems are read once.
    """
    scatter = gram.summarize(read, options.centre)
    fit, all_solved = solve_scatter(read, scatter, options, like)
    was_single = scatter.underflow > SMALLEST_NORMAL
    if was_single and not all_solved and namespace(like).any(fit.status == int(Status.FAILED)):
        fit, _ = solve_scatter(read, gram.summarize(read, options.centre, double=True), options, like)
    return fit


def solve(block: Block, options: Options) -> Fit:
    like = full((), 0, block.x, block.x.dtype)

    def solve_members(span: slice) -> Fit:
        part = block.members(span).without_gaps() if options.drop else block.members(span)
        return solve_in_passes(lambda: [part], options, like)

    return concat_members([solve_members(span) for span in block.member_spans()])
