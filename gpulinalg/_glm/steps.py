"""A step, solved on the host: Cholesky's method, or if that lacks the digits, the solvers of `ols`."""

from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray, all_to_host, as_float64, map_fields, take_members
from .._backend.errors import FAILED, OK, RANK_DEFICIENT
from .._backend.linalg import scaled_cholesky
from .._backend.noise import DOUBLE, Precision, summation_error
from .._kernels import Options
from .._kernels.glm import Linearised, Point, Stage, rules
from .._kernels.normal_equations.contract import LARGEST_SOLVE_ERROR
from .._regression.fitting import fit_stack
from .._regression.method import Method
from .._regression.solvers import LADDERS
from .._sources import Reader
from .passes import Passes

# A step's error is mended by the next step. Without a penalty, it is relative to the step itself.
_STEP_GOALS = DOUBLE._replace(coef_error=LARGEST_SOLVE_ERROR, stderr_error=LARGEST_SOLVE_ERROR, residual_error=1.0)
_MOST_CONDITION = 1e7  # at which the rounding of centred columns leaves a fit about eight digits


class Step(NamedTuple):
    """Arrays are as in `Estimates`. The last two are there only for the stages that want an inverse."""

    status: Foreign
    rank: Foreign
    step: Foreign
    unit_stderr: Foreign
    inverse: Foreign


def symmetric(products: HostArray) -> HostArray:
    lower = np.tril(products[:, :-1, :])
    return lower + np.tril(lower, -1).mT


def _mean_of(products: HostArray) -> HostArray:
    """Of the shifted columns, (members, p); or zero, with no intercept."""
    return np.where(products[:, :1, 0] > 0, products[:, 1:-1, 0] / products[:, :1, 0], 0.0)


def inverse_root_of(inverse: HostArray, products: HostArray) -> HostArray:
    """For all q columns, from a packed inverse."""
    root = np.zeros_like(inverse)
    root[:, 0, 0], root[:, 1:, 1:] = inverse[:, -1, -1], inverse[:, :-1, :-1]
    root[:, :1, 1:] = -_mean_of(products)[:, None, :] @ inverse[:, :-1, :-1]
    return root


def _by_cholesky(
    passes: Passes, found: Linearised, point: Point, penalty: HostArray, precision: Precision, is_step: bool
) -> Step:
    centre, (members, q), matrix = passes.settings.centre, point.params.shape, symmetric(found.products)
    squares, penalties = matrix.diagonal(0, 1, 2).copy(), np.where(np.arange(q) > 0, penalty[:, None], 1 - centre)
    matrix[:, range(q), range(q)] += penalties
    is_usable = np.isfinite(found.products).all(axis=(1, 2)) & (squares + penalties > 0).all(axis=1)
    _, root, exists = map(np.asarray, scaled_cholesky(matrix, is_usable))
    gradient, variance = found.products[:, -1, :] - penalties * point.params, np.vecdot(root, root)
    noise = np.r_[0.0, np.resize(precision.column_noise, q - 1)]
    errors, shares = rules.error_shares(variance, squares, found.sums.weight[:, None], point.shift, noise, penalties)
    goal = (_STEP_GOALS if is_step else DOUBLE).stderr_error
    is_accurate = rules.is_accurate(errors.sum(axis=1), shares.sum(axis=1), summation_error(passes.rows.n), goal)
    status = np.where(is_usable & exists & is_accurate, OK, FAILED).astype(np.int8)
    solved = status, np.full(members, q - 1.0), (root @ (root.mT @ gradient[:, :, None]))[:, :, 0]
    if is_step:
        return Step(*solved, None, None)
    at_origin = centre * np.linalg.norm(root[:, 0, :] - (point.shift[:, None, :] @ root)[:, 0, :], axis=1)
    inverse = np.zeros_like(root)
    inverse[:, :-1, :-1], inverse[:, -1, -1] = root[:, 1:, 1:], centre * root[:, 0, 0]
    inverse[:, -1, :-1] = point.shift[:, 1:] + _mean_of(found.products)
    return Step(*solved, np.c_[np.sqrt(variance[:, 1:]), at_origin], inverse)


def _by_ladder(rows: Reader, point: Point, options: Options, precision: Precision) -> Step:
    """`precision` has the goals. With a penalty, the rows' solution is the parameters."""
    fits = fit_stack(Method(options, LADDERS["auto"]).for_inputs(precision), rows).fits
    wanted = (
        fits.status,
        fits.rank,
        fits.coef[:, 0, :],
        fits.intercept,
        fits.unit_stderr,
        *([] if fits.inverse is None else [fits.inverse]),
    )
    status, rank, coef, intercept, unit_stderr, *inverse = all_to_host(*map(as_float64, wanted))
    found = np.c_[intercept[:, 0] + np.vecdot(point.shift[:, 1:], coef), coef]
    step = found - point.params if options.alpha else found
    return Step(status.astype(np.int8), rank, step, unit_stderr, inverse[0] if inverse else None)


def _options(passes: Passes, is_penalised: bool = False, keeps_inverse: bool = False) -> Options:
    centre = bool(passes.settings.centre)
    return Options(centre, float(is_penalised), min_nobs=1, statistics=True, keep_inverse=keeps_inverse, double=True)


def _goals(precision: Precision, is_rough: bool = True) -> Precision:
    return (_STEP_GOALS if is_rough else DOUBLE)._replace(column_noise=precision.column_noise)


def rank_of_unmoved(passes: Passes, point: Point, precision: Precision) -> HostArray:
    """Of the rows that the point's step leaves where they are; NaN if that cannot be told."""
    solved = _by_ladder(passes.unmoved(point), point, _options(passes), _goals(precision))
    return np.asarray(np.where(solved.status <= RANK_DEFICIENT, solved.rank, np.nan))


def _refined(passes: Passes, point: Point, products: HostArray, solved: Step, precision: Precision) -> HostArray:
    """`ols` does not refine a rank-deficient fit. Where that costs digits, the step is taken from the gradient.

    A fit of that step's own predictor gives it the least norm. It counts only as a small correction, since far from the
    estimate the gradient's rounding may be the larger.
    """
    root, sizes = inverse_root_of(solved.inverse, products), np.sqrt(products.diagonal(0, 1, 2))
    is_rough = np.vecdot(np.linalg.norm(root, axis=2), sizes) > _MOST_CONDITION
    (rough,), step = np.nonzero(is_rough & (solved.status == RANK_DEFICIENT)), solved.step.copy()
    if len(rough):
        from_gradient = (root @ (root.mT @ products[:, -1, :, None]))[rough, :, 0]
        own = take_members(point, rough)
        rows = passes.of(rough).planted(own, from_gradient[:, 1:])
        step[rough] = _by_ladder(rows, own, _options(passes), _goals(precision)).step
        step[rough, 0] += from_gradient[:, 0] - np.vecdot(own.shift, from_gradient)
    is_small = np.vecdot(abs(step - solved.step), sizes) <= LARGEST_SOLVE_ERROR * np.vecdot(abs(point.params), sizes)
    return np.asarray(np.where(is_small[:, None], step, solved.step))


def solve(
    passes: Passes,
    stage: Stage,
    found: Linearised,
    point: Point,
    penalty: HostArray,
    precision: Precision,
    is_wanted: HostArray,
    keeps_inverse: bool,
) -> tuple[Step, bool]:
    """With whether any member has needed more than Cholesky's method. A wide design has left no products."""
    (members, q), is_step = point.params.shape, stage in ("start", "step")
    is_wanted = is_wanted & np.isfinite(found.sums.weight)
    if found.products is None:
        unit_stderr = None if is_step else np.full((members, q), np.nan)
        inverse = np.full((members, q, q), np.nan) if keeps_inverse else None
        solved = Step(
            np.full(members, FAILED, np.int8), np.zeros(members), np.zeros((members, q)), unit_stderr, inverse
        )
    else:
        solved = _by_cholesky(passes, found, point, penalty, precision, is_step)
        solved, is_wanted = (
            solved._replace(inverse=solved.inverse if keeps_inverse else None),
            is_wanted & np.isfinite(found.products).all(axis=(1, 2)),
        )
    (left,) = np.nonzero(is_wanted & (solved.status == FAILED))
    if len(left):
        own, point, is_penalised = passes.of(left), take_members(point, left), bool(penalty[left].any())
        refines = stage == "step" and found.products is not None and not (is_penalised or passes.rows.sparse)
        rows = own.working(stage, point, penalty[left] if is_penalised else None)
        options = _options(passes, is_penalised, keeps_inverse or refines)
        careful = _by_ladder(rows, point, options, _goals(precision, is_step and not is_penalised))
        if refines:
            careful = careful._replace(step=_refined(own, point, found.products[left], careful, precision))
        map_fields(lambda old, new: old.__setitem__(left, new), solved, careful)
    return solved, bool(len(left))
