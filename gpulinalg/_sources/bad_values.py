"""Finding the place of a bad value, once a summary has shown that there is one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._backend import HostArray
from .._backend.placement import Placement
from .._backend.validation import MissingOrFit
from .._labels import Names
from .columns import describe_column, empty_columns
from .source import Source
from .table import cut, tiles

_SEARCH_ENTRIES = 2**22
_FIT_GAPS = "pass missing='fit' with a count of components"

_Found = tuple[tuple[int, ...], float]  # an index and its value


class Shown(NamedTuple):
    """An argument with the axes that the algorithms want, (..., n, any), and how to show the caller its entries."""

    name: str
    source: Source
    own_axes: slice = slice(None)
    names: Names | None = None  # of its columns
    has_own_rows: bool = False  # each column would drop only its own gaps
    may_fit_gaps: bool = False  # the call has missing="fit"


def _search(
    is_bad: Callable[..., HostArray], _: Placement, part: slice, source: Source, *context: Source
) -> _Found | None:
    """The first entry where `is_bad(source, *context)`. All have as many axes, and broadcast."""
    shape = np.broadcast_shapes(source.shape, *(other.shape for other in context))
    for index in tiles(shape[:-1], _SEARCH_ENTRIES // max(shape[-1], 1)):
        pieces = [cut(each, index).on_host() for each in (source, *context)]
        bad = is_bad(*pieces)
        if bad.any():
            within = np.unravel_index(np.argmax(bad), bad.shape)
            starts = [*(span.start for span in index), 0]
            first, *rest = (int(s + i) if n > 1 else 0 for s, i, n in zip(starts, within, source.shape, strict=True))
            return (first + part.start, *rest), np.broadcast_to(pieces[0], bad.shape)[within]
    return None


def _in_complete_row(values: HostArray) -> HostArray:
    return np.broadcast_to(~np.isnan(values).any(-1, keepdims=True), values.shape)


def why_no_row_is_complete(where: Placement, matrix: Shown) -> str | None:
    """The cause with its remedy, or None if dropping rows with NaN would leave some."""
    name, source = matrix.name, matrix.source
    if any(source.map_parts(where, partial(_search, _in_complete_row), [source])):
        return None
    if source.shape[-1] == 1:
        return f"{name} is all NaN, so there is nothing to fit"
    other = f". Or {_FIT_GAPS}" * matrix.may_fit_gaps
    if empty := empty_columns(where, source):
        which = describe_column(name, empty, matrix.names)
        return f"{which} all NaN; leave that out, since it leaves no row complete{other}"
    return f"Every row of {name} has a NaN; fill the gaps, or leave out the columns that have the most{other}"


def first_entry(
    where: Placement, shown: Shown, is_bad: Callable[..., HostArray], *context: Source
) -> tuple[str, float] | None:
    """Where `is_bad(values, *context)`: the start of a sentence, and the value."""
    by_part = shown.source.map_parts(where, partial(_search, is_bad), [shown.source, *context])
    found = next(filter(None, by_part), None)
    return found and (f"{shown.name}[{', '.join(map(str, found[0][shown.own_axes]))}] is {found[1]}", found[1])


def raise_for_bad_value(
    where: Placement, matrices: Sequence[Shown], weights: Shown | None = None, missing: MissingOrFit | None = None
) -> None:
    """Raise for the first bad value, if there is one. `missing` is None where the call has no such option."""

    first = partial(first_entry, where)

    def is_unusable(per_entry: bool, values: HostArray, *weight: HostArray) -> HostArray:
        bad: HostArray = np.isinf(values) if missing in ("drop", "fit") else ~np.isfinite(values)
        for used in (w > 0 for w in weight):
            bad = bad & (used if used.shape[-1] == bad.shape[-1] and per_entry else used.any(-1, keepdims=True))
        return bad

    if weights and (
        found := first(weights, lambda w: (w < 0) | (np.isinf(w) if missing == "drop" else ~np.isfinite(w)))
    ):
        raise ValueError(f"{found[0]}; weights must be finite and not negative.")
    for position, matrix in enumerate(matrices):
        per_entry = (
            position == 1 or matrix.name == "offset"
        )  # weights may differ by target, but not by the design's column
        if found := first(matrix, partial(is_unusable, per_entry), *([weights.source] if weights else [])):
            droppable = missing == "raise" and np.isnan(found[1])
            if droppable and not matrix.has_own_rows and (cause := why_no_row_is_complete(where, matrix)):
                raise ValueError(f"{found[0]}. {cause}.")
            remedy = "pass missing='drop' to leave such rows out" if droppable else "remove or replace it"
            if droppable and matrix.may_fit_gaps:
                raise ValueError(f"{found[0]}; {remedy}, or {_FIT_GAPS} to fit around each NaN.")
            raise ValueError(f"{found[0]}; {remedy}. No fit can use {'inf' if missing == 'fit' else 'NaN or inf'}.")
