"""A triangle from two scatters: the rows' own, and that of the rows once its Cholesky factor has whitened them.

The second is well-conditioned, so the product of the two factors is as accurate as QR's, from matrix products alone.
"""

from functools import partial, reduce
from typing import NamedTuple

from .._backend import Array, block_entries, map_fields, namespace, spans
from .._backend.linalg import diagonal, scaled_cholesky, solve_factored, solve_upper
from .._backend.threads import run_beside
from .._kernels import LEAST_PRODUCT_ROWS, Block, Scatter, gram
from .._sources import Reader
from .scatter import merge, scatter_of
from .triangle import Triangle

# Up to this error in the first factor, the whitened rows have a condition number near 1.
_LARGEST_FIRST_ERROR = 1e-2
_HELD_BLOCKS = 4  # the room for the threads' scatters, in temporaries


class Whitened(NamedTuple):
    triangle: Triangle | None  # means nothing for members that are not usable; None if all are so
    usable: Array  # (members,)


def _scatter_of_whitened(shift: Array, inverse: Array, coef: Array, centre: bool, block: Block) -> Scatter:
    """The targets become residuals, so that a close fit loses nothing."""
    p = coef.shape[1]

    def of_rows(span: slice) -> Scatter:
        rows = block.rows(span)
        x = rows.zero_unused(rows.x - shift[:, None, :p])
        return gram.scatter(Block(x @ inverse, rows.y - shift[:, None, p:] - x @ coef, rows.weights), centre, True)

    pieces = block.row_spans(LEAST_PRODUCT_ROWS)
    few = max(block_entries(coef) * _HELD_BLOCKS // (coef.shape[0] * p * block.width), 1)
    return reduce(merge, (each for some in spans(len(pieces), few) for each in run_beside(coef, of_rows, pieces[some])))


def whitened_triangle_of(rows: Reader, centre: bool) -> Whitened:
    """One pass besides the scatter's, if it serves any member."""
    first, p = rows.recall(scatter_of, centre, True) or rows.once(scatter_of, centre, False), rows.p
    xp = namespace(first.products)
    usable = xp.all(first.in_range(), axis=1) & xp.all(diagonal(first.products) > 0, axis=1) & xp.isfinite(first.weight)
    upper, inverse, exists = scaled_cholesky(first.products[:, :, :p], usable)
    usable = usable & exists & (first.solve_error(xp.sum(inverse * inverse, axis=2)) < _LARGEST_FIRST_ERROR)
    if not xp.any(usable):
        return Whitened(None, usable)
    coef = xp.where(usable[:, None, None], first.products[:, :, p:], 0.0)
    coef = solve_factored(upper, coef) if coef.shape[2] else coef
    second = rows.fold(partial(_scatter_of_whitened, first.shift, inverse, coef, centre), merge, least_rows=rows.n)
    usable = usable & xp.all(xp.isfinite(second.rounding), axis=1)
    again, _, exists = scaled_cholesky(second.products[:, :, :p], usable)
    r, rhs = again @ upper, xp.where(usable[:, None, None], second.products[:, :, p:], 0.0)
    rhs = solve_upper(again, rhs, transposed=True) if rhs.shape[2] else rhs
    leftover = xp.sqrt(xp.maximum(second.target_squares - xp.sum(rhs * rhs, axis=1), 0.0))
    triangle = Triangle(*first[:4], r, rhs + r @ coef, leftover, first.weight)
    tame = map_fields(lambda a: xp.where(usable[(...,) + (None,) * (a.ndim - 1)], a, 1.0), triangle)
    return Whitened(tame._replace(count=first.count), usable & exists)
