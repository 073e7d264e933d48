"""Telling the caller of a bad value, and of the fits that are not OK."""

import warnings
from typing import NoReturn

import numpy as np

from .._backend import namespace, to_host
from .._backend.arrays import at_home
from .._backend.errors import (
    FAILED,
    NO_DATA,
    OK,
    RANK_DEFICIENT,
    ConvergenceWarning,
    RankWarning,
    UndefinedWarning,
)
from .._backend.validation import Missing
from .._kernels.curves import Fitted, Settings
from .._sources import Call
from .._sources.bad_values import Shown, raise_for_bad_value
from .._sources.long_integers import check_rounding, rounded_columns

_CAUSES: list[tuple[type[UserWarning], str]] = [
    (ConvergenceWarning, "are NaN: at p0 the model is not finite, or is a negative count; try another p0"),
    (ConvergenceWarning, "had not converged after {} steps; pass a better p0, set bounds, or raise max_iter"),
    (ConvergenceWarning, "stalled short of a minimum, as at a kink; set bounds, or raise any loss_scale"),
    (
        RankWarning,
        "do not determine every parameter, as on blank data or a plateau; pass a better p0, or fix some "
        "parameters by equal bounds",
    ),
    (UndefinedWarning, "have no standard errors: they have too few points, or too few within a robust loss_scale"),
]


def _shown(call: Call) -> tuple[list[Shown], Shown | None]:
    """The data and any weights, as columns with all the batch's axes. Messages give each input's own."""
    ndim, shown = max(each.ndim for each in call.inputs.values()), {}
    for name, source in call.inputs.items():
        column = source[(None,) * (added := ndim - source.ndim) + (..., None)]
        shown[name] = Shown(name, column, slice(added, -1), has_own_rows=True)
    weights = shown.pop("weights", None)
    return list(shown.values()), weights


def check_long_integers(call: Call, drop: bool) -> None:
    check_rounding(call, rounded_columns(call, *_shown(call), drop), is_chunk=False)


def raise_for_bad_point(call: Call, missing: Missing) -> NoReturn:
    raise_for_bad_value(call.where, *_shown(call), missing)
    y = call.first.on_host()
    place = np.unravel_index(np.nanargmin(y), y.shape)
    raise ValueError(
        f"y[{', '.join(map(str, place))}] is {y[place]}; loss='poisson' needs counts, which are not negative."
    )


def warn_of(fitted: Fitted, settings: Settings) -> None:
    xp, status, total = namespace(fitted.status), fitted.status, fitted.status.shape[0]
    with at_home(status):
        lacks_errors = xp.any(xp.isnan(fitted.stderr), axis=1)
        if not xp.any(lacks_errors | (status != OK)):
            return
        is_failed, is_lost = status == FAILED, xp.isnan(fitted.residual_ss)
        ran_out = fitted.iterations >= settings.max_iter
        masks = [is_failed & is_lost, is_failed & ran_out, is_failed & ~(is_lost | ran_out), status == RANK_DEFICIENT]
        masks += [(status == OK) & lacks_errors, status == NO_DATA]
        *counts, without_data = to_host(xp.count_nonzero(xp.stack(masks), axis=1)).tolist()
    notes: dict[type[UserWarning], list[str]] = {}
    for count, (category, cause) in zip(counts, _CAUSES, strict=True):
        if count:
            notes.setdefault(category, []).append(f"{count} of {total} fits {cause.format(settings.max_iter)}.")
    if without_data == total:
        notes[UndefinedWarning] = [
            f"No fit has {settings.min_nobs} points (min_nobs) in use, so all are NaN, with status NO_DATA."
        ]
    for category, lines in notes.items():
        warnings.warn(" ".join(lines), category, stacklevel=3)
