"""The definition of the influence kernel."""

from ..._backend import Array, as_float64, block_entries, full, namespace, spans
from ..._backend.linalg import sum_rows


def magnitude_sums(a: Array, squared: bool, scale: float) -> tuple[Array, Array]:
    xp = namespace(a)
    by_row, by_column = [], full(a.shape[1:], 0, a)
    for span in spans(a.shape[0], block_entries(a) // a.shape[1]):
        values = as_float64(a[span, :]) * scale
        values = values * values if squared else xp.abs(values)
        by_row.append(xp.sum(values, axis=1))
        by_column = by_column + sum_rows(values)
    return xp.concat(by_row), by_column
