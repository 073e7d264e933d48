"""SciPy's BLAS and LAPACK without its wrappers, which hold the GIL and so block Ctrl-C and every other thread."""

import ctypes
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address

from .._backend import HostArray

Argument = HostArray | bytes | int | float
_DTYPES: dict[type, str] = {bytes: "S1", int: "intc", float: "f8"}


def routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    """From "blas" or "lapack". It takes arrays, which it may write to, and letters, integers and floats."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)

    def call(*given: Argument) -> None:
        arrays = [a if isinstance(a, np.ndarray) else np.array(a, _DTYPES[type(a)]) for a in given]
        function(*(array.ctypes.data for array in arrays))

    return call
