"""From the sums of the lanes' members to their fits."""

from typing import NamedTuple

import numpy as np

from ..._backend import Foreign
from ..._backend.noise import SMALLEST_NORMAL
from ..._codegen import Operand, Value, Variable, loop, scratch, splat, sqrt, when, where
from ..block import Block
from ..lanes.rows import Sums
from ..traced import ColumnNoise
from . import rules
from .contract import Factor, Fit, Options, empty_outputs
from .estimate import Cholesky, Columns, Estimate, Output, Residual, Summary, Units, asked_for, centred_residual

_NOT_PACKED = np.empty((0, 0, 0))


class Settings(NamedTuple):
    """What a kernel needs beside its rows."""

    limits: rules.Limits
    noise: ColumnNoise
    unit_error: Foreign
    fit: Fit
    factor: Foreign  # the first six fields of a `Factor`, or None
    packed: Foreign  # with no entries unless it is wanted, since the choice is not worth a compile


def prepare(block: Block, options: Options, members: int, unit_error: float) -> tuple[Fit, Factor, Settings]:
    """The outputs, and the settings that lead to them."""
    (fit, factor), p = empty_outputs(block.x, block.y.shape[2], options, True, members), block.x.shape[2]
    assert options.statistics or not options.keep_inverse  # since the inverse is stored with them
    packed: Foreign = np.empty((members, p + 1, p + 1)) if options.keep_inverse and not options.keep_factor else None
    outputs = asked_for(fit), factor[:6] if options.keep_factor else None, _NOT_PACKED if packed is None else packed
    settings = Settings(options.limits, ColumnNoise.of(options.precision, block.x, p), unit_error, *outputs)
    return fit, factor._replace(packed=packed), settings


class Solver:
    """`start` it from the rows' sums and take a `step`. While any lane is `pending`, take one from the residuals'."""

    def __init__(self, sums: Sums, settings: Settings) -> None:
        self._sums, self._settings, self._shape = sums, settings, sums.shape.for_factoring()
        p, k, _ = self._shape
        self._columns = Columns(p + k, sums.shift, *(scratch(p + k) for _ in range(3)))
        self._cholesky, self.estimate = Cholesky(p), Estimate(scratch(k, p), scratch(k), scratch(k))
        self.magnitude, self._solve_error, self._error = scratch(k), Variable(0.0), Variable(0.0)
        self._usable, self.pending = Variable(splat(False)), Variable(splat(False))

    @property
    def _summary(self) -> Summary:
        sums, (p, k, _), columns = self._sums, self._shape, self._columns
        return Summary(sums.count, sums.weight, SMALLEST_NORMAL * sums.count, columns.some(0, p), columns.some(p, k))

    def _per_weight(self) -> Operand:
        return where(self._sums.weight > 0, 1.0 / self._sums.weight, 0.0) if self._shape.centre else 0.0

    def start(self) -> None:
        sums, (p, k, centre), columns, per_weight = self._sums, self._shape, self._columns, self._per_weight()

        def summarise(j: Operand, squares: Value, linear: Value) -> None:
            columns.offset[j] = offset = linear * per_weight if centre else 0.0
            columns.squares[j] = squares - offset * linear if centre else squares
            columns.rounding[j] = self._settings.unit_error * squares

        for i in loop(p):
            row, linear = sums.row(i), sums.row(p) if centre else sums.row(i)
            summarise(i, row[i], linear[i])
            for j in loop(i + 1):
                self._cholesky.lower.entries[i, j] = row[j] - columns.offset[i] * linear[j] if centre else row[j]
        for t in loop(k):
            summarise(p + t, sums.target(t)[sums.shape.q], sums.target(t)[p])
        solve_error, is_usable = self._cholesky.factor(self._summary, self._settings.noise, self._settings.limits)
        self._solve_error.set(solve_error)
        self.pending.set(self._usable.set(is_usable))
        self._error.set(1.0)
        self.estimate.clear()
        self.magnitude.fill(0.0)

    def step(self, is_first: Operand) -> None:
        sums, summary, limits = self._sums, self._summary, self._settings.limits

        def residual_of(t: Operand) -> Residual:
            own = sums.target(t)
            return centred_residual(own, own[sums.shape.q], self.magnitude[t], summary, sums.shape.centre)

        is_sound, is_known = self.estimate.step(summary, self._cholesky.lower, residual_of, self.pending, limits)
        self._error *= self._solve_error
        self._usable &= is_sound
        self.pending &= self._usable & (
            rules.lacks_digits(self._error, self._solve_error, limits) | is_first & ~is_known
        )

    def _store_factor(self, member: Value) -> None:
        (p, k, _), cholesky = self._shape, self._cholesky
        weight, shift, offset, upper, coef, inverse = self._settings.factor
        weight[member] = self._sums.weight
        for j in loop(p + k):
            shift[member, j], offset[member, j] = self._columns.shift[j], self._columns.offset[j]
        for i, j in cholesky.inverse.indices():
            upper[member, j, i] = where(j <= i, cholesky.lower.entries[i, j], 0.0)
            inverse[member, i, j] = cholesky.inverse[i, j]
        for t, j in self.estimate.coef.indices():
            coef[member, j, t] = self.estimate.coef[t, j]

    def _store_packed(self, member: Value) -> None:
        p, packed = self._shape.p, self._settings.packed[member]
        for i in loop(p):
            for j in loop(p):
                packed[i, j] = self._cholesky.inverse[i, j]
            packed[i, p], packed[p, i] = 0.0, self._columns.mean(i)
        packed[p, p] = sqrt(self._per_weight())

    def store(self, member: Value) -> None:
        """Members that are still pending are left to the next solver."""
        (p, k, _), settings, summary, estimate = self._shape, self._settings, self._summary, self.estimate
        status = rules.status_of(self._usable & ~self.pending, summary.count, settings.limits)
        roundings, unit_stderr = scratch(p), scratch(p + 1)
        output = Output(settings.fit, member, status, roundings.__getitem__, settings.limits)
        if settings.fit.unit_stderr is not None:
            self._cholesky.find_unit_stderr(summary.x, self._per_weight(), unit_stderr)
            for j in loop(p):
                roundings[j] = summary.rounding_of_term(settings.noise, j)
        for t in loop(k):
            alone = summary._replace(y=summary.y.some(t, 1))
            output.write_target(
                t, estimate.coef[t], estimate.intercept(summary, t), estimate.squares[t], alone, Units()
            )
        output.write_design(summary, unit_stderr)
        if settings.factor is not None:
            self._store_factor(member)
        elif settings.fit.unit_stderr is not None:
            with when(settings.packed.shape[0] > 0):
                self._store_packed(member)
