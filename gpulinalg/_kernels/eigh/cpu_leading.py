"""The CPU twin of the eigendecomposition kernel for a few eigenvectors of one large matrix."""

import numpy as np
import scipy.linalg

from ..._backend import Array
from . import portable


def eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    p = matrices.shape[1]
    if np.isfinite(np.asarray(matrices)).all():
        values, vectors = scipy.linalg.eigh(matrices[0].T, subset_by_index=(p - count, p - 1), check_finite=False)
        if len(values) == count:  # LAPACK can return fewer from a tight cluster
            return values[None, ::-1], portable.with_fixed_signs(vectors.T[None, ::-1])
    return portable.eigh(matrices, count)
