"""Telling the caller why a result holds NaN where no fit has failed."""

import math
import warnings

from .._backend import Array, HostArray, namespace
from .._backend.errors import NO_DATA, OK, UndefinedWarning
from .._sources import Problem, Shown
from .._sources.bad_values import why_no_row_is_complete
from .method import Method

_CONSTANT_TARGET = "R-squared, because the target is constant"


def warn_if_no_data(tally: HostArray, problem: Problem, min_nobs: int, stacklevel: int) -> None:
    if not 0 < tally[NO_DATA] == tally.sum():
        return
    call, cause = problem.call, None
    if problem.drop:
        inputs = Shown(call.names[0], problem.x, names=call.columns), Shown("y", problem.y)
        causes = (why_no_row_is_complete(call.where, each) for each in inputs[: 1 + (problem.k == 1)])
        cause = next(filter(None, causes), None)
    rows = "a row" if min_nobs == 1 else f"{min_nobs} rows (min_nobs)"
    cause = cause or (
        f"A fit needs {rows} with a weight and no NaN. In rolling_ols, a window of rows must be full unless "
        "partial=True, and 'm' is minutes where 'M' is months"
    )
    message = f"No fit has enough rows, so all are NaN with status NO_DATA. {cause}."
    warnings.warn(message, UndefinedWarning, stacklevel=stacklevel + 1)


def _why_errors_vanish(method: Method) -> str:
    """Of a fit that has degrees of freedom."""
    if method.covariance.takes_clusters:
        return "a term's scores cancel within each cluster, or its two-way variance is negative; use smaller clusters"
    stiff = "the weights differ so much that the heaviest rows' residuals are only rounding"
    if method.covariance.takes_leverage:
        return f"a row has leverage 1, so that its residual is 0 whatever its variance (use 'HC1'), or {stiff}"
    return stiff


def _causes(arrays: dict[str, Array], method: Method) -> dict[str, Array]:
    """For each, which fits it holds for: (members, targets or 1)."""
    xp, centre = namespace(arrays["coef"]), method.options.centre
    causes = {_CONSTANT_TARGET: xp.isnan(arrays["rsquared"])}
    if method.options.alpha:
        return causes
    lacks = xp.any(xp.isnan(arrays["stderr"]), axis=2) | (xp.isnan(arrays["intercept_stderr"]) & centre)
    if method.has_growing_windows:
        lacks &= arrays["nobs"] > arrays["rank"] + int(centre)
    if "n_clusters" in arrays:
        causes["standard errors, because their rows are in a single cluster"] = lacks & (arrays["n_clusters"] < 2)
        lacks &= arrays["n_clusters"] >= 2
    no_freedom = arrays["df_resid"] == 0
    causes["standard errors, because no residual degrees of freedom are left"] = lacks & no_freedom
    return causes | {f"standard errors, because {_why_errors_vanish(method)}": lacks & ~no_freedom}


def _warn(causes: dict[str, Array], stacklevel: int) -> None:
    notes = [
        f"{count} of {math.prod(holds.shape)} fits have NaN as {cause}."
        for cause, holds in causes.items()
        if (count := int(namespace(holds).count_nonzero(holds)))
    ]
    if notes:
        warnings.warn(" ".join(notes), UndefinedWarning, stacklevel=stacklevel + 1)


def warn_of_undefined(arrays: dict[str, Array], method: Method, stacklevel: int) -> None:
    """From the arrays of `statistics`. What the call itself rules out, as ridge does errors, needs no warning."""
    is_ok = namespace(arrays["coef"]).broadcast_to(arrays["status"] == OK, arrays["rsquared"].shape)
    _warn({cause: holds & is_ok for cause, holds in _causes(arrays, method).items()}, stacklevel + 1)


def warn_of_constant_targets(is_constant: Array, stacklevel: int) -> None:
    _warn({_CONSTANT_TARGET: is_constant}, stacklevel + 1)
