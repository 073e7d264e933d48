"""Finding the place of a bad value, once a summary has shown that there is one."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from .._backend.namespaces import Array, spans, to_host
from .._backend.placement import place
from .partitions import is_partitioned, map_parts

_SEARCH_ENTRIES = 2**22

Mask = Callable[..., Array]


def _first(is_bad: Mask, array: Array, *context: Array) -> tuple[tuple[int, ...], float] | None:
    """The first index, and its value, where `is_bad(array, *context)`. All have as many axes, and broadcast."""
    if is_partitioned(array) and array.shape[0] > 1:  # the workers search their own chunks

        def in_part(_: Any, span: slice, *parts: Array) -> tuple[tuple[int, ...], float] | None:
            found = _first(is_bad, *parts)
            return found and ((found[0][0] + span.start, *found[0][1:]), found[1])

        with place(None, array=array) as (where, _):
            return next(filter(None, map_parts(where, in_part, [array, *context], axis=0)), None)
    shape = np.broadcast_shapes(array.shape, *(other.shape for other in context))
    steps, room = [], _SEARCH_ENTRIES
    for length in reversed(shape[:-1]):
        steps.append(max(min(length, room // max(shape[-1], 1)), 1))
        room //= max(length, 1)
    for index in product(*map(spans, shape[:-1], reversed(steps))):
        pieces = [
            to_host(a[(*(s if n > 1 else slice(None) for s, n in zip(index, a.shape, strict=False)), ...)])
            for a in (array, *context)
        ]
        bad = is_bad(*pieces)
        if bad.any():
            within = np.unravel_index(np.argmax(bad), bad.shape)
            starts = [*(span.start for span in index), 0]
            position = tuple(int(s + i) if n > 1 else 0 for s, i, n in zip(starts, within, array.shape, strict=True))
            return position, np.broadcast_to(pieces[0], bad.shape)[within]
    return None


def _describe(name: str, found: tuple[tuple[int, ...], float], axes: slice) -> str:
    position, value = found
    return f"{name}[{', '.join(map(str, position[axes]))}] is {value}"


def raise_for_bad_value(
    matrices: dict[str, tuple[Array, slice]],
    weights: tuple[Array, slice] | None = None,
    missing: str | None = None,
) -> None:
    """Raise for the first bad value, if there is one.

    Matrices are (..., n, any) and weights (..., n, any). The slice beside each picks the axes that the
    caller's own array has. `missing` is None where the call has no such option.
    """
    drop = missing == "drop"
    if weights is not None:
        found = _first(lambda w: (w < 0) | (np.isinf(w) if drop else ~np.isfinite(w)), weights[0])
        if found:
            raise ValueError(f"{_describe('weights', found, weights[1])}; weights must be finite and not negative.")

    def is_bad(values: Array, *weight: Array) -> Array:
        bad = np.isinf(values) if drop else ~np.isfinite(values)
        if not weight:
            return bad
        used = weight[0] > 0
        return bad & (used if used.shape[-1] == bad.shape[-1] and per_entry else used.any(-1, keepdims=True))

    for position, (name, (array, axes)) in enumerate(matrices.items()):
        per_entry = position > 0  # weights may differ by target, but not by the design's column
        found = _first(is_bad, array, *(() if weights is None else weights[:1]))
        if found:
            droppable = missing == "raise" and np.isnan(found[1])
            remedy = "pass missing='drop' to leave such rows out" if droppable else "remove or replace it"
            raise ValueError(f"{_describe(name, found, axes)}; {remedy}. No fit can use NaN or inf.")
