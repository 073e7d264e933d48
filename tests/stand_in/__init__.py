"""A stand-in for CuPy, on which public calls take their real CUDA route with no GPU.

Its arrays wrap NumPy's but are not NumPy's, our kernels run on `tests.emulator`, and the real array-api-compat
sits on top. It offers only what CuPy has, and refuses or fails silently where CuPy does.
docs/contributing/cuda.md lists
what it shows and what it cannot.
"""

import sys
from contextlib import contextmanager
from types import ModuleType

import array_api_compat

from gpulinalg._backend import cuda
from gpulinalg._kernels import launch

from . import array, functions, linalg, runtime, sparse
from .runtime import counting

__all__ = ["MODULES", "counting", "installed"]

_CONTENTS = {
    "cupy": functions.NAMES | {"ndarray": array.ndarray, "__version__": "14.2.0"},
    "cupy._core": {},
    "cupy._core._routines_linalg": runtime.PRODUCTS,
    "cupy.cublas": {},
    "cupy.cuda": runtime.CUDA,
    "cupy.cuda.device": {"Device": runtime.Device},
    "cupy.cuda.memory": {"OutOfMemoryError": runtime.OutOfMemoryError},
    "cupy.cuda.nvrtc": {"getVersion": lambda: (13, 0)},
    "cupy.cuda.runtime": runtime.RUNTIME,
    "cupy.fft": {},
    "cupy.linalg": linalg.NAMES,
    "cupy.random": {"default_rng": functions.default_rng},
    "cupyx": {"empty_pinned": functions.empty_pinned},
    "cupyx.cusolver": {},
    "cupyx.scipy": {},
    "cupyx.scipy.linalg": {"solve_triangular": linalg.solve_triangular},
    "cupyx.scipy.sparse": {"csr_matrix": sparse.csr_matrix, "issparse": sparse.issparse},
}
_PACKAGES = ("cupy.", "cupyx.", "array_api_compat.cupy.")


def _modules():
    modules = {name: ModuleType(name) for name in _CONTENTS}
    for name, module in modules.items():
        vars(module).update(_CONTENTS[name], __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


# The compat layer's modules join these when it is first imported on the stand-in.
MODULES = _modules()


def _swap_in(modules):
    """Make these the CuPy that imports find, and give the modules that they replace."""
    replaced = {name: sys.modules.pop(name) for name in list(sys.modules) if f"{name}.".startswith(_PACKAGES)}
    sys.modules.update(modules)
    vars(array_api_compat).pop("cupy", None)
    if "array_api_compat.cupy" in modules:
        array_api_compat.cupy = modules["array_api_compat.cupy"]
    for remembers_the_gpu in (cuda.device_count, cuda.capability_of, launch._compiled_on, launch._traits_of):
        remembers_the_gpu.cache_clear()
    return replaced


@contextmanager
def installed():
    """Within the block, `import cupy` gives the stand-in, whether or not the real one is loaded."""
    real = _swap_in(MODULES)
    try:
        yield MODULES["cupy"]
    finally:
        MODULES.update(_swap_in(real))
