"""What a CUR decomposition gives back."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Foreign, HostArray, take, to_host
from .._backend.arrays import to_numpy
from .._backend.results import Result
from .._backend.transforms import is_transformed, transformed
from .._backend.validation import check_option
from .._labels import NOTHING, Backend, Saved, as_frame, axes_or_positions, axis_of_names, some_of
from .._sources import as_source, enter_to_apply

Field: TypeAlias = Literal["C", "U", "R"]


def indices_of_rows(rows: Foreign, count: int) -> HostArray:
    try:
        return np.asarray(np.arange(count)[to_numpy(rows)])
    except IndexError as error:
        raise ValueError(f"rows must index the {count} rows of A: {error}") from error


@dataclass(frozen=True, repr=False, eq=False)
class CURResult(Result):
    """The result of `cur`, for an m x n matrix with c columns and r rows picked.

    Attributes
    ----------
    C : array, (m, c)
    U : array, (c, r)
        ``pinv(C) @ A @ pinv(R)``, damped where the picks are so nearly dependent that its rounding would spoil
        the product.
    R : array, (r, n)
    column_indices : array, (c,)
    row_indices : array, (r,)
        In order of selection.
    column_names : tuple or None
        The names of the picked columns, if the matrix was a data frame.
    relative_error : float
        The Frobenius norm of ``A - C @ U @ R`` over that of ``A``; 0 for a zero matrix.
    method : str
    device : str
        Where it ran.

    Examples
    --------
    >>> gl.cur(np.diag([4.0, 3.0]), 1)
    CURResult(C=<2 x 1>, U=<1 x 1>, R=<1 x 2>, relative_error=0.6, method='greedy', device='cpu')
    """

    C: Foreign
    U: Foreign
    R: Foreign
    column_indices: Foreign = field(repr=False)
    row_indices: Foreign = field(repr=False)
    column_names: tuple[Foreign, ...] | None = field(repr=False)
    relative_error: float
    method: str
    device: str
    # The approximation is `_left @ _right.T * _unit`, where `_right` has orthonormal columns.
    _left: Foreign = field(repr=False)
    _right: Foreign = field(repr=False)
    _unit: float = field(repr=False)
    _labels: Saved | None = field(default=None, repr=False)  # its `columns` hold every column's name

    def to_frame(self, field: Field = "C", *, backend: Backend = "pandas") -> Foreign:
        """Make a table of one factor, with the labels of the matrix's own rows and columns, or their positions.

        Parameters
        ----------
        field : {"C", "U", "R"}
        backend : {"pandas", "polars"}
            Polars has the index in its leading columns.

        Returns
        -------
        DataFrame
            Dense, also for a sparse matrix.

        Examples
        --------
        >>> gl.cur(np.diag([3.0, 4.0]), 1).to_frame("R").to_dict("index")
        {1: {0: 0.0, 1: 4.0}}
        """
        check_option(field, "field", get_args(Field))
        labels, factor = self._labels or NOTHING, to_host(as_source(getattr(self, field), field).read())
        (rows,) = axes_or_positions(labels["rows"], self.C.shape[:1], "row")
        (columns,) = axes_or_positions(labels["columns"], self.R.shape[1:], "column")
        picked_rows, picked_columns = (
            some_of(rows, to_numpy(self.row_indices)),
            some_of(columns, to_numpy(self.column_indices)),
        )
        if self.column_names is not None:
            picked_columns = axis_of_names(self.column_names, "column")
        down, across = {"C": (rows, picked_columns), "U": (picked_columns, picked_rows), "R": (picked_rows, columns)}[
            field
        ]
        return as_frame(backend, [down], factor, [across])

    def reconstruct(self, rows: Foreign = None) -> Foreign:
        """Form the approximation, from orthonormal bases.

        It is ``C @ U @ R`` without the rounding of U, so for nearly dependent picks it is nearer to the matrix.

        Parameters
        ----------
        rows : int, slice, or array of integers or booleans, optional
            Form only these rows.

        Returns
        -------
        array, (m, n), or the shape that indexing by `rows` gives

        Examples
        --------
        >>> A = np.outer([1.0, 2.0, 3.0], [1.0, 10.0])
        >>> gl.cur(A, 1).reconstruct(rows=[2]).round(9)
        array([[ 3., 30.]])
        """
        if is_transformed(self.U):
            return transformed(self.reconstruct, locals())
        with enter_to_apply({"left": self._left}) as call:
            where, left = call.where, call.first.read()
            batch, shape = left.shape[:-2], left.shape[-2:-1]  # a result that `vmap` has made has a batch
            if rows is not None:
                indices = indices_of_rows(rows, left.shape[-2])
                left, shape = take(left, where.put(indices.ravel()), len(batch)), indices.shape
            right = where.put(self._right)
            product = left @ right.mT
            product *= where.put(self._unit)[..., None, None] if batch else self._unit
            return call.first.give(where.xp.reshape(product, (*batch, *shape, right.shape[-2])))
