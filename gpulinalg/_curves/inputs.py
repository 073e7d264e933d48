"""The arguments of a curve fit, with their labels taken off and their axes lined up with y's."""

import math
from collections.abc import Collection, Hashable, Mapping

import numpy as np

from .._backend import Foreign, HostArray, namespace
from .._backend.validation import common_batch
from .._kernels.curves import Box
from .._labels import NOTHING, Axis, Labelled, Saved, check_same_rows, labels_of, saved_axis, saved_coords, take_off
from .._sources import as_source, numbers_on_host
from .model import Form, Signature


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
        self.shape = _shape(self.y.values, "y")
        if not self.shape:
            raise ValueError("y is one number; pass an array whose last axis is the points.")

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


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))


def predictors(x: Foreign, layout: Layout) -> tuple[dict[str, Foreign], Form]:
    """By their names in messages. As SciPy, it also takes several in an array (k, n), and grids of n points."""
    shape, grid = layout.shape, None
    if is_stacked := not isinstance(x, tuple) or all(map(np.isscalar, x)):
        own = _shape(values := layout.by_point(x, "x"), "x")
        if len(own) < 2 or _broadcasts_to(own, shape) or math.prod(own[1:]) != shape[-1]:
            return {"x": values}, Form()
        x = [values[i] for i in range(own[0])]
    columns = {f"x[{i}]": layout.by_point(each, f"x[{i}]") for i, each in enumerate(x)}
    for name, values in columns.items():
        if not _broadcasts_to(own := _shape(values, name), shape) and math.prod(own) == shape[-1]:
            grid, array = own, as_source(values, name).read()
            columns[name] = namespace(array).reshape(array, (-1,))
    return columns, Form(True, is_stacked, grid)


def check_shapes(shapes: dict[str, tuple[int, ...]], layout: Layout) -> None:
    """Of x's columns and any weights."""
    shape = layout.shape
    for name, own in shapes.items():
        if not _broadcasts_to(own, shape):
            remedy = "give both the same points"
            if own[:1] == shape[-1:] or own == shape[:1]:
                remedy = "pass y.T" if len(own) == 1 else f"pass {name}.T"
            raise ValueError(
                f"{name} has shape {own} and y has shape {shape}, whose last axis is the points; {remedy}."
            )
    if shape[-1] > 1 and not any(own[-1:] == shape[-1:] for name, own in shapes.items() if name != "weights"):
        remedy = (
            "name the dimension of the points with dim=" if layout.dims else "put the points on the last axis of both"
        )
        raise ValueError(f"x does not vary along the last axis of y, which has shape {shape}; {remedy}.")


def _entries(value: Foreign, name: str, layout: Layout, names: tuple[str, ...]) -> Foreign:
    """A tuple or a mapping with an entry for each parameter, if it has such; otherwise None."""
    if isinstance(value, list):
        is_uneven = len({np.shape(each) for each in value}) > 1
        return (
            tuple(value) if is_uneven or any(labels_of(each, name).library == "xarray" for each in value[:1]) else None
        )
    if isinstance(value, tuple | Mapping):
        return value if isinstance(value, Mapping) else value or None
    given = labels_of(value, name)
    if given.library == "xarray" and layout.dims and (own := [each for each in given.dims if each not in layout.dims]):
        labels, entries = given.axes[given.dims.index(own[0])].index, tuple(value.transpose(own[0], ...))
    elif given.library:
        labels = given.axes[-1].index if given.axes else None
        entries = (
            tuple(value.iloc[:, j] for j in range(value.shape[1]))
            if given.library == "pandas" and given.columns
            else ()
        )
        entries = entries or tuple(np.moveaxis(np.atleast_1d(numbers_on_host(value, name)), -1, 0))
    else:
        return None
    return dict(zip(labels, entries, strict=True)) if labels is not None and set(labels) & set(names) else entries


def by_parameter(
    value: Foreign, name: str, layout: Layout, names: tuple[str, ...], default: float | None = None
) -> HostArray:
    """(..., p), or a number. Entries that have the parameters' `names` go by those, and others may take a `default`."""
    if (entries := _entries(value, name, layout, names)) is None:
        return numbers_on_host(value, name)
    if isinstance(entries, Mapping):
        names = names if default is not None else names[: len(entries) or None]
        lacking = [each for each in names if default is None and each not in entries]
        if faults := lacking or [each for each in entries if each not in names]:
            raise ValueError(f"{name} {'lacks' if lacking else 'has'} {faults[0]!r}; name only the model's parameters.")
        entries = tuple(entries.get(each, default) for each in names)
    arrays = {f"{name}[{j}]": layout.by_fit(each, f"{name}[{j}]") for j, each in enumerate(entries)}
    common_batch(**{key: each.shape for key, each in arrays.items()})
    return np.stack(np.broadcast_arrays(*arrays.values()), axis=-1)


def start_and_bounds(p0: Foreign, bounds: Foreign, signature: Signature, layout: Layout) -> tuple[tuple[str, ...], Box]:
    """The parameters' names, and arrays (..., p) on the host. A start outside its bounds is moved onto them."""
    if p0 is None:
        raise TypeError("p0 is None; pass a start for each parameter, or 1 for SciPy's default.")
    start = by_parameter(p0, "p0", layout, signature.names)
    start = start if start.ndim else np.full(len(signature.names), start)
    names, pair = signature.names_for(start.shape[-1]), bounds
    match bounds:
        case object(lb=lower, ub=upper):  # SciPy's `Bounds`
            pair = lower, upper
    if isinstance(pair, Mapping) or not isinstance(pair, Collection) or len(pair) != 2:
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
    return names, Box(np.clip(start, lower, upper), lower, upper, np.ones(len(names)))
