"""Principal component analysis."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from .._backend.arrays import require_real, working_dtype
from .._backend.errors import Status, UnusableValueError
from .._backend.namespaces import Array, cast, epsilon, full, namespace
from .._backend.placement import place
from .._backend.validation import check_count, check_flag, check_matrix, check_option
from .._kernels.block import concat_members, map_fields
from .._sources.bad_values import raise_for_bad_value
from .._sources.table import Table
from .._sources.weights import weights_as_columns
from .pca_result import Axes, PCAResult
from .spectrum import Request, Spectrum, spectrum_of

# A share within this many roundings of its threshold has reached it, but is not above it.
_SHARE_ROUNDINGS = 64


def component_rule(n_components: Any, most: int, p: int, eps: float) -> tuple[int, Callable[[Array], int]]:
    """How many components to compute, and how many of them to keep given their shares of the variance."""
    slack = _SHARE_ROUNDINGS * eps

    def count_true(mask: Array) -> int:
        return int(namespace(mask).count_nonzero(mask))

    if isinstance(n_components, str):
        check_option(n_components, "n_components", ("kaiser",))
        return most, lambda shares: min(max(count_true(shares * p > 1 + slack), 1), most)
    if isinstance(n_components, Real) and not isinstance(n_components, Integral):
        share = float(n_components)
        if not 0 < share < 1:
            raise ValueError(
                f"n_components is {share}; a share must lie between 0 and 1, and a count be an int."
            )

        def reaching_share(shares: Array) -> int:
            short = namespace(shares).cumulative_sum(shares, axis=1) < share * (1 - slack)
            return max(min(count_true(short) + 1, count_true(shares > 0), most), 1)

        return most, reaching_share
    count = most
    if n_components is not None:
        count = check_count(
            n_components, "n_components", most, "the smaller of the numbers of rows and columns"
        )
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
        axes = map_fields(lambda a: xp.where(enough[(...,) + (None,) * (a.ndim - 1)], a, xp.nan), axes)
    return map_fields(lambda a: cast(a, like.dtype), axes)._replace(status=status)


def pca(
    X: Any,
    n_components: int | float | str | None = None,
    *,
    standardize: bool = False,
    weights: Any = None,
    missing: str = "raise",
    solver: str = "auto",
    device: str | None = None,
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
    solver : {"auto", "covariance", "svd"}
        "auto" uses the covariance matrix unless the data is wide, or the components asked for are too
        small for it to resolve.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.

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
    check_option(solver, "solver", ("auto", "covariance", "svd"))
    standardize = check_flag(standardize, "standardize")
    with place(device, X=X, weights=weights) as (where, (x, weights)):
        check_matrix(x, "X")
        require_real(X=x, weights=weights)
        n, p = x.shape[-2:]
        columns = None if weights is None else weights_as_columns(weights, x)
        table = Table(
            where, working_dtype(where.xp, x), x, None, columns and columns[0][..., 0], drop=missing == "drop"
        )
        if not math.prod(table.batch):
            raise ValueError(f"X has shape {x.shape}; the batch needs at least one member.")
        if table.batch and not isinstance(n_components, Integral | None):
            raise ValueError(
                f"n_components is {n_components!r}; a batch needs a count, the same for every member."
            )
        request = Request(
            *component_rule(n_components, min(n, p), p, epsilon(table.like)), standardize, table.like
        )
        if solver == "auto" and p > n:
            solver = "svd"

        parts, used = [], set()
        try:
            for stack in table.stacks(most_members=max(where.load_entries // (p * min(n, p)), 1)):
                spectrum, all_weighty, route = spectrum_of(stack, request, solver, table.drop)
                parts.append(principal_axes(spectrum, request, all_weighty))
                used.add(route)
        except UnusableValueError:
            raise_for_bad_value({"X": (x, slice(None))}, columns, missing)
            raise
        if not table.batch and not all_weighty and not (total := float(spectrum.weight[0])) > 1:
            if weights is None:
                raise ValueError(f"X has {total:.0f} complete rows; a variance needs at least 2.")
            raise ValueError(
                f"weights sum to {total:g}; they are frequencies, so they must sum to more than 1."
            )
        return concat_members(parts).as_result(where, table.batch, "svd" if "svd" in used else "covariance")
