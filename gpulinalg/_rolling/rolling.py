"""The call."""

import functools
from collections.abc import Hashable

from .._backend import Foreign
from .._backend.validation import Missing, check_flag
from .._labels import times_of
from .._regression.covariance import CovType
from .._regression.method import Keep, check_method
from .._regression.plans import fit_plan
from .._regression.result import RegressionResult
from .._regression.row_keys import check_keys, with_clusters
from .._regression.solvers import SolverName
from .._sources import check_rounding_in_windows, enter, posed
from .layout import layout_of, length_in, window_in
from .plan import plan_of


def rolling_ols(
    X: Foreign,
    y: Foreign,
    window: Foreign,
    *,
    groups: Foreign = None,
    times: Foreign = None,
    halflife: Foreign = None,
    partial: bool = False,
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    alpha: float = 0.0,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    cov_type: CovType = "nonrobust",
    maxlags: int | None = None,
    clusters: Foreign = None,
    keep_covariance: Keep = "auto",
    rcond: float | None = None,
    solver: SolverName = "auto",
    device: str | None = None,
    progress: bool = False,
) -> RegressionResult:
    """Fit one linear regression for each row, on the window of rows that ends there.

    Parameters
    ----------
    X : array, (n, p) or (n,)
    y : array, (n,) or (n, k)
    window : int, duration or None
        The number of rows in a window, counting those that are dropped. A duration, such as ``"90D"``, a
        ``timedelta`` or a fixed pandas offset, takes the rows of (t - window, t]. So do calendar months, such
        as ``"3M"``, ``"1Y"`` or ``pd.DateOffset(months=3)``; ``"3ME"`` takes the row's month so far and the two
        whole months before it. None takes all rows so far.
    groups : array, (n,); or a frame or list of such key columns, optional
        Windows never cross a group. Groups may be interleaved, and of any lengths.
    times : array, (n,), optional
        Dates, periods or numbers, which must not decrease within a group. If they are numbers, `window` and
        `halflife` are in their unit. Rows that share a time share a window, unless that counts rows.
    halflife : float or duration, optional
        A row's weight halves with each so much of age. Standard errors and ``df_resid`` allow for such weights not
        being inverse variances.
    partial : bool
        Start a window of rows as soon as it has `min_nobs`. The other kinds always do.
    min_nobs : int, optional
        The default is the number of parameters.
    dim, weights, fit_intercept, alpha, missing, cov_type, maxlags, clusters, keep_covariance
        As in `ols`. Each window counts its own clusters.
    rcond, solver, device, progress
        As in `ols`.

    Returns
    -------
    RegressionResult
        With a leading axis of length n, in the order of the rows. A window that has not started is NaN, with status
        ``NO_DATA``.

    Examples
    --------
    >>> gl.rolling_ols([[0.0], [1.0], [2.0], [3.0]], [0.0, 1.0, 4.0, 9.0], 2).coef[:, 0].round(9)
    array([nan,  1.,  3.,  5.])
    >>> days = np.array(["2024-01-01", "2024-01-01", "2024-01-02", "2024-01-09"], "datetime64[D]")
    >>> fit = gl.rolling_ols([0.0, 0.0, 1.0, 1.0], [0.0, 0.0, 2.0, 3.0], "7D", groups=list("abab"), times=days)
    >>> fit.coef[:, 0].round(9)
    array([nan, nan,  2., nan])
    """
    method = check_method(
        fit_intercept, alpha, missing, min_nobs, cov_type, maxlags, rcond, solver, clusters, keep_covariance
    )
    check_flag(partial, "partial")
    values = {"X": X, "y": y, "weights": weights}
    labels, key_lists = {} if groups is None else {"groups": groups}, {"clusters": clusters}
    entered = enter(
        device, values, keys=labels, key_lists=key_lists, aligned={"times": times}, dim=dim, flat_is_column=True
    )
    with entered as call, posed(call, missing, batched=False) as problem:
        (n, p), clock, keys = problem.x.shape, None if times is None else times_of(times), call.keys.get("groups")
        if keys:
            check_keys(problem, keys, "groups")
        if clock and len(clock.values) != n:
            raise ValueError(f"X has {n} rows, but times has {len(clock.values)}; give one time for each row.")
        span, age = (
            window_in(window, times, clock),
            None if halflife is None else length_in(halflife, "halflife", clock),
        )
        least, needed = p + method.options.centre if min_nobs is None else method.options.min_nobs, 0
        if span and not span.is_timed:
            if span.size < least:
                raise ValueError(f"window is {window}, but a fit needs {least} rows; widen it or lower min_nobs.")
            needed = 0 if partial else min(int(span.size), n + 1)
        method = method.with_options(min_nobs=least)._replace(decays=age is not None)
        layout = layout_of(n, keys, clock, span, age, needed)
        check_rounding_in_windows(problem.rounded, layout.rows(slice(None)), layout.starts, layout.stops, least)
        planner, saved = functools.partial(plan_of, layout=layout), call.labels.saved(with_rows=True)
        return fit_plan(with_clusters(problem), method, planner, layout.sums, progress, saved, rolling=True)
