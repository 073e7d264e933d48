"""Contrasts as users write them, as a matrix on the host whose last column is the intercept's."""

from collections.abc import Hashable, Mapping
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from ..._backend import Foreign, HostArray
from ..._backend.arrays import as_scalar
from ..._backend.noise import FACTOR_NOISE
from ..._labels import difference, take_off
from ..._sources import numbers_on_host
from ..fields import RegressionFields
from ..tables import term_names

_MOST_LISTED = 8
_CONTRADICTION = 1e-9  # the share by which a hypothesis may miss what the earlier ones imply, since values are typed


class Hypotheses(NamedTuple):
    matrix: HostArray  # (q, p + 1)
    values: HostArray  # (q,)
    is_single: bool  # so that results have no axis of contrasts


def _by_name(factors: Mapping[Hashable, Foreign], fit: RegressionFields, argument: str) -> HostArray:
    terms, p = term_names(fit), fit.coef.shape[-1]
    row, places = np.zeros(p + 1), {name: j - fit.fit_intercept for j, name in enumerate(terms)}
    for name, factor in factors.items():
        place = places.get(name)
        if fit.feature_names is None and isinstance(name, Integral) and 0 <= int(name) < p:
            place = int(name)
        if place is None:
            listed = ", ".join(map(repr, terms[:_MOST_LISTED])) + ", ..." * (len(terms) > _MOST_LISTED)
            raise ValueError(f"{argument} names {name!r}, which is not a term of the fit; use {listed}.")
        if not isinstance(factor := as_scalar(factor, argument), Real | np.bool_):
            raise TypeError(f"{argument} has {factor!r} for {name!r}; give each term a number.")
        row[place] += float(factor)
    return row


def _matrix(contrast: Foreign, fit: RegressionFields, argument: str) -> HostArray:
    if isinstance(contrast, Mapping):
        return _by_name(contrast, fit, argument)
    if isinstance(contrast, str):
        raise TypeError(
            f"{argument} is {contrast!r}; pass a dict of terms and their multipliers, such as "
            f"{{{contrast if contrast in term_names(fit) else 'a'!r}: 1}}, or {{'a': 1, 'b': -1}} for a = b."
        )
    if isinstance(contrast, list | tuple) and any(
        isinstance(each, Mapping | str) or take_off(each, argument).axes for each in contrast
    ):
        rows = [_matrix(each, fit, argument) for each in contrast]
        if any(row.ndim > 1 for row in rows):
            raise ValueError(
                f"{argument} is a list that holds a matrix; pass that alone, or a list of single contrasts."
            )
        return np.stack(rows)
    factors, axes = numbers_on_host(contrast, argument), take_off(contrast, argument).axes
    names = list(axes[-1].index) if axes and axes[-1].index is not None and factors.ndim <= 2 else []
    if names == list(fit.feature_names or ()):
        names = []
    if names != list(range(len(names))) or (names and set(names) <= set(term_names(fit))):
        if len(set(names)) < len(names):
            raise ValueError(f"{argument} names a term twice; give each term one multiplier.")
        return np.apply_along_axis(lambda row: _by_name(dict(zip(names, row, strict=True)), fit, argument), -1, factors)
    p = fit.coef.shape[-1]
    if factors.ndim not in (1, 2) or factors.shape[-1] != p or not factors.size:
        remedy = " For the intercept, pass a dict such as {'intercept': 1}." * fit.fit_intercept
        raise ValueError(f"{argument} has shape {factors.shape}; use ({p},), (q, {p}) or a dict.{remedy}")
    return np.concatenate([factors, np.zeros_like(factors[..., :1])], axis=-1)


def hypotheses(contrast: Foreign, value: Foreign, fit: RegressionFields, argument: str) -> Hypotheses:
    matrix, values = np.atleast_2d(given := _matrix(contrast, fit, argument)), numbers_on_host(value, "value")
    own, rows = (take_off(each, argument).axes for each in (value, contrast))
    if own and len(rows) == 2 and difference(rows[0].index, own[0].index) == "order":
        raise ValueError(f"value has the labels of {argument}'s rows in another order; align them with value.loc[...].")
    if values.shape not in ((), (len(matrix),)):
        raise ValueError(
            f"value has shape {values.shape}; pass one number, or ({len(matrix)},) with one for each contrast."
        )
    for name, array in (argument, matrix), ("value", values):
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or inf; pass finite numbers.")
    if not matrix.any():
        raise ValueError(f"{argument} is all zeros; give some term a multiplier other than 0.")
    return Hypotheses(matrix, np.broadcast_to(values, len(matrix)).copy(), given.ndim == 1)


def _not_implied(matrix: HostArray, values: HostArray) -> tuple[list[int], list[int]]:
    """The hypotheses that do not follow from earlier ones; and of the others, those that contradict them."""
    sizes, kept, contradicting = abs(matrix).max(axis=0), list[int](), list[int]()
    rows = np.c_[matrix / np.where(sizes > 0, sizes, 1.0), values]  # whatever the terms' units
    basis = np.zeros((min(len(rows), len(sizes)), rows.shape[1]))
    for i, row in enumerate(rows):
        known = basis[: len(kept)]
        rest = row - (parts := known[:, :-1] @ row[:-1]) @ known
        rest -= (known[:, :-1] @ rest[:-1]) @ known
        if (length := np.linalg.norm(rest[:-1])) > FACTOR_NOISE * np.linalg.norm(row[:-1]):
            basis[len(kept)] = rest / length
            kept.append(i)
        elif abs(rest[-1]) > _CONTRADICTION * np.linalg.norm(parts) * np.linalg.norm(known[:, -1]):
            contradicting.append(i)
    return kept, contradicting


def independent(given: Hypotheses) -> Hypotheses:
    """Without those that follow from earlier ones, both as they are given and once all have the same size."""
    sizes = abs(given.matrix).max(axis=1)
    sizes = np.where(sizes > 0, sizes, 1.0)
    kept, contradicting = _not_implied(given.matrix / sizes[:, None], given.values / sizes)
    if len(kept) < len(sizes) and len((as_given := _not_implied(given.matrix, given.values))[0]) > len(kept):
        kept, contradicting = as_given
    if contradicting:
        raise ValueError(
            f"contrasts[{contradicting[0]}] follows from the earlier ones, but its value contradicts theirs; "
            "leave it out."
        )
    return Hypotheses(given.matrix[kept], given.values[kept], given.is_single)
