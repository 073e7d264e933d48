"""Whether a twin may stand in for a portable kernel."""

import math
import os

from .._backend.namespaces import Array, is_cupy, is_numpy
from .._backend.validation import check_option

# Below this the portable kernels take a few milliseconds, far less than loading or compiling Numba code.
_LEAST_COMPILED_ENTRIES = 2**18


def _twins_enabled() -> bool:
    setting = os.environ.get("GPULINALG_KERNELS") or "tuned"
    check_option(setting, "GPULINALG_KERNELS", ("tuned", "portable"))
    return setting == "tuned"


def use_cuda_twin(array: Array) -> bool:
    return is_cupy(array) and _twins_enabled()


def use_cpu_twin(array: Array) -> bool:
    return is_numpy(array) and math.prod(array.shape) >= _LEAST_COMPILED_ENTRIES and _twins_enabled()
