"""One decomposition of a design, which serves every penalty and target."""

from typing import Literal, NamedTuple

import numpy as np

from ..._backend import Array, HostArray, all_from_host, all_to_host, full, namespace, take
from ..._backend.errors import UnusableValueError
from ..._backend.linalg import row_squares, sum_rows, svd
from ..._backend.noise import FACTOR_NOISE, Precision, is_real
from ..._kernels.eigh import eigh

# Products lose the square of what the SVD does. Up to this condition, with the least penalty, they keep 11 digits.
_LARGEST_CONDITION = 1e5
_FITTED = 1e-12  # a row whose leverage is this near 1 has none of its own left


class Centring(NamedTuple):
    root: Array | None  # (n, 1), of the weights
    shares: Array  # (1, n): of the weight, or zeros without an intercept
    level: Array  # (1, n): the intercept's direction, with a square of 2
    anchor: int | None  # the heaviest row, with an intercept
    weight: float

    @classmethod
    def by(cls, like: Array, weights: HostArray, is_weighted: bool, centre: bool) -> "Centring":
        shares = weights[None, :] / weights.max() * centre
        shares /= shares.sum() or 1
        root, *rest = all_from_host(like, np.sqrt(weights)[:, None], shares, np.sqrt(2 * shares))
        anchor = int(weights.argmax()) if centre else None
        return cls(root if is_weighted else None, rest[0], rest[1], anchor, float(weights.sum()))

    def of(self, values: Array) -> tuple[Array, Array]:
        """Centred and weighted, with the mean, (1, any). A constant column becomes exactly zero."""
        shift = values[:1, :] * 0 if self.anchor is None else values[self.anchor : self.anchor + 1, :]
        values = values - shift
        values -= (offset := self.shares @ values)
        return values if self.root is None else values * self.root, shift + offset


class Spectrum(NamedTuple):
    """With z = basis.T @ y, the coefficients are `to_coef(z / (values + alpha))`. All arrays are float64.

    From the columns' products the basis is the design times their eigenvectors. From the rows' it is their
    eigenvectors, which are complete. From the SVD it is the left singular vectors.
    """

    kind: Literal["columns", "rows", "svd"]
    centring: Centring
    mean: Array  # (1, p)
    values: Array  # (q,), the squared singular values
    basis: Array  # (n, q)
    right: Array  # (p, q); for the rows', the centred design's transpose

    def to_coef(self, scaled: Array) -> Array:
        return self.right @ (self.basis @ scaled if self.kind == "rows" else scaled)

    def in_basis(self, rows: Array) -> Array:
        """(m, q): what new rows make of each scaled coordinate."""
        product = (rows - self.mean) @ self.right
        return product @ self.basis if self.kind == "rows" else product

    def left_out(self, alphas: Array) -> tuple[Array, Array, Array | None]:
        """A row's residual, were it left out, is `(base + basis @ (factors * z)) / free`.

        Gives the factors, (alphas, q), and free, (alphas, n). Then, for the SVD, which rows have a base: what the basis
        leaves of y. It is y itself for the columns', and zero for the rows'.
        """
        xp, total, squares = namespace(alphas), self.values + alphas[:, None], self.basis * self.basis
        if self.kind == "columns":
            return (factors := -1 / total), (1 - self.centring.shares) + factors @ squares.mT, None
        factors = alphas[:, None] / total
        if self.kind == "rows":
            return factors, factors @ squares.mT, None
        outside = 1 - self.centring.shares - xp.sum(squares, axis=1)
        return factors, xp.where(outside > _FITTED, outside, 0.0) + factors @ squares.mT, outside > _FITTED


def _by_products(x: Array, mean: Array, centring: Centring, least: float, noise: float) -> Spectrum | None:
    """None if they would lose digits, or if the columns' `noise` would show."""
    xp, (n, p) = namespace(x), x.shape
    products, has_level = x.mT @ x if n > p else x @ x.mT, n <= p and centring.anchor is not None
    if has_level:  # the intercept's direction is made the first, and so told from those that are null
        products += centring.level.mT * (centring.level * xp.linalg.trace(products))
    values, vectors = (each[0, int(has_level) :, ...] for each in eigh(products[None, ...], products.shape[0]))
    (on_host, centre), vectors = all_to_host(values := xp.maximum(values, 0.0), mean), vectors.mT
    largest = on_host.max(initial=0)
    rounding = noise**2 * (largest + centring.weight * (centre * centre).max())
    if not (largest and on_host[-1] + least > max(largest / _LARGEST_CONDITION, rounding * _LARGEST_CONDITION)):
        return None
    if n <= p:
        return Spectrum("rows", centring, mean, values, vectors, x.mT)
    basis = x @ vectors
    if least * _LARGEST_CONDITION < largest:  # so a leverage may be too near 1 to be subtracted from it
        leverages = centring.shares[0, :] + row_squares(basis / xp.sqrt(values + least))
        if xp.max(leverages) > 1 - 1 / _LARGEST_CONDITION:
            return None
    return Spectrum("columns", centring, mean, values, basis, vectors)


def spectrum_of(x: Array, centring: Centring, alphas: HostArray, precision: Precision) -> Spectrum:
    xp, (x, mean) = namespace(x), centring.of(x)
    if found := _by_products(x, mean, centring, float(alphas.min()), precision.noise):
        return found
    squares = sum_rows(x * x)
    noise = precision.squared_noise(squares[None, :], full((1,), centring.weight, x), mean)[0, :]
    if not xp.all(xp.isfinite(x)):
        raise UnusableValueError
    order = xp.argsort(-squares)  # the largest first, so that small columns keep their digits
    u, s, vt = (each[0, ...] for each in svd(take(x, order, 1)[None, ...]))
    vt = take(vt, xp.argsort(order), 1)
    (kept,) = xp.nonzero(is_real(s * s, vt, noise + FACTOR_NOISE**2 * squares) | (s * s == xp.inf))
    return Spectrum("svd", centring, mean, take(s * s, kept), take(u, kept, 1), take(vt.mT * s, kept, 1))
