"""Arrays in from the caller's container, and back out in the same kind."""

import sys
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from functools import lru_cache
from numbers import Real

import array_api_compat
import numpy as np

from . import cuda
from .array_types import Array, Device, DType, Foreign, HostArray, Namespace
from .namespaces import NUMPY, is_cupy, is_numpy, namespace, to_host
from .noise import EPS

_DLPACK_CPU_KINDS = (1, 3)  # ordinary and pinned host memory
_DLPACK_CUDA = 2
_BFLOAT16_EPS = 2.0**-7
_FLOATS = "real floating", "complex floating"
_ONLY_SOME = (
    "but only the data of lstsq, bounded_lstsq, ols, pca and cur, and their results, can be differentiated, batched "
    "or compiled"
)
_WITHOUT_LONG_DOUBLE = {"g": "d", "G": "D"}  # which CuPy lacks


def is_sparse(value: object) -> bool:
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(hasattr(module, "issparse") and module.issparse(value) for module in modules)  # type: ignore[union-attr]


@lru_cache
def _libraries_of_class(kind: type) -> tuple[str, ...]:
    return tuple(dict.fromkeys(base.__module__.partition(".")[0] for base in kind.__mro__))


def libraries_of(value: object) -> tuple[str, ...]:
    """The packages that its class comes from. Unlike `sys.modules`, this is safe while another thread imports."""
    kind: type = type(value)
    return _libraries_of_class(kind)


def is_dask_array(value: object) -> bool:
    return "dask" in libraries_of(value) and hasattr(type(value), "numblocks")


def with_graph(array: Foreign) -> Foreign:
    """Under `array.query-planning` a Dask array is an expression, which lacks most of the methods that we use."""
    if not is_dask_array(array) or not hasattr(type(array), "expr"):
        return array
    from dask.array.core import Array

    lowered = array.optimize()
    return Array(lowered.__dask_graph__(), lowered.name, lowered.chunks, meta=lowered._meta)


def _is_tensor(value: object) -> bool:
    return any(library in ("torch", "jax", "jaxlib") for library in libraries_of(value))


def is_foreign_array(value: object) -> bool:
    """An array in memory that is not NumPy's."""
    if is_numpy(value) or not hasattr(value, "dtype"):
        return False
    return is_cupy(value) or hasattr(value, "__dlpack_device__") or _is_tensor(value)


def _resolved(tensor: Foreign, name: str) -> Foreign:
    """A PyTorch tensor whose memory holds all that it means, since DLPack hands over nothing else."""
    import torch

    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise TypeError(f"{name} is within torch.vmap or torch.func, {_ONLY_SOME}; give this call a batch itself.")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires grad, {_ONLY_SOME}; pass {name}.detach(), or use torch.no_grad().")
    if tensor.layout != torch.strided:
        raise _sparse_tensor_error(name, f"{name}.to_dense()")
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(
            f"{name} has a forward-mode tangent, and gpulinalg has only reverse mode; pass {name}.detach()."
        )
    return tensor.detach().resolve_conj().resolve_neg()


def _sparse_tensor_error(name: str, dense: str) -> TypeError:
    return TypeError(f"{name} is a sparse tensor; pass {dense}, or a SciPy or CuPy sparse matrix of its entries.")


def _through_dlpack(tensor: Foreign, name: str) -> Foreign:
    if "torch" in libraries_of(tensor):
        tensor = _resolved(tensor, name)
    elif hasattr(tensor, "todense"):
        raise _sparse_tensor_error(name, f"{name}.todense()")
    elif not hasattr(tensor, "__dlpack_device__"):
        raise TypeError(f"{name} is being traced, {_ONLY_SOME}; call this outside jax.jit, vmap and grad.")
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


# Expressions that turn NumPy's dates and durations into numbers, and NaT into NaN.
IN_DAYS = {
    "M": "({name} - np.datetime64('1970-01-01')) / np.timedelta64(1, 'D')",
    "m": "{name} / np.timedelta64(1, 'D')",
}


def check_numeric(array: Array, name: str) -> None:
    if array.dtype.kind in IN_DAYS:
        raise TypeError(
            f"{name} holds dates or durations ({array.dtype}), not numbers; turn them into numbers, as with "
            f"{IN_DAYS[array.dtype.kind].format(name=name)}."
        )
    if array.dtype.names:
        raise TypeError(f"{name} holds records, not numbers; for a column from each field, pass pd.DataFrame({name}).")
    if array.dtype.kind not in "biufc":
        raise TypeError(
            f"{name} holds values of dtype {array.dtype}, not numbers; leave out any text and dates, and convert "
            "the rest with astype(float)."
        )


def check_no_dates(value: Foreign, name: str) -> None:
    """Before a list or NumPy array goes to another library, whose cast to float would take NumPy's dates."""
    if isinstance(value, list | tuple | np.ndarray):
        array = np.asarray(value)
        dates = (each for each in array.flat if isinstance(each, np.datetime64 | np.timedelta64))
        if array.dtype.kind in "MmO" and (first := next(dates, None)) is not None:
            check_numeric(np.asarray(first), name)


_NULL_TYPES = ("NoneType", "NAType", "MaskedConstant")


def is_null(value: object) -> bool:
    return type(value).__name__ in _NULL_TYPES or bool(value != value)


def objects_as_floats(objects: HostArray) -> HostArray | None:
    """With nulls as NaN; None unless all are real numbers. `float` alone would also take text and NumPy's dates."""
    kinds: set[Foreign] = set(map(type, objects.flat))
    nulls = {kind for kind in kinds if kind.__name__ in _NULL_TYPES}
    if np.timedelta64 in kinds or not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds - nulls):
        return None
    if not nulls:
        return objects.astype(float)
    return np.fromiter((np.nan if type(v) in nulls else v for v in objects.flat), float).reshape(objects.shape)


def _through_numpy(value: Foreign, name: str) -> Array:
    try:
        holds_masks = isinstance(value, list | tuple) and any(isinstance(v, np.ma.MaskedArray) for v in value)
        value = np.ma.stack(value) if holds_masks else value
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give all of its rows the same length.") from error
    if array.dtype == object and not array.ndim:
        raise TypeError(f"{name} holds a {type(value).__name__}, not numbers; pass an array or a data frame.")
    if array.dtype == object:
        floats = objects_as_floats(np.ma.filled(value, np.nan) if np.ma.is_masked(value) else array)
        array = array if floats is None else floats
    check_numeric(array, name)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.where(value.mask, np.nan, array)
    return array


def as_array(value: Foreign, name: str) -> Array:
    """A NumPy, CuPy or other array API array, sharing the input's memory where it can."""
    if is_numpy(value) or not (hasattr(value, "__array_namespace__") or is_cupy(value) or _is_tensor(value)):
        return _through_numpy(value, name)
    array: Array = _through_dlpack(value, name) if _is_tensor(value) else value
    return array


def as_scalar(value: Foreign, name: str) -> Foreign:
    """An array or tensor with no axes as the NumPy scalar that it holds; other values unchanged."""
    if getattr(value, "ndim", None) != 0:
        return value
    return np.asanyarray(to_host(as_array(value, name)) if is_foreign_array(value) else value)[()]


def location(array: Array) -> str:
    if is_numpy(array):
        return "cpu"
    return f"cuda:{array.device.id}" if is_cupy(array) else str(array.device)


def at_home(array: Array) -> AbstractContextManager[object]:
    """For work on an input where it lies, which may be another GPU than the one that computes."""
    return array.device if location(array).startswith("cuda") else nullcontext()


def move(array: Array, xp: Namespace, device: Device) -> Array:
    """The array in this namespace and on this device."""
    if xp is NUMPY:
        return to_host(array)
    if namespace(array) is xp and array.device == device:
        return array
    if array_api_compat.is_cupy_namespace(xp):
        import cupy

        if is_cupy(array):
            return cuda.between_gpus(array, device)
        array = to_host(array)
        with device:
            array = cupy.asarray(array, _WITHOUT_LONG_DOUBLE.get(array.dtype.char))
        return array
    return xp.asarray(to_host(array), device=device)


def move_sparse(matrix: Foreign, xp: Namespace) -> Foreign:
    """A SciPy or CuPy sparse matrix, on the host for NumPy and otherwise on the current GPU."""
    if xp is NUMPY:
        return matrix.get() if is_cupy(matrix.data) else matrix
    from cupyx.scipy.sparse import csr_matrix

    matrix = matrix.tocsr()
    device = xp.empty((0,)).device
    parts = (move(part, xp, device) for part in (matrix.data, matrix.indices, matrix.indptr))
    return csr_matrix(tuple(parts), shape=matrix.shape)


def in_kind_of(original: Foreign, like: Array, result: Foreign) -> Foreign:
    """A result in the type and on the device of an input that `as_array` made into `like`."""
    xp = namespace(like)
    if not is_numpy(result) and is_sparse(result):
        with at_home(like):
            return move_sparse(result, xp)
    result = move(result, xp, like.device)
    if original is not like and _is_tensor(original):
        library = array_api_compat.array_namespace(original)
        with at_home(like):  # DLPack takes neither scalars nor, in every library, odd strides
            return library.from_dlpack((np.asarray(result) if xp is NUMPY else result).copy(order="C"))
    return result[()] if xp is NUMPY and result.ndim == 0 else result


def to_numpy(value: Foreign) -> Foreign:
    """An array of any kind as NumPy's, and a sparse matrix as SciPy's; other values unchanged."""
    if is_sparse(value):
        return move_sparse(value, NUMPY)
    value = value.detach() if "torch" in libraries_of(value) and is_foreign_array(value) else value
    return to_host(as_array(value, "result")) if is_foreign_array(value) else value


@lru_cache(typed=True)
def _traits_of_dtype(xp: Foreign, dtype: DType) -> tuple[bool, float]:
    return xp.isdtype(dtype, "complex floating"), float(xp.finfo(dtype).eps) if xp.isdtype(dtype, _FLOATS) else 0.0


def _traits(like: Array) -> tuple[bool, float]:
    """Whether it is complex, and its epsilon, or 0 if it is no float. Asking afresh takes as long as a tiny solve."""
    xp: Foreign = namespace(like)
    return _traits_of_dtype(xp, like.dtype)


def is_complex(like: Array) -> bool:
    return _traits(like)[0]


def eps_of(original: Foreign, like: Array) -> float:
    """The rounding of an input that `as_array` made into `like`, once it is in float64."""
    if original is not like and "bfloat16" in str(getattr(original, "dtype", "")):
        return _BFLOAT16_EPS
    return max(_traits(like)[1], EPS)


def working_dtype(xp: Namespace, *arrays: Array) -> DType:
    """float32 if every array is a float of at most single precision, else float64."""
    return xp.float32 if all(_traits(array)[1] > EPS for array in arrays) else xp.float64
