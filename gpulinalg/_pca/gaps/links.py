"""Whether entries tie all the columns together. If they fall into separate blocks, nothing relates one to another."""

import numpy as np

from ..._backend import HostArray, add, all_from_host, as_float64, to_host
from ..._kernels import Block
from ..._sources import Loaded
from .census import Census
from .field import Field


def _reach(field: Field, known: HostArray) -> HostArray:
    """Which columns share a row with those of this mask, (members, p)."""
    columns, rows = all_from_host(field.x, known[:, :, None] * 1.0, field.row_root)

    def of_block(block: Block) -> HostArray:
        assert block.weights is not None
        seen = as_float64(block.x == block.x)
        return to_host(((seen @ columns).mT * block.weights[:, None, :]) @ seen)[:, 0, :]

    return np.asarray(Loaded(Block(field.x, field.x[:, :, :0], rows)).fold(of_block, add) > 0)


def is_split(field: Field, census: Census) -> HostArray:
    """(members,). Two columns with more entries than there are rows must share one, which saves the passes."""
    in_use = field.column_root > 0
    counts = census.counts * in_use
    known = in_use & (counts + counts.max(axis=1, keepdims=True) > census.rows[:, None])
    known[np.arange(len(known)), counts.argmax(axis=1)] = True
    while (in_use & ~known).any() and ((reached := _reach(field, known) & in_use) & ~known).any():
        known |= reached
    return np.asarray((in_use & ~known).any(axis=1))
