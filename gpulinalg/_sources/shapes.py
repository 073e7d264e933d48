"""The shape rules: the number of axes decides what an argument means."""

from .._backend.validation import common_batch
from .bad_values import Shown
from .source import Source


def targets_as_columns(x: Source, y: Source | None, x_name: str, y_name: str) -> tuple[Shown, bool]:
    """y as (..., n, k), and whether it came without the axis of targets."""
    if y is None:
        raise TypeError(f"{y_name} is None; pass the values to fit.")
    if y.ndim not in (x.ndim - 1, x.ndim):
        raise ValueError(
            f"{y_name} has shape {y.shape} and {x_name} has shape {x.shape}; {y_name} needs one axis fewer, "
            "(..., n), or as many, (..., n, k). Add batch axes of length 1 to share either across a batch."
        )
    single = y.ndim < x.ndim
    columns = y[..., None] if single else y
    if columns.shape[-2] != x.shape[-2]:
        raise ValueError(
            f"{x_name} of shape {x.shape} has {x.shape[-2]} rows, but {y_name} of shape {y.shape} has "
            f"{columns.shape[-2]}; give both the same rows."
        )
    if not columns.shape[-1]:
        raise ValueError(f"{y_name} has shape {y.shape}; it needs at least one target.")
    common_batch(**{x_name: x.shape[:-2], y_name: columns.shape[:-2]})
    return Shown(y_name, columns, slice(-1 if single else None)), single


def weights_as_columns(weights: Source | None, x: Source, y: Source | None = None) -> Shown | None:
    """Weights as (..., n, 1), or (..., n, k) if they differ by target.

    `y` is (..., n, k), and is given only if the caller's own has the axis of targets.
    """
    if weights is None:
        return None
    n, columns = x.shape[-2], None
    if weights.ndim == 1:
        columns, axes = weights[(None,) * (x.ndim - 2) + (..., None)], slice(-2, -1)
    elif weights.ndim == x.ndim - 1:
        columns, axes = weights[..., None], slice(-1)
    elif y is not None and weights.ndim == y.ndim and weights.shape[-1] in (1, y.shape[-1]):
        columns, axes = weights, slice(None)
    if columns is None or columns.shape[-2] != n:
        allowed = dict.fromkeys([(n,), x.shape[:-1], *([] if y is None else [y.shape])])
        raise ValueError(f"weights has shape {weights.shape}; use {' or '.join(map(str, allowed))}.")
    common_batch(X=x.shape[:-2], weights=columns.shape[:-2])
    return Shown("weights", columns, axes)
