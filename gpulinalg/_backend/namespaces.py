"""Telling arrays apart, and creating them beside one another."""

import sys
from contextlib import nullcontext
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

from .deferred import Deferred

Array: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any

EPS = float(np.finfo(np.float64).eps)

# Entries in a temporary: a few MB stay in a CPU's cache, while a GPU needs far more to hide its launches.
_CPU_BLOCK_ENTRIES = 2**19
_GPU_BLOCK_ENTRIES = 2**25


def is_numpy(array: Array) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def is_cupy(array: Array) -> bool:
    cupy = sys.modules.get("cupy")
    # The attribute is missing while another thread is still importing CuPy.
    return isinstance(array, getattr(cupy, "ndarray", ()))


def namespace(array: Array) -> Namespace:
    array = array.like if isinstance(array, Deferred) else array
    # NumPy 2 follows the standard itself; its compat wrapper would only add time to small calls.
    return np if is_numpy(array) else array_api_compat.array_namespace(array)


def block_entries(array: Array) -> int:
    """How many entries a temporary on this array's device should hold."""
    return _GPU_BLOCK_ENTRIES if is_cupy(array) else _CPU_BLOCK_ENTRIES


def full(shape: tuple[int, ...], value: float, like: Array, dtype: DType = None) -> Array:
    """A constant array on the device of `like`, float64 unless stated."""
    xp = namespace(like)
    return xp.full(shape, value, dtype=xp.float64 if dtype is None else dtype, device=like.device)


def identity(size: int, like: Array) -> Array:
    xp = namespace(like)
    return xp.eye(size, dtype=xp.float64, device=like.device)


def from_host(values: Any, like: Array) -> Array:
    return namespace(like).asarray(values, device=like.device)


def in_memory(array: Array) -> Array:
    return array.read() if isinstance(array, Deferred) else array


def to_host(array: Array) -> Array:
    array = in_memory(array)
    if is_numpy(array):
        return array
    return array.get() if is_cupy(array) else np.from_dlpack(array, device="cpu")


def cast(array: Array, dtype: DType) -> Array:
    return array if array.dtype == dtype else namespace(array).astype(array, dtype)


def as_float64(array: Array) -> Array:
    return cast(array, namespace(array).float64)


def epsilon(array: Array) -> float:
    return float(namespace(array).finfo(array.dtype).eps)


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into slices of `step`. An empty range gives one empty slice."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, max(length, 1), step)]


def take(array: Array, indices: Array, axis: int = 0) -> Array:
    """The standard's `take`. NumPy's own would first make the whole of a strided array contiguous."""
    if isinstance(array, Deferred):
        return array.take(to_host(indices), axis)
    if is_numpy(array) or is_cupy(array):
        with array.device if is_cupy(array) else nullcontext():
            return array[(slice(None),) * axis + (indices,)]
    return namespace(array).take(array, indices, axis=axis)
