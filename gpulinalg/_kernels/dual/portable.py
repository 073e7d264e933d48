"""The definition of the dual kernel."""

from typing import NamedTuple

from ..._backend import Array, as_float64, full, identity, namespace
from ..._backend.linalg import diagonal, norms, row_squares, scaled_cholesky, sum_rows
from ..._backend.noise import EPS, is_safe_size
from ..block import Block
from ..factored import Mean
from ..normal_equations.contract import Fit, Options, as_fit
from . import rules


class _Centred(NamedTuple):
    count: Array  # type: ignore[assignment]  # (members,)
    weight: Array
    shift: Array  # (members, p + k); the mean is `shift + offset`
    offset: Array
    root: Array  # (members, n, 1), of the weights
    x: Array  # centred and weighted, with zeros for the columns that are constant
    y: Array
    squares: Array  # (members, p), of x
    noise: Array  # (members, p), squared


def _centred(block: Block, options: Options) -> _Centred:
    xp = namespace(block.x)
    count, weight = block.count_and_weight()
    root = full((*block.x.shape[:2], 1), 1, count) if block.weights is None else xp.sqrt(block.weights)[:, :, None]
    shares = (root * root).mT * (float(options.centre) / weight[:, None, None])
    heaviest = xp.arange(block.x.shape[1], device=root.device) == xp.argmax(root, axis=1, keepdims=True)
    anchor = as_float64(heaviest) * float(options.centre)  # a shift by one of the rows leaves a constant exactly zero

    def centred(values: Array) -> tuple[Array, Array, Array]:
        values = as_float64(block.zero_unused(values))
        values = values - (shift := anchor @ values)
        values -= (offset := shares @ values)
        return shift[:, 0, :], offset[:, 0, :], values if block.weights is None else values * root

    (x_shift, x_offset, x), (y_shift, y_offset, y) = centred(block.x), centred(block.y)
    squares = sum_rows(x * x)
    noise = options.precision.squared_noise(squares, weight, x_shift + x_offset)
    if xp.any(is_constant := rules.is_constant(squares, noise, options.alpha) & (squares > 0)):
        x, squares = xp.where(is_constant[:, None, :], 0.0, x), xp.where(is_constant, 0.0, squares)
    means = xp.concat([x_shift, y_shift], axis=1), xp.concat([x_offset, y_offset], axis=1)
    return _Centred(count, weight, *means, root, x, y, squares, xp.where(squares > 0, noise, 0.0))


def _inverse_root(summary: _Centred, options: Options) -> tuple[Array, Array] | None:
    """Of the rows' products plus the penalty, (members, n, n); and for which members it will do, if any."""
    xp, n, root, squares = namespace(summary.x), summary.x.shape[1], summary.root, summary.squares
    total, of_y = xp.sum(squares, axis=1), xp.max(xp.abs(summary.y), axis=1)
    usable = is_safe_size(xp.sqrt(total)) & xp.all(rules.is_in_range(of_y), axis=1)
    # Rows out of use, and the mean's direction, are null. They get a typical size instead, and solve to zero.
    of_mean = root * (root.mT * (float(options.centre) / summary.weight[:, None, None]))
    null = (identity(n, root) * as_float64(root == 0) + of_mean) * (total / summary.count)[:, None, None]
    products = summary.x @ summary.x.mT + null + options.alpha * identity(n, root)
    _, inverse, exists = scaled_cholesky(products, usable)
    inflation, smallest = row_squares(inverse), xp.min(xp.where(squares > 0, squares, xp.inf), axis=1)
    sizes = xp.sum(inflation, axis=1), xp.max(squares, axis=1), smallest, xp.max(summary.noise, axis=1)
    usable &= exists & rules.is_usable(EPS * xp.sum(inflation * diagonal(products), axis=1), *sizes, options.alpha)
    return (inverse, usable) if xp.any(usable) else None


def solve(block: Block, options: Options) -> tuple[Fit, Mean] | None:
    if (found := _inverse_root(summary := _centred(block, options), options)) is None:
        return None
    xp, x, y, (members, _, p), (root, usable) = namespace(block.x), summary.x, summary.y, block.x.shape, found
    status = rules.status_of(usable, summary.count, options.min_nobs, options.alpha)
    dual = root @ (root.mT @ y)
    coef = x.mT @ dual
    coef += x.mT @ (step := root @ (root.mT @ (y - x @ coef - options.alpha * dual)))
    floats = [coef.mT, norms(options.alpha * (dual + step), 1)]
    if options.statistics:
        total, mean = norms(y, 1), (summary.shift + summary.offset)[:, None, :]
        intercept = (mean[:, :, p:] - mean[:, :, :p] @ coef)[:, 0, :]
        floats += [intercept, total, full((members, p + 1), xp.nan, y), total * xp.nan]
    return as_fit(block.x, status, floats, summary.count), Mean(summary.weight, summary.shift, summary.offset)
