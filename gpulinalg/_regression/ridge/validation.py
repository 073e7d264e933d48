"""The errors of every penalty on rows that were held out, and the fit with the best, a block of targets at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._backend import Array, Foreign, HostArray, block_entries, full, namespace, spans, take
from ..._backend.arrays import to_numpy
from ..._backend.noise import Precision
from ..._backend.placement import Placement
from ..._backend.threads import run_beside
from ..._backend.validation import check_count
from ..._sources import Source, numbers_on_host
from .spectrum import Centring, Outside, Spectrum, spectrum_of

Split: TypeAlias = tuple[HostArray, HostArray]  # the rows to fit, and those to test

_LEAST_TARGETS, _LEAST_ROWS = 32, 1024  # in a block, for its products to run at full speed


def checked_alphas(alphas: Foreign, name: str = "alphas") -> HostArray:
    values = numbers_on_host(alphas, name)
    if not values.size:
        raise ValueError(f"{name} is empty; pass at least one penalty.")
    if (is_bad := ~((values >= 0) & (values < np.inf))).any():
        place = list(map(int, np.unravel_index(is_bad.argmax(), values.shape)))
        remedy = " For targets that ridge_cv left out, pass np.nan_to_num(alpha)." * bool(
            name == "alpha" and np.isnan(values).any()
        )
        raise ValueError(f"{name}{place or ''} is {values[is_bad][0]}; it must be finite and not negative.{remedy}")
    return values


def splits_of(cv: Foreign, n: int, target: Callable[[], Foreign]) -> list[Split] | None:
    """None for leaving out each row in turn."""
    rows = np.arange(n)
    if cv is None:
        return None
    if isinstance(cv, Integral):
        if n < 2:
            raise ValueError(f"cv is {cv}, but with n_samples = {n} no row can be held out.")
        parts = np.array_split(rows, check_count(cv, "cv", n, f"with n_samples = {n}", least=2))
        return [(np.delete(rows, part), part) for part in parts]
    pairs = cv
    if callable(getattr(cv, "get_n_splits", None)) and not isinstance(cv, type):
        try:
            pairs = list(cv.split(np.empty((n, 0)), target()))
        except ValueError as error:
            if "'groups'" not in str(error):
                raise
            raise ValueError("cv needs groups; pass cv=list(cv.split(X, y, groups)).") from error
    try:
        splits = [(rows[np.asarray(to_numpy(train))], rows[np.asarray(to_numpy(test))]) for train, test in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"cv is not None, a number of folds, a splitter, or pairs of indices into {n} rows; pass one of those."
        ) from error
    if not splits:
        raise ValueError("cv has no splits, as a generator has once it is used; pass a list of them.")
    return splits


class Data(NamedTuple):
    """Targets that have the same rows and weights."""

    where: Placement
    x: Array  # (n, p), float64
    y: Source  # (n, k)
    weights: HostArray | None
    centre: bool
    precision: Precision

    def in_use(self, rows: HostArray | None) -> HostArray | None:
        """None for all."""
        if self.weights is None or (rows is None and self.weights.all()):
            return rows
        return np.flatnonzero(self.weights) if rows is None else rows[self.weights[rows] != 0]

    def weights_of(self, rows: HostArray | None) -> HostArray:
        weights = np.ones(self.x.shape[0]) if self.weights is None else self.weights
        return weights if rows is None else weights[rows]

    def design(self, rows: HostArray | None) -> Array:
        return self.x if rows is None else take(self.x, self.where.put(rows))

    def targets(self, rows: HostArray | None, span: slice) -> Array:
        some = self.y[:, span]
        return self.where.put(some.read() if rows is None else some.take(rows, 0), self.where.xp.float64)

    def blocks(self, alphas: int) -> list[slice]:
        return spans(self.y.shape[1], max(block_entries(self.x) // (alphas * max(self.x.shape)), _LEAST_TARGETS))


class Fitted(NamedTuple):
    """To some rows."""

    data: Data
    rows: HostArray | None
    spectrum: Spectrum

    @classmethod
    def to(cls, data: Data, rows: HostArray | None, alphas: HostArray) -> "Fitted":
        centring = Centring.by(data.x, data.weights_of(rows), data.weights is not None, data.centre)
        return cls(data, rows, spectrum_of(data.design(rows), centring, alphas, data.precision))

    def projected(self, span: slice) -> tuple[Array, Array, Array]:
        """Of some targets: themselves, centred and weighted; their means; and their coordinates, (targets, q)."""
        y, mean = self.spectrum.centring.of(self.data.targets(self.rows, span))
        return y, mean, y.mT @ self.spectrum.basis

    def solved(self, mean: Array, coordinates: Array, alphas: Array) -> tuple[Array, Array]:
        """With a penalty for each target: the coefficients, (targets, p), and the intercepts."""
        coef = self.spectrum.to_coef((coordinates / (self.spectrum.values + alphas[:, None])).mT)
        return coef.mT, (mean - self.spectrum.mean @ coef)[0, :]


class Test(NamedTuple):
    """Of a fit on rows that it has not seen. Their residuals are `(base + (factors * z) @ basis.T) * scale`."""

    fitted: Fitted
    rows: HostArray | None  # None if each of the fit's own is left out in turn
    factors: Array  # (alphas, q)
    basis: Array  # (m, q)
    scale: Array  # (alphas or 1, m), such that their squares add up to the score
    outside: Outside | None

    @classmethod
    def of(cls, fitted: Fitted, rows: HostArray | None, alphas: HostArray) -> "Test":
        data, spectrum, on_device = fitted.data, fitted.spectrum, fitted.data.where.put(alphas)
        if rows is None:
            factors, free, outside = spectrum.left_out(on_device)
            return cls(fitted, None, factors, spectrum.basis, free.shape[1] ** -0.5 / free, outside)
        weights, factors = data.weights_of(rows), -1 / (spectrum.values + on_device[:, None])
        scale = data.where.put(np.sqrt(weights / weights.sum())[None, :])
        return cls(fitted, rows, factors, spectrum.in_basis(data.design(rows)), scale, None)

    def unscaled(
        self, span: slice, projected: tuple[Array, Array, Array], alphas: slice = slice(None)
    ) -> Iterator[tuple[slice, Array]]:
        """For runs of the rows: (alphas, targets, run)."""
        xp, (y, mean, z), factors = namespace(self.basis), projected, self.factors[alphas, :]
        base = y.mT if self.rows is None else (self.fitted.data.targets(self.rows, span) - mean).mT
        if self.outside is not None:
            base = base - z @ self.basis.mT
            base = self.outside.mended(base, base @ self.outside.vectors)
        scaled = xp.reshape(factors[:, None, :] * z, (factors.shape[0] * z.shape[0], z.shape[1]))
        for run in spans(self.basis.shape[0], max(block_entries(z) // scaled.shape[0], _LEAST_ROWS)):
            residuals = xp.reshape(scaled @ self.basis[run, :].mT, (factors.shape[0], z.shape[0], run.stop - run.start))
            if self.rows is not None or self.fitted.spectrum.kind != "rows":
                residuals += base[:, run]
            yield run, residuals

    def scores(self, span: slice, projected: tuple[Array, Array, Array]) -> Array:
        """(alphas, targets)."""
        total = None
        for run, residuals in self.unscaled(span, projected):
            residuals *= residuals
            part = (residuals @ (self.scale[:, run] ** 2)[:, :, None])[:, :, 0]
            total = part if total is None else total + part
        assert total is not None
        return total


def tests_of(data: Data, splits: Sequence[Split], alphas: HostArray) -> Iterator[Test]:
    """A split that has no row in use on either side is passed over."""
    for train, test in ([data.in_use(rows) for rows in split] for split in splits):
        if train is not None and test is not None and len(train) and len(test):
            yield Test.of(Fitted.to(data, train, alphas), test, alphas)


def by_blocks(data: Data, alphas: int, work: Callable[[slice], tuple[Array, ...]]) -> list[Array]:
    """Each array that the work gives has the targets as its first axis."""
    parts = list(run_beside(data.x, work, data.blocks(alphas)))
    return [each[0] if len(each) == 1 else namespace(data.x).concat(each) for each in zip(*parts, strict=True)]


class Validated(NamedTuple):
    fitted: Fitted  # to all rows
    scores: Array  # (k, alphas)
    mean: Array  # (k,), of the targets
    coordinates: Array  # (k, q)

    def solved(self, alphas: Array) -> tuple[Array, Array]:
        return self.fitted.solved(self.mean[None, :], self.coordinates, alphas)


def _scores_by(test: Test, span: slice) -> tuple[Array]:
    return (test.scores(span, test.fitted.projected(span)).mT,)


def _mean_scores(data: Data, splits: Sequence[Split], alphas: HostArray) -> Array:
    """NaN if no split is of use."""
    total, count = full((data.y.shape[1], len(alphas)), 0, data.x), 0
    for fold in tests_of(data, splits, alphas):
        total, count = total + by_blocks(data, len(alphas), partial(_scores_by, fold))[0], count + 1
    return total / float(count)


def validated(data: Data, splits: Sequence[Split] | None, alphas: HostArray) -> Validated:
    of_folds = None if splits is None else _mean_scores(data, splits, alphas)
    fitted = Fitted.to(data, data.in_use(None), alphas)
    test = Test.of(fitted, None, alphas) if splits is None else None

    def project(span: slice) -> tuple[Array, ...]:
        projected = fitted.projected(span)
        return projected[1][0, :], projected[2], *([test.scores(span, projected).mT] if test else [])

    mean, coordinates, *scores = by_blocks(data, len(alphas), project)
    return Validated(fitted, scores[0] if of_folds is None else of_folds, mean, coordinates)
