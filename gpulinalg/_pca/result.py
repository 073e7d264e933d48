"""What a principal component analysis gives back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._backend import Array, Foreign
from .._backend.placement import Placement
from .._backend.results import Result
from .._backend.validation import check_flag
from .._sources import Call, enter_to_apply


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
        with enter_to_apply({"X": X}, fitted_columns=self.feature_names) as call:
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
            return call.apply(*self._map(call.where, whiten, inverse=True))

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
        reshaped = (a if a is None else call.where.xp.reshape(a, batch + a.shape[1:]) for a in self)
        arrays = dict(zip(self._fields, (a if a is None else call.first.give(a) for a in reshaped), strict=True))
        count, device = self.components.shape[1], call.where.name
        return PCAResult(**arrays, feature_names=call.columns, n_components=count, solver=solver, device=device)
