"""One decomposition of a design, which serves every penalty and target."""

from typing import Literal, NamedTuple

import numpy as np

from ..._backend import Array, HostArray, all_from_host, all_to_host, from_host, full, namespace, take, to_host
from ..._backend.errors import UnusableValueError
from ..._backend.linalg import graded_svd, row_squares, sum_rows, svd
from ..._backend.noise import FACTOR_NOISE, Precision, is_real
from ..._kernels.eigh import eigh

# Products lose the square of what the SVD does. Up to this condition, with the least penalty, they keep 11 digits.
_LARGEST_CONDITION = 1e5
# A leverage this near 1 is not subtracted from it, and one within the second has no digits left.
_NEARLY_FITTED, _FITTED = 1e-5, FACTOR_NOISE**2
_MOST_UNEVEN = 1e4  # of the columns' sizes, for the plain SVD, whose errors are relative to the largest
_SIZES = 1e-140, 1e140  # whose squares are in range


class Centring(NamedTuple):
    root: Array | None  # (n, 1), of the weights
    shares: Array  # (1, n): of the weight, or zeros without an intercept
    level: Array  # (1, n): the intercept's direction, with a square of 2
    anchor: int | None  # the heaviest row, with an intercept
    weight: float
    is_stiff: bool  # one row has nearly all of it

    @classmethod
    def by(cls, like: Array, weights: HostArray, is_weighted: bool, centre: bool) -> "Centring":
        shares = weights[None, :] / weights.max() * centre
        shares /= shares.sum() or 1
        root, *rest = all_from_host(like, np.sqrt(weights)[:, None], shares, np.sqrt(2 * shares))
        anchor = int(weights.argmax()) if centre else None
        return cls(
            root if is_weighted else None,
            rest[0],
            rest[1],
            anchor,
            float(weights.sum()),
            bool(shares.max() > 1 - _NEARLY_FITTED),
        )

    def of(self, values: Array) -> tuple[Array, Array]:
        """Centred and weighted, with the mean, (1, any). A constant column becomes exactly zero."""
        shift = values[:1, :] * 0 if self.anchor is None else values[self.anchor : self.anchor + 1, :]
        values = values - shift
        values -= (offset := self.shares @ values)
        return values if self.root is None else values * self.root, shift + offset


class Outside(NamedTuple):
    """For the rows that the basis and the intercept fit almost exactly: what those leave of each one's unit vector."""

    is_near: Array  # (n,)
    places: Array  # (n,), of those rows among the vectors
    vectors: Array  # (n, any)

    def mended(self, by_row: Array, of_vectors: Array) -> Array:
        return namespace(by_row).where(self.is_near, take(of_vectors, self.places, by_row.ndim - 1), by_row)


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

    def left_out(self, alphas: Array) -> tuple[Array, Array, Outside | None]:
        """A row's residual, were it left out, is `(base + basis @ (factors * z)) / free`.

        Gives the factors, (alphas, q), and free, (alphas, n). The base is what the basis leaves of y, mended
        by the last, for the SVD. It is y itself for the columns', and zero for the rows'.
        """
        xp, total, squares = namespace(alphas), self.values + alphas[:, None], self.basis * self.basis
        if self.kind == "columns":
            return (factors := -1 / total), (1 - self.centring.shares) + factors @ squares.mT, None
        factors = alphas[:, None] / total
        if self.kind == "rows":
            return factors, factors @ squares.mT, None
        outside = 1 - self.centring.shares[0, :] - xp.sum(squares, axis=1)
        found = self._outside(to_host(outside) < _NEARLY_FITTED)
        return factors, found.mended(outside, sum_rows(found.vectors**2)) + factors @ squares.mT, found

    def _outside(self, is_near: HostArray) -> Outside:
        xp, basis, level, n = namespace(self.basis), self.basis, self.centring.level / 2**0.5, len(is_near)
        is_complete = basis.shape[1] + (self.centring.anchor is not None) >= n
        rows = np.flatnonzero(is_near & ~np.bool(is_complete))
        vectors = from_host(1.0 * (np.arange(n)[:, None] == np.r_[rows, -1]), basis)  # the last is zero
        for _ in range(2):
            vectors = vectors - basis @ (basis.mT @ vectors) - level.mT @ (level @ vectors)
        vectors = xp.where(sum_rows(vectors * vectors) > _FITTED, vectors, 0.0)
        places = np.minimum(np.searchsorted(rows, np.arange(n)), len(rows))
        return Outside(from_host(is_near, basis), from_host(places, basis), vectors)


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
        if xp.max(leverages) > 1 - _NEARLY_FITTED:
            return None
    return Spectrum("columns", centring, mean, values, basis, vectors)


def spectrum_of(x: Array, centring: Centring, alphas: HostArray, precision: Precision) -> Spectrum:
    xp, (x, mean) = namespace(x), centring.of(x)
    if not centring.is_stiff and (found := _by_products(x, mean, centring, float(alphas.min()), precision.noise)):
        return found
    squares = sum_rows(x * x)
    noise = precision.squared_noise(squares[None, :], full((1,), centring.weight, x), mean)[0, :]
    if not xp.all(xp.isfinite(x)):
        raise UnusableValueError
    sizes = to_host(xp.max(xp.abs(x), axis=0))
    least, most = sizes[sizes > 0].min(initial=sizes.max() or 1), sizes.max() or 1
    if not _SIZES[0] < (most if alphas.min() else least) <= most < _SIZES[1]:
        raise ValueError(f"X's columns vary by {least:.1g} to {most:.1g}, which cannot be squared; rescale them.")
    u, s, vt = graded_svd(x) if most > _MOST_UNEVEN * least else (each[0, ...] for each in svd(x[None, ...]))
    (kept,) = xp.nonzero(is_real(s * s, vt, noise + FACTOR_NOISE**2 * squares))
    return Spectrum("svd", centring, mean, take(s * s, kept), take(u, kept, 1), take(vt.mT * s, kept, 1))
