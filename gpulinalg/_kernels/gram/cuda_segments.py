"""The CUDA twin of the scatter kernel for segments of uneven length, and the steps around any of its sums."""

import math
from pathlib import Path

from ..._backend import Array, full, namespace, take
from ..._backend.noise import EPS, SMALLEST_NORMAL
from ..block import Block
from ..launch import SCALARS, Argument, Kernel, c_type, dense, launch_teams, room, strided, table, template
from ..ragged import Ragged
from .contract import Scatter, Sums
from .portable import SAMPLE_ROWS

_SOURCE = Path(__file__).with_name("segments.cu")
_MEANS, _SHIFT, _SUMS = (template(_SOURCE, name, SCALARS) for name in ("rough_means", "shift_rows", "segment_sums"))
_CENTRE = Kernel(_SOURCE, "centre_sums")
KERNELS = [*_MEANS.values(), *_SHIFT.values(), *_SUMS.values(), _CENTRE]

_LEAST_CHUNK_ROWS = 64  # beyond which the root of the longest segment balances its chunks against its odd rows
_SUM_ERROR = 2 * EPS  # the sums are compensated, so only their terms' rounding is left


def rough_mean(rows: Ragged, centre: bool, sample_rows: int = SAMPLE_ROWS) -> Array:
    """Of all rows, if `sample_rows` is 0."""
    x, shape = rows.block.x, (rows.members, rows.block.width)
    if not centre:
        return full(shape, 0, x)
    (shift,) = room(x, shape)
    launch_teams(_MEANS[c_type(x),], [*table(rows), sample_rows, shift], math.prod(shape))
    return shift


def shifted_rows(block: Block, shift: Array) -> Array:
    """[1 | x | y] less the shift, times the root of the weight, in float64."""
    (shifted,) = room(block.x, shape := (*block.x.shape[:2], block.width + 1))
    launch_teams(_SHIFT[c_type(block.x),], [*table(Ragged(block)), shift, shifted], math.prod(shape))
    return shifted


def centred(sums: Sums, centre: bool, unit_error: float, chosen: Array | None = None) -> Scatter:
    """As `scatter_from_sums`, of all members or of those chosen."""
    members, (p, m) = (sums.count if chosen is None else chosen).shape[0], sums.products.shape[1:]
    shift = None if chosen is None else room(chosen, (members, m))[0]
    count, weight, *rest = room(
        sums.shift, (members,), (members,), (members, m), (members, p, m), (members, m - p), (members, m)
    )
    given = [a for array in (*sums[:2], *sums[3:]) for a in strided(array, array.ndim)]
    launch_teams(
        _CENTRE,
        [
            members,
            p,
            m - p,
            centre,
            unit_error,
            *dense(chosen, chosen if chosen is None else sums.shift),
            *given,
            shift,
            count,
            weight,
            *rest,
        ],
        members * (p + 1) * m,
    )
    offset, products, squares, rounding = rest
    return Scatter(
        count, weight, sums.shift if shift is None else shift, offset, products, squares, rounding, SMALLEST_NORMAL
    )


def _sums(
    rows: Ragged, centre: bool, tallies: bool, run: int, given_shift: Array | None, chunks: list[Argument]
) -> list[Array]:
    """The shift and the sums of `segment_sums`."""
    x, m = rows.block.x, rows.block.width
    outputs = room(x, (rows.members, m), (rows.members, x.shape[2] + 2 + tallies, m + 1))
    runs = rows.members if run == 1 else x.shape[0] * -(-rows.segments // run)
    arguments = [*table(rows), run, centre, tallies, given_shift, *chunks, *outputs]
    launch_teams(_SUMS[c_type(x),], arguments, runs * math.prod(outputs[1].shape[1:]))
    return outputs


def scatter(rows: Ragged, centre: bool, tallies: bool) -> tuple[Scatter, Array]:
    (_, n, p), length = rows.block.x.shape, max(math.isqrt(rows.n), _LEAST_CHUNK_ROWS)
    chunks: list[Argument] = [length, None, None]
    if rows.starts is not None and min(rows.n, n) > 2 * length:
        bounds = namespace(rows.starts).arange(0, n + 1, length)
        whole = Ragged(rows.block, bounds[:-1], bounds[1:], length, decay=rows.decay)
        chunks[1:] = dense(*_sums(whole, centre, tallies, 1, rough_mean(whole, centre, sample_rows=0), chunks))
    slides = rows.overlap and rows.has_all
    shift, sums = _sums(
        rows._replace(chosen=None) if slides else rows, centre, tallies, length if slides else 1, None, chunks
    )
    parts = sums[:, p + 1, 0], sums[:, 0, 0], shift, sums[:, 0, 1:], sums[:, 1 : p + 1, 1:], sums[:, p + 1, p + 1 :]
    chosen, totals = rows.chosen if slides else None, sums[:, -1, :2]
    return centred(Sums(*parts), centre, _SUM_ERROR, chosen), take(
        totals, chosen
    ) if tallies and chosen is not None else totals
