"""What cross-validated ridge gives back."""

from dataclasses import dataclass, field
from types import SimpleNamespace

from .._backend import Foreign
from .._backend.results import Result
from .._labels import Backend, Saved
from .._regression import tables
from .._regression.prediction import given_back
from .._sources import enter_to_apply


@dataclass(frozen=True, repr=False, eq=False)
class RidgeCVResult(Result):
    """The result of `ridge_cv`. With one target, as a y of shape (n,), there is no axis of length k.

    Attributes
    ----------
    coef : array, (k, p)
    intercept : array, (k,)
    alpha : array, (k,), or one number unless ``per_target``
        The penalty with the least score, and of equals the first.
    scores : array, (len(alphas), k)
        Mean squared errors on the rows that were held out.
    alphas : array, (len(alphas),)
    status : array, (k,)
        A `Status`: ``NO_DATA`` for a target with too few rows to hold any out, ``FAILED`` if no score is finite,
        and ``RANK_DEFICIENT`` if the penalty is 0 and the columns are dependent.
    feature_names : tuple or None
        The column names, if the design was a data frame.
    fit_intercept : bool
    device : str
        Where it ran.

    Examples
    --------
    >>> gl.ridge_cv([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0], [0.1, 10])
    RidgeCVResult(coef=<1>, intercept=0.764706, alpha=0.1, scores=<2>, device='cpu')
    """

    coef: Foreign
    intercept: Foreign
    alpha: Foreign
    scores: Foreign
    alphas: Foreign = field(repr=False)
    status: Foreign = field(repr=False)
    feature_names: tuple[Foreign, ...] | None = field(repr=False)
    fit_intercept: bool = field(repr=False)
    device: str
    _labels: Saved | None = field(default=None, repr=False)

    def predict(self, X: Foreign, *, labelled: bool = False) -> Foreign:
        """Predict the targets of new rows, on the device of `X`.

        Parameters
        ----------
        X : array, (..., m, p), or (m,) for one regressor
        labelled : bool
            Give a series, frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> gl.ridge_cv([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0], [0.1, 10]).predict([1.5])
        array([4.])
        """
        with enter_to_apply({"X": X}, fitted=(self.feature_names, self._labels)) as call:
            coef, intercept = call.where.put(self.coef), call.where.put(self.intercept)
            matrix = coef[:, None] if coef.ndim == 1 else coef.mT
            return given_back(self._as_regression(), call, call.mapped(coef, matrix, after=intercept), labelled)

    def _as_regression(self, **changes: Foreign) -> Foreign:
        kind = {"multi_target": self.coef.ndim == 2, "groups": None, "rolling": False}
        return SimpleNamespace(**vars(self) | kind | changes)

    def to_frame(self, *, backend: Backend = "pandas") -> Foreign:
        """Make a table of the coefficients, with a row for each target and any ``"intercept"`` first.

        Parameters
        ----------
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> list(gl.ridge_cv([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 6.0, 7.0], [0.1, 10]).to_frame())
        ['intercept', 'x0']
        """
        return tables.to_frame(self._as_regression(**self.__getstate__()), "coef", backend)
