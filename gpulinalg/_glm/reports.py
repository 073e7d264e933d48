"""Telling the caller of a target outside its family's range, and of the fits that are not OK."""

import warnings

import numpy as np

from .._backend import Array, HostArray, to_host
from .._backend.errors import FAILED, OK, SEPARATED, ConvergenceWarning, SeparationWarning
from .._kernels.glm import Estimates, Model
from .._kernels.glm.rules import LEADING_SHARE
from .._regression.method import Method
from .._regression.statistics import report
from .._regression.undefined import warn_of_undefined
from .._sources import Problem, Shown, describe_column
from .._sources.bad_values import first_entry

_MOST_NAMED = 5


def check_range(problem: Problem, model: Model) -> None:
    """For the rows that have a weight."""

    def is_outside(y: HostArray, *weights: HostArray) -> HostArray:
        return np.asarray(np.isfinite(y) & ~model.family.contains(y) & (weights[0] > 0 if weights else True))

    y = Shown("y", problem.y, slice(-1 if problem.single_target else None))
    if found := first_entry(problem.call.where, y, is_outside, *filter(None, [problem.weights])):
        raise ValueError(
            f"{found[0]}, but the {model.family_name!r} family needs values that are {model.family.range_in_words}."
        )


def _separation_note(
    problem: Problem, model: Model, estimates: Estimates, count: int, total: int, is_penalised: bool
) -> str:
    cause = "the columns of X predict some of the outcomes perfectly"
    remedy = "Pass firth=True, which has finite estimates" + " for the logit link" * (model.link_name != "logit")
    if model.family_name != "binomial":
        cause = "some level or range of X has only zero counts"
        remedy = "Merge or leave out such levels, or pass a small alpha; firth=True is for the binomial family"
    if total == 1:
        parts = abs(to_host(estimates.params)[0, 1:])
        named = np.flatnonzero(parts > LEADING_SHARE * parts.max(initial=0)).tolist()
        if 0 < len(named) <= min(_MOST_NAMED, len(parts) - 1):
            cause += f" ({describe_column('X', named, problem.call.columns)} involved)"
    outcome = f"{count} of {total} fits have no finite estimate, and are NaN with status SEPARATED"
    if is_penalised:
        return f"{outcome}: y is all zeros or all ones, and the intercept has no penalty. Leave such targets out."
    return f"{outcome}: y is constant, or {cause}. {remedy}."


def _failure_note(model: Model, count: int, total: int) -> str:
    cause, safe = "Their steps did not settle.", "logit" if model.family_name == "binomial" else "log"
    if model.is_robust:
        cause += (
            " They may have too few rows, or too many ties, to estimate the residual scale; try the other loss, or ols."
        )
    elif model.link_name not in (safe, "probit", "cloglog") and model.family_name != "gaussian":
        cause = f"Some fitted mean may have reached the edge of the family's range, such as 0; try link={safe!r}."
    elif model.link_name != "identity" and model.family_name == "gaussian":
        cause = f"The data may need a mean that the {model.link_name} link cannot reach; try link='identity'."
    return f"{count} of {total} fits did not converge, and are NaN with status FAILED. {cause}"


def warn_of(
    problem: Problem,
    method: Method,
    model: Model,
    estimates: Estimates,
    tally: HostArray,
    arrays: dict[str, Array] | None,
    stacklevel: int,
) -> None:
    """`arrays` are a result's, if they may hold NaN beside OK."""
    total = int(tally.sum())
    if tally[SEPARATED]:
        warnings.warn(
            _separation_note(problem, model, estimates, tally[SEPARATED], total, bool(method.options.alpha)),
            SeparationWarning,
            stacklevel + 1,
        )
    if tally[FAILED]:
        warnings.warn(_failure_note(model, tally[FAILED], total), ConvergenceWarning, stacklevel + 1)
    others = np.array(tally)
    others[[OK, FAILED, SEPARATED]] = tally[[OK, FAILED, SEPARATED]].sum(), 0, 0
    if others[OK] < total:
        report(
            others, estimates.status, estimates.params[:, 1:], estimates.unit_stderr, problem, method, stacklevel + 1
        )
    if arrays is not None:
        warn_of_undefined(arrays, method, stacklevel + 1)
