"""The definition of the GLM kernel's passes over a block."""

from typing import NamedTuple

import numpy as np

from ..._backend import (
    Array,
    Foreign,
    HostArray,
    all_from_host,
    as_float64,
    full,
    is_on_host,
    map_fields,
    namespace,
    to_host,
)
from ..._backend.linalg import row_squares
from ..block import Block
from . import rows
from .contract import Linearised, Model, Movement, Observed, Point, Settings, Stage, Sums, Survey, Wanted


class Surveyed(NamedTuple):
    """On the host."""

    survey: Survey
    low: HostArray  # (members, q): of y, and then of x's columns
    high: HostArray
    shift: HostArray | None = None  # if the rule for ranges would not do


def observed_in(model: Model, block: Block, settings: Settings) -> tuple[Observed, Array]:
    """With the rows' faults. Gaps in x must have been left out, and its other bad values are not looked for."""
    y = as_float64(block.y[:, :, 0])
    weight, offset = (full(y.shape, fill, y) if a is None else a for a, fill in [(block.weights, 1), (block.offset, 0)])
    return rows.screened(model, Observed(y, weight, offset), 0.0, full((), settings.drop, y))


def _by_member(reduction: str, terms: Foreign, like: Array) -> Foreign:
    reduce = getattr(namespace(like), reduction)
    return terms._make(np.zeros(like.shape[0]) if type(a) is float else to_host(reduce(a, axis=1)) for a in terms)


def survey(model: Model, block: Block, settings: Settings) -> Surveyed:
    xp, (observed, faults) = namespace(block.x), observed_in(model, block, settings)
    is_used, ranges = observed.weight[:, :, None] != 0, []
    is_complete = bool(xp.all(is_used))
    for reduce, neutral in (xp.min, xp.inf), (xp.max, -xp.inf):
        parts = (a if is_complete else xp.where(is_used, a, neutral) for a in (observed.y[:, :, None], block.x))
        ranges.append(np.concatenate([to_host(reduce(each, axis=1)) for each in parts], axis=1))
    found = _by_member("sum", rows.surveyed(model, observed, faults), faults)
    has_bad_x = ~((ranges[0] > -np.inf) & (ranges[1] < np.inf)).all(axis=1)
    return Surveyed(found._replace(faults=found.faults + has_bad_x), *ranges)


def on_device(point: Point, like: Array) -> Point:
    if not is_on_host(point.params):
        return point
    return Point(*all_from_host(like, *(each for each in point if each is not None)))


class Design:
    """A block's q columns, with zeros in the rows that are left out."""

    def __init__(self, x: Array, is_used: Array, shift: Array, centre: float) -> None:
        xp, (members, n, p) = namespace(x), x.shape
        self.columns = xp.empty((members, n, p + 1), dtype=xp.float64, device=x.device)
        self.columns[:, :, 0], self.columns[:, :, 1:] = centre, as_float64(x)
        self.columns -= shift[:, None, :]
        if not xp.all(is_used):
            self.columns = xp.where(is_used[:, :, None], self.columns, 0.0)

    def times(self, b: Array) -> Array:
        return self.columns @ b

    def term_sizes(self, b: Array) -> Array:
        xp = namespace(b)
        return xp.abs(self.columns) @ xp.abs(b)

    def variances(self, inverse_root: Array) -> Array:
        return row_squares(self.times(inverse_root))

    def gradient(self, score: Array) -> Array:
        return score[:, None, :] @ self.columns

    def products(self, weight: Array, score: Array) -> Array:
        """It uses the columns up."""
        xp, gradient = namespace(score), self.gradient(score)
        self.columns *= xp.sqrt(weight)[:, :, None]
        return xp.concat([self.columns.mT @ self.columns, gradient], axis=1)


def opened(model: Model, settings: Settings, point: Point, block: Block) -> tuple[Observed, Point]:
    """The rows from y's origin, and the point on their device."""
    point = on_device(point, block.y)
    return rows.from_origin(model, observed_in(model, block, settings)[0], point.origin[:, None]), point


def weighed(
    model: Model, stage: Stage, observed: Observed, design: Design, point: Point
) -> tuple[rows.Weighted, Array, Array]:
    """With each row's predictor less its offset, and the step's change to it. The point is on the device."""
    both = design.times(namespace(point.params).stack([point.params, point.step], axis=2))
    variance = None if point.inverse_root is None else design.variances(point.inverse_root)
    given = both[:, :, 0] + observed.offset, point.mean_of_y[:, None], point.nuisance[:, None], variance
    return rows.weighted(model, stage, observed, *given), both[:, :, 0], both[:, :, 1]


def linearise(
    model: Model, stage: Stage, observed: Observed, design: Design, point: Point, wanted: Wanted
) -> Linearised:
    if stage == "recession":
        change, sizes = (each(point.step[:, :, None])[:, :, 0] for each in (design.times, design.term_sizes))
        found = Movement(0.0, rows.contradicts(model, observed, change, sizes))
        return Linearised(_by_member("sum", Sums(), change), _by_member("max", found, change))
    (weight, score, terms), linear, change = weighed(model, stage, observed, design, point)
    sums: Sums = _by_member("sum", terms, linear)
    movement: Movement = _by_member("max", rows.moved(model, observed, linear, change), linear)
    if stage == "end":
        rest = rows.likelihood_sums(
            model, observed, linear + observed.offset, point.dispersion[:, None], point.nuisance[:, None]
        )
        sums = map_fields(np.add, sums, _by_member("sum", rest, linear))
    of_rows = [rows.residual_size(observed, linear)] if model.is_robust and stage == "step" else []
    if wanted == "sums":
        return Linearised(sums, movement, None, of_rows)
    products = design.products(weight, score) if wanted == "products" else design.gradient(score)
    return Linearised(sums, movement, to_host(products), of_rows)


def working_rows(model: Model, stage: Stage, observed: Observed, design: Design, point: Point) -> list[Array]:
    (weight, score, _), linear, _ = weighed(model, stage, observed, design, point)
    return [weight, score, linear]
