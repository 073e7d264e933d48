"""From solutions to the statistics of a regression."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from .._backend import Array, Foreign, HostArray, cast, is_on_host, namespace
from .._backend.arrays import to_numpy
from .._backend.errors import FAILED, NO_DATA, RANK_DEFICIENT, RankWarning
from .._labels import Names
from .._sources import Problem, constant_columns, describe_column
from .covariance.estimator import Sample
from .fitting import Fits
from .method import Method
from .solvers import LADDERS


def _standard_errors(fits: Fits, scale: Array, has_intercept: bool) -> tuple[Array, Array]:
    """Of the coefficients and the intercept.

    The residual of a perfect fit is rounding, which need not be random. A term that such rounding could have made by
    itself gets all that it could have made as its error, and so is never significant.
    """
    xp, p, spread = namespace(scale), fits.coef.shape[2], fits.spread[:, None, :]
    errors = spread if fits.sandwich is None else fits.sandwich
    of_coef = (scale[:, None, :] * errors.mT[:, :p, :]).mT
    of_intercept = scale * (errors[:, :, p] if has_intercept else errors[:, :, p] * xp.nan)
    perfect = fits.residual_norm <= fits.residual_noise
    if is_on_host(perfect) and not xp.any(perfect):
        return of_coef, of_intercept
    noise = xp.where(perfect & (fits.total_norm > 0), fits.residual_noise, xp.nan)

    def floored(stderr: Array, term: Array, floor: Array) -> Array:
        return xp.where(xp.abs(term) <= floor, xp.maximum(stderr, floor), stderr)

    of_coef = floored(of_coef, fits.coef, noise[:, :, None] * spread[:, :, :p])
    return of_coef, floored(of_intercept, fits.intercept, noise * spread[:, :, p])


def statistics(fits: Fits, method: Method) -> dict[str, Array]:
    """The arrays of a `RegressionResult`, each (members, targets or 1, ...)."""
    xp, options = namespace(fits.rank), method.options
    df_resid = xp.maximum(fits.nobs - fits.rank - int(options.centre), 0)[:, None]
    # A ridge estimate is biased, so the usual standard errors would mislead.
    freedom = xp.where((df_resid > 0) & (not options.alpha), cast(df_resid, fits.coef.dtype), xp.nan)
    scale = method.covariance.scale(Sample(fits.residual_norm, fits.nobs[:, None], freedom))
    stderr, intercept_stderr = _standard_errors(fits, scale, options.centre)
    return {
        "coef": fits.coef,
        "intercept": fits.intercept,
        "stderr": stderr,
        "intercept_stderr": intercept_stderr,
        "rsquared": xp.where(fits.total_norm > 0, 1 - (fits.residual_norm / fits.total_norm) ** 2, xp.nan),
        "residual_ss": fits.residual_norm**2,
        "nobs": fits.nobs[:, None],
        "df_resid": df_resid,
        "rank": fits.rank[:, None],
        "status": fits.status[:, None],
    }


def _left_out(status: Array, coef: Array, errors: Array) -> list[int]:
    """The columns that the solver found constant in every rank-deficient fit: it gives those 0, and no error."""
    xp, p = namespace(status), coef.shape[-1]
    is_out = (coef == 0) & xp.isnan(errors[..., :p])
    is_out = xp.all(xp.reshape(is_out | (status != RANK_DEFICIENT)[..., None], (-1, p)), axis=0)
    return np.flatnonzero(to_numpy(is_out & xp.any(status == RANK_DEFICIENT))).tolist()


def report(status: Array, coef: Array, errors: Array, problem: Problem, method: Method, stacklevel: int) -> None:
    """Tell the caller of statuses that are not OK. The others have one more axis, of the columns."""
    where, constant, left_out = problem.call.where, [], []
    if problem.weights and where.xp.all(status == NO_DATA) and not where.xp.any(where.put(problem.weights.read())):
        raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")
    if method.options.centre and where.xp.any((status == RANK_DEFICIENT) | (status == FAILED)):
        constant = constant_columns(where, problem.x, problem.precision.column_noise)
        left_out = _left_out(status, coef, errors)
    warn_of(status, method, constant, problem.call.columns, stacklevel + 1, left_out)


def warn_of(
    status: Array,
    method: Method,
    constant: list[int],
    names: Names | None,
    stacklevel: int,
    left_out: Sequence[int] = (),
) -> None:
    """`constant` are the design's columns that repeat the intercept; `left_out`, those that do in some fits."""
    deficient, failed = (int(namespace(status).count_nonzero(status == kind)) for kind in (RANK_DEFICIENT, FAILED))
    total, notes, cause = math.prod(status.shape), [], ""
    if deficient:
        notes.append(f"{deficient} of {total} problems are rank-deficient and got the minimum-norm solution")
    if failed:
        remedy = "solver='svd', which makes X dense" if method.ladder is LADDERS["auto"] else "solver='auto'"
        notes.append(f"{failed} of {total} problems are beyond the solver asked for and are NaN; try {remedy}")
    if constant:
        cause = f" {describe_column('X', constant, names)} constant, as the intercept is; leave that out"
        cause += ", or pass fit_intercept=False." if len(constant) == 1 else "."
    elif left_out:
        cause = f" {describe_column('X', list(left_out), names)} constant in the rows of those fits; leave that out."
    if notes:
        which = " See the result's status." * (total > 1)
        message = f"{', and '.join(notes)}.{which}{cause}"
        warnings.warn(message, RankWarning, stacklevel=stacklevel + 1)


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
