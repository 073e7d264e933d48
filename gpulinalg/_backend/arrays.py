"""Arrays in from the caller's container, and back out in the same kind."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import array_api_compat
import numpy as np

from . import cuda
from .deferred import Deferred, is_dask, is_sparse, is_stored
from .frames import frame_to_numpy
from .namespaces import Array, DType, Namespace, in_memory, is_cupy, is_numpy, namespace, to_host

_DLPACK_CPU_KINDS = (1, 3)  # ordinary and pinned host memory
_DLPACK_CUDA = 2
_WITHOUT_LONG_DOUBLE = {"g": "d", "G": "D"}  # which CuPy lacks


def _is_tensor(value: object) -> bool:
    return bool(array_api_compat.is_torch_array(value) or array_api_compat.is_jax_array(value))


def _through_dlpack(tensor: Any, name: str) -> Array:
    if getattr(tensor, "requires_grad", False):
        raise ValueError(f"{name} requires grad, and gpulinalg has no gradients; pass {name}.detach().")
    if "bfloat16" in str(tensor.dtype):  # NumPy has no such type
        xp = array_api_compat.array_namespace(tensor)
        tensor = xp.astype(tensor, xp.float32)
    kind, index = tensor.__dlpack_device__()
    if kind in _DLPACK_CPU_KINDS:
        return np.from_dlpack(tensor)
    if kind != _DLPACK_CUDA:
        raise TypeError(f"{name} is on {tensor.device}; move it to the CPU or a CUDA device.")
    with cuda.working_on(cuda.require(index)):
        import cupy

        return cupy.from_dlpack(tensor)


def _check_numeric(array: Array, name: str) -> None:
    if array.dtype.kind not in "biufc":
        raise TypeError(
            f"{name} holds values of dtype {array.dtype}, not numbers of one type; "
            "convert it with astype(float), leaving out text and dates."
        )


def _through_numpy(value: Any, name: str) -> Array:
    try:
        holds_masks = isinstance(value, list | tuple) and any(isinstance(v, np.ma.MaskedArray) for v in value)
        value = np.ma.stack(value) if holds_masks else value
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give all of its rows the same length.") from error
    _check_numeric(array, name)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.where(value.mask, np.nan, array)
    return array


def as_array(value: Any, name: str) -> Array:
    """A NumPy, CuPy, other array API or deferred array, sharing the input's memory where it can."""
    if isinstance(value, Deferred):
        return value
    if type(value) is not np.ndarray and (is_sparse(value) or is_dask(value) or is_stored(value)):
        if is_sparse(value) and value.ndim != 2:
            return value.toarray()
        _check_numeric(deferred := Deferred.of(value), name)
        return deferred
    if is_numpy(value):
        return _through_numpy(value, name)
    if _is_tensor(value):
        return _through_dlpack(value, name)
    if (converted := frame_to_numpy(value, name)) is not None:
        return converted
    return value if array_api_compat.is_array_api_obj(value) else _through_numpy(value, name)


def location(array: Array) -> str:
    array = array.like if isinstance(array, Deferred) else array
    if is_numpy(array):
        return "cpu"
    return f"cuda:{array.device.id}" if is_cupy(array) else str(array.device)


def at_home(array: Array) -> AbstractContextManager[Any]:
    """For work on an input where it lies, which may be another GPU than the one that computes."""
    return array.device if location(array).startswith("cuda") else nullcontext()


def move(array: Array, xp: Namespace, device: Any) -> Array:
    """The array in this namespace and on this device."""
    array = in_memory(array)
    if xp is np:
        return to_host(array)
    if namespace(array) is xp and array.device == device:
        return array
    if array_api_compat.is_cupy_namespace(xp):
        import cupy

        array = array if is_cupy(array) else to_host(array)
        with device:
            return cupy.asarray(array, _WITHOUT_LONG_DOUBLE.get(array.dtype.char))
    return xp.asarray(to_host(array), device=device)


def move_sparse(matrix: Any, xp: Namespace) -> Any:
    """A SciPy or CuPy sparse matrix, on the host for NumPy and otherwise on the current GPU."""
    if xp is np:
        return matrix.get() if is_cupy(matrix.data) else matrix
    from cupyx.scipy.sparse import csr_matrix

    matrix = matrix.tocsr()
    parts = (xp.asarray(part) for part in (matrix.data, matrix.indices, matrix.indptr))
    return csr_matrix(tuple(parts), shape=matrix.shape)


def way_back(original: Any, array: Array) -> Callable[[Array], Array]:
    """The conversion of a result to the type and device of an input that `as_array` made into `array`."""
    xp, device = namespace(array), array.device

    def convert(result: Array) -> Array:
        if is_dask(result):
            return result
        if is_sparse(result):
            return move_sparse(result, xp)
        result = move(result, xp, device)
        if _is_tensor(original):
            library = array_api_compat.array_namespace(original)
            # DLPack takes neither scalars nor, in every library, odd strides.
            with at_home(array):
                return library.from_dlpack(xp.asarray(result).copy(order="C"))
        return result[()] if xp is np and result.ndim == 0 else result

    return convert


def to_numpy(value: Any) -> Any:
    """An array of any kind as NumPy's; other values unchanged."""
    if is_sparse(value):
        return move_sparse(value, np)
    return (
        to_host(as_array(value, "result"))
        if array_api_compat.is_array_api_obj(value) and not is_numpy(value)
        else value
    )


def is_complex(array: Array) -> bool:
    return bool(namespace(array).isdtype(array.dtype, "complex floating"))


def require_real(**arrays: Array) -> None:
    for name, array in arrays.items():
        if array is not None and is_complex(array):
            raise TypeError(f"{name} is complex, which only lstsq takes; pass its real part or magnitude.")


def working_dtype(xp: Namespace, *arrays: Array) -> DType:
    """float32 if every array is a float of at most single precision, else float64."""

    def is_single(array: Array) -> bool:
        own = namespace(array)
        floating = own.isdtype(array.dtype, ("real floating", "complex floating"))
        return bool(floating and own.finfo(array.dtype).bits <= 32)

    return xp.float32 if all(map(is_single, arrays)) else xp.float64
