"""Principal component analysis."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._backend.arrays import require_real, working_dtype
from .._backend.errors import ConvergenceWarning, Status, UnusableValueError
from .._backend.namespaces import Array, cast, epsilon, full, namespace
from .._backend.placement import Placement, place
from .._backend.validation import check_count, check_flag, check_matrix, check_option, check_workspace
from .._kernels import gram
from .._kernels.block import concat_members, map_fields, nan_unless
from .._kernels.gram.sparse import SparseRows
from .._sources.bad_values import raise_for_bad_value
from .._sources.partitions import is_partitioned
from .._sources.table import Stack, Table
from .._sources.weights import weights_as_columns
from .large import Columns, by_iteration, by_row_products
from .pca_result import Axes, PCAResult
from .sketch import generator
from .spectrum import Request, Spectrum, spectrum_of

# A share within this many roundings of its threshold has reached it, but is not above it.
_SHARE_ROUNDINGS = 64
# Past this side an exact eigendecomposition takes minutes, and iteration is faster if few components are
# wanted: at most one in this many.
_LARGE_SIDE, _FEW = 8192, 20
# The SVD of wide data holds all of it in dense form, so a sparse matrix gets it only up to this many entries.
_MOST_DENSIFIED = 2**24
_UNRESOLVED = (
    "The smallest components asked for are lost in the rounding of this wide sparse matrix's row products. "
    "Ask for fewer, pass standardize=True, or use solver='svd' if it fits in memory when dense."
)

# A stack's axes, its first member's weight if that is too little, and the most careful solver used.
Outcome = tuple[Axes, float | None, str]


def component_rule(n_components: Any, most: int, p: int, eps: float) -> tuple[int, Callable[[Array], int]]:
    """How many components to compute, and how many of them to keep given their shares of the variance."""
    slack = _SHARE_ROUNDINGS * eps

    def count_true(mask: Array) -> int:
        return int(namespace(mask).count_nonzero(mask))

    if isinstance(n_components, str):
        if n_components != "kaiser":
            raise ValueError(f"n_components is {n_components!r}; pass a count, a share below 1, or 'kaiser'.")
        return most, lambda shares: min(max(count_true(shares * p > 1 + slack), 1), most)
    if isinstance(n_components, Real) and not isinstance(n_components, Integral):
        share = float(n_components)
        if not 0 < share < 1:
            raise ValueError(f"n_components is {share}; a share must lie between 0 and 1, and a count be an int.")

        def reaching_share(shares: Array) -> int:
            short = namespace(shares).cumulative_sum(shares, axis=1) < share * (1 - slack)
            return max(min(count_true(short) + 1, count_true(shares > 0), most), 1)

        return most, reaching_share
    count = most
    if n_components is not None:
        count = check_count(n_components, "n_components", most, "the smaller of the numbers of rows and columns")
    return count, lambda _: count


def principal_axes(spectrum: Spectrum, request: Request, all_weighty: bool) -> Axes:
    """The kept components in the result's dtype, with NaN for members of too little weight."""
    xp, like = namespace(request.like), request.like
    kept = request.keep(spectrum.shares)
    values = spectrum.singular_values[:, :kept]
    deviation = values / xp.sqrt(spectrum.weight - 1)[:, None]
    axes = Axes(
        components=spectrum.components[:, :kept, :],
        deviation=deviation,
        explained_variance=deviation * deviation,
        explained_variance_ratio=spectrum.shares[:, :kept],
        singular_values=values,
        mean=spectrum.mean,
        scale=None if spectrum.scale is None else xp.where(spectrum.scale > 0, spectrum.scale, 1.0),
        status=None,
    )
    status = full(spectrum.weight.shape, int(Status.OK), like, xp.int8)
    if not all_weighty:
        enough = spectrum.weight > 1
        status = xp.where(enough, status, int(Status.NO_DATA))
        axes = map_fields(partial(nan_unless, enough), axes)
    return map_fields(lambda a: cast(a, like.dtype), axes)._replace(status=status)


def checked_table(where: Placement, x: Array, weights: Array | None, missing: str) -> Table:
    check_matrix(x, "X")
    require_real(X=x, weights=weights)
    by_row = None if weights is None else weights_as_columns(weights, x)[0][..., 0]
    return Table(where, working_dtype(where.xp, x), x, None, by_row, drop=missing == "drop")


def raise_for_bad_input(x: Array, weights: Array | None, missing: str | None) -> None:
    raise_for_bad_value({"X": (x, slice(None))}, None if weights is None else weights_as_columns(weights, x), missing)


def require_weight(total: float, weighted: bool) -> None:
    if total <= 1 and not weighted:
        raise ValueError(f"X has {total:.0f} complete rows; a variance needs at least 2.")
    if total <= 1:
        raise ValueError(f"weights sum to {total or 'zero'}; they are frequencies, so they must sum to more than 1.")


def first_route(solver: str, x: Array, n_components: Any) -> str:
    """The solver to start with. "auto" is the covariance matrix, and the SVD where that falls short."""
    n, p = x.shape[-2:]
    is_count = isinstance(n_components, Integral)
    if solver == "auto" and x.ndim == 2 and is_count and min(n, p) > max(_LARGE_SIDE, _FEW * n_components):
        solver = "randomized"
    elif solver == "auto" and p > n:
        solver = "gram" if x.ndim == 2 and not is_partitioned(x) else "svd"
    if solver != "randomized":
        side = {"covariance": p, "gram": n}.get(solver, min(n, p))
        check_workspace(side, f"solver={solver!r}", "ask for a count of components with solver='randomized'")
    elif not isinstance(n_components, Integral | None):
        raise ValueError(f"n_components is {n_components!r}; solver='randomized' needs a count.")
    return solver


def _by_stack(request: Request, solver: str, drop: bool, stack: Stack, like: Array) -> Outcome:
    request = request._replace(like=like)
    spectrum, all_weighty, used = spectrum_of(stack, request, solver, drop)
    scant = None if all_weighty or spectrum.weight[0] > 1 else float(spectrum.weight[0])
    return principal_axes(spectrum, request, all_weighty), scant, used


def _large_members(
    table: Table, x: Array, request: Request, route: str, may_switch: bool, rng: np.random.Generator
) -> list[Outcome]:
    where, parts = table.where, []
    weighted = table.drop or table.given()[1][2]
    for index, stack in zip(np.ndindex(table.batch), table.stacks(most_members=1), strict=True):
        columns = Columns(gram.moments(stack.read), request)
        spectrum = None
        if columns.usable and route == "randomized":
            spectrum = by_iteration(where, stack, columns, request, rng)
        elif columns.usable:
            member = x[(*(i if n > 1 else 0 for i, n in zip(index, x.shape, strict=False)), ...)]
            spectrum, resolved = by_row_products(where, member, stack, weighted, columns, request)
            if may_switch and not resolved:
                if isinstance(stack.read, SparseRows) and math.prod(x.shape) > _MOST_DENSIFIED:
                    warnings.warn(_UNRESOLVED, ConvergenceWarning, stacklevel=3)
                else:
                    spectrum = None
        if spectrum is None:
            parts.append(_by_stack(request, "svd", table.drop, stack, request.like))
        else:
            parts.append((principal_axes(spectrum, request, all_weighty=True), None, route))
    return parts


def pca(
    X: Any,
    n_components: int | float | str | None = None,
    *,
    standardize: bool = False,
    weights: Any = None,
    missing: str = "raise",
    solver: str = "auto",
    rng: Any = None,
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
    check_option(missing, "missing", ("raise", "drop"))
    check_option(solver, "solver", ("auto", "covariance", "gram", "svd", "randomized"))
    standardize = check_flag(standardize, "standardize")
    with place(device, progress=progress, X=X, weights=weights) as (where, (x, weights)):
        table = checked_table(where, x, weights, missing)
        n, p = x.shape[-2:]
        if not math.prod(table.batch):
            raise ValueError(f"X has shape {x.shape}; the batch needs at least one member.")
        if table.batch and not isinstance(n_components, Integral | None):
            raise ValueError(f"n_components is {n_components!r}; a batch needs a count, the same for every member.")
        request = Request(*component_rule(n_components, min(n, p), p, epsilon(table.like)), standardize, table.like)
        route = first_route(solver, x, n_components)
        try:
            if route in ("gram", "randomized"):
                parts = _large_members(table, x, request, route, solver == "auto", generator(rng))
            else:
                parts = table.map_stacks(
                    partial(_by_stack, request, route, table.drop),
                    max(where.load_entries // (p * min(n, p)), 1),
                )
        except UnusableValueError:
            raise_for_bad_input(x, weights, missing)
            raise
        axes, scant_weights, used = zip(*parts, strict=True)
        if not table.batch and scant_weights[0] is not None:
            require_weight(scant_weights[0], weighted=weights is not None)
        joined: Axes = concat_members(axes)
        return joined.as_result(where, table.batch, "svd" if "svd" in used else used[0])
