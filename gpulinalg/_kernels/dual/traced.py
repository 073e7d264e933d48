"""The traced dual kernel. A CPU's vectors run along the rows, and a GPU's team shares out each loop."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._backend import Foreign, HostArray, namespace
from ..._backend.errors import RANK_DEFICIENT
from ..._backend.noise import EPS, is_safe_size, rounding_of_squares
from ..._codegen import (
    Operand,
    Value,
    Variable,
    View,
    all_over,
    astype,
    dot,
    each,
    isnan,
    largest_over,
    loop,
    members,
    scratch,
    smaller,
    sqrt,
    sum_over,
    total,
    when,
    where,
)
from ..block import Block
from ..factored import Mean
from ..normal_equations.contract import Fit, Options, empty_outputs
from ..normal_equations.rules import explained_share
from ..traced import BLOCK, PART_OF_A_WARP, ColumnNoise, run, team_size
from ..triangles import Lower
from . import rules

_TILE = 4, 2  # of sums at a time, which with their terms fill the registers of AVX2


def _tiles(count: Operand, size: int) -> Iterator[list[Operand]]:
    """The last may repeat its last index."""
    return ([first, *(smaller(first + i, count - 1) for i in range(1, size))] for first in loop(0, count, step=size))


def _products(a: View, b: View, out: View, is_lower: bool = False) -> None:
    """`out = a @ b.T`, or as much of it as covers the lower triangle."""
    for rows in _tiles(a.shape[0], _TILE[0]):
        for others in _tiles(rows[-1] + 1 if is_lower else b.shape[0], _TILE[1]):
            sums = [[Variable(0.0) for _ in others] for _ in rows]
            for j in each(a.shape[1]):
                factors = [b[other, j] for other in others]
                for row, own in zip(rows, sums, strict=True):
                    entry = a[row, j]
                    for parts, factor in zip(own, factors, strict=True):
                        parts += entry * factor
            for row, own in zip(rows, sums, strict=True):
                for other, parts in zip(others, own, strict=True):
                    out[row, other] = total(parts)


def _add_rows(factors: View, rows: View, out: View) -> None:
    """`out += factors @ rows`."""
    for t in loop(out.shape[0]):
        for some in _tiles(rows.shape[0], _TILE[0]):
            own = [where(some[0] + place < rows.shape[0], factors[t, i], 0.0) for place, i in enumerate(some)]
            for j in each(rows.shape[1]):
                out[t, j] += _sum_of([factor * rows[i, j] for factor, i in zip(own, some, strict=True)])


def _sum_of(terms: Sequence[Operand]) -> Operand:
    return sum(terms[1:], terms[0])


class _Member:
    """Its centred, weighted rows, with the mean and the squares of [x | y]."""

    def __init__(self, x: View, y: View, weights: View | None, centre: bool) -> None:
        (self.n, self.p), self.k, self.centre = x.shape, y.shape[1], centre
        self.root, self.heaviest = scratch(self.n), Variable(0)
        for i in each(self.n):
            self.root[i] = 1.0 if weights is None else sqrt(weights[i])
        for i in loop(self.n if centre and weights is not None else 0):
            self.heaviest.set(where(self.root[i] > self.root[self.heaviest], i, self.heaviest))
        self.count, self.weight = (
            sum_over(self.n, lambda i: where(self.root[i] != 0, 1.0, 0.0)),
            dot(self.root, self.root),
        )
        self.shift, self.offset, self.squares = (scratch(self.p + self.k) for _ in range(3))
        self.x, self.y = self._centred(x, 0), self._centred(y, self.p)

    def _centred(self, given: View, first: Operand) -> View:
        """A shift by one of the rows leaves a constant exactly zero."""
        width, out = given.shape[1], scratch(*given.shape)
        shift, offset, squares = (each_one.at(first) for each_one in (self.shift, self.offset, self.squares))
        for j in each(width):
            shift[j], offset[j], squares[j] = given[self.heaviest, j] if self.centre else 0.0, 0.0, 0.0
        for i in loop(self.n if self.centre else 0):
            share = self.root[i] ** 2 / self.weight
            for j in each(width):
                offset[j] += where(share != 0, share * (given[i, j] - shift[j]), 0.0)
        for i in loop(self.n):
            root = self.root[i]
            for j in each(width):
                value = given[i, j] - shift[j] - offset[j] if self.centre else given[i, j]
                out[i, j] = value = where(root != 0, value * root, 0.0)
                squares[j] += value * value
        return out

    def mean(self, j: Value) -> Operand:
        return self.shift[j] + self.offset[j]

    def without_constants(self, noise: ColumnNoise, alpha: Value) -> Value:
        """Gives the largest squared noise of the other columns."""

        def noise_of(j: Value) -> Operand:
            own = rounding_of_squares(noise.at(j), self.squares[j], self.weight, self.mean(j))
            return where(self.squares[j] > 0, own, 0.0)

        for j in each(self.p if self.centre else 0):
            with when(rules.is_constant(self.squares[j], noise_of(j), alpha) & (self.squares[j] > 0)):
                self.squares[j] = 0.0
                for i in loop(self.n):
                    self.x[i, j] = 0.0
        return largest_over(self.p, noise_of)

    def factored(self, noise: Value, alpha: Value) -> tuple[Lower, Operand, Operand]:
        """With whether a solve needs a correction, and whether it will then do."""
        n, root, squares = self.n, self.root, self.squares
        lower, inverse, diagonal, whole = (
            Lower.in_scratch(n),
            scratch(n, n),
            scratch(n),
            sum_over(self.p, squares.__getitem__),
        )
        _products(self.x, self.x, lower.entries, is_lower=True)
        for i in loop(n if self.centre else 0):
            for other in each(i + 1):
                lower.entries[i, other] += root[i] * root[other] * (whole / self.count / self.weight)
        for i in each(n):
            lower.entries[i, i] = diagonal[i] = (
                lower.entries[i, i] + where(root[i] == 0, whole / self.count, 0.0) + alpha
            )
        lower.factor()
        lower.invert_transpose(inverse)
        error, trace = Variable(0.0), Variable(0.0)
        for i in loop(n):
            inflation = dot(inverse[i], inverse[i])
            error += EPS * inflation * diagonal[i]
            trace += inflation
        largest = largest_over(self.p, squares.__getitem__)
        smallest = 1 / largest_over(self.p, lambda j: where(squares[j] > 0, 1 / squares[j], 0.0))
        is_usable = rules.is_usable(error, trace, largest, smallest, noise, alpha) & is_safe_size(sqrt(whole))
        return lower, rules.needs_correction(error, trace, largest), is_usable & all_over(self.k, self._is_in_range)

    def _is_in_range(self, t: Value) -> Operand:
        return rules.is_in_range(
            largest_over(self.n, lambda i: where(isnan(self.y[i, t]), math.inf, abs(self.y[i, t])))
        )


def _solve(lower: Lower, x: View, y: View, corrects: Operand, alpha: Value) -> tuple[View, View]:
    """The coefficients and the dual solution, with a row for each target."""
    (n, p), k = x.shape, y.shape[1]
    coef, dual, step = scratch(k, p), scratch(k, n), scratch(k, n)
    for each_one in coef, dual, step:
        each_one.fill(0.0)
    for done in loop(where(corrects, 2, 1)):
        with when(done > 0):
            _products(coef, x, step)
        for t, i in step.indices():
            step[t, i] = y[i, t] - step[t, i] - alpha * dual[t, i]
        lower.forward(step, k)
        lower.back(step, k)
        for t, i in step.indices():
            dual[t, i] += step[t, i]
        _add_rows(step, x, coef)
    return coef, dual


def _write_statistics(
    own: _Member, coef: View, fit: Foreign, mean: Foreign, member: Value, unless_lost: Operand
) -> None:
    fit.nobs[member], mean.weight[member] = astype(own.count, int), own.weight
    for j in each(own.p + own.k):
        mean.shift[member, j], mean.offset[member, j] = own.shift[j], own.offset[j]
    for t in loop(own.k):
        level = sum_over(own.p, lambda j, t=t: own.mean(j) * coef[t, j])  # type: ignore[misc]
        fit.intercept[member, t] = (own.mean(own.p + t) - level) * unless_lost
        fit.total_norm[member, t] = sqrt(own.squares[own.p + t]) * unless_lost


def _dual_fit(
    block: Foreign,
    is_dense: bool,
    centre: bool,
    alpha: Value,
    least_count: Value,
    noise: ColumnNoise,
    fit: Foreign,
    mean: Foreign,
) -> None:
    for member in members():
        x = block.x[member].dense if is_dense else block.x[member]
        own = _Member(x, block.y[member], block.weights and block.weights[member], centre)
        lower, corrects, is_solved = own.factored(own.without_constants(noise, alpha), alpha)
        fit.status[member] = status = rules.status_of(is_solved, own.count, least_count, alpha)
        coef, dual = _solve(lower, own.x, own.y, corrects, alpha)
        unless_lost, out = where(status <= RANK_DEFICIENT, 1.0, math.nan), fit.coef[member].dense
        for t in loop(own.k):
            for j in each(own.p):
                out[t, j] = coef[t, j] * unless_lost
            residual = sqrt(sum_over(own.n, lambda i, row=dual[t]: (alpha * row[i]) ** 2))  # type: ignore[misc]
            fit.residual_norm[member, t] = residual * unless_lost
            if mean is not None:
                whole = own.squares[own.p + t]
                fit.rsquared[member, t] = explained_share(residual * residual / whole, whole) * unless_lost
        if mean is not None:
            _write_statistics(own, coef, fit, mean, member, unless_lost)


def _shortest_solution(x: View, y: View, noise: Value, out: View) -> None:
    for _ in members():
        own, alpha = _Member(x, y, None, False), astype(0.0, float)
        lower, corrects, is_solved = own.factored(own.without_constants(ColumnNoise(None, noise), alpha), alpha)
        coef = _solve(lower, own.x, own.y, corrects, alpha)[0]
        for t, j in coef.indices():
            out[j, t] = where(is_solved, coef[t, j], math.nan)


def shortest_solution(x: HostArray, y: HostArray, noise: float) -> HostArray | None:
    """(p, k), of one plain problem on a CPU. It has few arguments, since a tiny call would notice each."""
    out = np.empty((x.shape[1], y.shape[1]), x.dtype)
    run(_shortest_solution, x, 1, x, y, noise, out, in_lanes=False)
    return None if math.isnan(out[0, 0]) else out


def solve(block: Block, options: Options) -> tuple[Fit, Mean]:
    xp, (count, n, p), k = namespace(block.x), block.x.shape, block.y.shape[2]
    fit, sizes = empty_outputs(block.x, k, options._replace(keep_factor=False))[0], (p + k) * options.statistics
    mean = Mean(*(xp.empty(shape, dtype=xp.float64) for shape in ((count,), (count, sizes), (count, sizes))))
    is_dense, noise = block.x.strides[2] == block.x.itemsize, ColumnNoise.of(options.precision, block.x, p)  # type: ignore[attr-defined]
    given = block._replace(keys=None), is_dense, options.centre, float(options.alpha), options.min_nobs, noise
    cost, team = n * p * (n + k + _TILE[0]) // _TILE[0], max(team_size(p, BLOCK), PART_OF_A_WARP)
    run(
        _dual_fit,
        block.x,
        count,
        *given,
        fit,
        mean if options.statistics else None,
        team=team,
        cost=cost,
        in_lanes=False,
    )
    if options.statistics:
        fit.unit_stderr[...] = fit.residual_noise[...] = math.nan
    return fit, mean
