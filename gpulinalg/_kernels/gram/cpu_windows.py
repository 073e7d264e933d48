"""The CPU twin of the scatter kernel for windows whose weights decay.

Under decay an old anchor is far from the mean, so rows are not summed about it: each moves a running mean, as in
Welford's method. Weights are as at the anchor's time until a window is written.
"""

import numpy as np

from ..._backend import HostArray
from ..._backend.noise import EPS, SMALLEST_NORMAL
from ..anchored import Anchored, members_of
from ..compiler import compiled
from ..ragged import Ragged
from .contract import Scatter

_SUM_ERROR = 2 * EPS  # the sums are compensated, so only their terms' rounding is left
_COUNT, _ROOTS, _FACTORS, _WEIGHT, _TOTALS = range(5)


@compiled
def _sweep(
    data: HostArray,
    windows: Anchored,
    centre: bool,
    forwards: bool,
    totals: HostArray,
    means: HostArray,
    products: HostArray,
    squares: HostArray,
) -> None:
    """Backwards first, which writes each window's older part. `means` has each one's shift and offset."""
    weights, times, rate, starts, stops, runs = windows
    p, m, decays = products.shape[1], data.shape[1], len(times) > 0
    shift, offset, gap = np.zeros(m), np.zeros(m), np.zeros(m)
    sums, lost, own = np.zeros((p + 1, m)), np.zeros((p + 1, m)), np.zeros(_TOTALS)
    for run in range(len(runs)):
        first, stop, anchor = runs[run, 0], runs[run, 1], runs[run, 2]
        row, step, weight_lost = anchor + forwards, 1 if forwards else -1, 0.0
        for j in range(m):
            shift[j] = offset[j] = 0.0
            for i in range(p + 1):
                sums[i, j] = lost[i, j] = 0.0
        for j in range(_TOTALS):
            own[j] = 0.0
        for turn in range(stop - first):
            window = first + turn if forwards else stop - 1 - turn
            while row < stops[window] if forwards else row >= starts[window]:
                if weights[row] != 0:
                    factor = np.exp2((times[row] - times[anchor]) * rate) if decays else 1.0
                    weight, before = weights[row] * factor, own[_WEIGHT]
                    own[_COUNT] += 1
                    own[_ROOTS] += np.sqrt(factor)
                    own[_FACTORS] += factor
                    own[_WEIGHT] = before + (weight + weight_lost)
                    weight_lost = (weight + weight_lost) - (own[_WEIGHT] - before)
                    share, rest = weight / own[_WEIGHT], before / own[_WEIGHT]
                    for j in range(m):
                        gap[j] = (data[row, j] - shift[j]) - offset[j]
                        if centre and share > 0.5:  # from the heavier side, so that the lighter leaves no rounding
                            shift[j], offset[j] = data[row, j], -gap[j] * rest
                        elif centre:
                            moved = offset[j] + gap[j] * share
                            offset[j], shift[j] = moved - ((shift[j] + moved) - shift[j]), shift[j] + moved
                    weight *= rest if centre else 1.0
                    for i in range(p + 1):
                        for j in range(i, m):
                            term = weight * gap[i if i < p else j] * gap[j] + lost[i, j]
                            total = sums[i, j] + term
                            lost[i, j], sums[i, j] = term - (total - sums[i, j]), total
                row += step

            older, scale = totals[window, _WEIGHT], 1.0
            if forwards and decays:
                scale = np.exp2((times[anchor] - times[stops[window] - 1]) * rate)
            joint = older + own[_WEIGHT]
            share, rest = own[_WEIGHT] / joint, older / joint
            for j in range(m if centre else 0):
                gap[j] = (shift[j] - means[window, 0, j]) + (offset[j] - means[window, 1, j])
                if share > 0.5:
                    means[window, 0, j], means[window, 1, j] = shift[j], offset[j] - gap[j] * rest
                else:
                    means[window, 1, j] += gap[j] * share
            between = older * share if centre else 0.0
            for i in range(p):
                for j in range(i, m):
                    products[window, i, j] = (products[window, i, j] + sums[i, j] + between * gap[i] * gap[j]) * scale
                for j in range(i):
                    products[window, i, j] = products[window, j, i]
                squares[window, i] = products[window, i, i]
            for j in range(p, m):
                squares[window, j] = (squares[window, j] + sums[p, j] + between * gap[j] * gap[j]) * scale
            totals[window, _COUNT] += own[_COUNT]
            totals[window, _ROOTS] = (totals[window, _ROOTS] + own[_ROOTS]) * np.sqrt(scale)
            totals[window, _FACTORS] = (totals[window, _FACTORS] + own[_FACTORS]) * scale
            totals[window, _WEIGHT] = joint * scale


def scatter(rows: Ragged, centre: bool) -> tuple[Scatter, HostArray]:
    (owners, _, p), m = rows.block.x.shape, rows.block.width
    outputs: list[HostArray] = [
        np.zeros((owners, rows.segments, *shape)) for shape in [(_TOTALS,), (2, m), (p, m), (m,)]
    ]
    for (x, y, windows), *own in zip(members_of(rows), *outputs, strict=True):
        data = np.empty((len(x), m))
        data[:, :p], data[:, p:] = x, y
        for forwards in False, True:
            _sweep(data, windows, centre, forwards, *own)
    totals, means, products, squares = (each.reshape(-1, *each.shape[2:]) for each in outputs)
    found = totals[:, _COUNT], totals[:, _WEIGHT], means[:, 0], means[:, 1], products, squares[:, p:]
    return Scatter._make([*found, _SUM_ERROR * squares, SMALLEST_NORMAL]), totals[:, _ROOTS : _FACTORS + 1]
