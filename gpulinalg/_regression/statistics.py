"""From solutions to the statistics of a regression."""

import warnings
from collections.abc import Sequence

import numpy as np

from .._backend import Array, Foreign, HostArray, cast, namespace
from .._backend.arrays import to_numpy
from .._backend.errors import FAILED, NO_DATA, RANK_DEFICIENT, RankWarning
from .._kernels import statistics as kernel
from .._kernels.statistics import Fits
from .._labels import Names
from .._sources import Problem, constant_columns, describe_column
from .method import Method
from .solvers import LADDERS
from .undefined import warn_if_no_data

_FIELDS = "stderr", "intercept_stderr", "scale", "residual_ss", "nobs", "df_resid", "rank", "status"


def statistics(fits: Fits, method: Method) -> dict[str, Array]:
    """The arrays of a `RegressionResult` and of its `KeptCovariance`, each (members, targets or 1, ...)."""
    # A ridge estimate is biased, so the usual standard errors would mislead.
    lost, is_biased = method.options.centre + method.absorbed, bool(method.options.alpha)
    arrays = {"coef": fits.coef, "intercept": fits.intercept, "rsquared": fits.rsquared}
    if fits.decayed_freedom is not None:
        arrays["_decayed_freedom"] = cast(fits.decayed_freedom[:, None], fits.coef.dtype)
        fits = fits._replace(decayed_freedom=None) if method.is_robust or is_biased else fits
    found = kernel.statistics(fits, method.covariance.scale, lost, is_biased, method.options.centre)
    arrays |= dict(zip(_FIELDS, found, strict=True))
    scale = arrays.pop("scale")
    if fits.clusters is not None:
        arrays["n_clusters"] = fits.clusters[:, None]
    if fits.inverse is not None:
        arrays["inverse"] = fits.inverse[:, None, ...]
        arrays |= {"residual_norm": fits.residual_norm, "residual_noise": fits.residual_noise}
    elif not (method.has_meat or is_biased):
        arrays["_total_norm"] = fits.total_norm
    if fits.meat is not None and fits.meat_unit is not None:
        arrays |= {"meat": fits.meat, "meat_unit": fits.meat_unit, "correction": scale}
    return arrays


def _left_out(status: Array, coef: Array, errors: Array) -> list[int]:
    """The columns that the solver found constant in every rank-deficient fit: it gives those 0, and no error."""
    xp, p = namespace(status), coef.shape[-1]
    is_out = (coef == 0) & xp.isnan(errors[..., :p])
    is_out = xp.all(xp.reshape(is_out | (status != RANK_DEFICIENT)[..., None], (-1, p)), axis=0)
    return np.flatnonzero(to_numpy(is_out)).tolist()


def report(
    tally: HostArray, status: Array, coef: Array, errors: Array, problem: Problem, method: Method, stacklevel: int
) -> None:
    """Tell the caller of statuses that are not OK. The two after `status` have one more axis, of the columns."""
    where, constant, left_out = problem.call.where, [], []
    if tally[NO_DATA] == tally.sum():
        problem.check_some_weight()
    warn_if_no_data(tally, problem, method.options.min_nobs, stacklevel + 1)
    if method.options.centre and (tally[RANK_DEFICIENT] or tally[FAILED]):
        constant = constant_columns(where, problem.x, problem.precision.column_noise)
        left_out = _left_out(status, coef, errors) if tally[RANK_DEFICIENT] and not constant else []
    warn_of(tally, method, constant, problem.call.columns, stacklevel + 1, left_out)


def deficiency_note(count: int, total: int) -> str:
    return f"{count} of {total} problems are rank-deficient and got the minimum-norm solution"


def warn_of(
    tally: HostArray,
    method: Method,
    constant: list[int],
    names: Names | None,
    stacklevel: int,
    left_out: Sequence[int] = (),
    cause: str = "",
) -> None:
    """`constant` are the design's columns that repeat the intercept; `left_out`, those that do in some fits."""
    deficient, failed, total, notes = tally[RANK_DEFICIENT], tally[FAILED], int(tally.sum()), []
    if deficient:
        notes.append(deficiency_note(deficient, total))
    if failed:
        remedy = "solver='svd', which makes X dense" if method.ladder is LADDERS["auto"] else "solver='auto'"
        notes.append(f"{failed} of {total} problems are too ill-conditioned for this solver, and are NaN; try {remedy}")
    if constant:
        cause = f" {describe_column('X', constant, names)} constant, as the intercept is; leave that out"
        cause += ", or pass fit_intercept=False." if len(constant) == 1 else "."
    elif left_out:
        cause = f" {describe_column('X', list(left_out), names)} constant in the rows of those fits; leave that out."
    elif deficient and method.decays:
        cause = " With a halflife, that includes terms which only rows of many half-lives ago determine."
    if notes:
        which = " See the result's status." * (total > 1)
        message = f"{', and '.join(notes)}.{which}{cause}"
        warnings.warn(message, RankWarning, stacklevel=stacklevel + 1)


def two_sided_p(t: HostArray, df_resid: Foreign) -> HostArray:
    return np.asarray(kernel.student_tails(np.asarray(t, float), np.asarray(df_resid)))


def critical_t(level: float, df_resid: Foreign) -> HostArray:
    from scipy.special import stdtrit

    if np.ndim(level) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}; pass one probability between 0 and 1, such as 0.95.")
    distinct, positions = np.unique(to_numpy(df_resid), return_inverse=True)  # the quantile is slow
    return np.asarray(stdtrit(distinct.astype(float), (1 + level) / 2)[positions])[..., None]
