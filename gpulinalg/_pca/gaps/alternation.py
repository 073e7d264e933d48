"""Alternating least squares. Its state, the axes along the data's shorter side, stays on the host."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import HostArray, overwrite_members, take_members
from ..._backend.interrupts import check_wanted
from ..._backend.noise import EPS, Precision
from ..request import Request
from .field import Field
from .halves import Halves
from .memory import Memory
from .start import leading_axes
from .trust import Trust
from .turns import in_order, singular_pairs

MOST_STEPS = 1000
# It ends when a step changes the model by less than this share of the residual: in float64, and in float32.
_TOLERANCE, _SINGLE_TOLERANCE = 1e-8, 1e-5
# Or by less than this many roundings of the data, which is how a perfect fit ends. A float32 entry's are far coarser.
_ROUNDINGS, _SINGLE_ROUNDINGS = 8, 1 / 16
# Where this share of the lines are patches, as in records of different eras, a fit may end in a poor local optimum.
# Some steps with components to spare mostly lead out of it, which counts if this share of the residual is left.
_MANY_PATCHES, _DETOUR_STEPS, _DETOUR_SPARE, _DETOUR_GAIN = 0.1, 100, 2, 0.9
_FRESH_LOOKS = 3, 6, 12, 24  # the steps after which each line is judged afresh


class State(NamedTuple):
    axes: HostArray  # as in `Halves`, and orthonormal
    residual: HostArray  # (members,), its norm
    done: HostArray  # (members,)
    trust: Trust


class Found(NamedTuple):
    """On the host, in the units of a `Field`."""

    loadings: HostArray  # (members, p, k), orthogonal
    mean: HostArray  # (members, p), in those of its x
    singular_values: HostArray  # (members, k)
    residual: HostArray  # (members,)
    done: HostArray  # (members,)
    doubt: HostArray  # of a row
    axes: HostArray  # as in `Halves`
    patches: HostArray  # (members,), their share of one side's lines


def least_step(field: Field, precision: Precision) -> HostArray:
    return np.asarray(max(_ROUNDINGS * EPS, _SINGLE_ROUNDINGS * precision.eps) * np.sqrt(field.uncentred.sum(axis=1)))


def _level(axes: HostArray, field: Field, centre: bool) -> HostArray:
    """Without what is not theirs to hold: lines that have no data, and the mean of centred rows."""
    root = (field.row_root if field.is_wide else field.column_root)[:, :, None]
    axes = axes * (root > 0)
    return axes - root * (root.mT @ axes / np.maximum(root.mT @ root, 1)) if centre and field.is_wide else axes


def _iterate(field: Field, request: Request, state: State, steps: int, most_steps: int) -> Found:
    k, centre, floor, last_size = request.wanted, request.centre, least_step(field, request.precision), np.inf
    halves, memory, rows = Halves(field, k, centre), Memory(), np.count_nonzero(field.row_root, axis=1)[:, None]
    tolerance, (axes, residual, done, trust) = _TOLERANCE if request.precision.eps == EPS else _SINGLE_TOLERANCE, state
    while True:
        check_wanted()
        before, (change, residual, products), steps = residual, halves.step(axes, trust), steps + 1
        change[:, :, :k] -= axes[:, :, :k] @ (axes[:, :, :k].mT @ change[:, :, :k])  # which the other side would undo
        change, values = _level(change, field, centre), abs(products.diagonal(0, 1, 2))
        metric = np.concatenate([values, rows], axis=1)[:, : axes.shape[2]]
        size = np.sqrt(np.vecdot((change * change).sum(axis=1), metric))
        moved, is_worse, last_size = (
            np.maximum(size, abs(residual - before)),
            (residual > before) & (size > last_size),
            size,
        )
        trust, is_final = trust.updated(field, steps, values, residual, moved, partial(halves.leading, axes))
        done = done | (moved <= floor) | (is_final & (moved <= tolerance * residual))
        if steps >= most_steps or 2 * np.count_nonzero(done) >= len(done):
            break
        halves.marks = (None, None) if steps in _FRESH_LOOKS else halves.marks
        axes = _level(axes + memory.move(change, metric, is_worse) * ~done[:, None, None], field, centre)
        turn, _ = in_order(axes, products)
        memory.turn(turn)
        axes = axes @ turn
    (loadings, mean), (values, turn) = halves.of_columns(axes), singular_pairs(products)
    found = Found(
        loadings @ turn,
        np.array(mean),
        values,
        residual,
        done.copy(),
        halves.doubts(trust)[field.is_wide],
        axes,
        halves.patches(trust),
    )
    if steps < most_steps and not done.all():  # the rest go on without those that have ended
        left: HostArray = np.flatnonzero(~done)
        rest = take_members(State(axes, residual, done, trust), left)
        overwrite_members(found, ~done, left, _iterate(field.of(left), request, rest, steps, most_steps))
    return found


def _start(field: Field, request: Request, rng: np.random.Generator) -> State:
    axes, values = leading_axes(field, request.wanted, rng)
    turn, values = in_order(axes := _level(axes, field, request.centre), values[:, None, :] * np.eye(request.wanted))
    axes = np.pad(axes @ turn, ((0, 0), (0, 0), (0, int(request.centre and not field.is_wide))))
    trust = Trust.at_start(field, values, request.precision.eps)
    return State(axes, trust.residual, np.zeros(len(axes), bool), trust)


def _by_detour(field: Field, request: Request, start: State, rng: np.random.Generator) -> Found:
    k, wider = request.wanted, request._replace(wanted=request.wanted + _DETOUR_SPARE)
    found = _iterate(field, wider, _start(field, wider, rng), 0, _DETOUR_STEPS)
    trust = start.trust._replace(values=np.minimum(found.singular_values[:, :k] ** 2, start.trust.most))
    axes = np.delete(found.axes, range(k, wider.wanted), axis=2)
    return _iterate(field, request, start._replace(axes=axes, trust=trust), 0, MOST_STEPS)


def alternate(field: Field, request: Request, rng: np.random.Generator) -> Found:
    found = _iterate(field, request, start := _start(field, request, rng), 0, MOST_STEPS)
    is_exact = found.residual < _TOLERANCE * np.sqrt(field.squares.sum(axis=1))
    doubtful: HostArray = np.flatnonzero((found.patches > _MANY_PATCHES) & ~is_exact)
    if len(doubtful) and request.wanted + _DETOUR_SPARE < start.axes.shape[1]:
        other = _by_detour(field.of(doubtful), request, take_members(start, doubtful), rng)
        better: HostArray = np.flatnonzero(other.done & (other.residual < _DETOUR_GAIN * found.residual[doubtful]))
        for own, new in zip(found, take_members(other, better), strict=True):
            own[doubtful[better]] = new
    return found
