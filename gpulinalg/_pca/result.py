"""What a principal component analysis gives back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._backend.array_types import Array, Foreign
from .._backend.arrays import working_dtype
from .._backend.results import Result
from .._backend.validation import check_columns, check_flag
from .._sources.entrance import Call, enter_to_apply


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
            where, x = call.where, call.first
            call.require_real()
            check_columns(x, "X", self.components.shape[-1])
            dtype = working_dtype(where.xp, x.like, where.put(self.mean))
            axes, mean = where.put(self.components, dtype).mT, where.put(self.mean, dtype)[..., None, :]
            if self.scale is not None:
                axes = axes / where.put(self.scale, dtype)[..., None]
            if check_flag(whiten, "whiten"):
                deviation = where.put(self.deviation, dtype)[..., None, :]
                axes = where.xp.where(deviation == 0, 0.0, axes / deviation)
            return x.give(call.affine(axes, before=mean))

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
            where, z = call.where, call.first
            call.require_real()
            check_columns(z, "Z", self.n_components)
            dtype = working_dtype(where.xp, z.like, where.put(self.mean))
            axes, mean = where.put(self.components, dtype), where.put(self.mean, dtype)[..., None, :]
            if self.scale is not None:
                axes = axes * where.put(self.scale, dtype)[..., None, :]
            if check_flag(whiten, "whiten"):
                axes = axes * where.put(self.deviation, dtype)[..., None]
            return z.give(call.affine(axes, after=mean))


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
        arrays = {
            name: None if array is None else call.first.give(call.where.xp.reshape(array, batch + array.shape[1:]))
            for name, array in self._asdict().items()
        }
        return PCAResult(
            **arrays,
            feature_names=call.columns,
            n_components=self.components.shape[1],
            solver=solver,
            device=call.where.name,
        )
