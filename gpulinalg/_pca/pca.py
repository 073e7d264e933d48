"""Principal component analysis."""

import math
import warnings
from functools import partial
from numbers import Integral
from typing import NamedTuple

from .._backend.array_types import Foreign
from .._backend.errors import ConvergenceWarning
from .._backend.noise import precision_of
from .._backend.records import concat_members
from .._backend.validation import Missing, check_flag, check_missing, check_option, generator
from .._sources.entrance import enter
from .._sources.problem import posed
from .._sources.reader import Reader
from .._sources.table import Table
from .request import Components, Request, component_rule
from .result import Axes, PCAResult
from .route import LADDERS, Ladder, SolverName, find_spectrum, ladder_for, most_careful, principal_axes


class Outcome(NamedTuple):
    axes: Axes
    solver: str
    shortfall: str


def request_for(table: Table, ladder: Ladder, n_components: Components, standardize: bool, rng: Foreign) -> Request:
    precision = precision_of(table.like)
    rule = component_rule(n_components, min(table.n, table.p), table.p, precision)
    return Request(*rule, standardize, precision, generator(rng) if ladder.one_at_a_time else None)


def decompose(ladder: Ladder, request: Request, weighted: bool | None, rows: Reader) -> Outcome:
    """Too little weight raises, unless `weighted` is None, as it is for the members of a batch."""
    found = find_spectrum(rows, ladder.methods, request)
    if weighted is not None and not found.all_weighty and (total := float(found.spectrum.weight[0])) <= 1:
        if weighted:
            raise ValueError(
                f"weights sum to {total or 'zero'}; they are frequencies, so they must sum to more than 1."
            )
        raise ValueError(f"X has {total:.0f} complete rows; a variance needs at least 2.")
    return Outcome(principal_axes(found, request, rows.like), found.solver, found.shortfall)


def pca(
    X: Foreign,
    n_components: Components = None,
    *,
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
    standardize : bool
        Divide each column by its standard deviation. A constant column is left as it is.
    weights : array, (n,) or (..., n), optional
        Frequencies, so they must sum to more than 1.
    missing : {"raise", "drop"}
        With "drop", rows that hold NaN or masked entries are left out.
    solver : {"auto", "covariance", "gram", "svd", "randomized"}
        "auto" uses the p x p covariance matrix, or for wide data the n x n one, and the SVD if the
        components asked for are too small for those to resolve. It iterates ("randomized") only if both
        sides exceed 8,192 and few components are wanted.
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
    with enter(device, {"X": X, "weights": weights}, progress=progress) as call, posed(call, missing) as problem:
        if not math.prod((table := problem.table()).batch):
            raise ValueError(f"X has shape {table.x.shape}; the batch needs at least one member.")
        if table.batch and not isinstance(n_components, Integral | None):
            raise ValueError(f"n_components is {n_components!r}; a batch needs a count, the same for every member.")
        ladder = ladder_for(solver, table.x, n_components)
        request = request_for(table, ladder, n_components, standardize, rng)
        most_members = (
            1 if ladder.one_at_a_time else max(call.where.load_entries // (table.p * min(table.n, table.p)), 1)
        )
        of_stack = partial(decompose, ladder, request, None if table.batch else weights is not None)
        axes, solvers, shortfalls = zip(*table.map_stacks(of_stack, most_members), strict=True)
        for shortfall in filter(None, shortfalls):
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
        joined: Axes = concat_members(axes)
        return joined.as_result(call, table.batch, most_careful(solvers))
