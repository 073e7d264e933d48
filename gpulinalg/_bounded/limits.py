"""Bounds and totals as users give them, checked, and with one row for each member."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Foreign, HostArray
from .._backend.arrays import eps_of
from .._backend.noise import noise_of
from .._backend.placement import Placement
from .._labels import check_last_axis
from .._sources import Problem, as_source, numbers_on_host


class Limits(NamedTuple):
    lower: Array  # (members, p)
    upper: Array
    total: Array | None  # (members, k)


def _place(name: str, array: HostArray, mask: HostArray) -> str:
    """The first entry of an array that lies under a mask of its broadcast shape, with its value."""
    first = np.unravel_index(mask.argmax(), mask.shape)[mask.ndim - array.ndim :]
    index = tuple(int(i) % length for i, length in zip(first, array.shape, strict=True))
    return f"{name}{list(index) or ''} is {array[index]}"


def check_broadcasts(given: tuple[int, ...], name: str, shape: tuple[int, ...]) -> None:
    if len(given) > len(shape) or any(
        own not in (1, size) for own, size in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"{name} has shape {given}; pass one number, or an array that broadcasts to {shape}.")


def _checked(value: Foreign, name: str, shape: tuple[int, ...], banned: tuple[float, ...]) -> HostArray:
    check_broadcasts((array := numbers_on_host(value, name)).shape, name, shape)
    if (is_bad := np.isnan(array) | np.isin(array, banned)).any():
        remedy = "pass a finite number, or None" if name == "total" else "pass a number, with -inf or inf for no bound"
        raise ValueError(f"{_place(name, array, is_bad)}; {remedy}.")
    return array


def _bound(problem: Problem, value: Foreign, name: str, none: float) -> HostArray:
    check_last_axis("a", problem.call.labels.first, name, value)
    return _checked(none if value is None else value, name, (*problem.batch, problem.x.shape[-1]), (-none,))


def _by_member(array: HostArray, shape: tuple[int, ...], where: Placement) -> Array:
    """What all members share is sent once."""
    members = math.prod(shape[:-1])
    if math.prod(array.shape[:-1]) == 1:
        return where.xp.broadcast_to(where.put(array.reshape(1, -1)), (members, shape[-1]))
    return where.put(np.broadcast_to(array, shape).reshape(members, shape[-1]))


def limits_of(problem: Problem, lower: Foreign, upper: Foreign, total: Foreign) -> Limits:
    where, batch, p = problem.call.where, problem.batch, problem.x.shape[-1]
    low, high = _bound(problem, lower, "lower", -math.inf), _bound(problem, upper, "upper", math.inf)
    if (is_crossed := low > high).any():
        raise ValueError(
            f"{_place('lower', low, is_crossed)}, but {_place('upper', high, is_crossed)}; no value lies between. "
            "For no bound, pass None."
        )
    bounds = _by_member(low, (*batch, p), where), _by_member(high, (*batch, p), where)
    if total is None:
        return Limits(*bounds, None)
    by_target = not problem.single_target and np.ndim(total) > len(batch)
    if by_target:
        check_last_axis("b", problem.call.labels.inputs["b"], "total", total)
    sums = _checked(total, "total", (*batch, problem.k) if by_target else batch, (-math.inf, math.inf))
    own = sums if by_target else sums[..., None]
    ends = [np.broadcast_to(each, (*each.shape[:-1], p)) for each in (low, high)]
    least, most = (each.sum(axis=-1, keepdims=True) for each in ends)
    given = [as_source(each, "") for each in (lower, upper, total) if each is not None]
    noise = noise_of(max(eps_of(each.data, each.like) for each in given))
    below, above = (noise * abs(each).sum(axis=-1, keepdims=True) for each in ends)  # as ten tenths make 1
    if (is_out := (own < least - below) | (own > most + above)).any():
        least, most = (np.broadcast_to(each, is_out.shape)[is_out][0] for each in (least, most))
        shown = _place("total", sums, is_out if by_target else is_out[..., 0])
        raise ValueError(f"{shown}, but the bounds allow only sums from {least} to {most}; change it or widen them.")
    return Limits(*bounds, _by_member(np.clip(own, least, most), (*batch, problem.k), where))
