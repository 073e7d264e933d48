"""The functions at CuPy's top level. One that is missing here may be added if CuPy has it."""

import threading
from types import SimpleNamespace

import numpy as np

from .. import emulator
from .array import elementwise, kernel, launches_to_join_indices, matmul, ndarray, on_device, view
from .runtime import count, current, require_current

# fmt: off
_SAME_AS_NUMPYS = (
    "bool_", "broadcast_shapes", "complex128", "complex64", "dtype", "finfo", "float16", "float32", "float64", "iinfo",
    "inf", "int16", "int32", "int64", "int8", "integer", "intp", "isdtype", "issubdtype", "nan", "uint16", "uint32",
    "uint64", "uint8",
)
_ELEMENTWISE = (
    "abs", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "conj", "copysign", "cos",
    "cosh", "exp", "expm1", "floor", "log", "log1p", "sin", "sinh", "tan", "tanh",
    "hypot", "invert", "isfinite", "isnan", "left_shift", "log2", "maximum", "minimum", "power",
    "right_shift", "sqrt",
)
_KERNELS = (
    "all", "any", "arange", "argmax", "count_nonzero", "full", "max", "min", "ones", "repeat", "round", "sum", "tile",
    "trace", "zeros",
)
_TWO_KERNELS = ("argsort", "eye", "sort", "triu")  # the first copies the input, fills the output or makes a mask
_VIEWS = ("broadcast_to", "diagonal", "expand_dims", "flip", "imag", "moveaxis", "real", "reshape", "swapaxes")
# fmt: on
_MOST_JOINED_ONE_BY_ONE, _LEAST_BYTES_JOINED_ONE_BY_ONE = 8, 2**21

_one_kernel_at_a_time = threading.Lock()  # the emulator's scheduler is global


def empty_pinned(shape, dtype=float):
    """Filled with what no right answer holds, so that reading memory before writing it shows."""
    return np.full(shape, np.nan if np.dtype(dtype).kind in "fc" else 99, dtype)


def array(obj, dtype=None, copy=True):
    if isinstance(obj, ndarray):
        if not copy and obj.device.id == current.gpu and dtype in (None, obj.dtype):
            return obj
        is_early = obj.device.id != current.gpu and not obj._memory.is_written
        obj = empty_pinned(obj.shape, obj.dtype) if is_early else obj._host
    count(launches=1)
    host = np.array(obj, dtype)
    return ndarray(host.astype(host.dtype.newbyteorder("="), copy=False))


def asarray(a, dtype=None, order=None):
    found = array(a, dtype, copy=False)
    return found.copy() if order == "C" and not found._host.flags.c_contiguous else found


def _cumsum(a, axis=None, dtype=None):
    """Sums of floats differ by a rounding from run to run."""
    sums = np.cumsum(a, axis, dtype)
    if sums.dtype.kind == "f":
        sums *= 1 + np.finfo(sums.dtype).eps * np.random.default_rng().integers(-1, 2, sums.shape)
    return sums


def _take_along_axis(a, indices, axis):
    return np.take_along_axis(a, indices % a.shape[axis], axis)


def _take_along_axis_launches(a, indices, axis):
    """It counts along each other axis, and indexes by all of those arrays."""
    return a.ndim + launches_to_join_indices(a.ndim)


def _joining_launches(arrays, axis=0, **_):
    """A copy for each array, unless they are many and small: then one kernel gets their addresses and layouts."""
    is_small = sum(a.nbytes for a in arrays) < _LEAST_BYTES_JOINED_ONE_BY_ONE * len(arrays)
    if len(arrays) > _MOST_JOINED_ONE_BY_ONE and is_small and len({a.dtype for a in arrays}) == 1:
        return 2 if all(a.flags.c_contiguous and a.shape == arrays[0].shape for a in arrays) else 4
    return sum(a.size > 0 for a in arrays)


def _result_type(*arrays_and_dtypes):
    return np.result_type(*(a.dtype if isinstance(a, ndarray) else a for a in arrays_and_dtypes))


def _from_dlpack(tensor, /):
    if not isinstance(tensor, ndarray):
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    return tensor


def default_rng(seed):
    return SimpleNamespace(standard_normal=kernel(np.random.default_rng(seed).standard_normal))


class RawModule:
    """Its kernels belong to the GPU that was current when it was made."""

    def __init__(self, *, code, options, name_expressions):
        self._code, self._names, self._gpu = code, name_expressions, current.gpu

    def get_function(self, name):
        assert name in self._names
        emulated = emulator.compiled(emulator.find(name, self._code))

        def launch(grid, block, arguments, shared_mem=0):
            require_current(self._gpu)
            assert not any(isinstance(argument, np.ndarray) for argument in arguments), "a host pointer"
            count(launches=1)
            with _one_kernel_at_a_time:
                emulated(grid, block, [on_device(argument) for argument in arguments], shared_mem)

        return launch


NAMES = (
    {name: getattr(np, name) for name in _SAME_AS_NUMPYS}
    | {name: elementwise(getattr(np, name)) for name in _ELEMENTWISE}
    | {name: kernel(getattr(np, name)) for name in _KERNELS}
    | {name: kernel(getattr(np, name), launches=2) for name in _TWO_KERNELS}
    | {name: kernel(getattr(np, name), _joining_launches) for name in ("concatenate", "stack")}
    | {name: kernel(getattr(np, name), order="K") for name in ("ones_like", "zeros_like")}
    | {name: view(getattr(np, name)) for name in _VIEWS}
    | {
        "RawModule": RawModule,
        "argmin": kernel(np.argmin),
        "array": array,
        "asarray": asarray,
        "cumsum": kernel(_cumsum, launches=2),
        "empty": kernel(empty_pinned, launches=0),
        "from_dlpack": _from_dlpack,
        "matmul": matmul,
        "nonzero": kernel(np.nonzero, lambda a: 2 + (a.dtype != bool), waits=1),
        "result_type": _result_type,
        "searchsorted": kernel(np.searchsorted),
        "take": kernel(lambda a, indices, axis=None: np.take(a, indices, axis, mode="wrap")),
        "take_along_axis": kernel(_take_along_axis, _take_along_axis_launches),
        "where": kernel(np.where, lambda condition, *_: 1 + (np.result_type(condition) != np.bool_)),
    }
)
