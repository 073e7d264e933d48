"""`ols` with a penalty for each fit."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._backend import Foreign, HostArray, from_host, full, namespace, to_host
from .._backend.errors import OK
from .._backend.noise import SAFE_SIZES, Precision
from .._kernels import as_fit
from .._kernels.statistics import Fits
from .._labels import check_last_axis
from .._sources import Problem, Reader, Source, numbers_on_host
from .._summaries import Summarised, cheapest_summary, triangle_of
from .build import Result, build_result
from .inference.answers import opened
from .method import Method
from .result import RegressionResult
from .solvers import LADDERS
from .spectrum import spectrum_of_factor
from .statistics import statistics
from .undefined import warn_of_undefined

_LEAST_TARGETS = 4  # to repay an SVD
_LARGEST_ERROR = 2e-6  # of the spectrum's coefficients, for one step of refinement to mend them
# A direction that the spectrum has dropped as rounding matters unless the penalty is this share of the largest.
_LEAST_PENALTY = 1e-10
_CLEAR_OF_NOISE = 1e3  # times the columns' rounding before they were centred, which would otherwise be fitted
# A step of refinement leaves about the square of its own relative size.
_LARGEST_STEP = 1e-7
_BY_TERM = "coef", "intercept", "stderr", "intercept_stderr"


def checked_alphas(alphas: Foreign, name: str = "alphas") -> HostArray:
    values = numbers_on_host(alphas, name)
    if (is_bad := ~((values >= 0) & (values < np.inf))).any():
        place = list(map(int, np.unravel_index(is_bad.argmax(), values.shape)))
        remedy = " For targets that ridge_cv left out, pass np.nan_to_num(alpha)." * bool(
            name == "alpha" and np.isnan(values).any()
        )
        raise ValueError(f"{name}{place or ''} is {values[is_bad][0]}; it must be finite and not negative.{remedy}")
    return values


def check_by_fit(problem: Problem, alphas: HostArray, given: Foreign, name: str) -> HostArray:
    check_last_axis("y", problem.call.labels.inputs["y"], name, given)
    shape = problem.batch if problem.single_target else (*problem.batch, problem.k)
    if alphas.ndim > len(shape) or any(
        own not in (1, size) for own, size in zip(alphas.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"{name} has shape {alphas.shape}; pass one number, or one for each fit, {shape}.")
    return alphas


def _summary(rows: Reader, centre: bool, precision: Precision) -> Summarised:
    """By QR if a fit is so nearly perfect that its residual is lost in a scatter's rounding."""
    triangle = (summary := cheapest_summary(rows, centre, precision)).triangle
    leftover, fitted = to_host(triangle.leftover), np.linalg.norm(to_host(triangle.rhs), axis=1)
    if (leftover >= (precision.summary_error / precision.stderr_error / 10) ** 0.5 * fitted).all():
        return summary
    rows.once(triangle_of, centre, 0.0)
    return cheapest_summary(rows, centre, precision)


def _from_factor(
    r: HostArray, rhs: HostArray, alphas: HostArray, noise: float, precision: Precision
) -> tuple[HostArray, HostArray] | None:
    """The coefficients, (p, k), and the norms of `rhs - r @ coef`. None if they would lack digits."""
    least, size = alphas.min(keepdims=True), abs(r).max()
    if not SAFE_SIZES[0] < size <= max(size, abs(rhs).max(), least[0] ** 0.5) < SAFE_SIZES[1]:
        return None
    spectrum = spectrum_of_factor(r, least, precision)
    values, basis = to_host(spectrum.values), to_host(spectrum.basis)
    margin = values[-1] + least if spectrum.is_complete else least - _LEAST_PENALTY * values.max(initial=0)
    if not (spectrum.bounds.coef_error <= _LARGEST_ERROR and margin >= (_CLEAR_OF_NOISE * noise) ** 2):
        return None
    coef = to_host(spectrum.coefficients(coordinates := rhs.T @ basis, alphas))
    gradient, sizes = r.T @ (rhs - r @ coef) - alphas * coef, np.sqrt(np.vecdot(r.T, r.T) + least)
    step = to_host(spectrum.coefficients(gradient.T @ spectrum.right / values, alphas))  # for the small columns' digits
    if not (sizes @ abs(step) <= _LARGEST_STEP * (sizes @ abs(coef + step))).all():
        return None
    inside = np.linalg.norm(coordinates * (alphas[:, None] / (values + alphas[:, None])), axis=1)
    outside = 0 if spectrum.is_complete else np.linalg.norm(rhs - basis @ coordinates.T, axis=0)
    return coef + step, np.hypot(inside, outside)


def _by_spectrum(problem: Problem, method: Method, alphas: HostArray) -> RegressionResult | None:
    """For the targets of one design: from its triangle, on the host. None if that would lose digits."""
    call, options, p = problem.call, method.options, problem.x.shape[1]
    (rows,) = problem.table(own_rows=False).stacks()
    precision = problem.precision.for_penalty(options.alpha)
    summary = call.run(_summary, rows, options.centre, precision)
    triangle, root = summary.triangle, summary.root_weight
    r, rhs, leftover = (to_host(each)[0] * root for each in (triangle.r, triangle.rhs, triangle.leftover))
    mean, noise = to_host(triangle.mean)[0], precision.noise * root * to_host(triangle.sizes_before_centring()).max()
    if triangle.count[0] < options.min_nobs or not (found := call.run(_from_factor, r, rhs, alphas, noise, precision)):
        return None
    coef, misfit = found
    floats = [coef.T, np.hypot(leftover, misfit), mean[p:] - mean[:p] @ coef]
    floats += [np.hypot(leftover, np.linalg.norm(rhs, axis=0)), np.full(p + 1, np.nan), np.zeros_like(alphas)]
    fit = as_fit(summary.like, np.full(1, OK, np.int8), [each[None] for each in floats], triangle.count)
    fits = Fits(*fit, full((1,), p, summary.like, np.int32))
    arrays = statistics(fits, method)
    warn_of_undefined(arrays, method, stacklevel=4)
    arrays = {name: call.where.put(each) for name, each in arrays.items()}
    return build_result(
        problem, method, arrays, (), "svd", call.labels.saved(), False, _log_weight_sum=np.array(np.nan)
    )


def _by_weights(problem: Problem, alphas: HostArray) -> Problem:
    """A multiple of a penalty is the same as the weights divided by it."""
    where, n = problem.call.where, problem.x.shape[-2]
    alphas = alphas[..., None] if problem.single_target else alphas
    factors = where.put(1 / alphas.reshape((1,) * (problem.x.ndim - 1 - alphas.ndim) + alphas.shape)[..., None, :])
    if problem.weights:
        return problem._replace(weights=Source(where.put(problem.weights.read(), where.xp.float64) * factors))
    return problem._replace(weights=Source(where.xp.broadcast_to(factors, (*factors.shape[:-2], n, factors.shape[-1]))))


def fit_penalised(
    problem: Problem, method: Method, alphas: HostArray, fit: Callable[[Problem, Method], RegressionResult]
) -> RegressionResult:
    """`fit` does it for one penalty."""
    positive = np.where(alphas > 0, alphas, alphas.max())
    is_lone = not problem.batch and problem.k >= _LEAST_TARGETS and "absorb" not in problem.call.key_lists
    is_plain = (
        is_lone
        and not (method.options.rcond or problem.x.is_sparse or problem.keys)
        and method.ladder is LADDERS["auto"]
    )
    found = _by_spectrum(problem, method, positive) if is_plain and not problem.targets_have_own_rows() else None
    if found is None:
        # The targets become a batch below, but keep the solvers that they would have with one penalty.
        method = method._replace(ladder=method.for_table(problem.table(own_rows=False), problem.precision).ladder)
        middle = float(positive.min() ** 0.5 * positive.max() ** 0.5)  # which keeps the weights in range
        with opened(found := fit(_by_weights(problem, positive / middle), method.with_options(alpha=middle))) as own:
            found = replace(found, residual_ss=own.give(own.get("residual_ss") * own.where.put(positive / middle)))
    return found


def _of_unpenalised(kept: Foreign, is_plain: HostArray) -> Foreign:
    """Something kept for contrasts, with NaN for the penalised fits if it is floats, (members, targets, ...)."""
    if isinstance(kept, dict):
        return {name: _of_unpenalised(each, is_plain) for name, each in kept.items()}
    shape = getattr(kept, "shape", ())
    if (
        len(shape) < 2
        or math.prod(shape[:2]) != is_plain.size
        or not namespace(kept).isdtype(kept.dtype, "real floating")
    ):
        return kept
    mask = from_host(is_plain.reshape(*shape[:2], *[1] * (len(shape) - 2)), kept)
    return namespace(kept).where(mask, kept, math.nan)


def with_unpenalised(found: Result, plain: Result, is_plain: HostArray) -> Result:
    """With the second's fits where the mask holds."""
    with opened(found) as own:
        where = own.where

        def mixed(first: Foreign, second: Foreign) -> Foreign:
            first, second = where.put(first), where.put(second)
            mask = where.put(is_plain[(..., *[None] * (first.ndim - found.status.ndim))])
            return own.coef.give(where.xp.where(mask, second, first))

        changes: dict[str, Foreign] = {
            name: mixed(getattr(found, name), getattr(plain, name)) for name in (*_BY_TERM, *found._statistics)
        }
        if found.fixed_effects and plain.fixed_effects:
            changes["fixed_effects"] = {
                key: mixed(each, plain.fixed_effects[key]) for key, each in found.fixed_effects.items()
            }
            changes["rsquared_within"] = mixed(found.rsquared_within, plain.rsquared_within)
        if plain._total_norm is not None:
            changes["_total_norm"] = mixed(own.get("residual_ss") * math.nan, plain._total_norm)
        is_known = not plain._is_weighted or plain._log_weight_sum is not None
        of_weights = 0.0 if plain._log_weight_sum is None else plain._log_weight_sum
        changes["_log_weight_sum"] = np.where(is_plain, of_weights, np.nan) if is_known else None
        changes["_covariance"] = _of_unpenalised(
            plain._covariance, np.broadcast_to(is_plain, found.status.shape).copy()
        )
        return replace(found, **changes, n_clusters=plain.n_clusters)
