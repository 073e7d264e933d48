"""A stack of nonlinear least-squares problems, by Levenberg-Marquardt steps with bounds. Every step is solved by QR.

Contract: a member is OK only where an undamped step would move it by under `settings.tolerance` of its standard errors,
or by its rounding. It is RANK_DEFICIENT if its derivatives are then dependent or flat. One whose steps run out, or
stall, is FAILED with its last parameters, or with NaN if its model is not finite at the start. No member affects
another, and the data in use must be finite. Arithmetic is float64 for either dtype.
"""

from functools import partial

import numpy as np

from ..._backend import (
    Array,
    DType,
    Foreign,
    all_to_host,
    cast,
    from_host,
    full,
    is_numpy,
    map_fields,
    namespace,
    to_host,
)
from ..._backend.loops import count_call
from ..._codegen import Fixed
from ..dispatch import twins_enabled, use_cuda_twin, worth_compiling
from ..launch import WARP, resident_warps, room
from ..traced import run
from . import portable
from .contract import Box as Box
from .contract import Curves as Curves
from .contract import Fitted as Fitted
from .contract import Model as Model
from .contract import Settings as Settings
from .contract import Sums
from .losses import LOSSES, ROBUST
from .rows import MOST_UNROLLED, Fit, linearise_parts, merge_factors
from .traced import fit_curves

_MOST_COMPILED_PARAMETERS = 16
_PASS_COST, _USUAL_PASSES = 8, 8  # of a row, in entries that are read; and in a fit
_LEAST_LONG_ROWS = 2**12  # whose pass repays the Python of a step
# A CPU's part is long enough to repay its factor. A GPU has many threads to feed, and each merges so many factors.
_CPU_PART_ROWS, _LEAST_GPU_PART_ROWS, _MERGED_PARTS = 1000, 16, 64
_LEAST_QUEUES, _MOST_QUEUED_ROWS = 64, 2**16  # so that a CPU's threads balance, and Ctrl-C is prompt
_MOST_FOR_A_THREAD = 16  # members, among which a slow one holds up its warp for less of the time


def evaluate(model: Model, params: Array, x: list[Array]) -> list[Array]:
    """The program's outputs on arrays. `params` is (..., p), and all are float64."""
    number: Foreign = np.float64 if is_numpy(params) else partial(full, (), like=params)
    inputs = {"parameter": [params[..., j : j + 1] for j in range(params.shape[-1])], "x": x}
    return model.program(namespace(params), number, constant=list(map(number, model.constants)), **inputs)


def is_compiled(model: object) -> bool:
    return isinstance(model, Model) and len(model.program.outputs) - 1 <= _MOST_COMPILED_PARAMETERS


def by_definition(
    evaluate: portable.Evaluate, curves: Curves, box: Box, loss: str, settings: Settings, rows: int
) -> Fitted:
    """In float64. It evaluates so many `rows` at a time."""
    linearise = partial(portable.linearised, evaluate, curves, LOSSES[loss], settings.loss_scale, rows)
    return portable.iterate(linearise, box, loss in ROBUST, settings)


def _linearised_in_parts(fit: Fit, p: int, curves: Curves, places: Array, params: Array) -> portable.Linearised:
    """Of parameters on the host, and for it."""
    like, (members,), n, side = curves.y, places.shape, curves.y.shape[1], p + 1
    groups = -(-n // (_CPU_PART_ROWS * _MERGED_PARTS))
    if use_cuda_twin(like):
        groups = max(min(n // _LEAST_GPU_PART_ROWS, resident_warps() * WARP // members) // _MERGED_PARTS, 1)
    parts = groups * _MERGED_PARTS
    factors, merged, sums = room(
        like, *((members, each, side, side) for each in (parts, groups)), (members, len(Sums._fields), parts)
    )
    given = fit, curves, from_host(places, like), from_host(params, like), factors, sums
    run(linearise_parts, like, members * parts, *given, cost=_PASS_COST * p * n // parts)
    rows = namespace(like).reshape(factors, (members, -1, side))
    run(
        merge_factors,
        like,
        members * groups,
        Fixed(p),
        rows,
        _MERGED_PARTS * side,
        merged,
        cost=_MERGED_PARTS * side**2,
    )
    upper, totals = all_to_host(merged, namespace(like).sum(sums, axis=2))
    return portable.Linearised(
        portable.merged(upper[:, 0], upper[:, 1:].reshape(members, -1, side)), Sums._make(totals.T)
    )


def _in_one_kernel(fit: Fit, curves: Curves, box: Box, settings: Settings, dtype: DType) -> Fitted:
    like, (members, n), p = curves.y, curves.y.shape, box.start.shape[1]
    floats = room(like, (members, p), (members, p), (members, p, p), (members,), dtype=dtype)
    out = Fitted(*room(like, (members,), dtype="i1"), *floats, *room(like, *[(members,)] * 3, dtype="i8"))
    length = min(members // _LEAST_QUEUES, _MOST_QUEUED_ROWS // max(n, 1))
    if use_cuda_twin(like):
        length = min(members // (resident_warps() * WARP), _MOST_FOR_A_THREAD)
    length, cost = max(length, 1), _PASS_COST * _USUAL_PASSES * (n + p)
    run(
        fit_curves,
        like,
        -(-members // length),
        fit,
        curves,
        box,
        settings,
        length,
        out,
        cost=length * cost,
        vectors=1 + (p <= MOST_UNROLLED),
    )
    return out


def _has_twin(model: Model, curves: Curves) -> bool:
    """Each model is a compile of its own, so a loop of calls counts for one model alone."""
    (members, n), like = curves.y.shape, curves.y
    if not is_compiled(model):
        return False
    if not is_numpy(like):
        return use_cuda_twin(like)
    return (
        worth_compiling(_USUAL_PASSES * members * n) or count_call(model.program, _USUAL_PASSES)
    ) and twins_enabled()


def rounded(fitted: Fitted, dtype: DType) -> Fitted:
    return map_fields(lambda a: cast(a, dtype) if a.dtype == namespace(a).float64 else a, fitted)


def fit(model: Model, curves: Curves, box: Box, loss: str, settings: Settings, dtype: DType) -> Fitted:
    (members, n), p = curves.y.shape, box.start.shape[1]
    if not _has_twin(model, curves):
        rows = portable.rows_at_a_time(curves, p)
        return rounded(
            by_definition(lambda _, *given: evaluate(model, *given), curves, box, loss, settings, rows), dtype
        )
    compiled = Fit(Fixed(model.program), Fixed(loss), model.constants, settings.loss_scale)
    if n < max(_LEAST_LONG_ROWS, members):
        return _in_one_kernel(compiled, curves, box, settings, dtype)
    linearise = partial(_linearised_in_parts, compiled, p, curves)
    found = portable.iterate(linearise, map_fields(to_host, box), loss in ROBUST, settings)
    return rounded(map_fields(lambda a: from_host(a, curves.y), found), dtype)
