"""Alternating least squares. Its state, the axes along the data's shorter side, stays on the host."""

from typing import NamedTuple

import numpy as np

from ..._backend import HostArray, from_host, overwrite_members, take
from ..._backend.interrupts import check_wanted
from ..._backend.noise import EPS, Precision
from ..request import Request
from .field import Field
from .halves import Halves
from .memory import Memory
from .start import leading_axes
from .turns import in_order, singular_pairs

MOST_STEPS = 1000
# It ends when a step changes the model by less than this share of the residual: in float64, and in float32.
_TOLERANCE, _SINGLE_TOLERANCE = 1e-8, 1e-5
# Or by less than this many roundings of the data, which is how a perfect fit ends. A float32 entry's are far coarser.
_ROUNDINGS, _SINGLE_ROUNDINGS = 8, 1 / 16
_LOOKS = 3, 6, 12, 24  # the steps after which the residual is sampled, and each line is judged afresh
# A component that grows beyond this many times what the start allows does so in the gaps, which earns it no trust.
_MOST_GROWTH = 2
_START_ROUNDINGS = 1e4  # of the start's largest value, below which its others say nothing


class State(NamedTuple):
    axes: HostArray  # as in `Halves`, and orthonormal
    values: HostArray  # (members, k), about the squared singular values
    most: HostArray  # (members, k), that those count for
    residual: HostArray  # (members,), its norm
    leading: HostArray  # (members,), the share of its square that lies in one direction
    done: HostArray  # (members,)


class Found(NamedTuple):
    """On the host, in the units of a `Field`."""

    loadings: HostArray  # (members, p, k), orthogonal
    mean: HostArray  # (members, p), in those of its x
    singular_values: HostArray  # (members, k)
    most: HostArray  # the rest are as in `State`
    residual: HostArray
    leading: HostArray
    done: HostArray


def least_step(field: Field, precision: Precision) -> HostArray:
    return np.asarray(max(_ROUNDINGS * EPS, _SINGLE_ROUNDINGS * precision.eps) * np.sqrt(field.uncentred.sum(axis=1)))


def _level(axes: HostArray, field: Field, centre: bool) -> HostArray:
    """Without what is not theirs to hold: lines that have no data, and the mean of centred rows."""
    root = (field.row_root if field.is_wide else field.column_root)[:, :, None]
    axes = axes * (root > 0)
    return axes - root * (root.mT @ axes / np.maximum(root.mT @ root, 1)) if centre and field.is_wide else axes


def _iterate(field: Field, request: Request, state: State, steps: int) -> Found:
    k, centre, floor, last_size = request.wanted, request.centre, least_step(field, request.precision), np.inf
    halves, memory, rows = Halves(field, k, centre), Memory(), np.count_nonzero(field.row_root, axis=1)[:, None]
    tolerance = _TOLERANCE if request.precision.eps == EPS else _SINGLE_TOLERANCE
    while True:
        check_wanted()
        axes, steps = state.axes, steps + 1
        change, residual, products = halves.step(axes, np.minimum(state.values, state.most), *state[3:5])
        change[:, :, :k] -= axes[:, :, :k] @ (axes[:, :, :k].mT @ change[:, :, :k])  # which the other side would undo
        change = _level(change, field, centre)
        metric = abs(np.concatenate([products.diagonal(0, 1, 2), rows], axis=1)[:, : axes.shape[2]])
        size = np.sqrt(np.vecdot((change * change).sum(axis=1), metric))
        is_still = np.maximum(size, abs(residual - state.residual)) <= tolerance * residual + floor
        is_worse, last_size = (residual > state.residual) & (size > last_size), size
        state = state._replace(residual=residual, done=(done := state.done | (is_still & (steps > _LOOKS[0]))))
        if steps >= MOST_STEPS or 2 * np.count_nonzero(done) >= len(done):
            break
        if steps in _LOOKS:
            state, halves.marks = (
                state._replace(leading=np.where(done, state.leading, halves.leading(axes))),
                (None, None),
            )
        axes = _level(axes + memory.move(change, metric, is_worse) * ~done[:, None, None], field, centre)
        turn, values = in_order(axes, products)
        memory.turn(turn)
        state = state._replace(axes=axes @ turn, values=values)
    (loadings, mean), (values, turn) = halves.of_columns(axes), singular_pairs(products)
    found = Found(loadings @ turn, np.array(mean), values, *map(np.array, state[2:]))
    if steps < MOST_STEPS and not done.all():  # the rest go on without those that have ended
        left: HostArray = np.flatnonzero(~done)
        part = Field(take(field.x, from_host(left, field.x)), *(each[left] for each in field[1:]))
        overwrite_members(found, ~done, left, _iterate(part, request, State._make(each[left] for each in state), steps))
    return found


def alternate(field: Field, request: Request, rng: np.random.Generator) -> Found:
    axes, values = leading_axes(field, request.wanted, rng)
    turn, values = in_order(axes := _level(axes, field, request.centre), values[:, None, :] * np.eye(request.wanted))
    axes = np.pad(axes @ turn, ((0, 0), (0, 0), (0, int(request.centre and not field.is_wide))))
    values /= field.share[:, None] ** 2  # since a gap at the mean has none of them
    most = _MOST_GROWTH * (values + values[:, :1] * _START_ROUNDINGS * request.precision.eps)
    residual = np.sqrt(np.maximum(field.squares.sum(axis=1) - field.share * values.sum(axis=1), 0))
    return _iterate(field, request, State(axes, values, most, residual, 0 * residual, np.zeros(len(axes), bool)), 0)
