"""Principal component analysis."""

from collections.abc import Hashable
from typing import get_args

from .._backend import Foreign
from .._backend.arrays import as_scalar
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import MissingOrFit, check_option
from .._sources import enter, posed
from .fitting import fit, warn_of
from .request import Components, request_for
from .result import PCAResult
from .route import LADDERS, SolverName
from .weights import column_weights_of


def pca(
    X: Foreign,
    n_components: Components = None,
    *,
    dim: Hashable = None,
    standardize: bool = False,
    center: bool = True,
    ddof: float = 1,
    weights: Foreign = None,
    column_weights: Foreign = None,
    missing: MissingOrFit = "raise",
    solver: SolverName = "auto",
    rng: Foreign = None,
    device: str | None = None,
    progress: bool = False,
) -> PCAResult:
    """Find the principal components of one data set, or of each in a batch.

    Parameters
    ----------
    X : array, (..., n, p)
    n_components : int, float or "kaiser", optional
        A count; the share of the variance to reach, between 0 and 1; or "kaiser" for the components whose
        variance is above the mean. The default is ``min(n, p)``. A batch needs a count or the default.
    dim : str, optional
        For a DataArray, the dimension of the rows. The others are the columns, in C order.
    standardize : bool
        Divide each column by its standard deviation. A constant column is left as it is.
    center : bool
        False gives the truncated SVD: the mean counts as zero, also in variances and in `standardize`.
    ddof : float
        Variances are sums of squares over the rows' weight less this. Use 0 for weights that are probabilities.
    weights : array, (n,) or (..., n), optional
        Frequencies, so they must sum to more than `ddof`.
    column_weights : array, (p,), optional
        Multiply each column once it is centred and standardised, as by the root of the cosine of latitude.
        A DataArray is repeated along the dimensions that it lacks.
    missing : {"raise", "drop", "fit"}
        For NaN and masked entries. "drop" leaves their rows out. "fit" finds the mean and the components that best
        fit the other entries, and needs a count of components unless the gaps are whole rows and columns. Rows and
        columns with few entries are drawn towards the mean.
    solver : {"auto", "covariance", "gram", "svd", "randomized"}
        "auto" uses the p x p covariance matrix, or for wide data the n x n one, and the SVD if the
        components asked for are too small for those to resolve. For a few components of a large matrix it
        iterates ("randomized"), to a checked residual. A named solver also gives way to the SVD.
    rng : seed or numpy.random.Generator, optional
        For the start of the iteration. The default is a fixed seed.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.
    progress : bool
        Show a bar for each pass over the data.

    Returns
    -------
    PCAResult
        In the array type of `X`.

    Warns
    -----
    GapWarning
        If "drop" leaves out more than half of the rows.
    ConvergenceWarning
        If an iteration stops short.
    RankWarning
        If the entries that "fit" has do not determine so many components.

    Examples
    --------
    >>> fit = gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 0.8)
    >>> fit.n_components, fit.explained_variance_ratio.round(3)
    (1, array([0.9]))
    >>> X = np.outer([1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0])
    >>> X[0, 2] = np.nan
    >>> fit = gl.pca(X, 1, missing="fit")
    >>> fit.inverse_transform(fit.transform(X))[0].round(9)
    array([1., 2., 3.])
    """
    if is_transformed(X, weights):
        return transformed(pca, locals())
    check_option(missing, "missing", get_args(MissingOrFit))
    n_components = as_scalar(n_components, "n_components")
    check_option(solver, "solver", LADDERS)
    options, values = {"missing": missing, "solver": solver, "rng": rng}, {"X": X, "weights": weights}
    with enter(device, values, dim=dim, progress=progress) as call, posed(call, missing, may_fit_gaps=True) as problem:
        by_column = column_weights_of(call, column_weights)
        request = request_for(n_components, standardize, center, ddof, by_column, **options)
        outcome = fit(problem, request)
        warn_of(outcome, problem, stacklevel=2)
        return outcome.axes.as_result(call, problem.batch, outcome.solver, by_column)
