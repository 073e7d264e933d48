"""Running a function on each chunk of Dask arrays, on the worker that holds it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from .._backend.deferred import Deferred, is_dask, source_is
from .._backend.namespaces import Array
from .._backend.placement import Placement, place
from .._backend.threads import on_one_core

PartFunction = Callable[..., Any]  # of the worker's placement, the chunk's span, and the arrays' parts


def is_partitioned(array: Array) -> bool:
    return source_is(is_dask, array)


def _run_part(function: PartFunction, device: str, span: slice, views: list[Any], *chunks: Any) -> Any:
    inputs = {f"array {position}": chunk for position, chunk in enumerate(chunks)}
    with on_one_core(), place(device, **inputs) as (where, arrays):
        for position, view in enumerate(views):
            if view is not None:  # the chunk still has its source's axes
                array = arrays[position]
                arrays[position] = view(array) if isinstance(array, Deferred) else view(Deferred.of(array)).read()
        return function(where, span, *arrays)


def _same_view(axes: tuple[int | None, ...], whole: Deferred) -> Deferred:
    return Deferred(whole.source, whole.like, whole.extents, axes)


def _tasks(where: Placement, function: PartFunction, arrays: Sequence[Array], axis: int) -> list[Any]:
    """One task for each of the first array's chunks along an axis, which the others have at length 1 or in full."""
    import dask

    first = next(
        array for array in arrays if is_partitioned(array) and array.shape[axis] == max(a.shape[axis] for a in arrays)
    )
    lengths = tuple(length for length in first.source.chunks[first.axes[axis]] if length)
    runs = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]

    def parts(array: Array) -> list[Any]:
        shared = array.shape[axis] < runs[-1].stop
        if is_partitioned(array):
            chunks = [lengths if own == array.axes[axis] and not shared else -1 for own in range(array.source.ndim)]
            pieces = list(array.source.rechunk(tuple(chunks)).to_delayed().ravel())
            return pieces * len(runs) if shared else pieces
        pieces = [array if shared else array[(*[slice(None)] * axis, run, ...)] for run in runs]
        return [piece.read() if isinstance(piece, Deferred) else piece for piece in pieces]

    views = [partial(_same_view, array.axes) if is_partitioned(array) else None for array in arrays]
    run_part = partial(_run_part, function, "cuda" if where.on_gpu else "cpu")
    return [
        dask.delayed(partial(run_part, run, views))(*chunks)
        for run, *chunks in zip(runs, *map(parts, arrays), strict=True)
    ]


def map_parts(where: Placement, function: PartFunction, arrays: Sequence[Array], axis: int) -> list[Any]:
    import dask

    return list(dask.compute(*_tasks(where, function, arrays, axis)))


def _merge_parts(merge: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    with on_one_core():
        return merge(a, b)


def merge_parts(
    where: Placement,
    function: PartFunction,
    merge: Callable[[Any, Any], Any],
    arrays: Sequence[Array],
    axis: int,
) -> Any:
    """Merge neighbours in a tree on the workers, so that only one value reaches the client."""
    import dask

    tasks, join = _tasks(where, function, arrays, axis), dask.delayed(partial(_merge_parts, merge))
    while len(tasks) > 1:
        tasks = [join(*tasks[i : i + 2]) if i + 1 < len(tasks) else tasks[i] for i in range(0, len(tasks), 2)]
    return tasks[0].compute()
