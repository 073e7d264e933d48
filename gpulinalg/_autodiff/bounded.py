"""`bounded_lstsq`. Near its solution it is a plain fit of the variables that are free, along any fixed sum."""

import math
from functools import partial

import numpy as np

from .._backend import Foreign, as_float64, block_entries, namespace, spans
from .._backend.linalg import triangular_factor
from .._bounded.bounded import bounded_lstsq as plain_bounded_lstsq
from .._bounded.limits import check_broadcasts
from .._regression.lstsq import LstsqResult
from .entrance import Plain, for_each_member, opened, with_axes
from .factors import ROOT, root_of
from .least_squares import contracted, product, through_root
from .operation import FACTOR, Arrays, Backward, Operation
from .regression import as_columns, as_lstsq_result, cotangent_of
from .solves import System, solved

_SIDE = FACTOR + "side"  # (..., p, k): -1 for a variable at its lower bound, 1 at its upper one, and 0 if it is free
_SPARE = 2.0


def _mean_of_free(xp: Foreign, is_free: Foreign, vectors: Foreign) -> Foreign:
    count = xp.sum(is_free, axis=-2, keepdims=True)
    return xp.sum(is_free * vectors, axis=-2, keepdims=True) / xp.where(count > 0, count, 1.0)


def _projected(xp: Foreign, has_total: bool, is_free: Foreign, vectors: Foreign) -> Foreign:
    """On the directions in which a solution can move."""
    return is_free * (vectors - _mean_of_free(xp, is_free, vectors) if has_total else vectors)


def _roots(a: Foreign, weights: Foreign, is_free: Foreign, has_total: bool) -> Foreign:
    """(..., k, p, p). A direction that is closed gets a row of its own, so that Cholesky's method can serve."""
    xp: Foreign = namespace(a)
    *batch, p, k = is_free.shape
    roots = xp.zeros((math.prod(batch) * k, p, p))
    if roots.size:
        a = a[..., None, :, :]
        if weights is not None:
            a = xp.where(weights.mT[..., None] > 0, a * xp.sqrt(as_float64(weights.mT[..., None])), 0.0)
        triangles = triangular_factor(as_float64(xp.reshape(a, (-1, *a.shape[-2:]))))
        owners = xp.broadcast_to(xp.arange(triangles.shape[0]).reshape(a.shape[:-2]), (*batch, k)).ravel()
        free = xp.reshape(is_free.mT, (-1, p, 1))
        for span in spans(roots.shape[0], block_entries(a) // p**2):
            own, projector = triangles[owners[span]], _projected(xp, has_total, free[span], xp.eye(p))
            size = xp.max(xp.abs(own), axis=1, keepdims=True)
            size = xp.max(size * free[span].mT, axis=2, keepdims=True) + size * (1 - free[span].mT)
            z = xp.concat([own @ projector, (xp.eye(p) - projector) * xp.where(size > 0, size, 1.0)], axis=1)
            with np.errstate(all="ignore"):
                roots[span] = projector @ root_of(z, xp.zeros(z.shape[0]), None)
    return xp.reshape(roots, (*batch, k, p, p))


def _forward(plain: Plain, device: str | None, given: Arrays, with_factors: bool) -> Arrays:
    total, bounds = (
        given["total"][..., 0, :] if "total" in given else None,
        (given[name][..., 0] for name in ("lower", "upper")),
    )
    b = for_each_member(given["b"], *(each.shape[:-2] for each in given.values()))
    fit = plain(given, b, *bounds, total=total, weights=given.get("weights"), device=device)
    found, x = {name: getattr(fit, name) for name in ("solution", "residual_ss", "rank", "status")}, fit.solution
    if with_factors:
        side: Foreign = namespace(x).where(
            x == given["lower"].astype(x.dtype), -1.0, 1.0 * (x == given["upper"].astype(x.dtype))
        )
        # The solver leaves a variable at 0 if its column depends on those that are free.
        is_spare = (x == 0) & (fit.rank < x.shape[-2])[..., None, None] & (x != 0).any(axis=-2, keepdims=True)
        side = namespace(x).where(is_spare & (side == 0), _SPARE, side)
        found |= {
            _SIDE: side.astype(x.dtype),
            ROOT: _roots(given["a"], given.get("weights"), 1.0 * (side == 0), total is not None).astype(x.dtype),
        }
    return found


def _rule(given: Backward) -> Arrays:
    xp, a, side = given.framework.xp, given.inputs["a"], given.outputs[_SIDE]
    b, weights = given.inputs["b"], given.inputs.get("weights")
    if weights is not None:  # since a row of no weight may hold anything
        is_complete = xp.all(xp.isfinite(a), axis=-1, keepdims=True) & xp.isfinite(b)
        a, b = xp.where(xp.isfinite(a), a, 0.0), xp.where(xp.isfinite(b), b, 0.0)
    is_solved = ~xp.isnan(given.outputs["residual_ss"][..., None, :])
    x, is_free, has_total = (
        xp.where(is_solved, given.outputs["solution"], 0.0),
        xp.astype(side == 0, a.dtype),
        "total" in given.inputs,
    )
    g, of_squares = (
        xp.where(is_solved, given.cotangents.get("solution", xp.zeros_like(x)), 0.0),
        cotangent_of(given, "residual_ss", is_solved),
    )

    def times(a: Foreign, *others: Foreign) -> Foreign:
        *own_weights, _, is_free, v = others
        project = partial(_projected, xp, has_total, is_free)
        return project(product(xp, a.mT, math.prod(own_weights, start=product(xp, a, project(v)))))

    u = solved(
        given.framework,
        System(times, lambda root, _, v: through_root(xp, root, v)),
        [a] if weights is None else [a, weights],
        [given.outputs[ROOT], is_free],
        g,
    )
    residual, of_b = b - product(xp, a, x), product(xp, a, u)
    found = {}
    if weights is not None:
        slope = of_b if of_squares is None else of_b + of_squares * residual
        found["weights"] = xp.where(is_complete, residual * slope, 0.0)
        residual, of_b = weights * residual, weights * of_b
    of_b = of_b if of_squares is None else of_b + 2 * of_squares * residual
    found |= {"b": of_b, "a": contracted(xp, [(residual, u), (of_b, -x)], a.shape) if "a" in given.wanted else None}
    if {"lower", "upper", "total"} & set(given.wanted):  # by the multipliers of the constraints
        slopes = g - product(xp, a.mT, of_b)
        found["total"] = price = _mean_of_free(xp, is_free, slopes) * has_total
        found |= {"lower": xp.where(side == -1, slopes - price, 0.0), "upper": xp.where(side == 1, slopes - price, 0.0)}
    return found


def bounded_lstsq(
    a: Foreign, b: Foreign, lower: Foreign, upper: Foreign, total: Foreign, weights: Foreign, device: str | None
) -> LstsqResult:
    limits = {
        "lower": -math.inf if lower is None else lower,
        "upper": math.inf if upper is None else upper,
        "total": total,
    }
    framework, arrays = opened({"a": a, "b": b, "weights": weights, **limits})
    xp, (inputs, problem) = (
        framework.xp,
        as_columns(framework, {name: arrays[name] for name in ("a", "b", "weights") if name in arrays}),
    )
    batch, axes = problem.batch, problem.x.ndim - 1
    for name in "lower", "upper":
        check_broadcasts(tuple(arrays[name].shape), name, (*batch, problem.x.shape[-1]))
        inputs[name] = with_axes(xp, arrays[name], axes)[..., None]
    if (sums := arrays.get("total")) is not None:
        by_target = not problem.single_target and sums.ndim > len(batch)
        check_broadcasts(tuple(sums.shape), "total", (*batch, problem.k) if by_target else batch)
        inputs["total"] = with_axes(xp, sums if by_target else sums[..., None], axes)[..., None, :]
    plain = Plain(plain_bounded_lstsq, inputs)
    found = framework.run(
        Operation("bounded_lstsq", partial(_forward, plain, device), _rule, ("solution", "residual_ss")), inputs
    )
    return as_lstsq_result(plain, found, problem.single_target, {"device": device})
