"""What a principal component analysis gives back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from .._backend import Array, Foreign, HostArray, cast, namespace, to_host
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import check_option
from .._labels import Backend
from .._sources import Call
from . import projection, tables
from .fields import PCAFields
from .rotated import RotatedPCAResult, rotated
from .rotation import Rotation

Field: TypeAlias = Literal["components", "statistics"]


@dataclass(frozen=True, repr=False, eq=False)
class PCAResult(PCAFields):
    """The result of `pca`, with k components.

    Attributes
    ----------
    components : array, (..., k, p)
        Orthonormal rows, each with its largest entry positive. A column with no data is NaN, also in the mean.
    explained_variance, explained_variance_ratio, singular_values : array, (..., k)
        Of the weighted columns. A component that is only rounding noise has exactly 0.
    deviation : array, (..., k)
        The square root of the variance, which stays finite where that overflows.
    mean : array, (..., p)
    scale : array, (..., p), or None
        The standard deviations divided by, with 1 for a constant column. None without ``standardize``.
    column_weights : array, (p,), or None
    nobs : array, (...)
        The number of rows in use, whatever their weights. None in a result that 0.1.0 stored.
    status : array, (...)
        ``NO_DATA``, and NaN, for a data set of a batch whose rows weigh ``ddof`` or less. ``FAILED`` for the last
        step of an iteration that fell short. With gaps, ``RANK_DEFICIENT`` if the entries do not determine the fit,
        and ``FAILED`` if its starts did not agree.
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

    def transform(self, X: Foreign, whiten: bool = False, *, labelled: bool = False) -> Foreign:
        """Project rows on the components, on the device of `X`.

        Parameters
        ----------
        X : array, (..., m, p)
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN, unless the fit had
            ``missing="fit"``: its scores then fit its other entries, and are drawn towards 0 if those are few.
        whiten : bool
            Scale each score to unit variance. A null component gives 0.
        labelled : bool
            Give a frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m, k)

        Examples
        --------
        >>> gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 1).transform([[2.0, 5.0]])
        array([[2.]])
        """
        if is_transformed(X, self.components):
            return transformed(self.transform, locals())
        return projection.transform(self, X, whiten, labelled)

    def inverse_transform(self, Z: Foreign, whiten: bool = False, *, labelled: bool = False) -> Foreign:
        """Map scores back to the original columns, on the device of `Z`.

        Parameters
        ----------
        Z : array, (..., m, k)
        whiten : bool
            Whether the scores were whitened.
        labelled : bool
            Give a frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m, p)

        Examples
        --------
        >>> fit = gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 1)
        >>> fit.inverse_transform([[2.0]]) + 0.0
        array([[2., 0.]])
        """
        if is_transformed(Z, self.components):
            return transformed(self.inverse_transform, locals())
        return projection.inverse_transform(self, Z, whiten, labelled)

    def rotate(self, method: Rotation = "varimax", *, normalize: bool = True) -> RotatedPCAResult:
        """Rotate the loadings, which are the components times their deviations, so that each has few large entries.

        Columns that are constant, or have no data or no weight, take no part.

        Parameters
        ----------
        method : {"varimax", "promax"}
            Promax, with the power 4, lets the scores correlate. Both are as in R.
        normalize : bool
            Kaiser's normalisation, which gives each column an equal say in varimax.

        Returns
        -------
        RotatedPCAResult
            In this result's array type.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(1000, 2)) @ [[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0]]
        >>> gl.pca(X, 2).rotate().loadings.round(1) + 0.0
        array([[1., 1., 0., 0.],
               [0., 0., 1., 1.]])
        """
        return rotated(self, method, normalize)

    def to_frame(self, field: Field = "components", *, backend: Backend = "pandas") -> Foreign:
        """Make a table with a row for each component, of each data set if there is a batch.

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
        return tables.frame(self, self, field, backend)

    def to_xarray(self) -> Foreign:
        """Make a Dataset with the input's dimensions and coordinates.

        Returns
        -------
        xarray.Dataset
            With ``components`` over ``component`` and the features' dimensions, the statistics of `to_frame`,
            ``mean``, any ``scale``, ``nobs`` and ``status``.

        Examples
        --------
        >>> import xarray as xr
        >>> field = xr.DataArray(np.random.default_rng(0).normal(size=(3, 4, 50)), dims=["lat", "lon", "time"])
        >>> dict(gl.pca(field, 2, dim="time").to_xarray().components.sizes)
        {'component': 2, 'lat': 3, 'lon': 4}
        """
        return tables.dataset(self, self)


class Axes(NamedTuple):
    """The arrays of a `PCAResult`, with one flat axis of members."""

    components: Array
    deviation: Array
    explained_variance: Array
    explained_variance_ratio: Array
    singular_values: Array
    mean: Array  # float64, whatever the others are
    scale: Array | None
    status: Array
    nobs: Array
    noise_ratio: Array | None = None
    share_left: Array | None = None  # of the variance, on the host: 1 less the others' may cancel

    def as_result(self, call: Call, batch: tuple[int, ...], solver: str, column_weights: HostArray | None) -> PCAResult:
        *reshaped, noise_ratio, _ = (a if a is None else namespace(a).reshape(a, batch + a.shape[1:]) for a in self)
        arrays: dict[str, Foreign] = dict(zip(self._fields, reshaped, strict=False), column_weights=column_weights)
        if self.mean.dtype != self.deviation.dtype:
            arrays |= {"mean": cast(arrays["mean"], self.deviation.dtype), "_precise_mean": arrays["mean"]}
        values: dict[str, Foreign] = {name: a if a is None else call.first.give(a) for name, a in arrays.items()}
        values |= {
            "feature_names": call.columns,
            "_labels": call.labels.saved(),
            "_doubt": noise_ratio if noise_ratio is None else to_host(noise_ratio),
        }
        return PCAResult(**values, n_components=self.components.shape[1], solver=solver, device=call.where.name)
