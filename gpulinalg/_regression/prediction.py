"""A fitted regression's predictions and residuals, worked out where the rows are."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from .._backend import Array, Foreign, HostArray, block_entries, cast, full, is_on_host, take, to_host
from .._backend.arrays import to_numpy, working_dtype
from .._backend.errors import RANK_DEFICIENT, UndefinedWarning
from .._backend.placement import Placement
from .._backend.validation import check_flag
from .._labels import (
    NOTHING,
    Names,
    SavedAxis,
    as_given,
    axes_or_positions,
    axis_of_names,
    check_same_order,
    is_displaced,
    is_shuffled,
    places_among,
    positions_of,
    saved_axis,
    with_labels,
)
from .._sources import Call, Source
from .fields import RegressionFields
from .row_keys import names_of

# A free change of the effects is about 1 in each level, and the iteration leaves far less than this where it cancels.
_UNDETERMINED = 1e-6

Entrywise: TypeAlias = Callable[[Foreign], Foreign]  # of values, (..., m, k), which may be lazy


def _by_row(coef: Array, intercept: Array, fits: Array, where: Placement, span: slice, x: Source) -> Array:
    """Row i of this part of the design takes fit `fits[span][i]`."""
    (_, p, k), own = coef.shape, where.put(fits[span])
    coef, intercept = where.put(coef), where.put(intercept)[..., None, :]
    runs = x.runs(where, coef.dtype, block_entries(coef) // (k * p))
    parts = [run[:, None, :] @ take(coef, own[rows]) + take(intercept, own[rows]) for rows, run in runs]
    return where.xp.concat(parts)[:, 0, :]


def _warn_of_unknown(fit: RegressionFields, call: Call, total: HostArray) -> None:
    """`total` is (*fits, m). A null key asks for its NaN, and a fit that has no effects has told of that."""
    has_keys = np.all([to_host(keys.codes) >= 0 for keys in call.key_lists["absorb"]], axis=0)
    is_unknown = np.isnan(total) & has_keys & (to_numpy(fit.status) <= RANK_DEFICIENT)[..., None]
    if count := np.count_nonzero(is_unknown.any(axis=tuple(range(total.ndim - 1)))):
        warnings.warn(
            f"{count} of {total.shape[-1]} rows are NaN, since the fit does not determine their fixed effects: a "
            "level is new, had "
            "no row in use or only one, or no rows connect it with the row's other levels.",
            UndefinedWarning,
            stacklevel=6,
        )


def _summed_effects(fit: RegressionFields, call: Call, values: Foreign) -> Array:
    """(..., m, k), where the `values` are."""
    effects, labels, free = fit.fixed_effects or {}, fit.effect_labels or {}, fit._free_effects or {}
    given, m = dict(zip(names_of(call, "absorb"), call.key_lists["absorb"], strict=True)), call.first.shape[-2]
    if len(given) != len(effects) or (given.keys() != effects.keys() and is_displaced(list(given), list(effects))):
        raise ValueError(f"absorb has the keys {list(given)}, but the fit had {list(effects)}; pass those.")
    total: Foreign = 0.0
    change: Foreign = 0.0
    for name, in_its_place in zip(effects, given.values(), strict=True):
        keys = given[name] if given.keys() == effects.keys() else in_its_place
        if keys.rows != m:
            raise ValueError(f"X has {m} rows, but absorb has {keys.rows} labels; give one for each row.")
        places = np.append(places_among(keys.labels, labels[name]), -1)[to_host(keys.codes)]
        is_same_kind = isinstance(labels[name][0], str) == any(isinstance(v, str) for v in keys.labels[:1])
        if m and (places < 0).all() and not is_same_kind:
            raise ValueError(
                f"absorb has other kinds of labels than the fit's, such as {labels[name][0]!r}; pass the same keys."
            )
        total = total + np.where(places < 0, np.nan, to_numpy(effects[name])[..., places])
        change = change + free[name][:, places]
    by_design = total.reshape(len(change), -1, m) if m else total
    total = np.where(abs(change[:, None, :]) > _UNDETERMINED, np.nan, by_design).reshape(total.shape) if m else total
    _warn_of_unknown(fit, call, total)
    dtype = np.float32 if values.dtype == call.where.xp.float32 else float
    total = (total if fit.multi_target else total[..., None, :]).mT.astype(dtype)
    return to_host(total) if is_on_host(values) else call.where.put(total)


def fits_of_rows(fit: RegressionFields, call: Call, same_rows: bool) -> Array:
    """For a grouped or rolling result: each row's fit, or -1 for a null key."""
    rows, m = (fit._labels or NOTHING)["rows"], call.first.shape[0]
    if fit.groups is None:
        for name, given in call.labels.inputs.items():
            check_same_order(name, given.axes[:1], rows, only_if=None if same_rows else is_shuffled)
        fits: Array = np.arange(fit.coef.shape[0])
    else:
        fits = positions_of(call.keys["groups"], fit.groups, rows[0] if rows else None)
    if fits.shape[0] != m:
        each = "label in groups" if call.keys else "rolling fit"
        raise ValueError(f"X has {m} rows; it needs {fits.shape[0]}, one for each {each}.")
    return fits


def _predicted(fit: RegressionFields, call: Call, same_rows: bool) -> Foreign:
    """(..., m, k) on the device that computes, or lazy."""
    x, where = call.first, call.where
    coef, intercept = where.put(fit.coef), where.put(fit.intercept)
    if not fit.multi_target:
        coef, intercept = coef[..., None, :], intercept[..., None]
    if fit.groups is None and not fit.rolling:
        values = call.mapped(coef, coef.mT, after=intercept[..., None, :])
        return values if fit.fixed_effects is None else values + _summed_effects(fit, call, values)
    call.check_applies(coef.shape[2], batched=False)
    fits = fits_of_rows(fit, call, same_rows)
    if any(keys.has_nulls for keys in call.keys.values()):  # such rows take one more fit, of NaN
        coef, intercept = (where.xp.concat([a, full((1, *a.shape[1:]), np.nan, a, a.dtype)]) for a in (coef, intercept))
        fits = fits % coef.shape[0]
    dtype = working_dtype(where.xp, x.like, coef)
    return x.map_rows(where, partial(_by_row, cast(coef, dtype).mT, cast(intercept, dtype), fits), coef.shape[1], dtype)


def beside_rows(fit: RegressionFields, call: Call, name: str, values: Foreign, lazily: bool = True) -> Foreign:
    """A call's weights or offsets, to broadcast against these values, (..., m, k)."""
    given, shape = call.inputs[name], values.shape
    check_same_order(name, call.labels.inputs[name].columns, (fit._labels or NOTHING)["targets"], is_displaced)
    columns = given if given.ndim == len(shape) and fit.multi_target else given[..., None]
    fits = all(own in (1, size) for own, size in zip(columns.shape[::-1], shape[::-1], strict=False))
    if not (fits and columns.ndim in (2, len(shape)) and columns.shape[-2] == shape[-2]):
        allowed = dict.fromkeys([shape[-2:-1], shape[:-1], *[shape] * fit.multi_target])
        raise ValueError(f"{name} has shape {given.shape}; use {' or '.join(map(str, allowed))}.")
    if lazily and given.is_distributed and call.first.is_distributed:
        return given.whole(call.where, values.dtype).reshape(columns.shape)
    return call.where.put(columns.read(), values.dtype)


def _unchanged(values: Foreign) -> Foreign:
    return values


def _target_axes(fit: RegressionFields) -> list[SavedAxis]:
    shape = fit.status.shape[-1:] if fit.multi_target else ()
    return axes_or_positions((fit._labels or NOTHING)["targets"], shape, "target")


def given_back(fit: RegressionFields, call: Call, values: Foreign, labelled: bool, parts: Names = ()) -> Foreign:
    """Of values that are (..., m, k), or have one more axis for some named parts."""
    if not fit.multi_target:
        values = values[..., 0, :] if parts else values[..., 0]
    if not check_flag(labelled, "labelled"):
        return call.give_rows(values)
    columns = _target_axes(fit) + [axis_of_names(parts, "bound")] * bool(parts)
    return with_labels(values, call.labels.first, fit._labels, columns, fit.multi_target + bool(parts))


def predicted(fit: RegressionFields, call: Call, labelled: bool, to_mean: Entrywise = _unchanged) -> Foreign:
    return given_back(fit, call, to_mean(_predicted(fit, call, same_rows=False)), labelled)


def _labelled_like_targets(fit: RegressionFields, call: Call, values: Foreign) -> Foreign:
    """With the labels of y, and for those that it lacks, of X and the fit."""
    x, y = call.labels.first, call.labels.inputs["y"]
    columns = [saved_axis(axis) | {"role": "target"} for axis in y.columns] or _target_axes(fit)
    has_rows = y.rows is not None and (y.rows.index is not None or y.library == "xarray" or x.rows is None)
    found = with_labels(values, y if has_rows else x, fit._labels, columns, fit.multi_target)
    return found.transpose(..., *y.given_dims, missing_dims="ignore") if y.given_dims else found


def check_targets(fit: RegressionFields, given: tuple[int, ...], predicted: tuple[int, ...]) -> None:
    batch = len(predicted) - 1 - fit.multi_target
    fits_batch = all(own in (1, size) or size == 1 for own, size in zip(given[:batch], predicted, strict=False))
    if len(given) != len(predicted) or given[batch:] != predicted[batch:] or not fits_batch:
        raise ValueError(f"y has shape {given}, but the predictions for X have {predicted}; give it that shape.")


def residuals(
    fit: RegressionFields,
    call: Call,
    labelled: bool = False,
    to_mean: Entrywise = _unchanged,
    then: Entrywise = _unchanged,
) -> Foreign:
    if (y := call.inputs.get("y")) is None:
        raise TypeError("y is None; pass the values to subtract the predictions from.")
    given = call.labels.inputs["y"]
    check_same_order("y", given.columns, (fit._labels or NOTHING)["targets"])
    values = to_mean(_predicted(fit, call.lazy_like(y), same_rows=True))
    values = values if fit.multi_target else values[..., 0]
    check_targets(fit, y.shape, values.shape)
    dtype = working_dtype(call.where.xp, y.like, call.first.like, call.where.put(fit.intercept))
    difference = y.whole(call.where, dtype) - values
    difference = then(difference) if fit.multi_target else then(difference[..., None])[..., 0]
    if check_flag(labelled, "labelled"):
        return _labelled_like_targets(fit, call, difference)
    difference = as_given(given, difference)
    if y.is_distributed:
        return y.give(given.like_its_own(difference) if call.labels.dim is None else difference)
    return call.give_rows(difference)
