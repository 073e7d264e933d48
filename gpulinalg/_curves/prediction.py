"""What a result keeps of its model, and the curves that it gives."""

import math
from collections.abc import Callable, Sized
from typing import TypedDict

import numpy as np

from .._backend import Array, Foreign, HostArray, cast, from_host, namespace, to_host
from .._backend.arrays import working_dtype
from .._backend.validation import check_real, common_batch
from .._codegen.programs import Program, Step, pruned
from .._kernels import curves as kernel
from .._labels import NOTHING, Saved, check_same_order, take_off, with_labels
from .._sources import as_source, enter_to_apply
from . import differences
from .inputs import by_name
from .model import Form, Trace


class StoredModel(TypedDict, total=False):
    """The keys are part of the stored format. A traced model needs no function, so a lambda pickles too."""

    columns: int  # of x
    is_tuple: bool  # this and the next two are a `Form`
    is_stacked: bool
    grid: tuple[int, ...] | None
    function: Callable[..., Foreign]  # or else the rest
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    constants: tuple[float, ...]
    arrays: list[HostArray]


def stored_model(model: Callable[..., Foreign], trace: Trace | str, columns: int, form: Form) -> StoredModel:
    known = StoredModel(columns=columns, is_tuple=form.is_tuple, is_stacked=form.is_stacked, grid=form.grid)
    if isinstance(trace, str):
        return {**known, "function": model}
    (steps, outputs), constants = trace.model
    return {**known, "steps": steps, "outputs": outputs, "constants": constants, "arrays": trace.arrays}


def _columns(stored: StoredModel, labels: Saved | None, x: Foreign) -> dict[str, Foreign]:
    """DataArrays line up with the fit's by name, and their one other dimension is the points'."""
    if stored["is_tuple"] and (not isinstance(x, Sized) or len(x) != stored["columns"]):
        raise ValueError(f"The fit had {stored['columns']} arrays as x; pass a tuple of as many.")
    columns = {f"x[{i}]": x[i] for i in range(len(x))} if stored["is_tuple"] else {"x": x}
    for name, value in columns.items():
        given = take_off(value, name)
        if labels and labels["dim"] is not None and given.library == "xarray":
            batch = [axis["dim"] for axis in labels["batch"]]
            given = by_name(given, name, [*batch, next((each for each in given.dims if each not in batch), None)])
            check_same_order(name, given.axes, labels["batch"])
        columns[name] = given.values
    return columns


def _of_function(
    stored: StoredModel, params: HostArray, x: list[HostArray], shape: tuple[int, ...], derivatives: bool
) -> list[HostArray]:
    members, n, p = math.prod(shape[:-1]), shape[-1], params.shape[-1]
    params = np.broadcast_to(params, (*shape[:-1], p)).reshape(members, p)
    x = [np.broadcast_to(each, n) if each.ndim < 2 else np.broadcast_to(each, shape).reshape(members, n) for each in x]
    form = Form(stored["is_tuple"], stored["is_stacked"], stored["grid"])
    function, unbounded = differences.Function(stored["function"], form), np.full(params.shape, np.inf)
    if not derivatives:
        return [function(x, params, n).reshape(shape)]
    found = differences.evaluate(
        function, kernel.Box(params, -unbounded, unbounded, np.ones(params.shape)), n, np.arange(members), params, x
    )
    return [each.reshape(shape) for each in found]


def curves_at(stored: StoredModel, params: Array, x: list[Array], derivatives: bool = False) -> list[Array]:
    """In float64: the values, (..., m), and if they are asked for, the derivative by each parameter."""
    xp, own = namespace(params), [from_host(each, params) for each in stored.get("arrays", ())]
    if any(each.shape != common_batch(**{f"x[{i}]": a.shape[-1:] for i, a in enumerate(x)}) for each in own):
        raise ValueError(f"The model holds an array of {own[0].shape[0]} points of its own; pass an x of as many.")
    shape = common_batch(**{"the fit": (*params.shape[:-1], 1)}, **{f"x[{i}]": each.shape for i, each in enumerate(x)})
    if "function" in stored:
        found = _of_function(stored, to_host(params), list(map(to_host, x)), shape, derivatives)
        return [from_host(each, params) for each in found]
    program: Program = pruned(stored["steps"], stored["outputs"][: None if derivatives else 1])
    values = kernel.evaluate(kernel.Model(program, stored["constants"]), params, [*x, *own])
    return [
        each + xp.zeros(shape, dtype=xp.float64, device=params.device) if each.shape != shape else each
        for each in values
    ]


def predicted(stored: StoredModel, params: Foreign, labels: Saved | None, x: Foreign) -> Foreign:
    with enter_to_apply({"params": params}, flat_is_column=False) as call:
        where, sources = call.where, {name: as_source(each, name) for name, each in _columns(stored, labels, x).items()}
        for name, source in sources.items():
            check_real(source.like, name)
        columns = [where.put(each.read(), where.xp.float64) for each in sources.values()]
        if stored["grid"]:
            stored = stored | {"grid": common_batch(**{name: each.shape for name, each in sources.items()})}
            columns = [where.xp.reshape(where.xp.broadcast_to(each, stored["grid"] or ()), (-1,)) for each in columns]
        fitted = where.put(call.first.read(), where.xp.float64)
        (values,) = curves_at(stored, fitted, columns)
        is_lost = where.xp.any(where.xp.isnan(fitted), axis=-1, keepdims=True)
        values = where.xp.where(is_lost, where.xp.nan, values)
        return call.first.give(cast(values, working_dtype(where.xp, call.first.like)))


def labelled_curves(stored: StoredModel, labels: Saved | None, x: Foreign, values: Foreign) -> Foreign:
    """The points have the labels of the first array of `x`, unless they are a grid."""
    given, batch = (
        take_off(x[0] if stored["is_tuple"] else x, "x"),
        [axis["dim"] for axis in (labels or NOTHING)["batch"]],
    )
    points = [axis for axis in given.axes if axis.dim is None or axis.dim not in batch][-1:]
    is_known = bool(points) and points[0].size == values.shape[-1] and not isinstance(points[0].index, tuple)
    return with_labels(values, given._replace(axes=tuple(points) * is_known), labels, [], 0)
