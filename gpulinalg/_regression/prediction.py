"""A fitted regression's predictions and residuals, worked out where the rows are."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._backend import Array, Foreign, HostArray, block_entries, cast, full, take
from .._backend.arrays import working_dtype
from .._backend.placement import Placement
from .._labels import NOTHING, as_given, check_same_order, is_shuffled, positions_of
from .._sources import Call, Source

if TYPE_CHECKING:
    from .result import RegressionResult


def _by_row(coef: Array, intercept: Array, fits: HostArray, where: Placement, span: slice, x: Source) -> Array:
    """Row i of this part of the design takes fit `fits[span][i]`."""
    (_, p, k), own = coef.shape, where.put(fits[span])
    coef, intercept = where.put(coef), where.put(intercept)[..., None, :]
    runs = x.runs(where, coef.dtype, block_entries(coef) // (k * p))
    parts = [run[:, None, :] @ take(coef, own[rows]) + take(intercept, own[rows]) for rows, run in runs]
    return where.xp.concat(parts)[:, 0, :]


def _predicted(fit: "RegressionResult", call: Call, same_rows: bool) -> Foreign:
    """(..., m, k) on the device that computes, or lazy."""
    x, where, rows = call.first, call.where, (fit._labels or NOTHING)["rows"]
    coef, intercept = where.put(fit.coef), where.put(fit.intercept)
    if not fit.multi_target:
        coef, intercept = coef[..., None, :], intercept[..., None]
    if fit.groups is None and not fit.rolling:
        return call.mapped(coef, coef.mT, after=intercept[..., None, :])
    call.check_applies(coef.shape[2], batched=False)
    if fit.groups is None:
        for name, given in call.labels.inputs.items():
            check_same_order(name, given.axes[:1], rows, only_if=None if same_rows else is_shuffled)
        fits = np.arange(coef.shape[0])
    else:
        fits = positions_of(call.keys["groups"], fit.groups, rows[0] if rows else None)
    if len(fits) != x.shape[0]:
        each = "label in groups" if call.keys else "rolling fit"
        raise ValueError(f"X has {x.shape[0]} rows; it needs {len(fits)}, one for each {each}.")
    if (fits < 0).any():  # rows with a null key take one more fit, of NaN
        coef, intercept = (where.xp.concat([a, full((1, *a.shape[1:]), np.nan, a, a.dtype)]) for a in (coef, intercept))
        fits = fits % coef.shape[0]
    dtype = working_dtype(where.xp, x.like, coef)
    return x.map_rows(where, partial(_by_row, cast(coef, dtype).mT, cast(intercept, dtype), fits), coef.shape[1], dtype)


def predicted(fit: "RegressionResult", call: Call) -> Foreign:
    values = _predicted(fit, call, same_rows=False)
    return call.give_rows(values if fit.multi_target else values[..., 0])


def residuals(fit: "RegressionResult", call: Call) -> Foreign:
    if (y := call.inputs.get("y")) is None:
        raise TypeError("y is None; pass the values to subtract the predictions from.")
    given = call.labels.inputs["y"]
    check_same_order("y", given.columns, (fit._labels or NOTHING)["targets"])
    values = _predicted(fit, call.lazy_like(y), same_rows=True)
    values = values if fit.multi_target else values[..., 0]
    batch = values.ndim - 1 - fit.multi_target
    fits_batch = all(own in (1, size) or size == 1 for own, size in zip(y.shape[:batch], values.shape, strict=False))
    if y.ndim != values.ndim or y.shape[batch:] != values.shape[batch:] or not fits_batch:
        raise ValueError(f"y has shape {y.shape}, but the predictions for X have {values.shape}; give it that shape.")
    dtype = working_dtype(call.where.xp, y.like, call.first.like, call.where.put(fit.intercept))
    difference = y.whole(call.where, dtype) - values
    difference = as_given(given, difference)
    return (
        y.give(given.like_its_own(difference) if call.labels.dim is None else difference)
        if y.is_spread
        else call.give_rows(difference)
    )
