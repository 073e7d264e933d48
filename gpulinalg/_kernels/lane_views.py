"""Reading and writing four members of an array at once, and running a twin over all members."""

from functools import partial
from typing import TypeAlias

import numpy as np

from .._backend import Foreign, spans
from .._backend.threads import run_in_threads
from . import lanes
from .compiler import inlined
from .lanes import WIDTH, Lanes, Pointer, gather_double, gather_single

Members: TypeAlias = tuple[int, int, int, int]
# An array of up to three axes: its address (0 if absent or empty), its strides in bytes, and its item size.
View: TypeAlias = tuple[int, int, int, int, int]

# Entries read by one task: about a millisecond, so that threads balance and Ctrl-C is prompt.
_TASK_ENTRIES = 2**21


@inlined
def members_from(first: int, stop: int) -> Members:
    """Lanes past the end repeat the last member."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inlined
def _starts(view: View, members: Members) -> Members:
    address, stride = view[0], view[1]
    a, b, c, d = members
    return address + a * stride, address + b * stride, address + c * stride, address + d * stride


@inlined
def load(view: View, members: Members, i: int, j: int) -> Lanes:
    """Entry (i, j) of each member of a float array."""
    starts, offset = _starts(view, members), i * view[2] + j * view[3]
    return gather_double(starts, offset) if view[4] == 8 else gather_single(starts, offset)


@inlined
def load_column(view: View, members: Members, begin: int, end: int, j: int, shift: Lanes, out: Pointer) -> None:
    """Rows `begin` to `end` of column j, less `shift`."""
    starts, step = _starts(view, members), view[2]
    offset = begin * step + j * view[3]
    if view[4] == 8 and view[1] == 0:  # all members share the array, so one load serves every lane
        for i in range(end - begin):
            out[i] = gather_double((view[0], view[0], view[0], view[0]), offset + i * step) - shift
    elif view[4] == 8:
        for i in range(end - begin):
            out[i] = gather_double(starts, offset + i * step) - shift
    else:
        for i in range(end - begin):
            out[i] = gather_single(starts, offset + i * step) - shift


@inlined
def store(view: View, members: Members, i: int, j: int, value: Lanes) -> None:
    if view[4] == 8:
        lanes.scatter_double(_starts(view, members), i * view[2] + j * view[3], value)
    else:
        lanes.scatter_single(_starts(view, members), i * view[2] + j * view[3], value)


@inlined
def store_integer(view: View, members: Members, value: Lanes) -> None:
    if view[4] == 8:
        lanes.scatter_long(_starts(view, members), 0, value)
    else:
        lanes.scatter_byte(_starts(view, members), 0, value)


def view_of(array: Foreign) -> View:
    """The caller must keep the array alive while the view is in use."""
    if array is None or not array.size:
        return 0, 0, 0, 0, 8
    a, b, c = (*array.strides, 0, 0)[:3]
    return array.__array_interface__["data"][0], a, b, c, array.itemsize


def run_on_members(
    function: Foreign, members: int, cost: int, scratch_lanes: int, arrays: object, *arguments: Foreign
) -> None:
    """Call `function(start, stop, scratch address, *arguments)` on the pool. `cost` is in entries per member.

    Each task holds the `arrays` behind the views, since it may outlive an interrupted caller.
    """
    alignment = 8 * WIDTH

    def run(_: object, span: slice) -> None:
        scratch = np.zeros((scratch_lanes + 1) * WIDTH)
        function(span.start, span.stop, -(-view_of(scratch)[0] // alignment) * alignment, *arguments)

    run_in_threads(partial(run, arrays), spans(members, WIDTH * max(_TASK_ENTRIES // (cost * WIDTH), 1)))
