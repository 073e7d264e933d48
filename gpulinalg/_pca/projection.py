"""From rows to scores and back."""

import numpy as np

from .._backend import Array, Foreign, HostArray, namespace
from .._backend.placement import Placement
from .._backend.validation import check_flag
from .._labels import axis_of_names, check_same_order, is_displaced, with_labels
from .._sources import Call, enter_to_apply, numbers_on_host
from .fields import PCAFields
from .gaps.scores import Model, scores_of
from .tables import axes_of

# The most by which undoing the weights may magnify the rounding of a null component's score.
_MOST_MAGNIFIED = 100


def unweighted(components: Array, weights: Array, deviation: Array) -> Array:
    """The components for the columns before their weights. One of weight zero is taken back to its mean."""
    xp = namespace(components)
    axes = components / xp.where(weights > 0, weights, np.inf)
    # Such a score holds only the rounding of the heavy columns, which would swamp a light one.
    magnified = xp.abs(axes) * xp.sum(xp.abs(components) * weights, axis=-1, keepdims=True)
    return xp.where((deviation[..., None] == 0) & (magnified > _MOST_MAGNIFIED), 0.0, axes)


def scaled_axes(axes: Array, weights: Array | None, scale: Array | None, deviation: Array, inverse: bool) -> Array:
    """The components, for the columns as they were given."""
    if weights is not None:
        axes = unweighted(axes, weights, deviation) if inverse else axes * weights
    if scale is not None:
        axes = axes * scale[..., None, :] if inverse else axes / scale[..., None, :]
    return axes


def _scaled(fit: PCAFields, where: Placement, inverse: bool) -> Array:
    weights, scale = (None if each is None else where.put(each) for each in (fit.column_weights, fit.scale))
    deviation = where.put(fit.deviation) if inverse and weights is not None else fit.deviation
    return scaled_axes(where.put(fit.components, where.xp.float64), weights, scale, deviation, inverse)


def _with_gaps(fit: PCAFields, noise_ratio: HostArray, whiten: bool, then: Foreign) -> Model:
    arrays = fit.components, fit.deviation, fit.mean, fit.scale, fit.column_weights
    components, deviation, mean, scale, weights = (numbers_on_host(1 if a is None else a, "") for a in arrays)
    by_score = np.where(deviation == 0, 0, 1 / deviation if whiten else np.sign(deviation))
    after = np.eye(deviation.shape[-1]) * by_score[..., None]
    after = after if then is None else after @ numbers_on_host(then, "")
    return Model(components, mean, np.ones_like(mean) * weights / scale, noise_ratio, after)


def to_scores(fit: PCAFields, call: Call, whiten: bool, then: Foreign = None) -> Foreign:
    """The scores of the call's input, times any matrix."""
    where, whiten = call.where, check_flag(whiten, "whiten")
    mean = where.put(fit.mean)[..., None, :]
    if fit._doubt is not None:
        return scores_of(call, _with_gaps(fit, fit._doubt, whiten, then), mean)
    axes = _scaled(fit, where, inverse=False)
    if whiten:
        deviation = where.put(fit.deviation)[..., None]
        axes = where.xp.where(deviation == 0, 0.0, axes / deviation)
    matrix = axes.mT if then is None else axes.mT @ where.put(then, axes.dtype)
    if fit._precise_mean is None:
        return call.apply(mean, matrix, before=mean)
    # Beside a large offset, the rounding of a float32 mean would be a good part of the scores.
    rest = where.put(fit._precise_mean, axes.dtype)[..., None, :] - mean
    return call.apply(mean, matrix, before=mean, after=-rest @ matrix)


def transform(fit: PCAFields, X: Foreign, whiten: bool, labelled: bool, then: Foreign = None) -> Foreign:
    with enter_to_apply({"X": X}, fitted=(fit.feature_names, fit._labels)) as call:
        scores = to_scores(fit, call, whiten, then)
        if not check_flag(labelled, "labelled"):
            return scores
        return with_labels(scores, call.labels.first, fit._labels, [axes_of(fit)[1]], 1)


def inverse_transform(fit: PCAFields, Z: Foreign, whiten: bool, labelled: bool, first: Foreign = None) -> Foreign:
    """The rows of these scores, once those are multiplied by the transpose of any matrix."""
    with enter_to_apply({"Z": Z}) as call:
        where, scores = call.where, call.labels.first
        if scores.columns and "component" in scores.dims[:-1]:
            raise ValueError(f"Z has the dimensions {scores.dims}; pass Z.transpose(..., 'component').")
        check_same_order("Z", scores.columns, [axis_of_names(range(fit.n_components), "")], is_displaced)
        axes, mean = _scaled(fit, where, inverse=True), where.put(fit.mean)[..., None, :]
        if check_flag(whiten, "whiten"):
            axes = axes * where.put(fit.deviation)[..., None]
        rows = call.mapped(mean, axes if first is None else where.put(first, axes.dtype).mT @ axes, after=mean)
        if not check_flag(labelled, "labelled"):
            return call.give_rows(rows)
        return with_labels(rows, scores, fit._labels, axes_of(fit)[2], 1)
