"""The weights of the columns, checked."""

import numpy as np

from .._backend import Foreign, HostArray
from .._labels import along_columns
from .._sources import Call, numbers_on_host


def column_weights_of(call: Call, given: Foreign) -> HostArray | None:
    """(p,)."""
    if given is None:
        return None
    labels, p = call.labels.first, call.first.shape[-1]
    weights = numbers_on_host(along_columns(labels, given, "column_weights"), "column_weights")
    grid = tuple(axis.size for axis in labels.columns) if len(labels.columns) > 1 else (p,)
    fits = weights.ndim == len(grid) and all(own in (1, size) for own, size in zip(weights.shape, grid, strict=True))
    if weights.shape != (p,) and not (fits and len(grid) > 1):
        others = f", or {grid}, or a DataArray over some of those dimensions" * (len(grid) > 1)
        raise ValueError(f"column_weights has shape {weights.shape}; use ({p},){others}.")
    if (is_bad := ~((weights >= 0) & (weights < np.inf))).any():
        place = list(map(int, np.unravel_index(is_bad.argmax(), weights.shape)))
        remedy = (
            "for area weights use np.sqrt(np.cos(lat).clip(0)), and give masked columns any finite weight"
            if np.isnan(weights[is_bad][0])
            else "replace it"
        )
        raise ValueError(
            f"column_weights{place} is {weights[is_bad][0]}, but must be finite and not negative; {remedy}."
        )
    if not weights.any():
        raise ValueError("column_weights are all zero, which leaves no column; give some a positive weight.")
    return np.array(weights) if weights.shape == (p,) else np.broadcast_to(weights, grid).flatten()
