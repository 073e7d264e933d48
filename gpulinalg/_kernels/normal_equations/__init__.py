"""A stack of least-squares problems, by centred normal equations: summarised, factored and solved at once.

Contract: each member is solved to the accuracy of `options.precision`, with refinement if its condition
estimate calls for that, or else gets NaN and TRY_NEXT. That covers members that are ill-conditioned,
rank-deficient, out of range or not finite. One with fewer than `min_nobs` rows gets NO_DATA. Bad values never
raise, and no member affects another. Arithmetic is float64 for either dtype.
"""

from collections.abc import Callable
from typing import TypeAlias

from ..._backend import namespace
from ..block import Block
from ..dispatch import suits_lanes, use_cpu_twin, use_cuda_twin
from . import portable
from .contract import BY_TARGET, Factor, Fit, Options

_Version: TypeAlias = Callable[[Block, Options], tuple[Fit, Factor]]

# The twins take one target at a time. For more than this, factoring once and multiplying wins.
_MOST_FUSED_TARGETS = 8


def twin_for(block: Block) -> _Version | None:
    if block.y.shape[2] > _MOST_FUSED_TARGETS:
        return None
    if use_cuda_twin(block.x):
        from . import cuda

        return cuda.solve if cuda.suits(block) else None
    if use_cpu_twin(block.x) and suits_lanes(block.x):
        from . import cpu

        return cpu.solve
    return None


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
    if (twin := twin_for(block)) is None:
        return portable.solve(block, options)
    return twin(block, options) if block.y.shape[2] == 1 else _target_by_target(twin, block, options)
