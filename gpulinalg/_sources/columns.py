"""Finding the columns of an input that a message should name."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .._backend import HostArray, as_float64, namespace, to_host
from .._backend.arrays import at_home
from .._backend.placement import Placement
from .._labels import Names
from .source import Source
from .table import cut, tiles

# A few rows rule out nearly every column, so they are looked at first.
_FIRST_ROWS, _TILE_ENTRIES = 64, 2**22
_MOST_NAMED = 3

_Test = Callable[[HostArray, HostArray], HostArray]  # of each column's least and greatest value, leaving out NaN


def _ranges(may_pass: _Test, _: Placement, part: slice, source: Source) -> HostArray:
    """(2, p): the least values and minus the greatest, as far as it takes to rule every column out."""
    *rows, p = source.shape
    most, extremes = max(_TILE_ENTRIES // p, 1), np.full((2, p), np.inf)
    for index in [next(tiles(tuple(rows), min(most, _FIRST_ROWS))), *tiles(tuple(rows), most)]:
        with at_home(source.like):
            values = cut(source, index).read()
            if math.prod(values.shape[:-1]) <= _FIRST_ROWS:  # which a GPU takes longer to be asked about than to send
                values = to_host(values)
            xp = namespace(values)
            values = xp.reshape(as_float64(values), (-1, p))
            least = xp.stack([xp.min(xp.where(xp.isnan(a), xp.inf, a), axis=0) for a in (values, -values)])
        extremes = np.minimum(extremes, to_host(least))
        if not may_pass(extremes[0], -extremes[1]).any():
            break
    return extremes


def _columns_where(where: Placement, source: Source, may_pass: _Test, passes: _Test) -> list[int]:
    least, negated = np.min(source.map_parts(where, partial(_ranges, may_pass), [source]), axis=0)
    return [int(j) for j in np.flatnonzero(may_pass(least, -negated) & passes(least, -negated))]


def _is_empty(least: HostArray, greatest: HostArray) -> HostArray:
    return least > greatest


def empty_columns(where: Placement, source: Source) -> list[int]:
    return _columns_where(where, source, _is_empty, _is_empty)


def constant_columns(where: Placement, source: Source, noise: tuple[float, ...]) -> list[int]:
    """Those that hold one value other than zero, to within their share of `noise`."""

    def is_flat(least: HostArray, greatest: HostArray) -> HostArray:
        return np.asarray(greatest - least <= np.abs(least) * noise)

    return _columns_where(where, source, is_flat, lambda least, greatest: (least != 0) & (least <= greatest))


def describe_column(name: str, columns: list[int], names: Names | None) -> str:
    """The start of a sentence, with its verb."""
    listed = ", ".join(repr(names[j]) if names else str(j) for j in columns[:_MOST_NAMED])
    more = f" and {len(columns) - _MOST_NAMED} more" * (len(columns) > _MOST_NAMED)
    return f"{name}'s column {listed} is" if len(columns) == 1 else f"{name}'s columns {listed}{more} are"
