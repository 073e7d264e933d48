"""Devices, arrays in and out, validation, errors, threads, and what the array API lacks."""

from .array_types import Array, DType, Flag, Foreign, HostArray, Integer, Real
from .namespaces import (
    all_from_host,
    all_to_host,
    as_float64,
    block_entries,
    cast,
    end_to_end,
    from_host,
    full,
    identity,
    is_cupy,
    is_numpy,
    is_on_host,
    namespace,
    spans,
    take,
    to_host,
)
from .records import (
    Record,
    add,
    chosen_members,
    concat_members,
    map_fields,
    nan_unless,
    overwrite_members,
    take_members,
)
