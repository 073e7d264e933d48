"""The mergeable summary of rows that regression and PCA are computed from."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._backend.linalg import diagonal
from ..._backend.namespaces import EPS, Array, namespace
from ..block import concat_members


class Sums(NamedTuple):
    """Weighted float64 sums over the rows of [x | y] - shift. There are m = p + k columns."""

    count: Array  # type: ignore[assignment]  # (members,) rows in use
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

    count: Array  # type: ignore[assignment]  # (members,)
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

    def in_range(self) -> Array:
        """(members, m): whether the column's squares neither overflowed nor vanished."""
        xp = namespace(self.rounding)
        return xp.isfinite(self.rounding) & (self.rounding > self.underflow * self.count[:, None])


def _plus_outer(products: Array, target_squares: Array, left: Array, right: Array) -> tuple[Array, Array]:
    p = products.shape[1]
    return products + left[:, :p, None] * right[:, None, :], target_squares + left[:, p:] * right[:, p:]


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


def merge(a: Scatter, b: Scatter) -> Scatter:
    """The summary of both sets of rows."""
    xp = namespace(a.products)
    weight = a.weight + b.weight
    share_of_b = (b.weight / xp.where(weight > 0, weight, 1.0))[:, None]
    shift = xp.where(share_of_b > 0.5, b.shift, a.shift)
    offset_a, offset_b = (a.shift - shift) + a.offset, (b.shift - shift) + b.offset
    gap = offset_b - offset_a
    weighted_gap = gap * (a.weight[:, None] * share_of_b)
    products, target_squares = _plus_outer(
        a.products + b.products, a.target_squares + b.target_squares, weighted_gap, gap
    )
    return Scatter(
        count=a.count + b.count,
        weight=weight,
        shift=shift,
        offset=offset_a * (1 - share_of_b) + offset_b * share_of_b,
        products=products,
        target_squares=target_squares,
        rounding=a.rounding + b.rounding + EPS * weighted_gap * gap,
        underflow=max(a.underflow, b.underflow),
    )


def concat_scatters(parts: Sequence[Scatter]) -> Scatter:
    """One stack from several that were summed in the same precision."""
    arrays = concat_members([part._replace(underflow=None) for part in parts])  # type: ignore[arg-type]
    return arrays._replace(underflow=parts[0].underflow)
