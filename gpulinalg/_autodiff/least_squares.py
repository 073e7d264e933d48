"""The derivative of a weighted, penalised least-squares solution, tall or wide, at constant rank.

Targets are columns, (..., n, k). Weights are (..., n, 1 or k) and penalties (..., 1, 1 or k).
"""

from collections.abc import Iterable
from functools import partial
from string import ascii_uppercase
from typing import NamedTuple

from .._backend import Foreign
from .operation import Arrays, Framework, summed_to
from .solves import System, solved


def _stacked(xp: Foreign, columns: Iterable[Foreign]) -> Foreign:
    """As rows, which keeps each one contiguous."""
    return xp.concat(xp.broadcast_arrays(*(each.mT for each in columns)), axis=-2)


def contracted(xp: Foreign, pairs: list[tuple[Foreign, Foreign]], shape: tuple[int, ...]) -> Foreign:
    """The sum of `left @ right.mT` over the pairs, and over the batch axes along which this shape is shared."""
    batch = ascii_uppercase[: len(shape) - 2]
    kept = "".join(name for name, length in zip(batch, shape, strict=False) if length > 1)
    left, right = (_stacked(xp, side) for side in zip(*pairs, strict=True))
    return xp.reshape(xp.einsum(f"{batch}kn,{batch}kp->{kept}np", left, right), shape)


def product(xp: Foreign, matrix: Foreign, vectors: Foreign) -> Foreign:
    """`matrix @ vectors`, with no copy of a matrix that a batch shares."""
    return xp.einsum("...ij,...jk->...ik", matrix, vectors)


def through_root(xp: Foreign, root: Foreign, vectors: Foreign) -> Foreign:
    """Times the root and its transpose. It is (..., 1 or k, q, q)."""
    if root.shape[-3] == 1:
        return product(xp, root[..., 0, :, :], product(xp, root[..., 0, :, :].mT, vectors))
    return xp.einsum("...kij,...jk->...ik", root, xp.einsum("...kij,...ik->...jk", root, vectors))


class Design:
    """A matrix less the weighted mean of its rows, if it is centred. That is never formed for each set of weights."""

    def __init__(self, xp: Foreign, centre: bool, a: Foreign, weights: Foreign) -> None:
        self.xp, self.a, self.weights = xp, a, weights
        self.mean: Foreign = None
        if centre:
            self.total = xp.where((total := self.sums(weights)) > 0, total, 1.0)
            self.mean = product(xp, a.mT, weights) / self.total

    def sums(self, columns: Foreign) -> Foreign:
        return self.xp.sum(columns, axis=-2, keepdims=True)

    def weighted(self, columns: Foreign) -> Foreign:
        return columns if self.weights is None else self.weights * columns

    def root_weighted(self, columns: Foreign) -> Foreign:
        if self.weights is None:
            return columns
        return (
            self.xp.where(self.weights > 0, self.xp.sqrt(self.xp.where(self.weights > 0, self.weights, 1.0)), 0.0)
            * columns
        )

    def centred(self, columns: Foreign) -> Foreign:
        return columns if self.mean is None else columns - self.sums(self.weights * columns) / self.total

    def times(self, *vectors: Foreign) -> list[Foreign]:
        """In one pass."""
        k, found = (
            vectors[0].shape[-1],
            product(self.xp, _stacked(self.xp, vectors), self.a.mT).mT,
        )
        parts = [found[..., i * k : (i + 1) * k] for i in range(len(vectors))]
        return (
            parts
            if self.mean is None
            else [each - self.sums(self.mean * v) for each, v in zip(parts, vectors, strict=True)]
        )

    def transposed_times(self, columns: Foreign) -> Foreign:
        found = product(self.xp, self.a.mT, columns)
        return found if self.mean is None else found - self.mean * self.sums(columns)


def _times_products(xp: Foreign, centre: bool, is_wide: bool, a: Foreign, penalty: Foreign, *rest: Foreign) -> Foreign:
    """After any weights come the two constants, and then the vectors."""
    design, v = Design(xp, centre, a, rest[0] if len(rest) > 3 else None), rest[-1]
    if is_wide:
        return design.root_weighted(design.times(design.transposed_times(design.root_weighted(v)))[0]) + penalty * v
    return design.transposed_times(design.weighted(design.times(v)[0])) + penalty * v


class Solution(NamedTuple):
    """With zeros in all that is not finite, or belongs to a fit that has failed."""

    a: Foreign
    b: Foreign
    weights: Foreign  # None for ones, unless it is centred
    penalty: Foreign
    centre: bool
    x: Foreign  # (..., p, k)
    root: Foreign  # as from `design_factors`
    lacks_rank: Foreign  # (..., 1, 1 or k): 1 if the products along the shorter side are singular, and otherwise 0
    may_lack_rank: bool = True


def _inverse(framework: Framework, fit: Solution, vectors: Foreign) -> Foreign:
    """Of the products along the shorter side, plus the penalty."""
    xp, (n, p) = framework.xp, fit.a.shape[-2:]
    system = System(
        partial(_times_products, xp, fit.centre, n < p),
        lambda root, _, v: through_root(xp, root, v),
        lambda _, lacks: lacks,
    )
    parameters = [fit.a, fit.penalty, *([] if fit.weights is None else [fit.weights])]
    return solved(framework, system, parameters, [fit.root, fit.lacks_rank], vectors)


def solution_for(framework: Framework, fit: Solution) -> Foreign:
    """The x of a plain fit, worked out from its root."""
    a, b, xp = fit.a, fit.b, framework.xp
    if a.shape[-2] < a.shape[-1]:
        return product(xp, a.mT, _inverse(framework, fit, b))
    return _inverse(framework, fit, product(xp, a.mT, b))


def gradients(
    framework: Framework, fit: Solution, of_x: Foreign, of_intercept: Foreign, of_squares: Foreign, wanted: Foreign
) -> Arrays:
    """For "a", "b", "weights" and "penalty", from the cotangents of x, and of the next two, (..., 1, k), or None."""
    xp, a, x = framework.xp, fit.a, fit.x
    if fit.centre:  # so that no offset of the columns cancels in a product
        pooled = summed_to(xp, framework.constant(xp.broadcast_arrays(fit.weights, a[..., :1])[0]), (*a.shape[:-1], 1))
        shift = Design(xp, True, framework.constant(a), pooled).mean
        fit = fit._replace(a=(a := a - shift.mT))
    design, inverse, is_wide = (
        Design(xp, fit.centre, a, fit.weights),
        partial(_inverse, framework, fit),
        a.shape[-2] < a.shape[-1],
    )
    g = of_x if of_intercept is None else of_x - (design.mean + shift) * of_intercept
    b, pairs = design.centred(fit.b), []
    if is_wide:
        dual = inverse(design.root_weighted(b))
    if of_squares is not None:  # which a penalty leaves a slope. In a wide fit, x's rounding would swamp it
        exact = design.transposed_times(design.root_weighted(dual)) if is_wide else x
        g = g - 2 * fit.penalty * exact * of_squares

    if is_wide:
        along, fitted = design.times(g, x)
        s = inverse(design.root_weighted(along))
        of_b, weighted_dual = design.root_weighted(s), design.root_weighted(dual)
        if fit.centre:  # what rounding has left along the ones, a small penalty has magnified
            of_b, weighted_dual = (
                each - design.weights * design.sums(each) / design.total for each in (of_b, weighted_dual)
            )
        unseen, inside = g - design.transposed_times(of_b), design.transposed_times(design.root_weighted(inverse(s)))
        residual, of_penalty = b - fitted, -design.sums(s * dual)
        weights = xp.ones_like(b[..., :1]) if fit.weights is None else fit.weights
        is_known, safe = (weights > 0) & (fit.penalty > 0), xp.where(weights > 0, weights, 1.0)
        residual = xp.where(is_known, fit.penalty * weighted_dual / safe, residual)  # where that difference cancels
        pairs += [(weighted_dual, unseen), (fit.lacks_rank * design.weighted(residual), inside)]
        if "weights" in wanted:
            (moved,) = design.times(
                xp.where(fit.penalty > 0, unseen / xp.where(fit.penalty > 0, fit.penalty, 1.0), inside)
            )
            moved = xp.where(is_known, of_b / safe, moved)
    else:
        u = inverse(g)
        moved, fitted, *rest = design.times(u, x, *([inverse(x)] if fit.may_lack_rank else []))
        residual, of_b, of_penalty = b - fitted, design.weighted(moved), -design.sums(u * x)
        pairs += [(design.weighted(residual), u)]
        for each in rest:  # the second projection takes off the rounding of the first
            unseen = g - design.transposed_times(of_b)
            unseen = unseen - design.transposed_times(design.weighted(design.times(inverse(unseen))[0]))
            pairs += [(design.weighted(each), fit.lacks_rank * unseen)]

    direct = 0.0 if of_intercept is None else of_intercept / design.total
    of_b = of_b if of_intercept is None else of_b + design.weighted(direct)
    of_b = of_b if of_squares is None else of_b + 2 * of_squares * design.weighted(residual)
    found = {"b": of_b, "penalty": of_penalty}
    if "a" in wanted:
        found["a"] = contracted(xp, [*pairs, (of_b, -x)], a.shape)
    if "weights" in wanted:
        found["weights"] = residual * (moved + direct + (0.0 if of_squares is None else of_squares * residual))
    return found
