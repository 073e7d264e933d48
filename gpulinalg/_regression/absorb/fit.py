"""`ols` with fixed effects: each design and set of targets is demeaned, fitted, and put in its place."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray, cast, from_host, full, is_on_host, namespace, nan_unless, take, to_host
from ..._backend.arrays import at_home
from ..._backend.errors import FAILED, NO_DATA, RANK_DEFICIENT, TRY_NEXT, RankWarning, UndefinedWarning
from ..._backend.linalg import power_of_two_near
from ..._backend.namespaces import NUMPY
from ..._backend.noise import DOUBLE, OFFSET_NOISE_SHARE, Precision
from ..._backend.placement import Placement
from ..._kernels import demeaning
from ..._kernels.demeaning import Levels
from ..._kernels.statistics import Fits
from ..._sources import Problem, Source, Table, computed, cut, describe_column
from ..build import build_result
from ..covariance.autocorrelated import within_units
from ..fitting import Solved, unsolved
from ..method import Method
from ..no_regressors import has_no_regressors, without_zero_column
from ..result import RegressionResult
from ..row_keys import checked_columns, names_of, without_nulls
from ..shared import fit_table
from ..solvers import most_careful
from ..statistics import statistics, warn_of
from ..target_sets import TargetSet, gaps_in, target_sets
from ..undefined import warn_if_no_data, warn_of_undefined
from .columns import Columns
from .effects import Effects, effects_of
from .panel import Panel, levels_of, panel_of
from .time_order import check_time_order

_ALL_NOISE = 4.0  # a share of noise that makes a column constant for every solver
_HEAVY = 1e3  # a ratio of weights from which the heaviest rows' rounding can exceed the residual
_LARGEST_MAGNIFIED_NOISE = 1e-6  # of `Effects.noise`, which is seldom reached to within 1e4
_IN_RESULT_DTYPE = "coef", "intercept", "stderr", "intercept_stderr", "rsquared", "residual_ss", "rsquared_within"


class _Keys(NamedTuple):
    levels: Levels
    places: list[int]  # in those, of each key as it was given
    clusters: list[Array]


class _Part(NamedTuple):
    """One design with one set of targets."""

    arrays: dict[str, Array]  # as from `statistics`, with one member
    solver: str
    targets: HostArray
    tally: HostArray
    absorbed: HostArray  # which columns the effects explain
    has_converged: bool
    may_hold_nan: bool  # as in `Solved`
    has_singletons: bool


def _demeaned(effects: Effects, where: Placement, weights: HostArray | None, keys: Source | None, p: int) -> Table:
    """Many rows on the host are demeaned afresh for each pass."""
    columns, n, m = effects.columns, effects.columns.sources[0].shape[0], effects.table.shape[1]

    def of_rows(rows: slice) -> Array:
        values = columns.less(effects.table, rows)
        return values if (columns.unit == 1).all() else values * columns.where.put(columns.unit)

    by_row = None if weights is None else Source(weights)
    if columns.where.on_gpu or n * m <= where.load_entries():
        values = Source(of_rows(slice(0, n)))
        return Table(where, where.xp.float64, False, values[:, :p], values[:, p:], by_row, keys)
    return Table(where, where.xp.float64, False, *computed((n, m), of_rows, p), by_row, keys)


def _precision(given: Precision, effects: Effects, p: int) -> Precision:
    """A demeaned column keeps the rounding of the whole one, and gets that of its effects. Solvers take one noise for
    all targets, so `_with_own_noise` adds the rest.
    """
    stored = np.r_[np.broadcast_to(given.column_noise, p), np.full(len(effects.raw) - p, given.target_noise)]
    shares = np.fmin((stored * effects.raw + effects.noise) / effects.left, _ALL_NOISE)
    return DOUBLE._replace(column_noise=tuple(shares[:p].tolist()), target_noise=float(shares[p:].min()))


def _residual_share(panel: Panel, p: int) -> float:
    """Of the rows' rounding, in norm. A few rows of overwhelming weight are fitted exactly, theirs included."""
    if (weights := panel.weights) is None or panel.nobs <= (fitted := panel.parameters + p):
        return 1.0
    if weights.max() < _HEAVY * weights.min(where=weights > 0, initial=np.inf):
        return 1.0
    return math.sqrt(np.partition(weights, -fitted)[:-fitted].sum() / panel.weight)


def _with_own_noise(
    fits: Fits, given: Precision, effects: Effects, root: float, panel: Panel, where: Placement
) -> Fits:
    share = _residual_share(panel, p := fits.coef.shape[2])
    stored = given.target_noise * (effects.centred + OFFSET_NOISE_SHARE * effects.raw)
    noise = ((stored * share + effects.noise) * effects.columns.unit * root)[p:]
    of_solver = fits.residual_noise if share == 1 else fits.residual_noise * share
    return fits._replace(residual_noise=where.xp.maximum(of_solver, where.put(noise)))


def _needs_refining(solved: Solved, effects: Effects, root: float) -> bool:
    """Columns that are nearly dependent magnify what the first round leaves. A GPU is not waited for to see that."""
    if effects.is_refined or not is_on_host(unit_stderr := solved.fits.unit_stderr):
        return not (effects.is_refined or solved.all_ok)
    noise = (effects.noise * effects.columns.unit * root)[: unit_stderr.shape[1] - 1]
    return not (solved.all_ok and noise @ to_host(unit_stderr)[0, :-1] <= _LARGEST_MAGNIFIED_NOISE)


def _without_residual(fits: Fits, panel: Panel) -> Fits:
    """Parameters that clusters count for still use up the rows, and a fit that leaves none has no errors."""
    if fits.sandwich is None:
        return fits
    has_residual = fits.rank < panel.nobs - panel.parameters
    unit = None if fits.meat_unit is None else nan_unless(has_residual, fits.meat_unit)
    return fits._replace(sandwich=nan_unless(has_residual, fits.sandwich), meat_unit=unit)


def _centred(effects: Array, panel: Panel, lead: int) -> Array:
    """Of (any, levels): the `lead` key takes the means of the others, and a level with no rows in use is NaN."""
    bounds = panel.levels.bounds
    keys = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)) == np.arange(len(bounds) - 1)[:, None]
    moves = np.where(panel.counts > 0, keys[lead] * 1.0 - keys, np.nan)
    both = from_host(np.stack([keys * panel.totals / panel.weight, moves]), effects)
    return effects + (effects @ both[0, ...].mT) @ both[1, ...]


def _estimates(effects: Effects, coef: Array, split: int) -> Array:
    """(k, levels), from the effects of the columns. The first key's levels, up to `split`, take their shift."""
    where, unit, p = effects.columns.where, effects.columns.unit, coef.shape[1]
    table, of_first = effects.table, effects.table[:split, :]
    of_first += effects.columns.placed_shift
    table = table if (unit == 1).all() else table * where.put(unit)
    return table[:, p:].mT - where.put(coef) @ table[:, :p].mT


def _fit_set(problem: Problem, method: Method, keys: _Keys, x: Source, y: Source, rows: TargetSet) -> _Part:
    where, xp, (targets, weights), p = problem.call.where, problem.call.where.xp, rows, x.shape[1]
    y, k = y if len(targets) == y.shape[1] else Source(y.take(targets, 1)), len(targets)
    root = 1.0 if weights is None else float(power_of_two_near(np.sqrt(weights.max())))
    panel, effects = panel_of(keys.levels, None if weights is None else weights / root / root), None
    like, used, size = xp.empty((0,), dtype=xp.float64, device=where.device), panel.weights, len(panel.counts)
    nested = panel.nested_parameters(keys.clusters) if panel.nobs else 0
    has_singletons = len(panel.singletons) > 0
    method = method._replace(absorbed=panel.parameters - nested)
    if method.covariance.lags and method.is_robust:
        units = np.where(True if used is None else used != 0, to_host(keys.levels.index[:, keys.places[0]]), -1)
        method = method._replace(covariance=within_units(method.covariance, units))
    for must_refine in (False, True) if panel.nobs >= method.options.min_nobs else ():
        here = where if demeaning.has_twin(like) else Placement(NUMPY, "cpu", "cpu", False)
        panel = panel_of(keys.levels, used) if must_refine else panel
        effects = effects_of(Columns.of(here, x, y, panel), panel, must_refine)
        panel = panel._replace(links=None)  # which are as large as the keys, and seldom needed again
        if not effects.has_converged:
            break
        precision = _precision(problem.precision, effects, p)
        table = _demeaned(effects, where, used if used is None or root == 1 else used * root * root, problem.keys, p)
        solved = fit_table(table, method, precision)
        if has_no_regressors(problem.call) or not _needs_refining(solved, effects, root):
            break
    if effects and effects.has_converged:
        absorbed = np.array(precision.column_noise) >= 1
        fits = _with_own_noise(solved.fits, problem.precision, effects, root, panel, where)
        is_full = panel.nobs - panel.parameters <= p
        fits = _without_residual(fits, panel) if is_full else fits
        solved = solved._replace(fits=fits, may_hold_nan=solved.may_hold_nan or is_full)
        total, free = effects.centred[p:] * effects.columns.unit[p:] * root, effects.free
        estimates = _estimates(effects, solved.fits.coef[0, ...], keys.levels.bounds[1])
        estimates = where.put(_centred(estimates, panel, keys.places[0]))
    else:
        absorbed = np.zeros(p, bool)
        solved = unsolved(method, like, (1, k, p), FAILED if effects else NO_DATA, panel.nobs)
        total, free, estimates = np.zeros(k), np.zeros(size), full((k, size), np.nan, like)
    if has_no_regressors(problem.call):
        solved, absorbed = without_zero_column(solved), absorbed[:0]
    arrays = statistics(solved.fits, method)
    arrays |= {
        "rsquared_within": arrays["rsquared"],
        "rsquared": 1 - (solved.fits.residual_norm / where.put(np.where(total > 0, total, np.nan))) ** 2,
        "df_absorbed": full((1, 1), panel.parameters, like, xp.int64),
        "effects": estimates[None, ...],
        "free": to_host(free[None, None, :]),
    }
    if "weights" in problem.call.inputs and used is not None:
        arrays["log_weights"] = np.full((1, 1), np.log(used[used > 0]).sum() + 2 * panel.nobs * math.log(root))
    flags = not effects or effects.has_converged, solved.may_hold_nan, has_singletons
    return _Part(arrays, solved.solver, targets, solved.tally * k, absorbed, *flags)


def _designs(problem: Problem) -> Iterator[tuple[Source, Source, Source | None]]:
    """Each with its targets and weights, as matrices. A batch that shares its design is one, with all targets."""
    x, y, weights, batch = problem.x, problem.y, problem.weights, problem.batch
    is_shared = math.prod(x.shape[:-2]) == 1 and (weights is None or math.prod(weights.shape) == x.shape[-2])
    if is_shared and math.prod(batch) > 1 and not y.is_stored:
        with at_home(y.like):
            xp, batch = namespace(y.like), (1,) * len(batch)
            y = Source(xp.reshape(xp.moveaxis(y.read(), -2, 0), (*batch, x.shape[-2], -1)))

    def member(index: tuple[int, ...], source: Source) -> Source:
        return cut(source, tuple(slice(i, i + 1) for i in index))[(*[0] * len(index), ...)]

    return ((member(index, x), member(index, y), weights and member(index, weights)) for index in np.ndindex(batch))


def _fit_all(problem: Problem, method: Method, keys: _Keys) -> list[list[_Part]]:
    fit = partial(_fit_set, problem, method, keys)
    return [
        [fit(x, y, each) for each in target_sets(y, weights, gaps_in(x, by_row=True) if problem.drop else None)]
        for x, y, weights in _designs(problem)
    ]


def _joined(designs: list[list[_Part]], name: str) -> Array:
    """(designs, targets or 1, ...)."""
    like = designs[0][0].arrays[name]
    xp, is_split = namespace(like), any(len(parts) > 1 for parts in designs)

    def of_design(parts: list[_Part]) -> Array:
        if not is_split:
            return parts[0].arrays[name]
        each = [xp.broadcast_to(part.arrays[name], (1, len(part.targets), *like.shape[2:])) for part in parts]
        order = np.argsort(np.concatenate([part.targets for part in parts]))
        return take(xp.concat(each, axis=1), from_host(order, like), 1)

    return of_design(designs[0]) if len(designs) == 1 else xp.concat(list(map(of_design, designs)))


def _report(problem: Problem, method: Method, parts: list[_Part], tally: HostArray, stacklevel: int) -> None:
    if tally[NO_DATA] == tally.sum():
        problem.check_some_weight()
    if tally[NO_DATA] == tally.sum() and any(part.has_singletons for part in parts):
        message = "No fit has enough rows once those that are alone in a level are left out, so all are NaN"
        warnings.warn(
            f"{message} with status NO_DATA; absorb factors with more rows in each level.",
            UndefinedWarning,
            stacklevel=stacklevel,
        )
    else:
        warn_if_no_data(tally, problem, method.options.min_nobs, stacklevel)
    if stuck := sum(len(part.targets) for part in parts if not part.has_converged):
        message = f"The effects of {stuck} of {tally.sum()} problems did not converge, so those are FAILED and NaN."
        warnings.warn(
            f"{message} Weights that differ hugely within a level can cause that.", RankWarning, stacklevel=stacklevel
        )
    absorbed, cause = np.flatnonzero(np.any([part.absorbed for part in parts], axis=0)).tolist(), ""
    if absorbed:
        cause = f" {describe_column('X', absorbed, problem.call.columns)} absorbed by the effects; leave that out."
    warn_of(tally - stuck * (np.arange(TRY_NEXT + 1) == FAILED), method, [], None, stacklevel, cause=cause)


def fit_absorbing(problem: Problem, method: Method, stacklevel: int) -> RegressionResult:
    call, (n, p), members = problem.call, problem.x.shape[-2:], math.prod(problem.batch)
    if method.covariance.takes_leverage:
        raise ValueError(
            f"cov_type={method.covariance.name!r} needs each row's leverage, which absorb does not find; "
            "use 'HC1' or 'cluster'."
        )
    if not members:
        raise ValueError(
            f"The batch has shape {problem.batch}, which is empty; with absorb it needs at least one regression."
        )
    keys = list((named := checked_columns(problem, "absorb")).values())
    if method.covariance.lags and method.is_robust:
        check_time_order(named)
    problem = without_nulls(problem, keys)
    designs = members * (problem.k if problem.targets_have_own_rows() or (problem.drop and members > 1) else 1)
    method = method.keeping(n, p, designs, members * problem.k).with_options(centre=False, drop=False)
    clusters, like = call.key_lists.get("clusters", []), call.where.xp.empty((0,))
    is_on_device = demeaning.has_twin(like) and any(each.is_on_device for each in [*keys, *clusters])
    levels, places = levels_of(keys, like if is_on_device else NUMPY.empty(0))
    fitted = call.run(_fit_all, problem, method, _Keys(levels, places, [each.ranks for each in clusters]))
    parts = [part for parts in fitted for part in parts]
    _report(problem, method, parts, tally := np.sum([part.tally for part in parts], axis=0), stacklevel + 1)

    arrays = {name: _joined(fitted, name) for name in parts[0].arrays}
    if any(part.may_hold_nan for part in parts):
        warn_of_undefined(arrays, method, stacklevel)
    arrays |= {name: cast(arrays[name], problem.dtype) for name in _IN_RESULT_DTYPE}
    shape, size = problem.batch if problem.single_target else (*problem.batch, problem.k), levels.bounds[-1]
    effects = call.where.xp.reshape(cast(arrays.pop("effects"), problem.dtype), (*shape, size))
    free = to_host(arrays.pop("free")).reshape(-1, size)
    of_weights = None
    if "log_weights" in arrays:
        of_weights = np.broadcast_to(
            sums := to_host(arrays.pop("log_weights")), (len(sums), math.prod(shape) // len(sums))
        )
    spans = dict(zip(names_of(call, "absorb"), (levels.span(range(each, each + 1)) for each in places), strict=True))
    return build_result(
        problem,
        method,
        arrays,
        problem.batch,
        most_careful(part.solver for part in parts),
        call.labels.saved(),
        bool(tally[RANK_DEFICIENT]),
        fixed_effects={name: call.first.give(effects[..., span]) for name, span in spans.items()},
        effect_labels={name: each.labels for name, each in zip(spans, keys, strict=True)},
        _log_weight_sum=np.array(np.nan)
        if method.options.alpha
        else None
        if of_weights is None
        else of_weights.reshape(shape),
        _free_effects={name: free[:, span] for name, span in spans.items()},
    )
