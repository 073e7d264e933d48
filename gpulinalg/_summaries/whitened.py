"""A triangle from two scatters: the rows' own, and that of the rows once its Cholesky factor has whitened them.

The second is well-conditioned, so the product of the two factors is as accurate as QR's, from matrix products alone.
"""

from functools import partial
from typing import NamedTuple

from .._backend import Array, map_fields, namespace
from .._backend.linalg import diagonal, scaled_cholesky, solve_factored, solve_upper
from .._kernels import Whitening, gram
from .._sources import Reader
from .scatter import merge, scatter_of
from .triangle import Triangle

# Up to this error in the first factor, the whitened rows have a condition number near 1.
_LARGEST_FIRST_ERROR = 1e-2
LEAST_WHITENED_ENTRIES = 2**13  # below which QR is as fast


class Whitened(NamedTuple):
    triangle: Triangle | None  # means nothing for members that are not usable; None if all are so
    usable: Array  # (members,)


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
    whitening = Whitening(first.mean, inverse, coef)  # the targets become residuals, so that a close fit loses nothing
    second = rows.fold(partial(gram.whitened_scatter, centre=centre, whitening=whitening), merge, least_rows=rows.n)
    usable = usable & xp.all(xp.isfinite(second.rounding), axis=1)
    again, _, exists = scaled_cholesky(second.products[:, :, :p], usable)
    r, rhs = again @ upper, xp.where(usable[:, None, None], second.products[:, :, p:], 0.0)
    rhs = solve_upper(again, rhs, transposed=True) if rhs.shape[2] else rhs
    leftover = xp.sqrt(xp.maximum(second.target_squares - xp.sum(rhs * rhs, axis=1), 0.0))
    triangle = Triangle(*first[:4], r, rhs + r @ coef, leftover, first.weight)
    tame = map_fields(lambda a: xp.where(usable[(...,) + (None,) * (a.ndim - 1)], a, 1.0), triangle)
    return Whitened(tame._replace(count=first.count), usable & exists)
