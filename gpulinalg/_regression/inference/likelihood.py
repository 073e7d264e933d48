"""The normal likelihood of a least-squares fit, and the information criteria."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._backend import Array, HostArray, as_float64, to_host
from ..._sources import Problem, Source
from ..method import Method
from .answers import Opened, residual_norm

# Up to so many entries, the logarithms of the weights take a fit about a millisecond.
_MOST_READ_UNASKED = 2**18

SumOverFits: TypeAlias = Callable[[HostArray], HostArray]  # from (..., n, any) to (*fits, any)


def _gaps(problem: Problem, source: Source, by_row: bool) -> HostArray:
    masks = (np.isnan(to_host(run)) for _, run in source.runs(problem.call.where, problem.dtype))
    return np.concatenate([each.any(axis=-1, keepdims=True) if by_row else each for each in masks], axis=-2)


def log_weight_sums(problem: Problem, method: Method, summed: SumOverFits | None = None) -> HostArray | None:
    """For `RegressionFields._log_weight_sum`. By default a fit has all the rows."""
    if method.options.alpha:
        return np.array(np.nan)
    if problem.weights is None or "weights" not in problem.call.inputs or method.decays:
        return None
    sources = [problem.weights, *[problem.x, problem.y] * problem.drop]
    is_cheap = problem.call.where.name == "cpu" and not any(each.is_distributed for each in sources)
    is_cheap &= sum(math.prod(each.shape) for each in sources) <= _MOST_READ_UNASKED
    if not (is_cheap if method.keep_covariance == "auto" else method.keep_covariance is True):
        return None
    weights = np.asarray(problem.weights.on_host(), float)
    logs = np.log(np.where(weights > 0, weights, 1.0))
    if problem.drop:
        logs = np.where(_gaps(problem, problem.x, by_row=True) | _gaps(problem, problem.y, by_row=False), 0.0, logs)
    sums = np.asarray(summed(logs) if summed else logs.sum(axis=-2))
    return sums[..., 0] if problem.single_target else sums


def log_likelihood(result: Opened) -> Array:
    fit, xp = result.fit, result.where.xp
    if not fit._is_least_squares or fit._decayed_freedom is not None:
        kind = "A fit with a halflife" if fit._is_least_squares else "A robust fit"
        raise ValueError(f"{kind} has no likelihood, and so no llf, aic or bic; compare fits by their predictions.")
    if fit._is_weighted is None or (fit._is_weighted and fit._log_weight_sum is None):
        raise ValueError("This fit has not kept what its likelihood needs; fit it again with keep_covariance=True.")
    n, of_weights = (
        as_float64(result.get("nobs")),
        0.0 if fit._log_weight_sum is None else result.get("_log_weight_sum"),
    )
    log_variance = 2 * xp.log(as_float64(residual_norm(result))) - xp.log(n)
    return (of_weights - n * (log_variance + 1 + math.log(2 * math.pi))) / 2


def _parameters(result: Opened) -> Array:
    """As in statsmodels, the variance does not count."""
    absorbed = 0 if result.fit.df_absorbed is None else result.get("df_absorbed")
    return as_float64(result.get("rank") + absorbed + int(result.fit.fit_intercept))


def akaike(result: Opened) -> Array:
    return 2 * (_parameters(result) - log_likelihood(result))


def schwarz(result: Opened) -> Array:
    if result.fit._is_least_squares:
        llf, count = log_likelihood(result), _parameters(result)
    else:  # whose own criterion tells what it has counted
        llf = as_float64(result.get("llf"))
        count = result.where.xp.round(as_float64(result.get("aic")) / 2 + llf)
    return count * result.where.xp.log(as_float64(result.get("nobs"))) - 2 * llf
