"""Whether a twin may stand in for a portable kernel."""

import math
import os

from .._backend import Array, is_cupy, is_numpy
from .._backend.validation import check_option

# Below this the portable kernels take a few milliseconds, far less than loading or compiling Numba code.
_LEAST_COMPILED_ENTRIES = 2**18
# Lanes need members enough for every thread, and sums that stay in the cache.
_LEAST_LANE_MEMBERS, _MOST_LANE_COLUMNS = 8, 64


def _twins_enabled() -> bool:
    setting = os.environ.get("GPULINALG_KERNELS") or "tuned"
    check_option(setting, "GPULINALG_KERNELS", ("tuned", "portable"))
    return setting == "tuned"


def use_cuda_twin(array: Array) -> bool:
    return is_cupy(array) and _twins_enabled()


def use_cpu_twin(array: Array, cost_per_entry: int = 1) -> bool:
    work = math.prod(array.shape) * cost_per_entry
    return is_numpy(array) and work >= _LEAST_COMPILED_ENTRIES and _twins_enabled()


def suits_lanes(x: Array) -> bool:
    """Whether the CPU should put the members of this stack side by side in SIMD lanes, or call BLAS on each."""
    return bool(x.shape[0] >= _LEAST_LANE_MEMBERS and x.shape[2] <= _MOST_LANE_COLUMNS)
