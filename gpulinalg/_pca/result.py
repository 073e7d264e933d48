"""What a principal component analysis gives back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, get_args

from .._backend import Array, Foreign, namespace
from .._backend.placement import Placement
from .._backend.results import Result
from .._backend.validation import check_flag, check_option
from .._labels import (
    NOTHING,
    Backend,
    Saved,
    SavedAxis,
    as_dataset,
    as_frame,
    axes_or_positions,
    axis_of_names,
    check_same_order,
    column_axes,
    is_displaced,
)
from .._sources import Call, enter_to_apply

Field: TypeAlias = Literal["components", "statistics"]
_BY_COMPONENT = "explained_variance", "explained_variance_ratio", "singular_values"


@dataclass(frozen=True, repr=False, eq=False)
class PCAResult(Result):
    """The result of `pca`, with k components.

    Attributes
    ----------
    components : array, (..., k, p)
        Orthonormal rows, each with its largest entry positive.
    explained_variance, explained_variance_ratio, singular_values : array, (..., k)
        Variances use ``ddof=1``. A component that is only rounding noise has exactly 0.
    deviation : array, (..., k)
        The square root of the variance, which stays finite where that overflows.
    mean : array, (..., p)
    scale : array, (..., p), or None
        The standard deviations divided by, with 1 for a constant column. None without ``standardize``.
    status : array, (...)
        ``NO_DATA`` for a member of a batch whose rows weigh 1 or less. Its results are NaN.
    feature_names : tuple or None
        The column names, if the data was a data frame.
    n_components : int
    solver : str
        The most careful solver that ran.
    device : str
        Where it ran.

    Examples
    --------
    >>> gl.pca(np.random.default_rng(0).normal(size=(100, 5)), 2)
    PCAResult(components=<2 x 5>, n_components=2, solver='covariance', device='cpu')
    """

    __module__ = "gpulinalg"

    components: Foreign
    deviation: Foreign = field(repr=False)
    explained_variance: Foreign = field(repr=False)
    explained_variance_ratio: Foreign = field(repr=False)
    singular_values: Foreign = field(repr=False)
    mean: Foreign = field(repr=False)
    scale: Foreign | None = field(repr=False)
    status: Foreign = field(repr=False)
    feature_names: tuple[Foreign, ...] | None = field(repr=False)
    n_components: int
    solver: str
    device: str
    _labels: Saved | None = field(default=None, repr=False)

    def transform(self, X: Foreign, whiten: bool = False) -> Foreign:
        """Project rows on the components, where `X` is.

        Parameters
        ----------
        X : array, (..., m, p)
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN.
        whiten : bool
            Scale each score to unit variance. A null component gives 0.

        Returns
        -------
        array, (..., m, k)

        Examples
        --------
        >>> gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 1).transform([[2.0, 5.0]])
        array([[2.]])
        """
        with enter_to_apply({"X": X}, fitted=(self.feature_names, self._labels)) as call:
            return call.apply(*self._map(call.where, whiten, inverse=False))

    def inverse_transform(self, Z: Foreign, whiten: bool = False) -> Foreign:
        """Map scores back to the original columns, where `Z` is.

        Parameters
        ----------
        Z : array, (..., m, k)
        whiten : bool
            Whether the scores were whitened.

        Returns
        -------
        array, (..., m, p)

        Examples
        --------
        >>> fit = gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 1)
        >>> fit.inverse_transform([[2.0]]) + 0.0
        array([[2., 0.]])
        """
        with enter_to_apply({"Z": Z}) as call:
            scores = call.labels.first
            if scores.columns and "component" in scores.dims[:-1]:
                raise ValueError(f"Z has the dimensions {scores.dims}; pass Z.transpose(..., 'component').")
            check_same_order("Z", scores.columns, [axis_of_names(range(self.n_components), "")], is_displaced)
            return call.apply(*self._map(call.where, whiten, inverse=True))

    def _axes(self) -> tuple[list[SavedAxis], SavedAxis, list[SavedAxis]]:
        """The batch, the components and the features."""
        labels, (*batch, count, p) = self._labels or NOTHING, self.components.shape
        components = axis_of_names(range(count), "component")
        return (
            axes_or_positions(labels["batch"], batch, "batch"),
            components,
            column_axes(self.feature_names, labels["columns"], p),
        )

    def to_frame(self, field: Field = "components", *, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each component, of each member if there is a batch.

        Parameters
        ----------
        field : {"components", "statistics"}
            A column for each feature; or ``explained_variance``, its ratio, and ``singular_values``.
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> fit = gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
        >>> fit.to_frame("statistics").explained_variance_ratio.round(9).tolist()
        [0.9, 0.1]
        """
        check_option(field, "field", get_args(Field))
        fit, (batch, components, features) = self.__getstate__(), self._axes()
        if field == "statistics":
            return as_frame(backend, [*batch, components], {name: fit[name] for name in _BY_COMPONENT})
        return as_frame(backend, [*batch, components], fit["components"], features)

    def to_xarray(self) -> Foreign:
        """Make a Dataset with the input's dimensions and coordinates.

        Returns
        -------
        xarray.Dataset
            With ``components`` over ``component`` and the features' dimensions, the statistics of `to_frame`,
            ``mean``, any ``scale``, and ``status``.

        Examples
        --------
        >>> import xarray as xr
        >>> field = xr.DataArray(np.random.default_rng(0).normal(size=(3, 4, 50)), dims=["lat", "lon", "time"])
        >>> dict(gl.pca(field, 2, dim="time").to_xarray().components.sizes)
        {'component': 2, 'lat': 3, 'lon': 4}
        """
        fit, (batch, components, features) = self.__getstate__(), self._axes()
        axes = {"components": [components, *features], **{name: [components] for name in _BY_COMPONENT}}
        axes |= {"mean": features, "scale": features, "status": []}
        variables = {name: ([*batch, *own], fit[name]) for name, own in axes.items() if fit[name] is not None}
        return as_dataset(variables, (self._labels or NOTHING)["coords"])

    def _map(self, where: Placement, whiten: bool, inverse: bool) -> tuple[Array, Array, Array | None, Array | None]:
        """The arguments of `Call.apply`."""
        axes, mean = where.put(self.components, where.xp.float64), where.put(self.mean)[..., None, :]
        if self.scale is not None:
            scale = where.put(self.scale)[..., None, :]
            axes = axes * scale if inverse else axes / scale
        if check_flag(whiten, "whiten"):
            deviation = where.put(self.deviation)[..., None]
            axes = axes * deviation if inverse else where.xp.where(deviation == 0, 0.0, axes / deviation)
        return (mean, axes, None, mean) if inverse else (mean, axes.mT, mean, None)


class Axes(NamedTuple):
    """The arrays of a `PCAResult`, with one flat axis of members."""

    components: Array
    deviation: Array
    explained_variance: Array
    explained_variance_ratio: Array
    singular_values: Array
    mean: Array
    scale: Array | None
    status: Array

    def as_result(self, call: Call, batch: tuple[int, ...], solver: str) -> PCAResult:
        reshaped = (a if a is None else namespace(a).reshape(a, batch + a.shape[1:]) for a in self)
        arrays = dict(zip(self._fields, (a if a is None else call.first.give(a) for a in reshaped), strict=True))
        count, device = self.components.shape[1], call.where.name
        labels: dict[str, Foreign] = {"feature_names": call.columns, "_labels": call.labels.saved()}
        return PCAResult(**arrays, **labels, n_components=count, solver=solver, device=device)
