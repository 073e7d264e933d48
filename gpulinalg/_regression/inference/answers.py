"""From a result to the answers that its methods give, in its own shape, array type and dtype."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, NamedTuple

from ..._backend import Array, Foreign, as_float64, cast, full
from ..._backend.placement import Placement
from ..._kernels.statistics import fisher_tail, student_tails
from ..._sources import Source, enter_to_apply
from ..tables import term_names
from . import tests
from .contrasts import Terms, hypotheses, independent
from .kept import Estimates
from .results import FTestResult, TTestResult

if TYPE_CHECKING:
    from ..result import RegressionResult


class Opened(NamedTuple):
    """A result, on the device where its arrays are."""

    fit: "RegressionResult"
    where: Placement
    coef: Source

    def get(self, name: str) -> Array:
        return self.where.put(getattr(self.fit, name))

    def shaped(self, values: Array, *rest: int) -> Array:
        return self.where.xp.reshape(values, (*self.coef.shape[:-1], *rest))

    def give(self, values: Array) -> Foreign:
        return self.coef.give(self.where.put(values, self.coef.like.dtype))


@contextmanager
def opened(fit: "RegressionResult") -> Iterator[Opened]:
    with enter_to_apply({"coef": fit.coef}, flat_is_column=False) as call:
        yield Opened(fit, call.where, call.first)


def _terms(fit: "RegressionResult") -> Terms:
    names = term_names({field.name: getattr(fit, field.name) for field in fields(fit)})
    return Terms(names, fit.fit_intercept, fit.feature_names)


def covariance(result: Opened, with_intercept: bool) -> Foreign:
    if with_intercept and not result.fit.fit_intercept:
        raise ValueError("intercept is True, but the fit has none; leave it out.")
    xp, estimates, errors = result.where.xp, Estimates.of(result.fit, result.where), result.get("stderr")
    products, (members, k, side) = tests.correlations(estimates), estimates.coef.shape
    if with_intercept:
        errors = xp.concat([result.get("intercept_stderr")[..., None], errors], axis=-1)
        for axis in -1, -2:
            products = xp.moveaxis(products, axis, 0)
            products = xp.moveaxis(xp.concat([products[-1:, ...], products[:-1, ...]]), 0, axis)
    side -= not with_intercept
    errors = xp.reshape(errors, (members, k, side, 1))
    return result.give(result.shaped(errors * errors.mT * cast(products[:, :, :side, :side], errors.dtype), side, side))


def _if_enough_clusters(result: Opened, fvalue: Array, count: Array | int) -> Array:
    """The scores of G clusters sum to zero, so they span G - 1 directions, whatever their rounding suggests."""
    if result.fit.n_clusters is None:
        return fvalue
    return result.where.xp.where(result.get("n_clusters") > count, fvalue, result.where.xp.nan)


def t_test(result: Opened, contrast: Foreign, value: Foreign) -> TTestResult:
    given = hypotheses(contrast, value, _terms(result.fit), "contrast")
    arrays = [
        result.shaped(each, len(given.values)) for each in tests.t_test(Estimates.of(result.fit, result.where), given)
    ]
    arrays.append(student_tails(arrays[-1], result.get("df_resid")))
    return TTestResult(*(result.give(each[..., 0] if given.is_single else each) for each in arrays))


def f_test(result: Opened, contrasts: Foreign, value: Foreign) -> FTestResult:
    given, df = independent(hypotheses(contrasts, value, _terms(result.fit), "contrasts")), result.get("df_resid")
    fvalue, count = result.shaped(tests.f_test(Estimates.of(result.fit, result.where), given)), len(given.values)
    fvalue = _if_enough_clusters(result, fvalue, count)
    pvalue = fisher_tail(fvalue, full(df.shape, count, df, df.dtype), df)
    return FTestResult(result.give(fvalue), result.give(pvalue), count, result.fit.df_resid)


def residual_freedom(result: Opened) -> Array:
    """The rows less all parameters, which clusters do not change. NaN for none."""
    if result.fit._decayed_freedom is not None:
        return as_float64(result.get("_decayed_freedom"))
    absorbed = 0 if result.fit.df_absorbed is None else result.get("df_absorbed")
    left = as_float64(result.get("nobs") - result.get("rank") - absorbed - int(result.fit.fit_intercept))
    return result.where.xp.where(left > 0, left, result.where.xp.nan)


def residual_std(result: Opened) -> Array:
    xp, kept = result.where.xp, result.fit._covariance
    norm = result.shaped(result.where.put(kept["residual_norm"])) if kept else xp.sqrt(result.get("residual_ss"))
    return norm / xp.sqrt(residual_freedom(result))


def rsquared_adj(result: Opened) -> Array:
    about_mean = result.fit.fit_intercept or result.fit.df_absorbed is not None
    if result.fit._decayed_freedom is not None:  # by the rows of equal weight that would do as well
        left = result.where.xp.where(
            result.get("df_resid") > 0, as_float64(result.get("df_resid")), result.where.xp.nan
        )
        return 1 - (1 - result.get("rsquared")) * (1 + as_float64(result.get("rank")) / left)
    return 1 - (1 - result.get("rsquared")) * as_float64(result.get("nobs") - int(about_mean)) / residual_freedom(
        result
    )


def overall_f(result: Opened) -> Array:
    fit, xp, rank = result.fit, result.where.xp, result.get("rank")
    if fit._covariance is not None or fit.cov_type != "nonrobust" or fit._decayed_freedom is not None:
        estimates = Estimates.of(fit, result.where)
        fvalue = result.shaped(tests.overall_f(estimates, xp.reshape(rank, estimates.unit.shape)))
        return _if_enough_clusters(result, fvalue, rank)
    if fit._total_norm is None:  # as stored before there were tests
        ratio = 1 / (1 - as_float64(result.get("rsquared")))
    else:
        ratio = as_float64(result.get("_total_norm")) ** 2 / as_float64(result.get("residual_ss"))
    value = xp.maximum(ratio - 1, 0.0) * residual_freedom(result) / as_float64(rank)
    return xp.where(rank > 0, value, xp.nan)


def overall_p(result: Opened) -> Array:
    return fisher_tail(overall_f(result), result.get("rank"), result.get("df_resid"))
