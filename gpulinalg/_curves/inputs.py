"""The arguments of a curve fit, with their labels taken off and their axes lined up with y's."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.validation import common_batch
from .._kernels.curves import Box
from .._labels import NOTHING, Axis, Labelled, Saved, check_same_rows, saved_axis, saved_coords, take_off
from .._sources import as_source, numbers_on_host
from .model import Signature


def _shape(value: Foreign, name: str) -> tuple[int, ...]:
    return as_source(value, name).shape


def by_name(given: Labelled, name: str, dims: list[Hashable]) -> Labelled:
    """A DataArray with these dimensions, in this order. Those that it lacks have length 1."""
    if extra := [each for each in given.dims if each not in dims]:
        raise ValueError(f"{name} has the dimension {extra[0]!r}, but may have only {tuple(dims)}.")
    values = given.values.transpose([given.dims.index(each) for each in dims if each in given.dims])
    axes = {each: Axis(1, dim=each) for each in dims} | dict(zip(given.dims, given.axes, strict=True))
    values = values[tuple(slice(None) if each in given.dims else None for each in dims)]
    return given._replace(values=values, axes=tuple(axes.values()))


class Layout:
    """y's axes, with that of the points last. DataArrays line up with them by name, and all else by broadcasting."""

    def __init__(self, y: Labelled, dim: Hashable) -> None:
        if dim is not None and dim not in y.dims:
            has = f"y has the dimensions {y.dims}" if y.library == "xarray" else "y is no DataArray"
            raise ValueError(f"dim is {dim!r}, but {has}; name the dimension of the points, or leave it out.")
        self.dims = sorted(y.dims, key=lambda each: each == dim) if y.library == "xarray" else None
        self.y = self._by_name(y, "y")._replace(row=max(len(y.axes) - 1, 0))

    def _by_name(self, given: Labelled, name: str) -> Labelled:
        return given if self.dims is None or given.library != "xarray" else by_name(given, name, self.dims)

    def by_point(self, value: Foreign, name: str) -> Foreign:
        """(..., n), where any axis may have length 1."""
        given = self._by_name(take_off(value, name), name)
        check_same_rows({"y": self.y, name: given._replace(row=max(len(given.axes) - 1, 0))})
        return given.values

    def by_fit(self, value: Foreign, name: str) -> HostArray:
        """One number for each fit, or for all."""
        given = self._by_name(take_off(value, name), name)
        if self.dims is not None and given.library == "xarray":
            if given.axes[-1].size > 1:
                raise ValueError(
                    f"{name} has the dimension {self.dims[-1]!r} of the points; give one number for each fit."
                )
            given = given._replace(values=given.values[..., 0])
        axes = (*given.axes[: len(_shape(given.values, name))], Axis(1)) if given.axes else ()
        check_same_rows({"y": self.y, name: given._replace(axes=axes, row=max(len(axes) - 1, 0))})
        return numbers_on_host(given.values, name)

    def saved(self) -> Saved | None:
        if not self.y.axes:
            return None
        batch, dim = self.y.axes[:-1], self.dims and self.dims[-1]
        own = {"dim": dim, "batch": list(map(saved_axis, batch)), "target": self.y.name}
        return NOTHING | own | {"coords": saved_coords([self.y], {axis.dim for axis in batch})}  # type: ignore[return-value]


class Predictors(NamedTuple):
    columns: dict[str, Foreign]  # by their names in messages
    is_tuple: bool  # so that the model takes them as one


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))


def predictors(x: Foreign, layout: Layout, shape: tuple[int, ...]) -> Predictors:
    """As SciPy, it also takes several in an array (k, n), and grids that have the points' count."""
    is_numbers = isinstance(x, tuple | list) and all(np.isscalar(each) for each in x)
    if not (is_tuple := isinstance(x, tuple) and not is_numbers):
        own = _shape(values := layout.by_point(x, "x"), "x")
        if len(own) < 2 or _broadcasts_to(own, shape) or math.prod(own[1:]) != shape[-1]:
            return Predictors({"x": values}, False)
        x, is_tuple = [values[i] for i in range(own[0])], True
    columns = {f"x[{i}]": layout.by_point(each, f"x[{i}]") for i, each in enumerate(x)}
    for name, values in columns.items():
        if not _broadcasts_to(own := _shape(values, name), shape) and math.prod(own) == shape[-1]:
            columns[name] = as_source(values, name).read().reshape(-1)
    return Predictors(columns, is_tuple)


def check_broadcasts(name: str, own: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if not _broadcasts_to(own, shape):
        remedy = "pass y.T" if len(shape) > 1 and own == shape[:1] else "give both the same points"
        raise ValueError(f"{name} has shape {own} and y has shape {shape}, whose last axis is the points; {remedy}.")


def by_parameter(
    value: Foreign, name: str, layout: Layout, names: tuple[str, ...] = (), default: float | None = None
) -> HostArray:
    """(..., p), or a number. A tuple has an entry for each parameter, and so has a mapping from their `names`."""
    if hasattr(value, "keys") and getattr(value, "ndim", 1) == 1 and set(value.keys()) & set(names):
        value = dict(value)  # as of a Series
    if isinstance(value, Mapping):
        if faults := [each for each in value if each not in names] or [
            each for each in names if default is None and each not in value
        ]:
            raise ValueError(
                f"{name} {'has' if faults[0] in value else 'lacks'} {faults[0]!r}, but the parameters are {names}."
            )
        value = tuple(value.get(each, default) for each in names)
    is_uneven = isinstance(value, list) and len({np.shape(each) for each in value}) > 1
    has_labels = isinstance(value, list) and any(take_off(each, name).library == "xarray" for each in value[:1])
    if not ((isinstance(value, tuple) or is_uneven or has_labels) and value):
        given = take_off(value, name)
        if given.library == "xarray" and layout.dims and (own := [d for d in given.dims if d not in layout.dims]):
            return by_parameter(tuple(value.transpose(own[0], ...)), name, layout)
        if given.library == "pandas" and len(given.axes) > 1 and set(given.column_names or ()) & set(names):
            return by_parameter(dict(value), name, layout, names, default)
        return numbers_on_host(value, name)
    entries = {f"{name}[{j}]": layout.by_fit(each, f"{name}[{j}]") for j, each in enumerate(value)}
    common_batch(**{key: each.shape for key, each in entries.items()})
    return np.stack(np.broadcast_arrays(*entries.values()), axis=-1)


def start_and_bounds(p0: Foreign, bounds: Foreign, signature: Signature, layout: Layout) -> tuple[tuple[str, ...], Box]:
    """The parameters' names, and arrays (..., p) on the host. A start outside its bounds is moved onto them."""
    if p0 is None:
        raise TypeError("p0 is None; pass a start for each parameter, or 1 for SciPy's default.")
    count = max(len(p0), signature.required) if isinstance(p0, Mapping) else len(signature.names)
    start = by_parameter(p0, "p0", layout, signature.names[:count])
    start = start if start.ndim else np.full(signature.required, start)
    names, pair = signature.names_for(start.shape[-1]), (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if isinstance(pair, Mapping) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError("bounds must be a pair, (lower, upper), each a number or with an entry for each parameter.")
    limits = {}
    for side, (value, default) in enumerate(zip(pair, (-math.inf, math.inf), strict=True)):
        limit = by_parameter(default if value is None else value, name := f"bounds[{side}]", layout, names, default)
        if limit.shape[-1:] not in ((), (1,), (len(names),)):
            raise ValueError(f"{name} has shape {limit.shape}; its last axis needs an entry for each of {names}.")
        limits[name] = limit
    common_batch(p0=start.shape[:-1], **{name: each.shape[:-1] for name, each in limits.items()})
    lower, upper = (np.broadcast_to(each, (*each.shape[:-1], len(names))) for each in limits.values())
    if (is_empty := ~(lower <= upper) | (lower == math.inf) | (upper == -math.inf)).any():
        *fit, j = place = tuple(map(int, np.argwhere(is_empty)[0]))
        low, high = (np.broadcast_to(each, is_empty.shape)[place] for each in (lower, upper))
        raise ValueError(
            f"The bounds of {names[j]!r}{f' in fit {fit}' * bool(fit)} are {low} and {high}, which leave no value; "
            "put the lower one first, and use -inf or inf for none."
        )
    return names, Box(np.clip(start, lower, upper), lower, upper)
