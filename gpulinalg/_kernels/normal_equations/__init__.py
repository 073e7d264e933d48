"""A stack of least-squares problems, by centred normal equations: summarised, factored and solved at once.

Contract: each member is solved to the accuracy of `options.precision`, with refinement if its condition
estimate calls for that, or else gets NaN and TRY_NEXT. That covers members that are ill-conditioned,
rank-deficient, out of range or not finite. One with fewer than `min_nobs` rows gets NO_DATA. Bad values never
raise, and no member affects another. Arithmetic is float64 for either dtype.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ..._backend import namespace, to_host
from ..block import Block
from ..dispatch import MOST_LANE_COLUMNS, use_cpu_twin, use_cuda_twin, use_lanes
from . import portable
from .contract import BY_TARGET, Factor, Fit, Options

_Version: TypeAlias = Callable[[Block, Options], tuple[Fit, Factor]]

# The CUDA twin takes one target at a time. For more than these, factoring once and multiplying wins.
_MOST_CUDA_TARGETS, _MOST_CPU_TARGETS = 8, 128
_LEAST_SLID = 64  # windows, and rows in each, for sliding their sums along to pay
_WINDOW_COST = 16  # of a product in a window's portable scatter, beside an entry of a stack's rows


def twin_for(block: Block) -> _Version | None:
    k = block.y.shape[2]
    if k <= _MOST_CUDA_TARGETS and use_cuda_twin(block.x):
        from . import cuda

        return (cuda.solve if k == 1 else partial(_target_by_target, cuda.solve)) if cuda.suits(block) else None
    if k <= _MOST_CPU_TARGETS and use_lanes(block):
        from . import cpu, cpu_windows

        overlap = all(to_host(a).strides[0] == to_host(a).strides[1] for a in block if a is not None)
        return cpu_windows.solve_overlapping if overlap and min(block.x.shape[:2]) >= _LEAST_SLID else cpu.solve
    return None


def has_twin_for_windows(block: Block) -> bool:
    cost = _WINDOW_COST * block.width
    return block.x.shape[2] <= MOST_LANE_COLUMNS and use_cpu_twin(block.x, cost)


def solve_windows(block: Block, window: int, stops: range, options: Options) -> tuple[Fit, Factor]:
    """The windows that end before these rows. Their definition is the portable solve of `Windows.scatters`."""
    from . import cpu_windows

    return cpu_windows.solve(block, window, stops, options)


def _target_by_target(twin: _Version, block: Block, options: Options) -> tuple[Fit, Factor]:
    xp, p, k = namespace(block.x), block.x.shape[2], block.y.shape[2]
    if options.drop:  # the targets of one member share their rows
        block, options = block.without_gaps(), options._replace(drop=False)
    fits, factors = zip(*(twin(block._replace(y=block.y[:, :, t : t + 1]), options) for t in range(k)), strict=True)
    status = xp.max(xp.stack([fit.status for fit in fits]), axis=0)
    by_target, factor = {}, factors[0]
    for name in BY_TARGET if options.statistics else BY_TARGET[:2]:
        by_target[name] = xp.concat([getattr(fit, name) for fit in fits], axis=1)
        by_target[name][status != 0] = xp.nan
    if options.keep_factor:
        factor = factor._replace(
            shift=xp.concat([factor.shift[:, :p], *(each.shift[:, p:] for each in factors)], axis=1),
            offset=xp.concat([factor.offset[:, :p], *(each.offset[:, p:] for each in factors)], axis=1),
            coef=xp.concat([each.coef for each in factors], axis=2),
        )
    return fits[0]._replace(status=status, **by_target), factor


def solve(block: Block, options: Options) -> tuple[Fit, Factor]:
    return (twin_for(block) or portable.solve)(block, options)
