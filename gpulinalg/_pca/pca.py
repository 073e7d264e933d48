"""Principal component analysis."""

import math
import warnings
from collections.abc import Callable, Hashable
from functools import partial
from itertools import chain
from numbers import Integral

from .._backend import Foreign, concat_members, is_on_host, map_fields
from .._backend.errors import ConvergenceWarning
from .._backend.threads import run_beside
from .._backend.validation import Missing, check_flag, check_missing, check_option
from .._sources import Reader, enter, posed
from .request import Components, request_for
from .result import Axes, PCAResult
from .route import LADDERS, Outcome, SolverName, decompose, iterating_first, ladder_for

_PART_SIZE = 4  # times a temporary of the rows, which repays a part's steps while its results stay in the cache


def _in_parts(of_stack: Callable[[Reader], Outcome], rows: Reader) -> list[Outcome]:
    parts = rows.split(_PART_SIZE) if is_on_host(rows.like) else None
    return list(run_beside(rows.like, of_stack, list(parts or [rows])))


def pca(
    X: Foreign,
    n_components: Components = None,
    *,
    dim: Hashable = None,
    standardize: bool = False,
    weights: Foreign = None,
    missing: Missing = "raise",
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
    weights : array, (n,) or (..., n), optional
        Frequencies, so they must sum to more than 1.
    missing : {"raise", "drop"}
        With "drop", rows that hold NaN or masked entries are left out.
    solver : {"auto", "covariance", "gram", "svd", "randomized"}
        "auto" uses the p x p covariance matrix, or for wide data the n x n one, and the SVD if the
        components asked for are too small for those to resolve. For a few components of a large matrix it
        iterates ("randomized"), to a checked residual.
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

    Examples
    --------
    >>> fit = gl.pca([[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 0.8)
    >>> fit.n_components, fit.explained_variance_ratio.round(3)
    (1, array([0.9]))
    """
    check_missing(missing)
    check_option(solver, "solver", LADDERS)
    standardize = check_flag(standardize, "standardize")
    values = {"X": X, "weights": weights}
    with enter(device, values, dim=dim, progress=progress) as call, posed(call, missing) as problem:
        if not math.prod((table := problem.table()).batch):
            raise ValueError(f"X has shape {table.x.shape}; the batch needs at least one member.")
        if table.batch and not isinstance(n_components, Integral | None):
            raise ValueError(f"n_components is {n_components!r}; a batch needs a count, the same for every member.")
        n, p, ladder = table.n, table.p, ladder_for(solver, table.x, n_components)
        request = request_for(n_components, n, p, standardize, problem.precision)
        ladder = iterating_first(ladder, call, n_components)
        of_stack = partial(decompose, ladder, ladder.seeded(request, rng), None if table.batch else weights is not None)
        most = max(call.where.load_entries() // (p * min(n, p)), 1)
        if ladder.one_at_a_time:
            outcomes = [call.run(of_stack, rows) for rows in table.stacks(1)]
        else:
            outcomes = list(chain.from_iterable(call.run(table.map_stacks, partial(_in_parts, of_stack), most)))
        axes, methods, shortfalls = zip(*outcomes, strict=True)
        for shortfall in filter(None, shortfalls):
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
        used = max((method.name for method in methods), key=[each.name for each in ladder.methods].index)
        joined: Axes = axes[0] if len(axes) == 1 else concat_members([map_fields(call.where.put, a) for a in axes])
        return joined.as_result(call, table.batch, used)
