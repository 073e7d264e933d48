"""Of all pairs of factors with the same product, the one of the SVD. It is on the host, and works on k x k matrices."""

import numpy as np

from ..._backend import HostArray

_LEAST_LENGTH = 1e-4  # of an axis that is meant to have length 1; a shorter one lies where there is no data


def singular_pairs(products: HostArray) -> tuple[HostArray, HostArray]:
    """Of the matrix that has these products. Its columns are nearly orthogonal, so small ones keep their digits."""
    size = np.sqrt(np.maximum(products.diagonal(0, 1, 2), 0))[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(products / size / size.mT, posinf=0, neginf=0))
    _, values, turn = np.linalg.svd(np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT * size)
    return values, turn.mT * np.copysign(1, turn.diagonal(0, 1, 2))[:, None, :]


def in_order(axes: HostArray, products: HostArray) -> tuple[HostArray, HostArray]:
    """What to multiply axes by, for the first k to be orthonormal and the other factor, which has these products,
    orthogonal; and the squared singular values. An axis of next to no length becomes zero.
    """
    k, turn = products.shape[1], np.tile(np.eye(axes.shape[2]), (len(axes), 1, 1))
    squares, vectors = np.linalg.eigh(own := axes[:, :, :k].mT @ axes[:, :, :k])
    lengths = np.sqrt(np.where(squares > _LEAST_LENGTH**2, squares, 0))[:, None, :]
    back = vectors * lengths @ vectors.mT
    values, rotation = singular_pairs(back @ products @ back)
    rotation = vectors * np.where(lengths > 0, 1 / lengths, 0) @ vectors.mT @ rotation
    turn[:, :k, :k] = rotation * ((rotation * (own @ rotation)).sum(axis=1) > _LEAST_LENGTH**2)[:, None, :]
    return turn, values**2
