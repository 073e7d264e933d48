"""The shape rules of regression: the number of axes decides what an argument means."""

from .._backend.namespaces import Array
from .._backend.validation import common_batch


def targets_as_columns(x: Array, y: Array | None, x_name: str, y_name: str) -> tuple[Array, bool]:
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
    return columns, single
