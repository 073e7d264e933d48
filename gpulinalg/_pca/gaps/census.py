"""One pass that counts what each column has."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray, add, as_float64, full, namespace, to_host
from ..._backend.errors import UnusableValueError
from ..._kernels import Block
from ..._sources import Reader


class Census(NamedTuple):
    """On the host. A row is in use if it has an entry and a weight."""

    counts: HostArray  # (members, p), of the entries
    weights: HostArray  # (members, p), of their rows
    rows: HostArray  # (members,), in use
    weighted_rows: HostArray  # (members,), with entries or not
    scores: HostArray  # (members,), that the entries could determine: for each row, as many as it has or the components

    def has_only(self, columns: HostArray) -> bool:
        """Whether every row in use has just the columns of this mask."""
        return bool((self.counts == self.rows[:, None] * columns).all())


def _count(components: int, block: Block) -> Array:
    xp, (members, n, p) = namespace(block.x), block.x.shape
    seen, weights = as_float64(block.x == block.x), block.weights
    table = full((members, 1, n), 1, seen) if weights is None else xp.stack([as_float64(weights != 0), weights], axis=1)
    lengths = seen @ full((p, 1), 1, seen)
    by_row = xp.concat(
        [xp.minimum(lengths, 1.0), xp.ones_like(lengths), xp.minimum(lengths, float(components))], axis=2
    )
    if weights is not None:
        by_row = xp.where(weights[:, :, None] < 0, xp.nan, by_row)
    return xp.concat([table @ seen, table @ by_row], axis=2)


def census_of(rows: Reader, components: int) -> Census:
    sums = to_host(rows.fold(partial(_count, components), add))
    if not np.isfinite(sums).all():
        raise UnusableValueError
    return Census(sums[:, 0, : rows.p], sums[:, -1, : rows.p], *sums[:, 0, rows.p :].T)
