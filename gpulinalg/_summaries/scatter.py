"""The scatter of a stack's rows: one pass, merged from those of its blocks."""

from .._backend import Array, namespace
from .._backend.double_double import exact_sum
from .._backend.noise import EPS
from .._kernels import Centred, Scatter, plus_outer
from .._sources import Reader


def merge_means(a: Centred, b: Centred) -> tuple[Array, Array, Array, Array, Array]:
    """The joint weight, shift and offset of two summaries; then the gap between their means, and its weight."""
    xp = namespace(a.shift)
    weight = a.weight + b.weight
    total = xp.where(weight > 0, weight, 1.0)
    share_of_a, share_of_b = (a.weight / total)[:, None], (b.weight / total)[:, None]
    anchor = xp.where(share_of_b > 0.5, b.shift, a.shift)
    offset_a, offset_b = (a.shift - anchor) + a.offset, (b.shift - anchor) + b.offset
    shift, offset = exact_sum(anchor, offset_a * share_of_a + offset_b * share_of_b)
    return weight, shift, offset, offset_b - offset_a, a.weight[:, None] * share_of_b


def merge(a: Scatter, b: Scatter) -> Scatter:
    """The summary of both sets of rows."""
    weight, shift, offset, gap, gap_weight = merge_means(a, b)
    weighted_gap = gap * gap_weight
    products, squares = plus_outer(a.products + b.products, a.target_squares + b.target_squares, weighted_gap, gap)
    rounding = a.rounding + b.rounding + EPS * weighted_gap * gap
    return Scatter(a.count + b.count, weight, shift, offset, products, squares, rounding, max(a.underflow, b.underflow))


def scatter_of(rows: Reader, centre: bool, double: bool) -> Scatter:
    """Unless `double` is set, short runs of float32 rows may be multiplied in float32."""
    return rows.reduce(lambda part: part.scatters(centre, double), merge)


def moments_of(rows: Reader) -> Scatter:
    """Means and centred squares alone, with no p x p matrix: x's columns are the result's targets."""
    return rows.reduce(lambda part: part.moments(), merge)
