"""The input of the row kernels: some rows of a stack of problems, on the device that computes."""

from typing import NamedTuple

from .._backend import Array, block_entries, cast, full, is_on_host, namespace, spans
from .._backend.interrupts import check_wanted

_LEAST_GPU_ROWS = 64  # the workspace that its kernels take for even the shortest member


class Block(NamedTuple):
    """Any strides will do. A row of weight zero is left out, whatever it holds."""

    x: Array  # (members, n, p), float32 or float64
    y: Array  # (members, n, k), of x's dtype; k may be 0
    weights: Array | None = None  # (members, n), float64
    keys: Array | None = None  # (members, n, any), int64 and not negative: the clusters that each row is in
    offset: Array | None = None  # (members, n), float64: the part of a GLM's linear predictor that is not fitted
    curvature: Array | None = None  # (members, n), float64: of a GLM's likelihood, over the row's weight
    constants: Array | None = None  # (members, 1, any), float64: options that each member has its own value of

    @property
    def width(self) -> int:
        return self.x.shape[2] + self.y.shape[2]

    def members(self, span: slice) -> "Block":
        return Block._make(None if array is None else array[span, ...] for array in self)

    def rows(self, span: slice) -> "Block":
        check_wanted()  # every pass comes by here
        return Block._make([*(None if array is None else array[:, span, ...] for array in self[:-1]), self.constants])

    def row_spans(self, least_rows: int = 1) -> list[slice]:
        """Runs of rows that are short enough to make temporaries of."""
        members, n, _ = self.x.shape
        return spans(n, max(block_entries(self.x) // max(members * self.width, 1), least_rows))

    def member_spans(self, size: int = 1) -> list[slice]:
        members, n, p = self.x.shape
        return spans(
            members,
            size * block_entries(self.x) // (max(n, p, 1 if is_on_host(self.x) else _LEAST_GPU_ROWS) * self.width),
        )

    def zero_unused(self, values: Array) -> Array:
        """`values` (members, n, any), with zeros in the rows that are left out."""
        if self.weights is None:
            return values
        return namespace(values).where(self.weights[:, :, None] != 0, values, 0.0)

    def count_and_weight(self) -> tuple[Array, Array]:
        """The number of rows in use and their total weight, each (members,) and float64."""
        xp = namespace(self.x)
        if self.weights is None:
            count = full(self.x.shape[:1], self.x.shape[1], self.x)
            return count, count
        return cast(xp.count_nonzero(self.weights, axis=1), xp.float64), xp.sum(self.weights, axis=1)

    def mean(self) -> Array:
        """Of [x | y], (members, m) and float64. A constant column's is exact, so shifting by it leaves zeros."""
        xp = namespace(self.x)
        values = cast(self.zero_unused(xp.concat([self.x, self.y], axis=2)), xp.float64)
        weights = full(values.shape[:2], 1, values) if self.weights is None else self.weights
        total = xp.sum(weights, axis=1, keepdims=True)
        shares = (weights / xp.where(total > 0, total, 1.0))[:, None, :]
        first = shares @ values
        values -= first
        return (first + shares @ values)[:, 0, :]
