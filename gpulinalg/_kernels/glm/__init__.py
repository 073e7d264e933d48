"""Generalised linear models and robust fits, by iteratively reweighted least squares.

Contract: `fit_whole` gives OK only where the estimate exists and Cholesky's method has its digits, and SEPARATED only
with a direction that proves it. It leaves every other member, and any that holds a bad value, with TRY_NEXT. The other
functions make one pass over a block, whose gaps must have been left out, for an iteration on the host. No member
affects another, and arithmetic is float64 for either dtype.
"""

import numpy as np

from ..._backend import (
    Array,
    Foreign,
    HostArray,
    all_to_host,
    as_float64,
    block_entries,
    end_to_end,
    is_numpy,
    namespace,
    to_host,
)
from ..._backend.linalg import sum_rows
from ..._backend.loops import count_call
from ..._backend.noise import Precision, summation_error
from ..._codegen import Fixed
from .. import gram
from ..block import Block
from ..dispatch import repays_cpu_twin, twins_enabled, use_cuda_twin
from ..launch import WARP, resident_warps, room
from ..traced import ColumnNoise, run, team_size
from . import portable
from .contract import Constants as Constants
from .contract import Estimates as Estimates
from .contract import Figures as Figures
from .contract import Linearised as Linearised
from .contract import Model as Model
from .contract import Movement as Movement
from .contract import Point as Point
from .contract import Settings as Settings
from .contract import Stage as Stage
from .contract import Sums, Survey
from .contract import Wanted as Wanted
from .parts import PartSums, Runs, linearise_parts, survey_parts
from .portable import Surveyed as Surveyed
from .whole import Noise, fit_members

_MOST_UNROLLED = 9  # columns, whose products take a few sweeps over the rows
_MOST_COLUMNS = 64  # beyond which a library's matrix product is faster
_MOST_WHOLE_ENTRIES = 2**17  # of a member's rows in scratch memory, for a CPU's cache to hold its lanes'
_ROW_COST, _USUAL_PASSES = 16, 8  # of a row's functions, in entries that are read; and in a fit
# A CPU's run stays in its fastest cache, and its part repays writing the products. A warp's run fills its threads.
_CPU_RUN_ENTRIES, _LEAST_RUN_ROWS, _CPU_PART_ROWS, _LEAST_CPU_PARTS = 2**10, 32, 2**12, 16


def _width(like: Array, p: int) -> Foreign:
    """A GPU's registers are left to the family's functions."""
    return Fixed(p + 1) if p < _MOST_UNROLLED and not use_cuda_twin(like) else p + 1


def _pass_cost(p: int) -> int:
    return _ROW_COST + p * (p + 8) // 8


def has_twin(like: Array, members: int, n: int, p: int) -> bool:
    """For the passes over such a stack."""
    return use_cuda_twin(like) or repays_cpu_twin(like, members * (n + p) * (p + _ROW_COST // 2))


def makes_temporaries(like: Array, p: int) -> bool:
    """Whether a twin's pass copies its block."""
    return p >= _MOST_COLUMNS and like.dtype != namespace(like).float64


def suits_whole(model: Model, block: Block) -> bool:
    """Each model is a compile of its own, so a loop of calls counts for one model alone."""
    members, n, p = block.x.shape
    if p >= min(_MOST_COLUMNS, n + 1) or n * (p + 7) > _MOST_WHOLE_ENTRIES:
        return False
    return has_twin(block.x, members, n, p) or (
        is_numpy(block.x) and count_call((model, p), _USUAL_PASSES) and twins_enabled()
    )


def fit_whole(model: Model, block: Block, settings: Settings, precision: Precision, keeps_inverse: bool) -> Estimates:
    like, (members, n, p), q = block.x, block.x.shape, block.x.shape[2] + 1
    inverse = room(like, (members, q, q))[0] if keeps_inverse else None
    figures = room(like, (len(Figures._fields), members))[0].T
    out = Estimates._make([*room(like, (members,), dtype="i1"), *room(like, *[(members, q)] * 3), figures, inverse])
    given = Fixed(model), _width(like, p), block._replace(keys=None), settings
    noise = Noise(ColumnNoise.of(precision, like, max(p, 1)), summation_error(n))
    cost = _USUAL_PASSES * (n + p) * _pass_cost(p)
    run(fit_members, like, members, *given, noise, out, team=team_size(n), cost=cost)
    return out


def _cut(block: Block, entries_each: int) -> tuple[int, Runs]:
    """Into how many parts, of which runs, if each leaves so many entries."""
    members, n, p = block.x.shape
    length = min(max(_CPU_RUN_ENTRIES // (p + 7), _LEAST_RUN_ROWS), n)
    parts = _LEAST_CPU_PARTS * -(-n // (_CPU_PART_ROWS * _LEAST_CPU_PARTS))
    if use_cuda_twin(block.x):
        length, parts = min(2 * WARP, n), min(resident_warps(), block_entries(block.x) // entries_each) // members
    count = -(-n // (max(parts, 1) * length))
    return -(-n // (count * length)), Runs(count, length)


def _run_parts(kernel: Foreign, block: Block, parts: int, runs: Runs, *arguments: Foreign) -> None:
    cost = runs.count * runs.length * _pass_cost(block.x.shape[2])
    run(kernel, block.x, block.x.shape[0] * parts, *arguments, team=WARP, cost=cost)


def survey(model: Model, settings: Settings, is_traced: bool, block: Block) -> Surveyed:
    if not is_traced:
        return portable.survey(model, block, settings)
    like, (members, _, p), block = block.x, block.x.shape, block._replace(keys=None, constants=None)
    parts, runs = _cut(block, 2 * p + 2)
    out = end_to_end(like, (members, parts, len(Survey._fields)), (members, parts, 2, p + 1))
    _run_parts(survey_parts, block, parts, runs, Fixed(model), _width(like, p), block, settings, runs, *out)
    totals, ranges = all_to_host(*out)
    return Surveyed(Survey._make(totals.sum(axis=1).T), ranges[:, :, 0].min(axis=1), ranges[:, :, 1].max(axis=1))


def _in_parts(
    model: Model, stage: Stage, settings: Settings, point: Point, block: Block, wanted: Wanted, by_row: bool
) -> PartSums:
    like, (members, n, p), block = block.x, block.x.shape, block._replace(keys=None, constants=None)
    parts, runs = _cut(block, (height := p + 2 if wanted == "products" else 1) * (p + 1))
    padded, has_sizes = parts * runs.count * runs.length, model.is_robust and stage == "step"
    shapes = (parts, len(Sums._fields) + len(Movement._fields)), (parts, height, p + 1), (padded, 3), (padded,)
    is_wanted = True, wanted != "sums", by_row, has_sizes
    out = PartSums._make(
        room(like, (members, *shape))[0] if is_kept else None for shape, is_kept in zip(shapes, is_wanted, strict=True)
    )
    given = Fixed(model), Fixed(stage), Fixed(wanted), _width(like, p), block, settings, portable.on_device(point, like)
    _run_parts(linearise_parts, block, parts, runs, *given, runs, out)
    return out._replace(by_row=out.by_row[:, :n] if by_row else None, sizes=out.sizes[:, :n] if has_sizes else None)


def _by_definition(
    model: Model, settings: Settings, point: Point, block: Block
) -> tuple[Foreign, portable.Design, Point]:
    observed, point = portable.opened(model, settings, point, block)
    return observed, portable.Design(block.x, observed.weight != 0, point.shift, settings.centre), point


def _by_scatter(x: Array, by_row: Array, shift: HostArray, centre: bool) -> HostArray:
    """The products of many columns."""
    weight = by_row[:, :, 0]
    found = gram.scatter(Block(as_float64(x), (by_row[:, :, 1] / weight)[:, :, None], weight), centre, double=True)
    total, own_shift, offset, products = all_to_host(found.weight, found.shift, found.offset, found.products)
    mean = np.c_[np.full(len(total), float(centre)), (own_shift - np.c_[shift[:, 1:], 0 * total]) + offset]
    out: HostArray = total[:, None, None] * mean[:, :, None] * mean[:, None, :-1]
    out[:, 1:, 1:] += products.mT
    return out


def linearise(
    model: Model, stage: Stage, settings: Settings, point: Point, wanted: Wanted, is_traced: bool, block: Block
) -> Linearised:
    """The point is on the host."""
    if not is_traced:
        return portable.linearise(model, stage, *_by_definition(model, settings, point, block), wanted)
    xp, (members, _, p), products = namespace(block.x), block.x.shape, None
    is_wide = wanted == "products" and p >= _MOST_COLUMNS
    out = _in_parts(model, stage, settings, point, block, "sums" if is_wide else wanted, is_wide)
    if out.products is None:
        totals = to_host(out.totals)
        products = _by_scatter(block.x, out.by_row, point.shift, bool(settings.centre)) if is_wide else None
    else:
        totals, products = all_to_host(out.totals, sum_rows(xp.reshape(out.products, (*out.products.shape[:2], -1))))
        products = products.reshape(members, -1, p + 1)
    sums, movement = np.split(totals.T, [len(Sums._fields)])
    sizes = [] if out.sizes is None else [out.sizes]
    return Linearised(Sums._make(sums.sum(axis=1)), Movement._make(movement.max(axis=1)), products, sizes)


def working_rows(
    model: Model, settings: Settings, point: Point, is_traced: bool, stage: Stage, block: Block
) -> list[Array]:
    """Each row's weight, score, and predictor less the offset, (members, n)."""
    if is_traced:
        by_row = _in_parts(model, stage, settings, point, block, "sums", True).by_row
        return [by_row[:, :, j] for j in range(3)]
    return portable.working_rows(model, stage, *_by_definition(model, settings, point, block))
