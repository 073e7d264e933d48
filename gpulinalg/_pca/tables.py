"""A PCA's arrays, or those of its rotation, with the input's labels."""

from .._backend import Foreign
from .._backend.results import Result
from .._labels import NOTHING, Backend, SavedAxis, as_dataset, as_frame, axes_or_positions, axis_of_names, column_axes
from .fields import PCAFields

_STATISTICS = "explained_variance", "explained_variance_ratio", "singular_values"


def axes_of(fit: PCAFields) -> tuple[list[SavedAxis], SavedAxis, list[SavedAxis]]:
    """Of the batch, the components and the features."""
    labels, (*batch, count, p) = fit._labels or NOTHING, fit.components.shape
    members = axes_or_positions(labels["batch"], batch, "batch")
    return members, axis_of_names(range(count), "component"), column_axes(fit.feature_names, labels["columns"], p)


def frame(fit: PCAFields, result: Result, field: str, backend: Backend) -> Foreign:
    """`result` is the fit, or its rotation."""
    (batch, component, features), own = axes_of(fit), result.__getstate__()
    if field == "statistics":
        return as_frame(backend, [*batch, component], {name: own[name] for name in _STATISTICS if name in own})
    return as_frame(backend, [*batch, component], own[field], features)


def dataset(fit: PCAFields, result: Result) -> Foreign:
    """Likewise."""
    (batch, component, features), own = axes_of(fit), result.__getstate__()
    axes = {"components": [component, *features], "loadings": [component, *features]}
    axes |= {name: [component] for name in _STATISTICS}
    axes |= {
        "mean": features,
        "scale": features,
        "nobs": [],
        "status": [],
    }
    variables = {name: ([*batch, *each], own[name]) for name, each in axes.items() if own.get(name) is not None}
    return as_dataset(variables, (fit._labels or NOTHING)["coords"])
