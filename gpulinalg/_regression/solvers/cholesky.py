"""The normal equations: one pass, and one more for each step of refinement that a member needs."""

from dataclasses import dataclass, replace

from ..._backend.array_types import Array
from ..._backend.errors import TRY_NEXT
from ..._backend.linalg import invert_upper
from ..._backend.namespaces import cast, full, identity, namespace
from ..._kernels import normal_equations
from ..._kernels.gram.contract import Scatter
from ..._kernels.normal_equations import portable
from ..._kernels.normal_equations.contract import Factor, Fit, Options
from ..._sources.reader import Reader
from ..._summaries.scatter import scatter_of
from ..factored import Factored, Solution, Solver


@dataclass(frozen=True, kw_only=True)
class _Factored(Factored):
    cholesky: portable.Cholesky


def _full_rank(like: Array, p: int) -> Array:
    return full(like.shape[:1], p, like, namespace(like).int32)


def summarise(rows: Reader, options: Options) -> Scatter:
    return rows.once(scatter_of, options.centre, options.double)


def factor(scatter: Scatter, options: Options) -> _Factored:
    cholesky = portable.factor(scatter, options)
    return _Factored(
        rank=_full_rank(scatter.count, scatter.products.shape[1]),
        status=cast(~cholesky.usable, namespace(scatter.count).int8) * TRY_NEXT,
        weight=scatter.weight,
        shift=scatter.shift,
        offset=scatter.offset,
        inverse_root=cholesky.inverse_root,
        upper=cholesky.upper,
        is_rough=scatter.is_single,
        cholesky=cholesky,
    )


def solve(rows: Reader, scatter: Scatter, factored: _Factored, options: Options) -> Solution:
    estimate = portable.Estimate(scatter, factored.cholesky, options)
    while rows.offers == "rows" and estimate.wants_rows:
        estimate.refine(rows.fold_long(estimate.residual, portable.add_residuals))
    return Solution(estimate.fit(rows.like), estimate.coef)


# A twin does all three steps in one launch, so the last two only unpack what it gave.


def _run_twin(rows: Reader, options: Options) -> tuple[Fit, Factor]:
    assert rows.whole is not None
    return normal_equations.solve(rows.whole, options)


def _unpack_factor(outputs: tuple[Fit, Factor], options: Options) -> Factored:
    (fit, (weight, shift, offset, upper, _)), xp = outputs, namespace(outputs[0].status)
    p, inverse_root = fit.coef.shape[2], upper
    if options.keep_factor:
        upper = xp.where(fit.status[:, None, None] == 0, upper, identity(p, upper))
        inverse_root = invert_upper(upper)
    rank = _full_rank(fit.status, p)
    return Factored(
        status=fit.status, rank=rank, weight=weight, shift=shift, offset=offset, inverse_root=inverse_root, upper=upper
    )


_FUSED = Solver(
    "cholesky",
    _run_twin,
    _unpack_factor,
    solve=lambda rows, outputs, factored, options: Solution(outputs[0], outputs[1].coef),
    suits=lambda rows, options: rows.whole is not None and normal_equations.twin_for(rows.whole) is not None,
)
SOLVER = Solver("cholesky", summarise, factor, solve, fused=_FUSED)
# Wide data is singular without a penalty, and a triangle of its rows is smaller than its scatter.
UNLESS_WIDE = replace(
    SOLVER, suits=lambda rows, _: rows.offers == "scatter" or (rows.offers == "rows" and rows.n >= rows.p)
)
