"""From solutions to the statistics of a regression."""

import numpy as np

from .._backend.arrays import to_numpy
from .._backend.namespaces import Array, cast, namespace
from .orthogonal import Solved
from .problem import Problem


def statistics(problem: Problem, solved: Solved) -> dict[str, Array]:
    """The arrays of a `RegressionResult`, each (members, targets or 1, ...)."""
    fit, options, xp = solved.fit, problem.options, namespace(solved.rank)
    p = fit.coef.shape[2]
    df_resid = xp.maximum(fit.nobs - solved.rank - int(options.centre), 0)[:, None]
    # A ridge estimate is biased, so the usual standard errors would mislead.
    freedom = xp.where((df_resid > 0) & (not options.alpha), cast(df_resid, problem.dtype), xp.nan)
    if fit.robust_errors is None:
        factor, errors = fit.residual_norm / xp.sqrt(freedom), fit.spread[:, None, :]
    else:
        rows = cast(fit.nobs[:, None], problem.dtype) if options.cov_type == "HC1" else freedom
        factor, errors = xp.sqrt(rows / freedom), fit.robust_errors
    return {
        "coef": fit.coef,
        "intercept": fit.intercept,
        "stderr": (factor[:, None, :] * errors.mT[:, :p, :]).mT,
        "intercept_stderr": factor * (errors[:, :, p] if options.centre else errors[:, :, p] * xp.nan),
        "rsquared": xp.where(fit.total_norm > 0, 1 - (fit.residual_norm / fit.total_norm) ** 2, xp.nan),
        "residual_ss": fit.residual_norm**2,
        "nobs": fit.nobs[:, None],
        "df_resid": df_resid,
        "rank": solved.rank[:, None],
        "status": fit.status[:, None],
    }


def two_sided_p(t: Array, df_resid: Array) -> Array:
    """On the host, where Student's distribution is."""
    from scipy.special import stdtr

    return 2 * stdtr(np.asarray(to_numpy(df_resid), float)[..., None], -np.abs(to_numpy(t), dtype=float))


def critical_t(level: float, df_resid: Array) -> Array:
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise ValueError(f"level is {level!r}; pass a probability between 0 and 1, such as 0.95.")
    distinct, positions = np.unique(to_numpy(df_resid), return_inverse=True)  # the quantile is slow
    return stdtrit(distinct.astype(float), (1 + level) / 2)[positions][..., None]
