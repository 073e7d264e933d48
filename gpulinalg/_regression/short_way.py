"""A loop of tiny `lstsq` calls on plain NumPy arrays goes straight to a kernel, past the cost of the entrance."""

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.devices import requested_device
from .._backend.loops import is_loop, kind_of_call
from .._backend.noise import DOUBLE, SINGLE
from .._kernels.dispatch import twins_enabled
from .._kernels.dual.traced import shortest_solution
from .._kernels.exact_fit.traced import fields_of
from .._kernels.normal_equations.contract import LARGEST_SOLVE_ERROR
from .method import FEW_TARGETS, SMALL_ENTRIES

_NOISE = {np.dtype(np.float64): DOUBLE.noise, np.dtype(np.float32): SINGLE.noise}


def _is_in_loop(shape: tuple[int, ...], device: str | None) -> bool:
    return is_loop(kind_of_call(("a", "b"), shape)) and requested_device(device) in (None, "cpu") and twins_enabled()


def solved_directly(a: Foreign, b: Foreign, device: str | None) -> tuple[HostArray, HostArray] | None:
    """The solution and the residual sums of squares; or None for any other call, and for a rank that is in doubt."""
    if not (type(a) is type(b) is np.ndarray and a.ndim == 2 and 0 < b.ndim <= 2 and a.dtype == b.dtype):
        return None
    (n, p), targets, noise = a.shape, b[:, None] if b.ndim == 1 else b, _NOISE.get(a.dtype)
    is_small = 0 < n * p <= SMALL_ENTRIES and 0 < (k := targets.shape[1]) <= FEW_TARGETS
    if not (noise and is_small and n == len(b) and _is_in_loop(a.shape, device)):
        return None
    if n < p:
        found = shortest_solution(a, targets, noise)
        return None if found is None else (found.reshape(p, *b.shape[1:]), np.zeros(b.shape[1:], a.dtype)[()])
    if (found := fields_of(a, targets, False, noise, LARGEST_SOLVE_ERROR, a.dtype)) is None:
        return None
    with_residuals = found[: (p + 1) * k].reshape(p + 1, *b.shape[1:])
    return with_residuals[:p], with_residuals[p]
