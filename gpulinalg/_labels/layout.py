"""Which axes of a call's inputs are its batch, rows and columns: by position, or by name with `dim=`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, to_host
from .._backend.arrays import as_array, eps_of
from .._backend.rounding import rounding_of
from .checks import BY_ROW, check_same_coords, check_same_rows
from .containers import is_container, labels_of, take_off
from .differences import difference
from .keys import key_columns
from .labelled import Axis, Labelled, Names
from .saved import Saved, SavedAxis, saved_axis, saved_coords


class Labels(NamedTuple):
    """Of a call, checked against one another."""

    inputs: dict[str, Labelled]  # the design first, then any targets and weights; none is None
    dim: Hashable = None

    @property
    def first(self) -> Labelled:
        return next(iter(self.inputs.values()))

    def saved(self, with_rows: bool = False) -> Saved | None:
        """For a result. None if there is nothing to keep."""
        if not any(each.axes for each in self.inputs.values()):
            return None
        x, labelled, targets = self.first, self.inputs.values(), self.inputs.get("y") or self.inputs.get("b")
        y = targets or Labelled(None)

        def best(axes: list[Axis]) -> Axis:
            return max(axes, key=lambda axis: (axis.size, axis.index is not None, axis.dim is not None))

        batches = [each.axes[: each.row] for each in labelled if each.row]
        batch = [best(list(axes)) for axes in zip(*batches, strict=False)]
        rows = [best([each.rows for each in labelled if each.rows])] if with_rows else []
        columns = [axis if x.library == "xarray" else Axis(axis.size) for axis in x.columns]  # names are kept anyway
        kept_dims = {axis.dim for axis in (*batch, *rows, *(y.columns if targets else x.columns))}
        return Saved(
            dim=self.dim,
            batch=list(map(saved_axis, batch)),
            rows=list(map(saved_axis, rows)),
            columns=list(map(saved_axis, columns)),
            targets=list(map(saved_axis, y.columns)),
            target=y.name,
            coords=saved_coords([x, y], kept_dims),
        )


def _arranged(given: Labelled, name: str, batch: Names, dim: Hashable, rest: Sequence[Axis] | None = None) -> Labelled:
    """As (*batch, dim, the rest in one axis). It is repeated along any of `rest` that it lacks."""
    if dim not in given.dims:
        raise ValueError(f"dim is {dim!r}, but {name} has the dimensions {given.dims}; name one that all inputs have.")
    own = dict(zip(given.dims, given.axes, strict=True))
    rest = [axis for axis in given.axes if axis.dim not in (*batch, dim)] if rest is None else rest
    order = (*batch, dim, *(axis.dim for axis in rest))
    if extra := [each for each in given.dims if each not in order]:
        raise ValueError(f"{name} has the dimension {extra[0]!r}, but may have only {order}.")
    leading = [own.get(each, Axis(1, dim=each)) for each in (*batch, dim)]
    rest, sizes = [own.get(axis.dim, axis) for axis in rest], [axis.size for axis in leading]

    def arranged(values: Foreign) -> Foreign:
        values = values.transpose([given.dims.index(each) for each in order if each in own])
        values = values[tuple(slice(None) if each in own else None for each in order)]
        if not rest:
            return values
        if any(axis.dim not in own for axis in rest):
            values = np.broadcast_to(values, (*sizes, *(axis.size for axis in rest)))
        return values.reshape((*sizes, math.prod(axis.size for axis in rest)))

    return given._replace(
        values=arranged(given.values),
        rounding=None if given.rounding is None else arranged(given.rounding),
        axes=(*leading, *rest),
        row=len(batch),
        given_dims=given.dims,
    )


def _each_once(given: Labelled, dim: str) -> Labelled:
    """A Dataset's variable is repeated along the dimensions that it lacks, but must not be so among the columns."""
    if all(axis.dim in dims for dims in given.variables for axis in given.columns[:-1]):
        return given
    from .containers.xarray import without_repeats

    return without_repeats(given, dim)


def as_given(given: Labelled, array: Foreign) -> Foreign:
    """An array with the axes of `given.values`, in the shape that the caller's own had."""
    if not given.given_dims:
        return array
    kept = [axis for axis in given.axes if axis.dim in given.given_dims]
    if math.prod(array.shape) != math.prod(axis.size for axis in kept):  # it was broadcast along a batch
        return array
    dims = [axis.dim for axis in kept]
    return array.reshape([axis.size for axis in kept]).transpose([dims.index(dim) for dim in given.given_dims])


def _dims_of(fitted: Sequence[SavedAxis], given: Labelled) -> list[Hashable]:
    """Those of a fit's axes; for a Dataset, as they were before `_each_once` made one of them."""
    if given.variables and len(fitted) == 1 and len(fitted[0]["levels"]) > 1:
        variable, *grid = (level["name"] for level in fitted[0]["levels"])
        return [*grid, variable]
    return [axis["dim"] for axis in fitted]


def _in_fitted_order(given: Labelled, fitted: Sequence[SavedAxis]) -> list[Axis] | None:
    own, dims = dict(zip(given.dims, given.axes, strict=True)), _dims_of(fitted, given)
    return [own[dim] for dim in dims] if dims and all(dim in own for dim in dims) else None


def _by_name(
    inputs: dict[str, Labelled], dim: Hashable, fitted: Saved | None, pools_targets: bool
) -> dict[str, Labelled]:
    (x_name, x), y = next(iter(inputs.items())), inputs.get("y", Labelled(None))
    named = {name: each for name, each in inputs.items() if each.library == "xarray"}
    if fitted is None:
        if not named:
            raise ValueError(
                f"dim is {dim!r}, but it names a dimension of a DataArray, and {x_name} is not one; leave it out."
            )
        others = [each for each in x.dims if each != dim] if x_name in named else []
        batch = tuple(each for each in others if each in y.dims and len(others) > 1)
    else:
        batch = tuple(axis["dim"] for axis in fitted["batch"])
        spare = [each for each in x.dims if each not in (*batch, *_dims_of(fitted["columns"], x))]
        if x_name in named and dim not in x.dims:
            if not spare:
                raise ValueError(f"{x_name} has no dimension for its rows; pass {x_name}.expand_dims({dim!r}).")
            dim = spare[0]
    inputs = dict(inputs)
    for name, each in named.items():
        rest = fitted and _in_fitted_order(each, fitted["columns" if name == x_name else "targets"])
        if name in BY_ROW:
            by_target = "y" in named and set(each.dims) - {*batch, dim}
            rest = list(inputs["y"].columns) if by_target else rest or []
        inputs[name] = _arranged(each, name, batch, dim, rest)
        if name not in ("y", *BY_ROW) or (name == "y" and pools_targets):
            inputs[name] = _each_once(inputs[name], "target" if name == "y" else "feature")
        if name == x_name and not inputs[name].columns:
            inputs[name] = inputs[name]._replace(values=inputs[name].values[..., None])
    return inputs


def _check_members(values: Mapping[str, Foreign]) -> None:
    """Lists of frames or series are a batch. They keep no labels, but each member's must agree."""
    lists = {name: each for name, each in values.items() if isinstance(each, list | tuple) and each}
    lists = {name: each for name, each in lists.items() if is_container(each[0])}
    firsts: list[Labelled] = []
    for i, member in enumerate(zip(*lists.values(), strict=False)):
        own = {f"{name}[{i}]": labels_of(each, name) for name, each in zip(lists, member, strict=True)}
        check_same_rows(own)
        firsts = firsts or list(own.values())
        for name, first, given in zip(lists, firsts, own.values(), strict=True):
            if first.columns and given.columns and difference(first.column_names, given.column_names) == "order":
                raise ValueError(f"{name}[{i}] has {name}[0]'s columns in another order; select them in that order.")


def _numbers(value: Foreign, name: str) -> Labelled:
    """In a list of frames, each column is as coarse as it is in any member."""
    if not (isinstance(value, list | tuple) and value and is_container(value[0])):
        return take_off(value, name)
    members = [take_off(each, name) for each in value]
    arrays = [as_array(each.values, name) for each in members]
    eps = {each.eps or (eps_of(array, array),) for each, array in zip(members, arrays, strict=True)}
    if len({array.shape for array in arrays}) > 1:  # which is refused with the other faults of shape
        return Labelled(arrays)
    rounding = None
    if any(each.rounding is not None for each in members):
        by_member = zip(members, arrays, strict=True)
        rounding = np.stack(
            [rounding_of(to_host(a)) if each.rounding is None else each.rounding for each, a in by_member]
        )
    return Labelled(arrays, eps=tuple(np.max(np.broadcast_arrays(*eps), axis=0).tolist()), rounding=rounding)


def lay_out(
    values: Mapping[str, Foreign],
    keys: Mapping[str, Foreign],
    dim: Hashable = None,
    fitted: Saved | None = None,
    pools_targets: bool = False,
) -> Labels:
    """Take the labels off, and check them. A `fitted` model's `dim` holds for its later inputs too."""
    lead = next(iter(values))
    if isinstance(formula := values[lead], str) and "~" in formula:
        raise TypeError(
            f"{lead} is a formula, but it must be a design matrix. The package formulaic makes one from a frame:\n"
            f"    y, X = formulaic.model_matrix({formula!r}, frame)\n"
            "    fit = gl.ols(X, y.squeeze(axis=1), fit_intercept=False)"
        )
    inputs = {name: _numbers(value, name) for name, value in values.items() if value is not None or name == lead}
    if isinstance(values[lead], list | tuple):
        _check_members(values)
    dim = fitted["dim"] if fitted else dim
    if dim is not None:
        inputs = _by_name(inputs, dim, fitted, pools_targets)
    by_key: dict[str, Labelled] = {}
    for name, value in keys.items():
        columns = key_columns(value)
        by_key |= {name + f"[{j}]" * (len(columns) > 1): labels_of(each, name) for j, each in enumerate(columns)}
    if any(each.axes for each in (*inputs.values(), *by_key.values())):
        x = inputs[lead].values
        last_row = max(len(x.shape if hasattr(x, "shape") else as_array(x, lead).shape) - 2, 0)
        for name, each in inputs.items():
            if each.axes and not each.given_dims:
                inputs[name] = each._replace(row=min(len(each.axes) - 1, last_row))
        check_same_rows(inputs | by_key)
    if fitted and fitted["coords"]:
        for name, each in inputs.items():
            rows = each.dims[each.row : each.row + 1]
            others = {label: coord for label, coord in fitted["coords"].items() if not set(rows) & set(coord[0])}
            check_same_coords(name, each, others, "the fit")
    return Labels(inputs, dim)
