"""CUR decomposition: a matrix in terms of some of its own columns and rows."""

import warnings

from .._backend import Array, Foreign, cast, to_host
from .._backend.errors import ConvergenceWarning
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import check_count, check_non_negative, check_workspace
from .._labels import axis_of_names
from .._sources import Call, enter
from .decomposition import Decomposition, error_curve, picked_by
from .matrix import Matrix
from .result import CURResult
from .selection import PickMethod, Selector
from .tolerance import fewest_within

# A tolerance of zero is met within this many roundings.
_EXACT_ROUNDINGS = 256
# Scales within this factor of 1 go into the stored factors, which cannot then overflow even in float32.
_LARGEST_UNIT = 2.0**100


def counts_of(
    shape: tuple[int, ...], n_columns: int | None, n_rows: int | None, are_caps: bool = False
) -> tuple[int, int]:
    m, n = shape
    c = n if are_caps and n_columns is None else check_count(n_columns, "n_columns", n, "the number of columns")
    r = m if n_columns is None else min(c, m)
    r = r if n_rows is None else check_count(n_rows, "n_rows", m, "the number of rows")
    if not are_caps:
        check_workspace(min(c, r), "U", "pick fewer columns and rows")
    return c, r


def _result(call: Call, a: Matrix, parts: Decomposition, method: PickMethod) -> CURResult:
    columns, rows, core, _, link, _, squared_error = parts
    unit = min(max(1 / a.squares.scale, 1 / _LARGEST_UNIT), _LARGEST_UNIT)
    names, labels = call.columns, call.labels.saved(with_rows=True)
    if labels and names:
        labels["columns"] = [axis_of_names(names, "column")]

    def give(array: Array) -> Foreign:
        return call.first.give(cast(array, a.dtype))

    return CURResult(
        C=call.first.give(columns.taken),
        U=give(link * a.squares.scale),
        R=call.first.give(rows.taken),
        column_indices=call.first.give(columns.indices),
        row_indices=call.first.give(rows.indices),
        column_names=names and tuple(names[j] for j in to_host(columns.indices)),
        relative_error=squared_error**0.5,
        method=method,
        device=a.where.name,
        _left=give(columns.basis @ (core / (a.squares.scale * unit))),
        _right=give(rows.basis),
        _unit=unit,
        _labels=labels,
    )


def _warn_if_short(a: Matrix, parts: Decomposition, tol: float, most: tuple[int, int]) -> None:
    """Unless the caller's own caps are the cause."""
    goal, error = tol or _EXACT_ROUNDINGS * a.precision.eps, parts.squared_error**0.5
    is_capped = parts.link.shape == most != a.shape and parts.squared_distance > goal**2
    if error > goal and not is_capped:
        wider = "pass A as float64, " * (a.dtype == a.where.xp.float32)
        message = (
            f"tol is {tol:g}, but rounding keeps C @ U @ R at a relative error of {error:.1e}; "
            f"{wider}raise tol, or use reconstruct(), whose error is {parts.squared_distance**0.5:.1e}."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def cur(
    A: Foreign,
    n_columns: int | None = None,
    n_rows: int | None = None,
    *,
    tol: float | None = None,
    method: PickMethod = "greedy",
    sample: bool = False,
    rank: int | None = None,
    rng: Foreign = None,
    device: str | None = None,
    progress: bool = False,
) -> CURResult:
    """Approximate a matrix as ``C @ U @ R``, where C and R are some of its own columns and rows.

    Parameters
    ----------
    A : array, (m, n)
    n_columns, n_rows : int, optional
        How many to pick. `n_rows` defaults to `n_columns`, or to m if that is less.
    tol : float, optional
        Pick as few as it can for this relative error of ``C @ U @ R``. The counts are then caps; if they stop it
        short, ``relative_error`` is above `tol`. A `tol` of 0 asks for the rounding of `A`'s type.
        One of `n_columns` and `tol` is required.
    method : {"greedy", "pivoted_qr", "deim", "influence", "norm", "leverage"}
        "greedy" picks whatever most lowers the error, then tries exchanges. The last three pick by
        `influence_scores`.
    sample : bool
        Draw in proportion to the scores, without replacement, instead of taking the top ones.
    rank : int, optional
        For "leverage". The default is the smaller count.
    rng : seed or numpy.random.Generator, optional
        By default sketches use a fixed seed, and samples fresh entropy.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.
    progress : bool
        Show a bar for each pass over the data.

    Returns
    -------
    CURResult
        In the array type of `A`.

    Warns
    -----
    ConvergenceWarning
        If the rounding of the factors keeps their product from reaching `tol`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> A = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 40))
    >>> fit = gl.cur(A, tol=1e-9)
    >>> fit.C.shape, fit.R.shape
    ((200, 3), (3, 40))
    """
    if is_transformed(A):
        return transformed(cur, locals())
    if n_columns is None and tol is None:
        raise ValueError("n_columns and tol are both None; pass how many columns to pick, or the error to reach.")
    with enter(device, {"A": A}, progress=progress) as call:
        a = Matrix(call, with_squares=True)
        selector = Selector(a, method, sample, rank, rng)
        counts = counts_of(a.shape, n_columns, n_rows, are_caps=tol is not None)
        if tol is None:
            parts = call.run(picked_by, selector, counts)
        else:
            tol = min(check_non_negative(tol, "tol"), 1.0)  # no fit is worse, and the search squares it
            parts = call.run(fewest_within, selector, tol, counts)
            _warn_if_short(a, parts, tol, counts)
        return _result(call, a, parts, method)


def cur_error_curve(
    A: Foreign,
    n_columns: int,
    n_rows: int | None = None,
    *,
    method: PickMethod = "greedy",
    sample: bool = False,
    rank: int | None = None,
    rng: Foreign = None,
    device: str | None = None,
) -> Foreign:
    """Find the error of every prefix of one CUR selection, at about the cost of one decomposition.

    Parameters
    ----------
    A : array, (m, n)
    n_columns, n_rows, method, sample, rank, rng, device
        As in `cur`, which makes the same picks.

    Returns
    -------
    array, (n_columns, n_rows)
        Entry ``[c - 1, r - 1]`` is the relative error of ``C @ U @ R`` with the first c columns and the first r rows.

    Examples
    --------
    >>> gl.cur_error_curve(np.diag([4.0, 3.0]), 2, 2).round(9)
    array([[0.6, 0.6],
           [0.6, 0. ]])
    """
    with enter(device, {"A": A}) as call:
        a = Matrix(call)
        selector = Selector(a, method, sample, rank, rng)
        parts = call.run(picked_by, selector, counts_of(a.shape, n_columns, n_rows))
        return call.first.give(a.where.put(error_curve(a, parts), a.dtype))
