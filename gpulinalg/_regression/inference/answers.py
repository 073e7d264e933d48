"""From a result to the answers that its methods give, in its own shape, array type and dtype."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Foreign, as_float64, cast, full, take
from ..._backend.errors import RANK_DEFICIENT, UndefinedWarning
from ..._backend.noise import precision_of
from ..._backend.placement import Placement
from ..._kernels.statistics import fisher_tail, student_tails
from ..._sources import Source, enter_to_apply
from ..fields import RegressionFields
from . import tests
from .contrasts import Hypotheses, hypotheses, independent
from .kept import Estimates
from .results import FTestResult, TTestResult

_F_ERROR = 1e-4  # what float32 errors are promised, of an F above 1; below that, of 1

_NOT_ESTIMABLE = (
    "the design is rank-deficient and cannot estimate a contrast; remove the dependent columns, or test a contrast "
    "that the data determine"
)
_FEW_CLUSTERS = "a joint test needs more clusters than contrasts; test fewer, or use more clusters"
_LOST = {  # by the number of cluster keys
    0: "the robust covariance is singular there, to rounding, as if the rows that it rests on had no noise",
    1: "the clusters' scores cancel there, to rounding; use smaller clusters, or cov_type='HC1'",
    2: "the two-way clustered covariance is not positive definite there; cluster by one column",
}
_COLLINEAR = "the contrasts' estimates are collinear to rounding; test fewer"
_NO_TERMS = "no column of X can be estimated beside a constant, which leaves nothing to test"


class Opened(NamedTuple):
    """A result, on the device where its arrays are."""

    fit: RegressionFields
    where: Placement
    coef: Source
    notes: list[str]  # for one warning, once the answer is ready

    def get(self, name: str) -> Array:
        return self.where.put(getattr(self.fit, name))

    def shaped(self, values: Array, *rest: int) -> Array:
        return self.where.xp.reshape(values, (*self.coef.shape[:-1], *rest))

    def give(self, values: Array) -> Foreign:
        return self.coef.give(self.where.put(values, self.coef.like.dtype))


@contextmanager
def opened(fit: RegressionFields, stacklevel: int = 2) -> Iterator[Opened]:
    with enter_to_apply({"coef": fit.coef}, flat_is_column=False) as call:
        yield (result := Opened(fit, call.where, call.first, []))
    if result.notes:
        warnings.warn(" ".join(result.notes), UndefinedWarning, stacklevel=stacklevel + 2)


def _explain(result: Opened, what: str, estimates: Estimates, values: Array, causes: dict[str, Array]) -> None:
    """Note why each fit's `values` hold NaN: the first of these causes, which are masks, or else lost digits.

    Unless the estimates say so, a GPU is waited for only with clusters or a fit that lacks rank.
    """
    xp, fits, names = result.where.xp, math.prod(estimates.unit.shape), result.fit.cluster_names
    if not fits or not (estimates.may_wait or estimates.has_deficient or result.fit.n_clusters is not None):
        return
    # A fit that has no errors at all was warned of when it was made.
    is_lost = xp.isnan(xp.reshape(values, (*estimates.unit.shape, -1))) & estimates.has_errors[:, :, None]
    causes = causes | {_COLLINEAR if estimates.meat is None else _LOST[len(names or ())]: is_lost}
    is_open = xp.reshape(result.get("status") <= RANK_DEFICIENT, (fits,))
    for cause, mask in causes.items():
        found = is_open & xp.any(xp.reshape(mask, (fits, -1)), axis=1)
        if count := int(xp.count_nonzero(found)):
            result.notes.append(f"{what} is NaN in {count} of {fits} fits: {cause}.")
            is_open = is_open & ~found


def covariance(result: Opened, with_intercept: bool) -> Foreign:
    if with_intercept and not result.fit.fit_intercept:
        raise ValueError("intercept is True, but the fit has none; leave it out.")
    xp, estimates, errors = result.where.xp, Estimates.of(result.fit, result.where), result.get("stderr")
    if with_intercept:
        errors = xp.concat([result.get("intercept_stderr")[..., None], errors], axis=-1)
    errors = xp.reshape(errors, (*estimates.unit.shape, side := errors.shape[-1], 1))
    scale, products = errors * errors.mT, cast(tests.correlations(estimates, with_intercept), errors.dtype)
    products = xp.where(scale > 0, products, 0.0)
    if estimates.meat is not None and side:
        _explain(result, "A covariance", estimates, products, {})
    return result.give(result.shaped(scale * products, side, side))


def _joint(result: Opened, estimates: Estimates, fvalue: Array, count: Array, first: dict[str, Array]) -> Array:
    """In the result's shape. `first` are the causes of a NaN that are the caller's to know."""
    xp, fvalue = result.where.xp, result.shaped(fvalue)
    if result.fit.n_clusters is not None:
        # The scores of G clusters sum to zero, so they span G - 1 directions, whatever their rounding suggests.
        has_few = result.get("n_clusters") <= count
        fvalue = xp.where(has_few, xp.nan, fvalue)
        first = first | {_FEW_CLUSTERS: has_few & result.shaped(estimates.has_errors)}
    _explain(result, "The F test", estimates, fvalue, first)
    return fvalue


def _errors_of_terms(result: Opened, estimates: Estimates, given: Hypotheses) -> Array | None:
    """For the contrasts of one term. A fit's own errors keep digits that its meat may not."""
    is_term, xp = np.count_nonzero(given.matrix, axis=1) == 1, result.where.xp
    if estimates.meat is None or not is_term.any():
        return None
    errors = xp.concat([result.get("stderr"), result.get("intercept_stderr")[..., None]], axis=-1)
    errors = take(xp.reshape(errors, estimates.coef.shape), result.where.put(abs(given.matrix).argmax(axis=1)), 2)
    return as_float64(errors) * result.where.put(np.where(is_term, abs(given.matrix).max(axis=1), np.nan))


def t_test(result: Opened, contrast: Foreign, value: Foreign) -> TTestResult:
    given = hypotheses(contrast, value, result.fit, "contrast")
    xp, estimates = result.where.xp, Estimates.of(result.fit, result.where)
    effect, stderr, tvalues = tests.t_test(estimates, given, _errors_of_terms(result, estimates, given))
    _explain(result, "A t test", estimates, stderr, {_NOT_ESTIMABLE: xp.isnan(effect)})
    arrays = [result.shaped(each, len(given.values)) for each in (effect, stderr, tvalues)]
    arrays.append(student_tails(arrays[-1], result.get("_t_freedom")))
    return TTestResult(*(result.give(each[..., 0] if given.is_single else each) for each in arrays))


def f_test(result: Opened, contrasts: Foreign, value: Foreign) -> FTestResult:
    given, df = independent(hypotheses(contrasts, value, result.fit, "contrasts")), result.get("df_resid")
    xp, estimates = result.where.xp, Estimates.of(result.fit, result.where)
    fvalue, lengths = tests.f_test(estimates, given)
    count, first = full(df.shape, len(given.values), df, df.dtype), {}
    if estimates.has_deficient:
        first[_NOT_ESTIMABLE] = xp.any(xp.isnan(lengths), axis=1, keepdims=True) & estimates.has_errors
    fvalue = _joint(result, estimates, fvalue, count, first)
    pvalue = fisher_tail(fvalue, count, df)
    return FTestResult(result.give(fvalue), result.give(pvalue), len(given.values), result.fit.df_resid)


def residual_freedom(result: Opened) -> Array:
    """The rows less all parameters, which clusters do not change. NaN for none."""
    if result.fit._decayed_freedom is not None:
        return as_float64(result.get("_decayed_freedom"))
    absorbed = 0 if result.fit.df_absorbed is None else result.get("df_absorbed")
    left = as_float64(result.get("nobs") - result.get("rank") - absorbed - int(result.fit.fit_intercept))
    return result.where.xp.where(left > 0, left, result.where.xp.nan)


def residual_norm(result: Opened) -> Array:
    xp, kept = result.where.xp, result.fit._covariance
    norm = xp.sqrt(result.get("residual_ss"))
    if kept:  # whose norm cannot overflow, but is NaN for a ridge fit among plain ones
        own = result.shaped(result.where.put(kept["residual_norm"]))
        norm = xp.where(xp.isnan(own), norm, own)
    return norm


def residual_std(result: Opened) -> Array:
    return residual_norm(result) / result.where.xp.sqrt(residual_freedom(result))


def _model_freedom(result: Opened) -> Array:
    """The rank, less any constant of the design's own."""
    rank, constant = result.get("rank"), result.fit._constant
    if constant is None:
        return rank
    return result.where.xp.maximum(rank - result.where.put(np.asarray(constant.any(axis=-1)), rank.dtype), 0)


def rsquared_adj(result: Opened) -> Array:
    xp, fit = result.where.xp, result.fit
    parameters = as_float64(_model_freedom(result))
    if fit._decayed_freedom is None:
        left = residual_freedom(result)
    else:  # by the rows of equal weight that would do as well
        left = xp.where(result.get("df_resid") > 0, as_float64(result.get("df_resid")), xp.nan)
    if fit.df_absorbed is not None:
        parameters = parameters + as_float64(result.get("df_absorbed")) - 1
    return 1 - (1 - result.get("rsquared")) * (1 + parameters / left)


def _f_from_squares(result: Opened) -> Array:
    """The classical F, for a fit that has kept no covariance."""
    xp, count = result.where.xp, _model_freedom(result)
    explained = xp.maximum(as_float64(result.get("rsquared")), 0.0)
    if result.fit._total_norm is None:  # as stored before there were tests
        left = 1 - explained
    else:
        left = as_float64(result.get("residual_ss")) / as_float64(result.get("_total_norm")) ** 2
    scale = xp.where(count > 0, residual_freedom(result) / as_float64(count) / left, xp.nan)
    if result.fit._constant is not None:  # whose R-squared is a difference of rounded sums
        precision = precision_of(result.coef.like)
        if xp.any(precision.eps * scale > _F_ERROR * xp.maximum(explained * scale, 1.0)):
            raise ValueError(
                "With so many rows, an accurate fvalue needs the covariance, which was not kept; fit them again "
                "with keep_covariance=True."
            )
    return explained * scale


def overall_f(result: Opened) -> Array:
    fit, xp, count = result.fit, result.where.xp, _model_freedom(result)
    if not result.coef.shape[-1]:
        result.notes.append(f"The F test is NaN: {_NO_TERMS}.")
        return full(count.shape, xp.nan, count)
    if (
        fit._covariance is None
        and fit.cov_type == "nonrobust"
        and fit._decayed_freedom is None
        and fit._is_least_squares
    ):
        return _f_from_squares(result)
    estimates, constant = Estimates.of(fit, result.where), None
    if fit._constant is not None:
        constant = xp.broadcast_to(result.where.put(fit._constant), result.coef.shape)
        constant = xp.reshape(constant, (*estimates.unit.shape, -1))[:, 0, :]
    fvalue = tests.overall_f(estimates, xp.reshape(count, estimates.unit.shape), constant)
    may_have_none = estimates.has_deficient or constant is not None
    return _joint(result, estimates, fvalue, count, {_NO_TERMS: count == 0} if may_have_none else {})


def overall_p(result: Opened) -> Array:
    return fisher_tail(overall_f(result), _model_freedom(result), result.get("df_resid"))
