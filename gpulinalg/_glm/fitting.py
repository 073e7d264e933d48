"""What `glm` and `rlm` share: from a posed problem to the arrays of a regression's result."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from .._backend import (
    Array,
    Foreign,
    HostArray,
    Integer,
    Real,
    cast,
    concat_members,
    from_host,
    full,
    is_on_host,
    namespace,
    nan_unless,
)
from .._backend.errors import NO_DATA, OK, RANK_DEFICIENT, UnusableValueError
from .._kernels.glm import Estimates, Figures, Model, Settings
from .._kernels.statistics import Fits, tally_and_screen
from .._regression.covariance.estimator import Covariance
from .._regression.method import Method
from .._regression.no_regressors import has_no_regressors, with_zero_column
from .._regression.statistics import statistics
from .._sources import Call, Problem, Reader, Source, posed
from .ladder import Job, estimate, figures_in
from .reports import check_range, warn_of
from .sandwich import sandwich_fits


class _Fitted(NamedTuple):
    estimates: Estimates
    robust: Fits | None  # of the last least-squares problem, for its sandwich


def _fit_stack(job: Job, method: Method, rows: Reader) -> tuple[_Fitted, bool]:
    estimates, was_careful = estimate(job, rows)
    return _Fitted(estimates, sandwich_fits(job, method, rows, estimates) if method.is_robust else None), was_careful


def _without_members(like: Array, q: int) -> Estimates:
    shapes = (0, q), (0, q), (0, q), (0, len(Figures._fields)), (0, q, q)
    return Estimates(full((0,), NO_DATA, like, namespace(like).int8), *(full(shape, 0, like) for shape in shapes))


def _as_given(deviation: Real, nobs: Integer, freedom: Real) -> Real:
    return deviation


def _as_fits(fitted: _Fitted, figures: Figures, params: Array) -> Fits:
    """In float64. The deviation stands for the residual's norm, unless there is a sandwich."""
    xp, (estimates, robust), coef = namespace(params), fitted, params[:, None, 1:]
    intercept = params[:, :1] - xp.sum(estimates.shift * params, axis=1, keepdims=True) + figures.origin[:, None]
    own: Foreign = {
        "status": estimates.status,
        "coef": coef,
        "intercept": intercept,
        "total_norm": figures.total_ss[:, None],
    }
    own |= {
        "rsquared": figures.rsquared[:, None],
        "nobs": cast(figures.nobs, xp.int64),
        "rank": cast(figures.rank, xp.int32),
    }
    own["residual_noise"] = figures.noise[:, None]
    if robust is not None:
        return robust._replace(**own)
    return Fits(
        **own, residual_norm=figures.deviation[:, None], unit_stderr=estimates.unit_stderr, inverse=estimates.inverse
    )


def _blanked(estimates: Estimates) -> Estimates:
    """With NaN for the members that have no estimate, but for the counts of their rows and steps."""
    is_solved, figures = estimates.status <= RANK_DEFICIENT, estimates.figures
    kept = from_host(
        np.array([{"nobs": 1, "iterations": 1, "rank": 0}.get(each, np.nan) for each in Figures._fields]), figures
    )
    figures = namespace(figures).where(is_solved[:, None], figures, figures * kept)
    return estimates._replace(params=nan_unless(is_solved, estimates.params), figures=figures)


def with_constants(problem: Problem, penalty: HostArray, nuisance: HostArray) -> Problem:
    """Each broadcasts against the fits."""
    both = np.stack(np.broadcast_arrays(penalty, nuisance), axis=-1)
    both = both[..., None, :] if problem.single_target else both
    both = both.reshape((1,) * (problem.x.ndim - both.ndim) + both.shape)
    return problem._replace(constants=Source(both if is_on_host(problem.x.like) else problem.call.where.put(both)))


@contextmanager
def posed_with_columns(call: Call, method: Method) -> Iterator[Problem]:
    """Or with none, beside an intercept."""
    is_empty = has_no_regressors(call) and method.options.centre
    with posed(with_zero_column(call) if is_empty else call, "drop" if method.options.drop else "raise") as problem:
        yield problem._replace(x=problem.x[..., :0], call=call) if is_empty else problem


class Found(NamedTuple):
    """The arguments of `build_result`, and each fit's other figures."""

    arrays: dict[str, Array]
    figures: Figures  # each (members, 1)
    solver: str
    has_deficient: bool


def fit(problem: Problem, method: Method, model: Model, dispersion: float, stacklevel: int) -> Found:
    """The problem must have its constants, and the method a penalty if any fit has. It gives the warnings."""
    table, options, xp = problem.table(own_rows=problem.k > 1), method.options, problem.call.where.xp
    members, precision = math.prod(table.batch), problem.precision.for_penalty(options.alpha)
    method.check_size(table.n, table.p)
    method = method.keeping(table.n, table.p, members, members)
    settings = Settings(float(options.centre), float(options.drop), float(options.min_nobs), dispersion)
    job = Job(model, settings, precision, method.options.keep_inverse and not method.is_robust, bool(options.alpha))
    of_sandwich = method.with_options(drop=False, min_nobs=1).for_inputs(precision.in_double())
    try:
        parts = problem.call.run(table.map_stacks, partial(_fit_stack, job, of_sandwich)) if members else []
    except UnusableValueError:
        check_range(problem, model)
        raise
    fitted: _Fitted = concat_members(
        [each for each, _ in parts] or [_Fitted(_without_members(table.like, table.p + 1), None)]
    )
    if not ((method.is_robust and members) or options.alpha):
        method = method._replace(covariance=Covariance(method.covariance.name, _as_given))

    fits = _as_fits(fitted, figures := figures_in(fitted.estimates), fitted.estimates.params)
    tally, may_hold_nan = tally_and_screen(fits, 0 if options.alpha else options.centre + 1, options.centre)
    if tally[OK] < members:
        blanked = _blanked(fitted.estimates)
        fits = _as_fits(fitted._replace(estimates=blanked), figures := figures_in(blanked), blanked.params)
    # Even a constant target is fitted only to rounding, and so needs the floor that the errors of a perfect fit have.
    arrays = statistics(fits._replace(total_norm=xp.ones_like(fits.total_norm)), method)
    arrays.pop("_total_norm", None)
    arrays["residual_ss"] = figures.residual_ss[:, None]
    if "residual_norm" in arrays:
        arrays["deviation"], arrays["residual_norm"] = arrays["residual_norm"], xp.sqrt(arrays["residual_ss"])
    warn_of(problem, method, model, fitted.estimates, tally, arrays if may_hold_nan else None, stacklevel + 1)
    solver = "svd" if tally[RANK_DEFICIENT] else "qr" if any(was_careful for _, was_careful in parts) else "cholesky"
    return Found(arrays, Figures._make(each[:, None] for each in figures), solver, bool(tally[RANK_DEFICIENT]))


def in_dtype(problem: Problem, arrays: dict[str, Array], iterations: Array) -> dict[str, Array]:
    """That of the inputs. What is kept of the covariance stays as it is."""
    xp, kept = problem.call.where.xp, ("inverse", "meat", "meat_unit", "deviation", "correction", "residual_noise")
    floats = {name: cast(a, problem.dtype) for name, a in arrays.items() if a.dtype == xp.float64 and name not in kept}
    return arrays | floats | {"iterations": cast(iterations, xp.int64)}
