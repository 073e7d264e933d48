"""Traced: one pass over members that are too long to stay in a lane or team. Each takes a part of the rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..._backend import Foreign
from ..._codegen import Operand, Value, Variable, View, each, larger, loop, members, scratch, when
from ..block import Block
from ..triangles import scratch_for_rows
from .contract import Model, Movement, Point, Settings, Stage, Sums, Survey, Wanted
from .table import Table


class Runs(NamedTuple):
    """A part is so many runs of rows, which go through scratch memory in turn."""

    count: Foreign
    length: Foreign

    def starts(self, part: Operand) -> Iterator[Operand]:
        return ((part * self.count + run) * self.length for run in loop(self.count))


class PartSums(NamedTuple):
    """All but the first may be None."""

    totals: Foreign  # (members, parts, any): the `Sums`, and then the `Movement`
    products: Foreign  # (members, parts, q + 1 or 1, q)
    by_row: Foreign  # (members, any rows, 3): the weight, the score, and the predictor less the offset
    sizes: Foreign  # (members, any rows)


def survey_parts(
    model: Model, q: int | Value, block: Block, settings: Settings, runs: Runs, totals: View, ranges: View
) -> None:
    """`ranges` is (members, parts, 2, q)."""
    table, own, parts = Table(model, runs.length, q), scratch(2, ranges.shape[3]), totals.shape[1]
    for job in members():
        member, part, sums = job // parts, job % parts, [Variable(0.0) for _ in Survey._fields]
        for j in each(own.shape[1]):
            own[0, j], own[1, j] = math.inf, -math.inf
        for first in runs.starts(part):
            for so_far, term in zip(
                sums, table.load(block, member, first, settings.centre, settings.drop), strict=True
            ):
                so_far += term
            table.widen(own[0], own[1])
        for i, so_far in enumerate(sums):
            totals[member, part, i] = so_far
        for index in own.indices():
            ranges[member, part, *index] = own[index]


def _copied(given: View, shape: tuple[Operand, ...]) -> View:
    """In lanes, whose loads are far faster."""
    own = scratch(*shape)
    for index in own.indices():
        own[index] = given[index]
    return own


def linearise_parts(
    model: Model,
    stage: Stage,
    wanted: Wanted,
    q: int | Value,
    block: Block,
    settings: Settings,
    point: Point,
    runs: Runs,
    out: PartSums,
) -> None:
    table, parts, side = Table(model, runs.length, q), out.totals.shape[1], point.params.shape[1]
    products, of_run = (out.products and scratch_for_rows(out.products.shape[2], side) for _ in range(2))
    for job in members():
        member, part = job // parts, job % parts
        shift, params, step = (_copied(given[member], (side,)) for given in point[:3])
        root = point.inverse_root and _copied(point.inverse_root[member], (side, side))
        origin, mean_of_y, nuisance, dispersion = (given[member] for given in point[3:7])
        sums, movement = ([Variable(0.0) for _ in kind._fields] for kind in (Sums, Movement))
        if products:
            products.fill(0.0)
            of_run.fill(0.0)
        for first in runs.starts(part):
            survey = table.load(block, member, first, settings.centre, settings.drop)
            table.take_off(shift, origin)
            for so_far, term in zip(
                movement,
                table.contradiction(step) if stage == "recession" else table.move_to(params, step),
                strict=True,
            ):
                so_far.set(larger(so_far, term))
            if stage == "recession":
                continue
            for so_far, term in zip(sums, table.weigh(stage, mean_of_y, nuisance, root), strict=True):
                so_far += term
            if stage == "end":
                with when(survey.one_sided < survey.nobs):
                    for so_far, term in zip(sums, table.likelihood_sums(dispersion, nuisance), strict=True):
                        so_far += term
            if products:
                table.multiply(of_run, wanted == "products")
                for index in products.indices():
                    products[index] += of_run[index]
            for i in each(runs.length if out.by_row or out.sizes else 0):
                if out.sizes:
                    out.sizes[member, first + i] = table.residual_size(i)
                if out.by_row:
                    for j, value in enumerate(
                        [table.weight[i], table.score[i], table.eta[i] - table.observed.offset[i]]
                    ):
                        out.by_row[member, first + i, j] = value
        for i, so_far in enumerate([*sums, *movement]):
            out.totals[member, part, i] = so_far
        if products:
            for index in products.indices():
                out.products[member, part, *index] = products[index]
