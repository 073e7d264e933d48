"""Ridge from one decomposition of a design, which serves every penalty and target, with a bound on each one's error.

`ols` with a penalty for each target and `ridge_cv` both start here, and hand what misses the bound to the solvers.
"""

from typing import Literal, NamedTuple

import numpy as np

from .._backend import Array, HostArray, all_from_host, all_to_host, from_host, full, namespace, take, to_host
from .._backend.errors import UnusableValueError
from .._backend.linalg import graded_svd, qr, row_squares, sum_rows, svd
from .._backend.noise import EPS, FACTOR_NOISE, Precision, is_real
from .._kernels.eigh import eigh

# Products lose the square of what the SVD does. Up to this condition, with the least penalty, they keep 11 digits.
_LARGEST_CONDITION = 1e5
COEF_ERROR = 2 * EPS * _LARGEST_CONDITION
NEARLY_FITTED = 1e-5  # a leverage this near 1 is not subtracted from it
_MOST_UNEVEN = 1e4  # of the columns' sizes, for the plain SVD, whose errors are relative to the largest
_SIZES = 1e-140, 1e140  # whose squares are in range
_ENDLESS = 1e300  # a penalty that leaves nothing of a direction
# Rounding leaves less than this share of a column's squares in a null direction that it has no part in.
_NO_PART = 1e-12
# Rows that differ in size by more than this can leave the small ones' directions within the large ones' rounding.
_MOST_APART = 1e-2 / FACTOR_NOISE


class Mean(NamedTuple):
    """In two parts, each (1, any), since their sum has lost the digits that a large offset hides."""

    shift: Array
    offset: Array

    @property
    def value(self) -> Array:
        return self.shift + self.offset

    def taken_from(self, rows: Array) -> Array:
        return rows - self.shift - self.offset


class Centring(NamedTuple):
    weights: HostArray  # (n,), all positive
    root: Array | None  # (n, 1), of those
    shares: Array  # (1, n): of the weight, or zeros without an intercept
    level: Array  # (1, n): the intercept's direction, with a square of 2
    anchor: int | None  # the heaviest row, with an intercept
    is_stiff: bool  # one row has nearly all of the weight

    @classmethod
    def by(cls, like: Array, weights: HostArray, is_weighted: bool, centre: bool) -> "Centring":
        shares = weights[None, :] / weights.max() * centre
        shares /= shares.sum() or 1
        root, *rest = all_from_host(like, np.sqrt(weights)[:, None], shares, np.sqrt(2 * shares))
        anchor, is_stiff = int(weights.argmax()) if centre else None, bool(shares.max() > 1 - NEARLY_FITTED)
        return cls(weights, root if is_weighted else None, rest[0], rest[1], anchor, is_stiff)

    @property
    def freedom(self) -> int:
        """The most directions that a centred design can have."""
        return len(self.weights) - (self.anchor is not None)

    def of(self, values: Array, shift: Array | None = None) -> tuple[Array, Mean]:
        """Centred and weighted. A constant column becomes exactly zero."""
        if shift is None:
            shift = values[:1, :] * 0 if self.anchor is None else values[self.anchor : self.anchor + 1, :]
        values = values - shift
        values -= (offset := self.shares @ values)
        return values if self.root is None else values * self.root, Mean(shift, offset)


class ErrorBounds(NamedTuple):
    """On the host, with an entry for each penalty."""

    condition: HostArray  # of the penalised products, on the scale that the decomposition's rounding has
    reach: HostArray  # by how much the unseen rows' predictions magnify the error of the fitted values
    misfit: HostArray | float  # relative, between the design times a right vector and the left one
    hidden: HostArray  # the share of the fit that may lie in directions that were dropped as rounding
    is_hidden_from_qr: bool = False  # since it is the rows that are far apart, and not their weights

    @property
    def error(self) -> HostArray:
        """Relative, of the fitted values."""
        return np.asarray(EPS * np.sqrt(self.condition) + self.hidden)

    @property
    def coef_error(self) -> HostArray:
        return np.asarray(EPS * self.condition + self.misfit + np.sqrt(self.hidden))


class Spectrum(NamedTuple):
    """A target's coordinates are z = basis.T @ y. All arrays are float64.

    From the columns' products the basis is the design times their eigenvectors. From the rows' it is their
    eigenvectors, which are complete. From the SVD it is the left singular vectors.
    """

    kind: Literal["columns", "rows", "svd"]
    centring: Centring
    mean: Mean
    values: Array  # (q,), the squared singular values, from the largest down
    basis: Array  # (n, q)
    right: Array  # (p, q); for the rows', the centred design's transpose
    bounds: ErrorBounds
    is_noise: Array | None = None  # (q,), if any is within the input's rounding, which only a penalty of 0 heeds

    @property
    def is_complete(self) -> bool:
        return self.basis.shape[1] >= self.centring.freedom

    @property
    def has_full_rank(self) -> bool:
        return self.basis.shape[1] == self.right.shape[0] and self.is_noise is None

    def penalties(self, alphas: Array) -> Array:
        """(alphas, q or 1)."""
        if self.is_noise is None:
            return alphas[:, None]
        return namespace(alphas).where((alphas[:, None] == 0) & self.is_noise, _ENDLESS, alphas[:, None])

    def coefficients(self, coordinates: Array, alphas: Array) -> Array:
        """(p, k), from each target's z, (k, q), and its penalty."""
        scaled = (coordinates / (self.values + alphas[:, None])).mT
        return self.right @ (self.basis @ scaled if self.kind == "rows" else scaled)

    def in_basis(self, rows: Array) -> Array:
        """(m, q): what new rows make of each scaled coordinate."""
        product = self.mean.taken_from(rows) @ self.right
        return product @ self.basis if self.kind == "rows" else product


def _extents(mean: Mean, unseen: Array | None) -> list[Array]:
    """How far from the mean those rows lie in each column; or nothing."""
    xp = namespace(mean.shift)
    return [] if unseen is None else [xp.max(xp.abs(mean.taken_from(unseen)), axis=0)]


def _reach(extents: list[HostArray], squares: HostArray, weight: float, alphas: HostArray) -> HostArray:
    """How many times farther out than the design's own rows those lie, and at least 1."""
    if not extents:
        return np.ones(len(alphas))
    return np.asarray(np.fmax.reduce(extents[0] * np.sqrt(weight / (squares + alphas[:, None])), axis=1, initial=1))


def _by_products(
    x: Array, mean: Mean, centring: Centring, alphas: HostArray, noise: float, unseen: Array | None
) -> Spectrum | None:
    """None if they would lose digits, or if the columns' `noise` would show."""
    xp, (n, p), least, weight = namespace(x), x.shape, float(alphas.min()), float(centring.weights.sum())
    products, has_level = x.mT @ x if n > p else x @ x.mT, n <= p and centring.anchor is not None
    if has_level:  # the intercept's direction is made the first, and so told from those that are null
        products += centring.level.mT * (centring.level * xp.linalg.trace(products))
    values, vectors = (each[0, int(has_level) :, ...] for each in eigh(products[None, ...], products.shape[0]))
    values, vectors = xp.maximum(values, 0.0), vectors.mT
    # Only a penalty of zero needs the centre, which takes a GPU two launches to join to the values.
    on_host, *extents = all_to_host(values, *_extents(mean, unseen), *([] if least else [mean.shift]))
    largest = on_host.max(initial=0)
    rounding = 0 if least else noise**2 * (largest + weight * (extents.pop() ** 2).max())
    if not (largest and on_host[-1] + least > max(largest / _LARGEST_CONDITION, rounding * _LARGEST_CONDITION)):
        return None
    condition = largest / (on_host[-1] + alphas)
    reach = np.sqrt(condition) * _reach(extents, largest, weight, alphas)
    bounds = ErrorBounds(condition, reach, 0, np.zeros(len(alphas)))
    if n <= p:
        return Spectrum("rows", centring, mean, values, vectors, x.mT, bounds)
    basis = x @ vectors
    if least * _LARGEST_CONDITION < largest or centring.weights.max() > weight / 2:
        # A leverage may then be too near 1 to be subtracted from it.
        leverages = centring.shares[0, :] + row_squares(basis / xp.sqrt(values + least))
        if xp.max(leverages) > 1 - NEARLY_FITTED:
            return None
    return Spectrum("columns", centring, mean, values, basis, vectors, bounds)


def _plain_svd(x: Array) -> tuple[Array, Array, Array]:
    """A tall design goes through QR, since cuSOLVER's SVD fails on a very long one."""
    q, r = qr(x[None, ...]) if x.shape[0] > x.shape[1] else (None, x[None, ...])
    u, s, vt = svd(r)
    return (u if q is None else q @ u)[0, ...], s[0, ...], vt[0, ...]


def _centred_svd(x: Array, centring: Centring, is_graded: bool) -> tuple[Array, Array, Array]:
    """The intercept's direction is reflected onto one row and left out, so that no rounding along it stays."""
    xp, decompose, row = namespace(x), graded_svd if is_graded else _plain_svd, centring.anchor
    if row is None or not centring.freedom:
        return decompose(x)
    mirror = np.sqrt(centring.weights / centring.weights.sum())[:, None]
    mirror[row] += 1
    normal = from_host(mirror / np.sqrt(mirror[row]), x)
    x = x - normal * (normal.mT @ x)
    u, s, vt = decompose(take(x, from_host(np.delete(np.arange(x.shape[0]), row), x)))
    u = take(xp.concat([u, u[:1, :] * 0]), from_host(np.insert(np.arange(u.shape[0]), row, u.shape[0]), u))
    return u - normal * (normal.mT @ u), s, vt


def _times_apart(columns: HostArray) -> float:
    """How much farther from its median a column's farthest entry lies than a usual one, at most."""
    distances = (abs(column - np.median(column)) for column in columns.T)
    return max((each.max() / np.median(each[each > 0]) for each in distances if each.any()), default=1.0)


def _hidden(
    design: Array, weights: HostArray, alphas: HostArray, dropped: tuple[HostArray, HostArray], sizes: HostArray
) -> tuple[HostArray, bool]:
    """The last two `ErrorBounds`, from the values and right vectors `dropped`, and the columns' squared sizes.

    Those directions are null, unless they hold a real share of some column, or are the rounding of far larger rows.
    """
    values, parts = dropped[0], dropped[1] ** 2
    along = parts @ sizes
    most = (values + EPS**2 * along).max(initial=0)
    share = np.nan_to_num(1 / (1 + alphas / most))
    if share.max() < COEF_ERROR**2:
        return share, False
    (involved,) = np.nonzero((parts * sizes > _NO_PART * along[:, None]).any(axis=0))
    apart = _times_apart(to_host(take(design, from_host(involved, design), 1)))
    is_stiff = apart * np.sqrt(weights.max()) > _MOST_APART * np.sqrt(weights.min())
    return share * (is_stiff or (values @ parts > _NO_PART * sizes)[sizes > 0].any()), apart > _MOST_APART


def _by_svd(
    design: Array, first: Mean, centring: Centring, alphas: HostArray, precision: Precision, unseen: Array | None
) -> Spectrum:
    xp, weight = namespace(design), float(centring.weights.sum())
    x, mean = centring.of(design, first.value)  # the first shift may have been an outlier
    if not xp.all(xp.isfinite(x)):
        raise UnusableValueError
    squares = sum_rows(x * x)
    noise = precision.squared_noise(squares[None, :], full((1,), _free_weight(centring), x), mean.value)[0, :]
    peaks, sizes, noise, *extents = all_to_host(xp.max(xp.abs(x), axis=0), squares, noise, *_extents(mean, unseen))
    least, most = peaks[peaks > 0].min(initial=peaks.max() or 1), peaks.max() or 1
    if not _SIZES[0] < (most if alphas.min() else least) <= most < _SIZES[1]:
        raise ValueError(
            f"X's columns vary by {least:.1g} to {most:.1g}, whose squares are outside the range of float64; "
            "rescale them."
        )
    is_graded = most > _MOST_UNEVEN * least
    u, s, vt = _centred_svd(x, centring, is_graded)
    values, vectors, misfits = all_to_host(s * s, vt, sum_rows((x @ vt.mT - u * s) ** 2))
    rounded = sizes if is_graded else np.full_like(sizes, sizes.max())  # what each column's errors are relative to
    of_arithmetic: HostArray = FACTOR_NOISE**2 * rounded
    is_kept = to_host(is_real(values, vectors, of_arithmetic))
    is_noise = ~to_host(is_real(values, vectors, noise))[is_kept] & (alphas.min() == 0)

    total = np.where(is_noise & (alphas[:, None] == 0), np.inf, values[is_kept] + alphas[:, None])
    condition = ((vectors * vectors @ rounded)[is_kept] / total).max(axis=1, initial=1)
    misfit = np.sqrt((misfits[is_kept] / total).max(axis=1, initial=0))
    hidden = _hidden(design, centring.weights, alphas, (values[~is_kept], vectors[~is_kept]), sizes)
    reach = _reach(extents, rounded, weight, alphas)
    if unseen is not None:  # which may also lie along a direction that the design hardly has
        along = to_host(sum_rows((mean.taken_from(unseen) @ vt.mT) ** 2))[is_kept] / unseen.shape[0]
        reach = np.fmax(reach, np.sqrt(weight * (along / total).max(axis=1, initial=0)))
    bounds = ErrorBounds(condition, reach, misfit, *hidden)
    kept, marks = from_host(np.flatnonzero(is_kept), x), from_host(is_noise, x) if is_noise.any() else None
    return Spectrum("svd", centring, mean, take(s * s, kept), take(u, kept, 1), take(vt.mT * s, kept, 1), bounds, marks)


def _free_weight(centring: Centring) -> float:
    """The mean takes up the rounding of a row of overwhelming weight."""
    return float(centring.weights @ (1 - centring.weights / centring.weights.sum()))


def spectrum_of(
    design: Array, centring: Centring, alphas: HostArray, precision: Precision, unseen: Array | None
) -> Spectrum:
    """`unseen` are any other rows that it is to predict."""
    x, mean = centring.of(design)
    found = None if centring.is_stiff else _by_products(x, mean, centring, alphas, precision.noise, unseen)
    del x
    return found or _by_svd(design, mean, centring, alphas, precision, unseen)


def spectrum_of_factor(r: HostArray, alphas: HostArray, precision: Precision) -> Spectrum:
    """Of a design's triangular factor, which is centred and weighted already, and so small that its SVD is cheap."""
    centring = Centring.by(r, np.ones(len(r)), is_weighted=False, centre=False)
    return _by_svd(r, centring.of(r)[1], centring, alphas, precision, None)
