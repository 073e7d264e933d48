"""Rotated principal components."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Foreign, HostArray, to_host
from .._backend.errors import ConvergenceWarning, RankWarning
from .._backend.interrupts import interruptibly
from .._backend.noise import FACTOR_NOISE, SMALLEST_NORMAL
from .._backend.results import Result
from .._backend.validation import check_flag, check_option
from .._kernels.eigh.portable import with_fixed_signs
from .._labels import Backend
from .._sources import enter_to_apply, numbers_on_host
from . import projection, rotation, tables
from .fields import PCAFields

_MOST_INFLATION = 100  # of a variance by the correlation of the scores, as at 0.995
Field: TypeAlias = Literal["loadings", "statistics"]


@dataclass(frozen=True, repr=False, eq=False)
class RotatedPCAResult(Result):
    """The result of `PCAResult.rotate`, with k components.

    Attributes
    ----------
    loadings : array, (..., k, p)
        Each row has its largest entry positive. Scores times loadings are the fit's centred and weighted columns.
    rotation : array, (..., k, k)
        R's: ``loadings = rotation.mT @ (deviation[..., None] * components)``. Varimax's is orthogonal.
    explained_variance, explained_variance_ratio : array, (..., k)
        The sums of the squared loadings, in falling order. Promax's overlap, and so need not add up to the fit's.
    correlation : array, (..., k, k)
        Of the scores. It and their unit variance hold if no component of the fit is null.
    method : str

    Examples
    --------
    >>> gl.pca(np.random.default_rng(0).normal(size=(100, 5)), 2).rotate()
    RotatedPCAResult(loadings=<2 x 5>, method='varimax')
    """

    loadings: Foreign
    rotation: Foreign = field(repr=False)
    explained_variance: Foreign = field(repr=False)
    explained_variance_ratio: Foreign = field(repr=False)
    correlation: Foreign = field(repr=False)
    method: str
    _fit: PCAFields = field(repr=False)
    _to_scores: HostArray = field(repr=False)  # from the fit's whitened ones

    def transform(self, X: Foreign, *, labelled: bool = False) -> Foreign:
        """Find the scores of rows, which have unit variance in the data that was fitted.

        Parameters
        ----------
        X : array, (..., m, p)
            As in `PCAResult.transform`.
        labelled : bool
            Give a frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m, k)

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(100, 5))
        >>> gl.pca(X, 2).rotate().transform(X).std(axis=0, ddof=1).round(9)
        array([1., 1.])
        """
        return projection.transform(self._fit, X, whiten=True, labelled=labelled, then=self._to_scores)

    def inverse_transform(self, Z: Foreign, *, labelled: bool = False) -> Foreign:
        """Map scores back to the original columns, on the device of `Z`.

        Parameters
        ----------
        Z : array, (..., m, k)
        labelled : bool
            Give a frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m, p)

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> rotated = gl.pca(X).rotate("promax")
        >>> np.allclose(rotated.inverse_transform(rotated.transform(X)), X)
        True
        """
        return projection.inverse_transform(self._fit, Z, whiten=True, labelled=labelled, first=self.rotation)

    def to_frame(self, field: Field = "loadings", *, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each component, of each data set if there is a batch.

        Parameters
        ----------
        field : {"loadings", "statistics"}
            A column for each feature; or ``explained_variance`` and its ratio.
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> list(gl.pca(np.random.default_rng(0).normal(size=(100, 3)), 2).rotate().to_frame())
        ['x0', 'x1', 'x2']
        """
        check_option(field, "field", get_args(Field))
        return tables.frame(self._fit, self, field, backend)

    def to_xarray(self) -> Foreign:
        """Make a Dataset with the input's dimensions and coordinates.

        Returns
        -------
        xarray.Dataset
            With ``loadings`` over ``component`` and the features' dimensions, and the statistics of `to_frame`.

        Examples
        --------
        >>> import xarray as xr
        >>> field = xr.DataArray(np.random.default_rng(0).normal(size=(3, 4, 50)), dims=["lat", "lon", "time"])
        >>> dict(gl.pca(field, 2, dim="time").rotate().to_xarray().loadings.sizes)
        {'component': 2, 'lat': 3, 'lon': 4}
        """
        return tables.dataset(self._fit, self)


def _takes_part(fit: PCAFields, components: HostArray, deviation: HostArray) -> HostArray:
    """(..., p): the columns that some component has more than a rounding of, whatever their units and weights."""
    weights = 1.0 if fit.column_weights is None else numbers_on_host(fit.column_weights, "")
    is_held = abs(components) > FACTOR_NOISE * weights / np.max(weights)
    return np.asarray((is_held & (deviation[..., None] > 0)).any(axis=-2) & (weights > 0))


def _turn(
    loadings: HostArray, has_data: HostArray, method: rotation.Rotation, normalize: bool
) -> tuple[HostArray, int]:
    """With the order and the signs. Members that are all NaN are not turned."""
    loadings, k = np.where(has_data[:, None, :], loadings, 0.0), loadings.shape[1]
    loadings /= np.maximum(abs(loadings).max(axis=(1, 2), keepdims=True), SMALLEST_NORMAL)
    turn, unfinished = rotation.varimax(loadings, has_data, normalize)
    if method == "promax" and (fitted := has_data.any(axis=1)).any():
        turn[fitted] = turn[fitted] @ rotation.promax(turn[fitted].mT @ loadings[fitted])
    new = turn.mT @ loadings
    signs = np.where((to_host(with_fixed_signs(new)) == new).all(axis=2), 1, -1)
    order = np.argsort(-np.vecdot(new, new), axis=1, stable=True)
    return np.take_along_axis(turn * signs[:, None, :], order[:, None, :], axis=2).reshape(-1, k, k), unfinished


def rotated(fit: PCAFields, method: rotation.Rotation, normalize: bool) -> RotatedPCAResult:
    check_option(method, "method", get_args(rotation.Rotation))
    normalize, (*batch, k, p) = check_flag(normalize, "normalize"), fit.components.shape
    with enter_to_apply({"components": fit.components}) as call:
        components, deviation, shares = (
            numbers_on_host(each, "") for each in (fit.components, fit.deviation, fit.explained_variance_ratio)
        )
        if method == "promax" and (deviation == 0).any():
            raise ValueError(
                f"Some of the {k} components have no variance, which promax cannot rotate; ask for fewer components."
            )
        before, has_data = components * deviation[..., None], _takes_part(fit, components, deviation).reshape(-1, p)
        turn, unfinished = interruptibly(
            lambda: _turn(before.reshape(math.prod(batch), k, p), has_data, method, normalize), before.size * k
        )
        if unfinished:
            whose = f" in {unfinished} of {math.prod(batch)} data sets" * bool(batch)
            message = f"Varimax had not converged{whose} after {rotation.MOST_SWEEPS} sweeps; fit fewer components."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        to_scores = np.linalg.inv(turn := turn.reshape(*batch, k, k)).mT
        turn = turn + 0 * deviation[..., None]  # with any NaN
        parts = np.stack([deviation * deviation, shares], axis=-2)
        variances, shares = np.unstack(parts @ (turn * turn), axis=-2)
        arrays = turn.mT @ before, turn, variances, shares, to_scores.mT @ to_scores + 0 * turn
        if (overlap := (turn * turn).sum(axis=-1).max(initial=0, where=~np.isnan(deviation))) > _MOST_INFLATION:
            message = f"Promax's scores are so nearly collinear that variances grow {overlap:.0e} times"
            warnings.warn(
                f"{message}; standardize columns whose units differ, or use varimax.", RankWarning, stacklevel=3
            )
        dtype = "f4" if call.first.like.dtype == call.where.xp.float32 else "f8"
        values: list[Foreign] = [*(call.first.give(each.astype(dtype)) for each in arrays), method, fit, to_scores]
        return RotatedPCAResult(*values)
