"""Traced: one pass over a curve's rows. The rows of a long curve are cut into parts, which go side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._backend import Foreign
from ..._codegen import (
    Operand,
    Value,
    Variable,
    View,
    astype,
    at_run_time,
    functions,
    lane_count,
    loop,
    members,
    smaller,
    where,
)
from .contract import Curves, Sums, sums_of_row
from .givens import Triangle
from .losses import LOSSES

MOST_UNROLLED = 6  # parameters, whose factor a GPU's registers hold, and whose steps compile in a second


class Fit(NamedTuple):
    """What is fitted. The first two are `Fixed`."""

    program: Foreign
    loss: Foreign  # its name
    constants: tuple[Foreign, ...]
    loss_scale: Foreign

    @property
    def p(self) -> int:
        return len(self.program.outputs) - 1


def for_rows(p: int) -> Triangle:
    """What a CPU's registers cannot hold of it, its cache does."""
    return Triangle.in_scratch(p if p <= MOST_UNROLLED or lane_count() > 1 else at_run_time(p))


def rows_of(curves: Curves, member: Operand, first: Operand = 0) -> Curves:
    def own(view: View) -> View:
        return (view if len(view.shape) == 1 else view[member]).at(first)

    return Curves(tuple(map(own, curves.x)), own(curves.y), curves.weights and own(curves.weights))


def linearise(
    fit: Fit,
    rows: Curves,
    params: Sequence[Operand],
    out: Triangle,
    count: Operand,
    step: Operand = 1,
    is_own: Callable[[Operand], Operand] | None = None,
) -> Sums:
    """For so many rows of one member, a `step` apart."""
    totals = Sums._make(Variable(0.0) for _ in Sums._fields)
    out.clear()
    for turn in loop(count):
        i = turn * step
        weight = 1.0 if rows.weights is None else rows.weights[i]
        weight = where(is_own(turn), weight, 0.0) if is_own else weight
        inputs = {"parameter": params, "x": [x[i] for x in rows.x], "constant": fit.constants}
        found = rows.y[i], *fit.program(functions, lambda value: astype(value, float), **inputs)
        y, fitted, *derivatives = (where(weight != 0, each, 0.0) for each in found)
        row = LOSSES[fit.loss](y, fitted, fit.loss_scale)
        for j, value in enumerate([*(each * row.unit for each in derivatives), row.residual]):
            out.row[j] = value
        out.add_row(weight * row.weight)
        terms = sums_of_row(where(weight != 0, 1.0, 0.0), weight, y, fitted, row)
        for total, term in zip(totals, terms, strict=True):
            total += term
    return totals


def linearise_parts(fit: Fit, curves: Curves, places: View, params: View, factors: View, sums: View) -> None:
    """A CPU's lanes take runs of rows, of which the last steps back to fit. A GPU's threads take the rows in turn."""
    parts, n, triangle = factors.shape[1], curves.y.shape[1], for_rows(fit.p)
    for job in members():
        place, part = job // parts, job % parts
        given = [params[place, j] for j in range(fit.p)]
        if lane_count() > 1:
            length = (n + parts - 1) // parts
            first = smaller(own := part * length, n - length)
            rows = rows_of(curves, places[place], first)
            found = linearise(fit, rows, given, triangle, length, is_own=lambda turn: first + turn >= own)
        else:
            rows = rows_of(curves, places[place], part)
            found = linearise(fit, rows, given, triangle, (n - part + parts - 1) // parts, parts)
        triangle.write(factors[place, part])
        for field, total in enumerate(found):
            sums[place, field, part] = total


def merge_factors(p: int, rows: View, each_takes: Value, factors: View) -> None:
    """Of (members, any, p + 1), so many rows at a time."""
    groups, triangle = factors.shape[1], for_rows(p)
    for job in members():
        own = rows[job // groups].at(job % groups * each_takes)
        triangle.clear()
        for i in loop(each_takes):
            for j in loop(triangle.p + 1):
                triangle.row[j] = own[i, j]
            triangle.add_row(1.0)
        triangle.write(factors[job // groups, job % groups])
