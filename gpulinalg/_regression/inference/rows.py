"""How well a fit knows its value at later rows: leverage and intervals. A row is a contrast of the coefficients."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Foreign, as_float64, block_entries, cast, full, namespace, take
from ..._backend.arrays import working_dtype
from ..._backend.errors import RANK_DEFICIENT, UndefinedWarning
from ..._backend.validation import common_batch
from ..._sources import Call, Source
from ..fields import RegressionFields
from ..prediction import Entrywise, beside_rows, fits_of_rows, given_back
from ..statistics import critical_t
from .answers import Opened, residual_std
from .kept import Estimates


class AtRows(NamedTuple):
    """Each is (..., m, k) and float64."""

    value: Array  # the linear predictor
    length: Array  # its standard error in a classical fit of unit noise
    stderr: Array


def _of_run(own: Estimates, k: int, has_intercept: bool, with_errors: bool, x: Array) -> Array:
    """(3, count, q, k), from rows, (count, q, p), and the estimates of so many sets of k fits."""
    xp, (count, q, _) = namespace(x), x.shape
    contrasts = xp.concat([as_float64(x), full((count, q, 1), float(has_intercept), own.coef)], axis=2)
    if own.coef.shape[0] > count:  # each target has its own design
        contrasts = xp.repeat(contrasts, k, axis=0)
    (rows, lengths), value = own.whitened(contrasts), own.coef @ contrasts.mT
    lengths, unit = xp.broadcast_to(lengths[:, None, :], value.shape), own.unit[:, :, None]
    if with_errors and own.meat is not None:
        unit = unit * xp.where(lengths == 0, 0.0, xp.sqrt(own.meat.shares(rows)))
    return xp.reshape(xp.stack([value, lengths, unit * lengths]), (3, count, k, q)).mT


def _at_rows(
    fit: RegressionFields, call: Call, what: str, with_errors: bool
) -> tuple[AtRows, Callable[[Array], Array]]:
    """With a function that gives any statistic of the fits for each row."""
    if fit.fixed_effects is not None:
        raise ValueError(f"{what} needs the covariance of the effects, which absorb does not find; fit with dummies.")
    if fit._covariance is not None and not fit._covariance:
        raise ValueError(f"{what} is not defined for a fit with a penalty; fit it with alpha=0.")
    x, where, estimates = call.first, call.where, Estimates.of(fit, call.where)
    xp, p, k = where.xp, fit.coef.shape[-1], fit.coef.shape[-2] if fit.multi_target else 1
    leading, is_by_row = fit.status.shape[: fit.status.ndim - fit.multi_target], fit.groups is not None or fit.rolling
    call.check_applies(p, batched=not is_by_row)
    batch = () if is_by_row else common_batch(X=x.shape[:-2], **{"the fit": leading})
    if is_by_row:
        sets = where.put(fits_of_rows(fit, call, same_rows=False))
    else:
        sets = where.put(np.broadcast_to(np.arange(math.prod(leading)).reshape(leading), batch).ravel())
    of_run = partial(_of_run, k=k, has_intercept=fit.fit_intercept, with_errors=with_errors)
    found, m = full((3, math.prod(batch), x.shape[-2], k), np.nan, estimates.coef), x.shape[-2]
    each = max(k * (p + 1) * (p + 1 if is_by_row else math.prod(batch)), 1)
    shared = None if is_by_row else estimates.of_sets(sets, k)
    for span, run in x.runs(where, xp.float64, max(block_entries(found) // each, 1)) if math.prod(found.shape) else ():
        if shared is None:  # where -1, for a null key, gives NaN
            own = of_run(estimates.of_sets(xp.maximum(sets[span], 0), k), x=run[:, None, :])
            found[:, 0, span, :] = xp.where(sets[span][:, None] < 0, xp.nan, own[:, :, 0, :])
        else:
            run = xp.broadcast_to(run, (*batch, *run.shape[-2:]))
            found[:, :, span, :] = of_run(shared, x=xp.reshape(run, (math.prod(batch), *run.shape[-2:])))

    def by_row(statistic: Array) -> Array:
        if is_by_row:
            return take(xp.reshape(statistic, (-1, k)), xp.maximum(sets, 0))
        return xp.reshape(statistic, (*leading, 1, k))

    at = AtRows._make(xp.reshape(found[i, ...], (*batch, m, k)) for i in range(3))
    if estimates.may_wait or estimates.has_deficient:
        has_errors = estimates.has_errors if with_errors else ~_is_penalised(fit, call)
        has_errors = xp.reshape(has_errors, fit.status.shape) & (where.put(fit.status) <= RANK_DEFICIENT)
        _warn_of_nan(
            what, xp.isnan(at.stderr if with_errors else at.length) & xp.isfinite(at.value) & by_row(has_errors)
        )
    return at, by_row


def _is_penalised(fit: RegressionFields, call: Call) -> Array:
    """Which fits are, among plain ones."""
    return call.where.xp.isnan(call.where.put((fit._covariance or {})["residual_norm"]))


def _warn_of_nan(what: str, is_lost: Array) -> None:
    if count := int(namespace(is_lost).count_nonzero(is_lost)):
        warnings.warn(
            f"{what} is NaN for {count} of {math.prod(is_lost.shape)} values. The design is rank-deficient and does "
            "not determine the fit at those rows, or its robust covariance is not positive there. "
            "With more columns than rows, fit with solver='svd'.",
            UndefinedWarning,
            stacklevel=5,
        )


def _weights(fit: RegressionFields, call: Call, like: Array) -> Foreign:
    if "weights" not in call.inputs:
        return 1.0
    if call.where.xp.any((weights := beside_rows(fit, call, "weights", like, lazily=False)) < 0):
        raise ValueError("weights has a negative entry; pass inverse variances, which are not negative.")
    return weights


def _in_dtype(fit: RegressionFields, call: Call, values: Array) -> Array:
    return cast(values, working_dtype(call.where.xp, call.first.like, call.where.put(fit.intercept)))


def leverage(fit: RegressionFields, call: Call, labelled: bool, information: Entrywise | None = None) -> Foreign:
    """`information` gives a row's share of the Fisher information from its linear predictor, for a weight of 1."""
    if fit._decayed_freedom is not None:
        raise ValueError("leverage is not defined with a halflife, since a row's weight changes with its age.")
    if fit._is_weighted and "weights" not in call.inputs:
        raise ValueError("The fit had weights, so a row's leverage depends on its own; pass them as weights.")
    at, by_row = _at_rows(fit, call, "leverage", with_errors=False)
    xp, values = call.where.xp, at.length * at.length
    if "weights" in call.inputs:
        values = values * _weights(fit, call, at.value)
    if information is not None:
        values = values * information(at.value)
    is_penalised = by_row(_is_penalised(fit, call))
    return given_back(
        fit, call, _in_dtype(fit, call, xp.where(xp.isnan(at.value) | is_penalised, xp.nan, values)), labelled
    )


def interval(
    fit: RegressionFields,
    call: Call,
    level: float,
    observation: bool,
    labelled: bool,
    to_means: Callable[[Array, Array], tuple[Array, Array]] | None = None,
) -> Foreign:
    """`to_means` takes the bounds of the linear predictor to those of the mean."""
    if observation and not fit._is_least_squares:
        raise ValueError("observation=True needs the normal noise of a least-squares fit; leave it out for the mean.")
    where, critical = call.where, critical_t(level, fit._t_freedom)[..., 0]
    at, by_row = _at_rows(fit, call, "predict_interval", with_errors=True)
    stderr = at.stderr
    if observation:
        noise = by_row(residual_std(Opened(fit, where, Source(where.put(fit.coef)), [])))
        stderr = where.xp.hypot(stderr, noise / _weights(fit, call, stderr) ** 0.5)
    margin = by_row(where.put(critical)) * stderr
    bounds = at.value - margin, at.value + margin
    values = where.xp.stack(bounds if to_means is None else to_means(*bounds), axis=-1)
    return given_back(fit, call, _in_dtype(fit, call, values), labelled, ("lower", "upper"))
