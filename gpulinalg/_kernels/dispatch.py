"""Whether a twin may stand in for a portable kernel."""

import math
import os

from .._backend import Array, is_cupy, is_numpy
from .._backend.loops import is_in_loop
from .._backend.noise import DOUBLE, summation_error
from .._backend.validation import check_option
from .block import Block

# Below this the portable kernels take a few milliseconds, far less than loading or compiling a twin, unless
# they are called in a loop.
_LEAST_COMPILED_ENTRIES = 2**18
# Lanes need members enough for every thread, and sums that stay in the cache.
_LEAST_LANE_MEMBERS, MOST_LANE_COLUMNS = 8, 160
# On so few columns BLAS is so slow that one thread's lanes beat it, even if they are not full, unless they are long.
_NARROW, _LEAST_NARROW_MEMBERS, _MOST_NARROW_ENTRIES = 16, 3, 2**20
_LANE_GAIN = 4  # the portable kernels take this many times as long on an entry of a small member
WINDOW_COST = 16  # of a product in a window's portable scatter, beside an entry of a stack's rows


def twins_enabled() -> bool:
    setting = os.environ.get("GPULINALG_KERNELS") or "tuned"
    check_option(setting, "GPULINALG_KERNELS", ("tuned", "portable"))
    return setting == "tuned"


def use_cuda_twin(array: Array) -> bool:
    return is_cupy(array) and twins_enabled()


def worth_compiling(work: int) -> bool:
    return work >= _LEAST_COMPILED_ENTRIES


def repays_cpu_twin(like: Array, work: int) -> bool:
    return is_numpy(like) and (worth_compiling(work) or is_in_loop.get()) and twins_enabled()


def use_cpu_twin(array: Array, cost_per_entry: int = 1) -> bool:
    return repays_cpu_twin(array, math.prod(array.shape) * cost_per_entry)


def use_lanes(block: Block) -> bool:
    """Whether the CPU should put the members of this stack side by side in SIMD lanes, or call BLAS on each."""
    members, n, p = block.x.shape
    if p * summation_error(n) > DOUBLE.coef_error:  # lanes would need a second pass, where BLAS's blocked sums do not
        return False
    least = _LEAST_NARROW_MEMBERS if p <= _NARROW and n * p <= _MOST_NARROW_ENTRIES else _LEAST_LANE_MEMBERS
    return members >= least and p <= MOST_LANE_COLUMNS and use_cpu_twin(block.x, _LANE_GAIN * block.width // p)
