"""The mergeable summary of rows that regression and PCA are computed from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._backend.double_double import exact_sum
from ..._backend.linalg import diagonal, sum_last
from ..._backend.namespaces import EPS, Array, namespace


class Sums(NamedTuple):
    """Weighted float64 sums over the rows of [x | y] - shift. There are m = p + k columns."""

    count: Array  # (members,) rows in use
    weight: Array  # (members,)
    shift: Array  # (members, m), near the mean; zero without centring
    linear: Array  # (members, m)
    products: Array  # (members, p, m)
    target_squares: Array  # (members, k)


class Scatter(NamedTuple):
    """Count, mean and centred scatter of [x | y], in float64.

    The mean is `shift + offset`, kept apart so that merging loses nothing to a large mean. Without centring
    both are zero. A NaN, an infinity or a negative weight makes `rounding` non-finite.
    """

    count: Array  # (members,)
    weight: Array  # (members,)
    shift: Array  # (members, m)
    offset: Array  # (members, m)
    products: Array  # (members, p, m)
    target_squares: Array  # (members, k)
    rounding: Array  # (members, m), the error to expect in each column's sum of squares
    underflow: float  # products below this lost digits

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def solve_error(self, variance: Array, alpha: float = 0.0) -> Array:
        """The relative error to expect of one Cholesky solve, given the diagonal of the inverse, (members, p).

        The inverse's trace bounds its largest eigenvalue. The other p - 1 add up to at least the term taken
        off, by the inequality of arithmetic and harmonic means.
        """
        p = variance.shape[1]
        rounding, squares = self.rounding[:, :p] + EPS * alpha, diagonal(self.products) + alpha
        return sum_last(variance * rounding) - (p - 1) ** 2 / sum_last(squares / rounding)

    def in_range(self) -> Array:
        """(members, m): whether the column's squares neither overflowed nor vanished."""
        xp = namespace(self.rounding)
        return xp.isfinite(self.rounding) & (self.rounding > self.underflow * self.count[:, None])


def _plus_outer(products: Array, target_squares: Array, left: Array, right: Array) -> tuple[Array, Array]:
    p = products.shape[1]
    total = left[:, :p, None] * right[:, None, :]
    total += products
    return total, target_squares + left[:, p:] * right[:, p:]


def scatter_from_sums(sums: Sums, centre: bool, unit_error: float, underflow: float) -> Scatter:
    xp = namespace(sums.products)
    products, target_squares = sums.products, sums.target_squares
    squares = diagonal(products)
    if target_squares.shape[1]:
        squares = xp.concat([squares, target_squares], axis=1)
    offset = sums.shift
    if centre:
        offset = sums.linear / xp.where(sums.weight > 0, sums.weight, 1.0)[:, None]
        products, target_squares = _plus_outer(products, target_squares, -offset, sums.linear)
    return Scatter(
        sums.count, sums.weight, sums.shift, offset, products, target_squares, unit_error * squares, underflow
    )


def merge_means(a: Any, b: Any) -> tuple[Array, Array, Array, Array, Array]:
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
    products, target_squares = _plus_outer(
        a.products + b.products, a.target_squares + b.target_squares, weighted_gap, gap
    )
    return Scatter(
        count=a.count + b.count,
        weight=weight,
        shift=shift,
        offset=offset,
        products=products,
        target_squares=target_squares,
        rounding=a.rounding + b.rounding + EPS * weighted_gap * gap,
        underflow=max(a.underflow, b.underflow),
    )


def map_scatter(function: Callable[..., Array], *parts: Scatter) -> Scatter:
    """Apply a function field by field to the arrays of scatters that were summed in the same precision."""
    *groups, underflows = zip(*parts, strict=True)
    return Scatter._make([*(function(*group) for group in groups), underflows[0]])


def concat_scatters(parts: Sequence[Scatter]) -> Scatter:
    xp = namespace(parts[0].count)
    return parts[0] if len(parts) == 1 else map_scatter(lambda *arrays: xp.concat(arrays), *parts)
