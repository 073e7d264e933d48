"""The CUDA twin of the sandwich kernel."""

from pathlib import Path

from ..._backend import Array, namespace
from ..._backend.noise import DOUBLE
from ..factored import Factored
from ..launch import (
    LEAST_PART_ROWS,
    SCALARS,
    TEAMS,
    WARP,
    Argument,
    c_type,
    dense,
    launch_teams,
    parts_for,
    room,
    strided,
    table,
    team_for,
    template,
)
from ..ragged import Ragged
from ..scores.contract import Weighing
from ..statistics import Fits
from .contract import EXACTLY_FITTED

_WIDTHS = 4, 8, 32  # of the rows that a thread holds
MOST_COLUMNS = _WIDTHS[-1]
_MOST_LAGS = 2**1000  # with which any more would give the same floats

_SOURCE = Path(__file__).with_name("sandwich.cu")
_SPREADS, _ROWS = template(_SOURCE, "term_spreads", TEAMS), template(_SOURCE, "row_variances", SCALARS, _WIDTHS)
_ERRORS = template(_SOURCE, "robust_errors", SCALARS, TEAMS)
KERNELS = [*_SPREADS.values(), *_ROWS.values(), *_ERRORS.values()]


def _inverse(factored: Factored, centre: bool) -> list[Argument]:
    mean, root = factored.centre, factored.inverse_root
    return [root.shape[2], centre, *dense(mean.weight, mean.shift, mean.offset, root)]


def _scales(factored: Factored) -> list[Argument]:
    return dense(*(factored.scales[:3] if factored.scales else [None] * 3))


def spread_and_doubt(factored: Factored, centre: bool, goal: float | None) -> tuple[Array, Array | None]:
    (members, p, _), error = factored.inverse_root.shape, factored.inverse_error if goal else None
    (spread, doubt), team = room(factored.rank, (members, 1, p + 1), (members, 1, 1)), team_for(p)
    sizes, goals = (members, p, factored.centre.shift.shape[1]), (*dense(error), DOUBLE.coef_error, goal or 0.0)
    launch_teams(_SPREADS[team,], [*sizes, *_inverse(factored, centre), *goals, spread, doubt], members, team)
    return spread, None if error is None else doubt


def variances(
    rows: Ragged, factored: Factored, coef: Array, spread: Array, doubt: Array | None, weighing: Weighing
) -> Array:
    """Of a `coef`, (members, p, k), in the units of `factored`."""
    x, (members, p, k) = rows.block.x, coef.shape
    parts, width = (
        parts_for(rows, members * k, p + 1),
        min(w for w in _WIDTHS if w >= max(factored.inverse_root.shape[1:])),
    )
    (by_part,) = room(x, (members, k, parts, p + 1))
    model = [*_inverse(factored, weighing.centre), *strided(coef, 3), *_scales(factored), *dense(spread, doubt)]
    settings = weighing.leverage_power, float(min(weighing.lags, _MOST_LAGS)), EXACTLY_FITTED
    arguments = [*table(rows), parts, LEAST_PART_ROWS, *model, *settings, by_part]
    launch_teams(_ROWS[c_type(x), width], arguments, members * k * parts, WARP)
    return namespace(x).sum(by_part, axis=2)


def with_errors(
    fits: Fits, factored: Factored, variances: Array, spread: Array, doubt: Array | None, centre: bool
) -> Fits:
    (members, k, p), team = fits.coef.shape, team_for(variances.shape[1] * variances.shape[2])
    status, errors = room(spread, (members,), dtype="i1") + room(spread, variances.shape, dtype=fits.coef.dtype)
    given = dense(fits.status, fits.residual_norm, fits.nobs, variances, spread, doubt)
    known = *_scales(factored)[:2], *dense(factored.identified, factored.has_residuals)
    launch_teams(_ERRORS[c_type(errors), team], [members, p, k, centre, *given, *known, status, errors], members, team)
    return fits._replace(status=status, sandwich=errors)
