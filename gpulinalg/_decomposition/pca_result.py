"""What a principal component analysis gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._backend.arrays import require_real, working_dtype
from .._backend.frames import check_same_columns
from .._backend.namespaces import Array
from .._backend.placement import Placement, place
from .._backend.results import Result
from .._backend.validation import check_columns, check_flag
from .._sources.rowwise import affine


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

    components: Array
    deviation: Array = field(repr=False)
    explained_variance: Array = field(repr=False)
    explained_variance_ratio: Array = field(repr=False)
    singular_values: Array = field(repr=False)
    mean: Array = field(repr=False)
    scale: Array | None = field(repr=False)
    status: Array = field(repr=False)
    feature_names: tuple[Any, ...] | None = field(repr=False)
    n_components: int
    solver: str
    device: str

    def transform(self, X: Any, whiten: bool = False) -> Array:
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
        with place("auto", single_read=True, X=X) as (where, (x,)):
            require_real(X=x)
            check_same_columns(X, self.feature_names)
            check_columns(x, "X", self.components.shape[-1])
            dtype = working_dtype(where.xp, x, where.put(self.mean))
            axes, mean = where.put(self.components, dtype).mT, where.put(self.mean, dtype)[..., None, :]
            if self.scale is not None:
                axes = axes / where.put(self.scale, dtype)[..., None]
            if check_flag(whiten, "whiten"):
                deviation = where.put(self.deviation, dtype)[..., None, :]
                axes = where.xp.where(deviation == 0, 0.0, axes / deviation)
            return where.give(affine(where, x, "X", axes, before=mean))

    def inverse_transform(self, Z: Any, whiten: bool = False) -> Array:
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
        with place("auto", single_read=True, Z=Z) as (where, (z,)):
            require_real(Z=z)
            check_columns(z, "Z", self.n_components)
            dtype = working_dtype(where.xp, z, where.put(self.mean))
            axes, mean = where.put(self.components, dtype), where.put(self.mean, dtype)[..., None, :]
            if self.scale is not None:
                axes = axes * where.put(self.scale, dtype)[..., None, :]
            if check_flag(whiten, "whiten"):
                axes = axes * where.put(self.deviation, dtype)[..., None]
            return where.give(affine(where, z, "Z", axes, after=mean))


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

    def as_result(self, where: Placement, batch: tuple[int, ...], solver: str) -> PCAResult:
        arrays = {
            name: None if array is None else where.give(where.xp.reshape(array, batch + array.shape[1:]))
            for name, array in self._asdict().items()
        }
        return PCAResult(
            **arrays,
            feature_names=where.column_names,
            n_components=self.components.shape[1],
            solver=solver,
            device=where.name,
        )
