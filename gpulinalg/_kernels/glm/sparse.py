"""The GLM kernel's definition for one member whose design is a CSR matrix, which is never made dense."""

import numpy as np

from ..._backend import Array, Foreign, as_float64, block_entries, namespace, spans, to_host
from ..._backend.linalg import row_squares
from ..block import Block
from ..gram.sparse import column_products, with_values
from . import portable
from .contract import Model, Observed, Point, Settings


class _Design(portable.Design):
    """Only columns that have an entry in every row have a shift."""

    def __init__(self, matrix: Foreign, is_used: Array, shift: Array, centre: float) -> None:
        xp, self.rows, self.ones = namespace(shift), matrix.tocoo().row, centre * as_float64(is_used[0, :, None])
        self.matrix = with_values(
            matrix, xp.where(is_used[0, :][self.rows], matrix.data - shift[0, 1:][matrix.indices], 0.0)
        )

    def times(self, b: Array, rows: slice | None = None) -> Foreign:
        matrix, ones = (self.matrix, self.ones) if rows is None else (self.matrix[rows], self.ones[rows])
        return (matrix @ b[0, 1:, :] + ones * b[0, :1, :])[None, ...]

    def term_sizes(self, b: Array) -> Foreign:
        xp = namespace(b)
        return (
            with_values(self.matrix, xp.abs(self.matrix.data)) @ xp.abs(b[0, 1:, :]) + self.ones * xp.abs(b[0, :1, :])
        )[None, ...]

    def variances(self, inverse_root: Array) -> Array:
        runs = spans(self.matrix.shape[0], block_entries(inverse_root) // inverse_root.shape[2])
        return namespace(inverse_root).concat([row_squares(self.times(inverse_root, run)) for run in runs], axis=1)

    def gradient(self, score: Array) -> Array:
        return namespace(score).concat([score @ self.ones, (self.matrix.T @ score.T).T], axis=1)[None, ...]

    def products(self, weight: Array, score: Array) -> Array:
        xp, p = namespace(score), self.matrix.shape[1]
        out = xp.zeros((1, p + 2, p + 1))
        out[0, 1:-1, 1:] = column_products(
            with_values(self.matrix, self.matrix.data * xp.sqrt(weight[0, :])[self.rows])
        )
        out[:, :-1, :1], out[:, -1:, :] = self.gradient(weight * self.ones.T).mT, self.gradient(score)
        return out


def survey(model: Model, settings: Settings, matrix: Foreign, beside: Block) -> portable.Surveyed:
    """A column's range is bounded by its norm, about its mean if it has an entry in every row."""
    found, is_used = (
        portable.survey(model, beside, settings),
        portable.observed_in(model, beside, settings)[0].weight != 0,
    )
    xp, used, nobs = namespace(is_used), as_float64(is_used[0, :]), found.survey.nobs[0]
    values = _Design(matrix, is_used, xp.zeros((1, matrix.shape[1] + 1)), 0.0).matrix
    is_full = with_values(matrix, xp.ones_like(matrix.data)).T @ used == nobs
    shift = xp.concat([xp.zeros(1), xp.where(is_full, settings.centre * (values.T @ used) / max(nobs, 1), 0.0)])[
        None, :
    ]
    values = _Design(matrix, is_used, shift, 0.0).matrix
    norms, mean = to_host(xp.sqrt(with_values(values, values.data**2).T @ used))[None, :], to_host(shift)
    survey = found.survey._replace(faults=found.survey.faults + (not xp.all(xp.isfinite(values.data))))
    return portable.Surveyed(
        survey, np.c_[found.low, mean[:, 1:] - norms], np.c_[found.high, mean[:, 1:] + norms], mean
    )


def opened(
    model: Model, settings: Settings, point: Point, matrix: Foreign, beside: Block
) -> tuple[Observed, _Design, Point]:
    observed, point = portable.opened(model, settings, point, beside)
    return observed, _Design(matrix, observed.weight != 0, point.shift, settings.centre), point
