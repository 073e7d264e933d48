"""A stack of least-squares problems, by scaled and centred normal equations.

Contract: each member is solved to the accuracy in `contract.Goals`, with refinement if its condition
estimate calls for that, or else gets NaN and FAILED. That covers members that are ill-conditioned,
rank-deficient, out of range or not finite. One with fewer than `min_nobs` rows gets NO_DATA. Nothing raises,
and no member affects another. Arithmetic is float64 for either dtype, but see `gram`.
"""

from collections.abc import Callable

from ..._backend.namespaces import namespace
from ..block import Block
from ..dispatch import suits_lanes, use_cpu_twin, use_cuda_twin
from . import portable
from .contract import Fit, Options

# The twins take one target at a time. For more than this, factoring once and multiplying wins.
_MOST_FUSED_TARGETS = 8


def _target_by_target(solve_one: Callable[[Block, Options], Fit], block: Block, options: Options) -> Fit:
    k = block.y.shape[2]
    if k == 1:
        return solve_one(block, options)
    xp = namespace(block.x)
    if options.drop:  # the targets of one member share their rows
        block, options = block.without_gaps(), options._replace(drop=False)
    fits = [solve_one(block._replace(y=block.y[:, :, t : t + 1]), options) for t in range(k)]
    status = xp.max(xp.stack([fit.status for fit in fits]), axis=0)
    joined = {}
    for name in ("coef", "residual_norm", "intercept", "total_norm"):
        if getattr(fits[0], name) is not None:
            joined[name] = xp.concat([getattr(fit, name) for fit in fits], axis=1)
            joined[name][status != 0] = xp.nan
    return fits[0]._replace(status=status, **joined)


def solve(block: Block, options: Options) -> Fit:
    if block.y.shape[2] <= _MOST_FUSED_TARGETS and options.cov_type == "nonrobust":
        if use_cuda_twin(block.x):
            from . import cuda

            if cuda.suits(block):
                return _target_by_target(cuda.solve, block, options)
        elif use_cpu_twin(block.x) and suits_lanes(block.x):
            from . import cpu

            return _target_by_target(cpu.solve, block, options)
    return portable.solve(block, options)
