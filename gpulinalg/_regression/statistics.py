"""From solutions to the statistics of a regression."""

import math
import warnings

import numpy as np

from .._backend import Array, Foreign, HostArray, cast, namespace
from .._backend.arrays import to_numpy
from .._backend.errors import FAILED, RANK_DEFICIENT, RankWarning
from .._sources import Problem
from .covariance.estimator import Sample
from .fitting import Fits
from .method import Method


def statistics(fits: Fits, method: Method) -> dict[str, Array]:
    """The arrays of a `RegressionResult`, each (members, targets or 1, ...)."""
    xp, options, p, errors = namespace(fits.rank), method.options, fits.coef.shape[2], fits.errors
    df_resid = xp.maximum(fits.nobs - fits.rank - int(options.centre), 0)[:, None]
    # A ridge estimate is biased, so the usual standard errors would mislead.
    freedom = xp.where((df_resid > 0) & (not options.alpha), cast(df_resid, fits.coef.dtype), xp.nan)
    scale = method.covariance.scale(Sample(fits.residual_norm, fits.nobs[:, None], freedom))
    return {
        "coef": fits.coef,
        "intercept": fits.intercept,
        "stderr": (scale[:, None, :] * errors.mT[:, :p, :]).mT,
        "intercept_stderr": scale * (errors[:, :, p] if options.centre else errors[:, :, p] * xp.nan),
        "rsquared": xp.where(fits.total_norm > 0, 1 - (fits.residual_norm / fits.total_norm) ** 2, xp.nan),
        "residual_ss": fits.residual_norm**2,
        "nobs": fits.nobs[:, None],
        "df_resid": df_resid,
        "rank": fits.rank[:, None],
        "status": fits.status[:, None],
    }


def report(status: Array, problem: Problem | None, stacklevel: int) -> None:
    """Tell the caller of statuses that are not OK."""
    if problem and problem.weights and not problem.call.where.xp.any(problem.call.where.put(problem.weights.read())):
        raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")
    deficient, failed = (int(namespace(status).count_nonzero(status == kind)) for kind in (RANK_DEFICIENT, FAILED))
    total, notes = math.prod(status.shape), []
    if deficient:
        notes.append(f"{deficient} of {total} problems are rank-deficient and got the minimum-norm solution")
    if failed:
        notes.append(f"{failed} of {total} problems are beyond the solver asked for and are NaN; try solver='auto'")
    if notes:
        warnings.warn(f"{', and '.join(notes)}. See the result's status.", RankWarning, stacklevel=stacklevel + 1)


def two_sided_p(t: Foreign, df_resid: Foreign) -> HostArray:
    """On the host, where Student's distribution is."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(np.asarray(to_numpy(df_resid), float)[..., None], -np.abs(to_numpy(t), dtype=float)))


def critical_t(level: float, df_resid: Foreign) -> HostArray:
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise ValueError(f"level is {level!r}; pass a probability between 0 and 1, such as 0.95.")
    distinct, positions = np.unique(to_numpy(df_resid), return_inverse=True)  # the quantile is slow
    return np.asarray(stdtrit(distinct.astype(float), (1 + level) / 2)[positions])[..., None]
