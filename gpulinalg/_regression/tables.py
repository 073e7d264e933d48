"""A regression result with its labels on. Its arrays must be NumPy's, except for `term_names`."""

from collections.abc import Hashable
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.validation import check_option
from .._labels import (
    NOTHING,
    Backend,
    SavedAxis,
    as_dataset,
    as_frame,
    axes_or_positions,
    axis_of_groups,
    axis_of_names,
    column_labels,
)
from .fields import RegressionFields
from .statistics import critical_t, two_sided_p

Field: TypeAlias = Literal["coef", "stderr", "tvalues", "pvalues", "statistics", "table"]
_BY_TERM = "coef", "stderr", "tvalues", "pvalues"


def term_names(fit: RegressionFields) -> list[Hashable]:
    columns = (fit._labels or NOTHING)["columns"]
    names = column_labels(fit.feature_names, columns, fit.coef.shape[-1])
    if not fit.fit_intercept:
        return list(names)
    other = "intercept_column"
    while other in names:
        other += "_"
    return ["intercept", *(other if name == "intercept" else name for name in names)]


def by_term(fit: RegressionFields, field: str) -> HostArray:
    """(*fits, terms), with any intercept first."""
    if field == "pvalues":
        return two_sided_p(by_term(fit, "tvalues"), fit._t_freedom).astype(fit.coef.dtype)
    if field == "tvalues":
        with np.errstate(all="ignore"):
            return np.asarray(by_term(fit, "coef") / by_term(fit, "stderr"))
    of_intercept = np.asarray(fit.intercept if field == "coef" else fit.intercept_stderr)[..., None]
    return np.concatenate([of_intercept[..., : fit.fit_intercept], getattr(fit, field)], axis=-1)


def _fit_axes(fit: RegressionFields) -> list[SavedAxis]:
    labels, shape = fit._labels or NOTHING, np.shape(fit.status)
    leading, targets = (shape[:-1], shape[-1:]) if fit.multi_target else (shape, ())
    if fit.groups is not None:
        first = axes_or_positions(labels["rows"] or [axis_of_groups(fit.groups)], leading, "group")
    elif fit.rolling:
        first = axes_or_positions(labels["rows"], leading, "row")
    else:
        first = axes_or_positions(labels["batch"], leading, "batch")
    return first + axes_or_positions(labels["targets"], targets, "target")


def to_frame(fit: RegressionFields, field: Field, backend: Backend, level: float = 0.95) -> Foreign:
    check_option(field, "field", get_args(Field))
    if field == "table":
        table = {name: by_term(fit, name) for name in _BY_TERM}
        margin = (table["stderr"] * critical_t(level, fit._t_freedom)).astype(fit.coef.dtype)
        table |= {"lower": table["coef"] - margin, "upper": table["coef"] + margin}
        return as_frame(backend, [*_fit_axes(fit), axis_of_names(term_names(fit), "term")], table)
    target = (fit._labels or NOTHING)["target"]
    rows = _fit_axes(fit) or [axis_of_names([0 if target is None else target], "target")]
    if field == "statistics":
        return as_frame(backend, rows, {name: getattr(fit, name) for name in fit._statistics})
    return as_frame(backend, rows, by_term(fit, field), [axis_of_names(term_names(fit), "term")])


def to_xarray(fit: RegressionFields) -> Foreign:
    fits, terms = _fit_axes(fit), axis_of_names(term_names(fit), "term")
    variables = {name: ([*fits, terms], by_term(fit, name)) for name in _BY_TERM}
    variables |= {name: (fits, getattr(fit, name)) for name in fit._statistics}
    return as_dataset(variables, (fit._labels or NOTHING)["coords"])
