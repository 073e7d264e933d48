"""The fused CUDA twin of the normal-equation kernel."""

from pathlib import Path

from ..._backend.noise import rounding_of_fit, rounding_of_squares, summation_error
from ..block import Block
from ..gram.contract import is_in_range, solve_error_of
from ..launch import WARP, Kernel, c_type, launch, room, strided
from ..traced import ColumnNoise
from . import rules
from .contract import Factor, Fit, Options, empty_outputs

_SOURCE = Path(__file__).with_name("fused.cu")
_RULES = (
    *(is_in_range, solve_error_of, rounding_of_squares, rounding_of_fit, rules.noise_share, rules.is_accurate),
    *(rules.is_total_known, rules.is_residual_known, rules.lacks_digits, rules.is_step_sound, rules.has_data),
    *(rules.status_of, rules.explained_share),
)
_WARPS_PER_BLOCK = 4
_PROBLEMS_PER_WARP = {1: 4, 2: 2, 3: 1, 4: 1}  # by tiles of 8 columns
_MOST_COLUMNS = 32

# One warp reads a whole problem. A lone one, and longer ones unless there are enough to fill the GPU, go faster
# through the scatter kernel, which shares out their rows.
_MOST_ROWS_OF_FEW, _ENOUGH_MEMBERS = 2**15, 2**11


def _kernel(scalar: str, tiles: int, weighted: bool) -> Kernel:
    return Kernel(_SOURCE, f"solve_normal_equations<{scalar}, {tiles}, {str(weighted).lower()}>", _RULES)


KERNELS = [_kernel(s, tiles, w) for s in ("float", "double") for tiles in _PROBLEMS_PER_WARP for w in (False, True)]


def suits(block: Block) -> bool:
    members, n, p = block.x.shape
    is_many = members >= _ENOUGH_MEMBERS or (members > 1 and n <= _MOST_ROWS_OF_FEW)
    return p <= _MOST_COLUMNS and block.y.shape[2] == 1 and is_many


def solve(block: Block, options: Options) -> tuple[Fit, Factor]:
    """For one target."""
    x, y, weights, *_ = block
    members, n, p = x.shape
    tiles, options = -(-p // 8), options._replace(keep_factor=options.keep_factor or options.keep_inverse)
    fit, factor = empty_outputs(x, 1, options, with_inverse=True)
    factor = factor._replace(inverse_error=room(x, (members if options.keep_factor else 0,))[0])
    outputs = [None if 0 in array.shape else array for array in (*fit, *factor) if array is not None]
    data = [*strided(x, 3), *strided(y[:, :, 0], 2), *strided(weights, 2), *x.shape]
    settings = *options.limits, summation_error(n), *ColumnNoise.of(options.precision, x, p)
    arguments = [*data, options.centre, options.drop, *settings, *outputs]
    kernel, warps = _kernel(c_type(x), tiles, weights is not None or options.drop), _WARPS_PER_BLOCK
    launch(kernel, arguments, tasks=members, per_block=warps * _PROBLEMS_PER_WARP[tiles], threads=warps * WARP)
    return fit, factor
