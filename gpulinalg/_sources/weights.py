"""The shape rule of row weights."""

from .._backend.namespaces import Array
from .._backend.validation import common_batch


def weights_as_columns(weights: Array, x: Array, y: Array | None = None) -> tuple[Array, slice]:
    """Weights as (..., n, 1), or (..., n, k) if they differ by target, and the axes that they came with.

    `y` is (..., n, k), and is given only if the caller's own has the axis of targets.
    """
    n = x.shape[-2]
    if weights.ndim == 1:
        columns, axes = weights[(None,) * (x.ndim - 2) + (..., None)], slice(-2, -1)
    elif weights.ndim == x.ndim - 1:
        columns, axes = weights[..., None], slice(-1)
    elif y is not None and weights.ndim == y.ndim and weights.shape[-1] in (1, y.shape[-1]):
        columns, axes = weights, slice(None)
    else:
        columns = None
    if columns is None or columns.shape[-2] != n:
        allowed = dict.fromkeys([(n,), x.shape[:-1], *([] if y is None else [y.shape])])
        raise ValueError(f"weights has shape {weights.shape}; use {' or '.join(map(str, allowed))}.")
    common_batch(X=x.shape[:-2], weights=columns.shape[:-2])
    return columns, axes
