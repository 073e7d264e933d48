"""The CPU twin of the sparse product: each thread owns some rows of the result, which stay in its cache."""

import numpy as np

from ..._backend import Foreign, HostArray, spans
from ..._backend.threads import run_in_threads
from ..compiler import compiled

_Compressed = tuple[HostArray, HostArray, HostArray]  # values, indices and starts
_TASK_COLUMNS = 64


@compiled
def _add_products(start: int, stop: int, by_row: _Compressed, by_column: _Compressed, products: HostArray) -> None:
    values, columns, row_starts = by_row
    column_values, rows, column_starts = by_column
    for i in range(start, stop):
        out = products[i]
        for entry in range(column_starts[i], column_starts[i + 1]):
            factor, row = column_values[entry], rows[entry]
            for other in range(row_starts[row], row_starts[row + 1]):
                j = np.uintp(columns[other])
                if j > i:  # the columns are sorted, and the other triangle is a copy
                    break
                out[j] += factor * values[other]


def column_products(matrix: Foreign) -> HostArray:
    p = matrix.shape[1]
    products = np.zeros((p, p))
    by_row, by_column = ((form.data, form.indices, form.indptr) for form in (matrix, matrix.tocsc()))
    tasks = spans(p, _TASK_COLUMNS)
    run_in_threads(lambda span: _add_products(span.start, span.stop, by_row, by_column, products), tasks)
    for span in tasks:
        products[: span.stop, span] += np.tril(products[span, : span.stop], span.start - 1).T
    return products
