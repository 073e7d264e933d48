"""Passes over a stack's rows, wherever they lie, and the least-squares problem of a step as a reader."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import (
    Array,
    HostArray,
    as_float64,
    block_entries,
    from_host,
    is_on_host,
    map_fields,
    namespace,
    to_host,
)
from .._kernels import Block, Scatter, glm
from .._kernels.glm import (
    Constants,
    Linearised,
    Model,
    Point,
    Settings,
    Stage,
    Surveyed,
    Wanted,
    portable,
    rules,
    sparse,
)
from .._sources import CentredSparse, Loaded, Merge, Reader, Value

_RowsAt: TypeAlias = Callable[[Stage, Block], list[Array]]  # as `glm.working_rows`


def _with_constants(survey: Callable[[Block], Surveyed], block: Block) -> tuple[Surveyed, Constants]:
    return survey(block), Constants._make(to_host(block.constants)[:, 0, :].T)


def _merge_surveys(a: tuple[Surveyed, Constants], b: tuple[Surveyed, Constants]) -> tuple[Surveyed, Constants]:
    (first, constants), second = a, b[0]
    ranges = np.minimum(first.low, second.low), np.maximum(first.high, second.high)
    return Surveyed(map_fields(np.add, first.survey, second.survey), *ranges), constants


def _merge(a: Linearised, b: Linearised) -> Linearised:
    products = None if a.products is None else a.products + b.products
    return Linearised(
        map_fields(np.add, a.sums, b.sums), map_fields(np.maximum, a.movement, b.movement), products, a.sizes + b.sizes
    )


def _design(block: Block, target: Array) -> Array:
    return as_float64(block.x) if block.x.shape[2] else namespace(target).zeros_like(target)  # as in `no_regressors`


def _as_least_squares(
    stage: Stage, penalty: HostArray | None, with_curvature: bool, rows_at: _RowsAt, block: Block
) -> Block:
    """The weights are divided by any penalty, and the target is then for the parameters and not for their step."""
    xp, (weight, score, linear) = namespace(block.y), rows_at(stage, block)
    target = score / weight
    if penalty is not None:
        weight, target = weight / from_host(penalty[:, None], weight), target + linear
    weight, target = xp.where(xp.isfinite(target), weight, 0.0), target[:, :, None]
    curvature = xp.where(weight > 0, rows_at("curvature", block)[0] / weight, 0.0) if with_curvature else None
    return Block(_design(block, target), target, weight, block.keys, curvature=curvature)


def _as_planted(coef: HostArray, rows_at: _RowsAt, block: Block) -> Block:
    rows = _as_least_squares("step", None, False, rows_at, block)
    return rows._replace(y=rows.x @ from_host(coef[:, :, None], rows.x))


def _as_unmoved(rows_at: _RowsAt, block: Block) -> Block:
    weight, _, change = rows_at("step", block)
    kept = as_float64((weight != 0) & (namespace(change).abs(change) <= rules.LEAST_RECESSION))
    return Block(_design(block, kept[:, :, None]), kept[:, :, None], kept, block.keys)


class _WorkingRows(Reader):
    """Of one member, worked out afresh in each pass."""

    def __init__(self, rows: Reader, working: Callable[[Block], Block], whole: CentredSparse | None = None) -> None:
        xp = namespace(rows.like)
        super().__init__((1, rows.n, max(rows.p, 1)), xp.empty((0,), dtype=xp.float64, device=rows.like.device))
        self._rows, self._working, self.sparse = rows, working, whole

    def blocks(self) -> Iterable[Block]:
        return map(self._working, self._rows.short_blocks(self.p))

    def reduce(self, summaries: Callable[[Reader], Iterable[Value]], merge: Merge[Value]) -> Value:
        if self.sparse is not None:
            return super().reduce(summaries, merge)
        working = self._working  # so that the rows are not sent to each worker
        return self._rows.fold(lambda block: Loaded(working(block)).reduce(summaries, merge), merge, self.p)

    def scatters(self, centre: bool, double: bool) -> Iterable[Scatter]:
        return super().scatters(centre, double) if self.sparse is None else [self.sparse.scatter(centre)]


class Passes(NamedTuple):
    model: Model
    settings: Settings
    rows: Reader

    @property
    def _is_traced(self) -> bool:
        return glm.has_twin(self.rows.like, self.rows.members, self.rows.n, self.rows.p)

    def _fold(self, of_block: Callable[[Block], Value], merge: Merge[Value]) -> Value:
        if self._is_traced and not glm.makes_temporaries(self.rows.like, self.rows.p):
            return self.rows.reduce(lambda part: map(of_block, part.blocks()), merge)
        return self.rows.fold(of_block, merge, self.rows.p)

    def of(self, members: HostArray) -> "Passes":
        """For a stack that is no larger than `split` makes them."""
        if len(members) == self.rows.members:
            return self
        (rows,) = self.rows.select(from_host(members, self.rows.like))
        return self._replace(rows=rows)

    def survey(self) -> tuple[Surveyed, Constants]:
        if (whole := self.rows.sparse) is not None:
            return _with_constants(partial(sparse.survey, self.model, self.settings, whole.matrix), whole.beside)
        return self._fold(
            partial(_with_constants, partial(glm.survey, self.model, self.settings, self._is_traced)), _merge_surveys
        )

    def linearise(self, stage: Stage, point: Point, wanted: Wanted) -> Linearised:
        if (whole := self.rows.sparse) is not None:
            given = sparse.opened(self.model, self.settings, point, whole.matrix, whole.beside)
            return portable.linearise(self.model, stage, *given, wanted)
        return self._fold(
            partial(glm.linearise, self.model, stage, self.settings, point, wanted, self._is_traced), _merge
        )

    def working(
        self, stage: Stage, point: Point, penalty: HostArray | None = None, with_curvature: bool = False
    ) -> Reader:
        return self._posed(partial(_as_least_squares, stage, penalty, with_curvature), point)

    def planted(self, point: Point, coef: HostArray) -> Reader:
        """The dense problem of a step, with what `coef` predicts as its target."""
        return self._posed(partial(_as_planted, coef), point)

    def unmoved(self, point: Point) -> Reader:
        """The design's rows that the point's step leaves where they are, with equal weights."""
        return self._posed(_as_unmoved, point._replace(params=point.step))

    def _posed(self, working: Callable[[_RowsAt, Block], Block], point: Point) -> Reader:
        rows = self.rows
        of_block = partial(working, partial(glm.working_rows, self.model, self.settings, point, self._is_traced))
        if (whole := rows.sparse) is not None:
            given = sparse.opened(self.model, self.settings, point, whole.matrix, whole.beside)
            _, y, weights, *_ = working(lambda stage, _: portable.working_rows(self.model, stage, *given), whole.beside)
            return _WorkingRows(rows, of_block, CentredSparse(whole.matrix, Block(y[:, :, :0], y, weights), False))
        is_long = rows.members == 1 and rows.n >= rows.p and rows.n * rows.p > block_entries(rows.like)
        if rows.whole is None or (
            is_long and (is_on_host(rows.like) or rows.like.dtype != namespace(rows.like).float64)
        ):
            return _WorkingRows(rows, of_block)
        (block,) = rows.blocks()
        return Loaded(of_block(block))
