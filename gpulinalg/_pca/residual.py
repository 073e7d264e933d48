"""What some components leave of the rows, where taking their variances from the total would cancel."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._backend import Array, HostArray, add, all_from_host, as_float64, full, map_fields, namespace, to_host
from .._backend.linalg import row_squares, sum_rows
from .._backend.noise import FACTOR_NOISE
from .._kernels import Block
from .._sources import Reader
from .request import Request
from .result import Axes

LEAST_CHECKED_ENTRIES = 2**15  # below which the SVD takes no longer than a look at the residuals
# Random vectors, which estimate the Frobenius norm of a power of the residuals' scatter. That bounds the same power of
# its largest eigenvalue, with this margin for the estimate. Each power takes a pass, and gives a sharper bound.
_PROBES, _PROBE_MARGIN, _MOST_POWERS = 8, 2, 4
_LEAST_ROW_SHARE = 1 / 8  # that a column's size rests on, by its two norms. It is 0.64 for normal data


class _Sums(NamedTuple):
    """Of the weighted rows. The scores of k components are followed by the constant."""

    products: Array  # (members, k + 1, p), with the residuals
    lengths: Array  # (members, k + 1), squared
    residual_squares: Array  # (members, p)
    squares: Array  # (members, p), before the mean is taken off
    sizes: Array  # (members, p): the sums of the magnitudes, likewise
    nobs: Array  # (members,)
    probed: Array  # (members, probes, p), times the scatter of the residuals


def _of_block(mean: HostArray, factor: HostArray, basis: HostArray, probes: HostArray, block: Block) -> _Sums:
    xp, (shift, scale, vectors, tests) = namespace(block.x), all_from_host(block.x, mean, factor, basis, probes)
    roots = full((*block.x.shape[:2], 1), 1, shift) if block.weights is None else xp.sqrt(block.weights)[:, :, None]
    stored = block.zero_unused(as_float64(block.x))
    rows = stored - shift
    rows *= scale
    if block.weights is not None:
        rows, stored = rows * roots, stored * roots
    rows -= (scores := rows @ vectors.mT) @ vectors
    rows -= (rows @ vectors.mT) @ vectors  # the rounding of a column that dwarfs the rest lies along its own component
    scores, sizes = xp.concat([scores, roots], axis=2).mT, xp.abs(stored * scale)
    squares = row_squares(rows.mT), row_squares(sizes.mT)
    others = sum_rows(sizes), block.count_and_weight()[0], (rows @ tests.mT).mT @ rows
    return _Sums(scores @ rows, row_squares(scores), *squares, *others)


def _left_by(
    rows: Reader, centre: bool, mean: HostArray, factor: HostArray, basis: HostArray, probes: HostArray
) -> _Sums:
    """One pass. The residuals are regressed on the scores, which takes out what the basis's error has put into them."""
    basis = basis + (basis - basis @ basis.mT @ basis) / 2  # orthonormal again, if it was rounded to float32
    of_block = partial(_of_block, mean[:, None], factor[:, None], basis, probes)
    sums: _Sums = map_fields(to_host, rows.fold(of_block, partial(map_fields, add)))
    products, lengths = (to_host(each)[:, : basis.shape[1] + centre] for each in (sums.products, sums.lengths))
    fitted = products / np.sqrt(np.where(lengths > 0, lengths, np.inf))[:, :, None]
    squares = np.maximum(to_host(sums.residual_squares) - np.sum(fitted * fitted, axis=1), 0)
    return sums._replace(residual_squares=squares, probed=sums.probed - probes @ fitted.mT @ fitted)


def leaves_only_rounding(
    rows: Reader, centre: bool, mean: Array, factor: Array, basis: Array, squares: Array, noise: Array
) -> bool:
    """For one member: whether all other components are null. Its centred columns are multiplied by a factor, and then
    have these `squares` and this squared `noise`.

    False where a few far rows make up a column's size, since their rounding may hide what the others hold.
    """
    levels = np.sqrt(np.maximum(to_host(noise), FACTOR_NOISE**2 * to_host(squares)))
    per_level = 1 / np.where(levels > 0, levels, np.inf)
    probes, before = np.random.default_rng(0).normal(size=(_PROBES, rows.p)), np.inf
    for _ in range(_MOST_POWERS):
        sums = _left_by(rows, centre, *(to_host(each)[None] for each in (mean, factor, basis, probes * per_level)))
        probes = to_host(sums.probed)[0] * per_level
        is_even = to_host(sums.sizes) ** 2 >= _LEAST_ROW_SHARE * to_host(sums.nobs) * to_host(sums.squares)
        if not (is_even.all() and (size := float(np.linalg.norm(probes)) / _PROBES**0.5) < before):
            return False
        if _PROBE_MARGIN * (before := size) < 1:
            return True
    return False


def _share_by_residuals(rows: Reader, request: Request, axes: Axes) -> HostArray:
    """(members,): the share of the variance that is outside these axes. Rounding alone counts as none."""
    known = axes.components, axes.mean, axes.deviation, axes.explained_variance_ratio
    basis, mean, deviation, shares = (to_host(each).astype(float) for each in known)
    scale = np.ones_like(mean) if axes.scale is None else to_host(axes.scale).astype(float)
    factor = to_host(request.weighted(request.unit / deviation[:, :1] / scale))
    _, lengths, left, squares, *_ = map(to_host, _left_by(rows, request.centre, mean, factor, basis, basis[:, :0]))
    is_real = (left > squares * np.square(request.precision.column_noise)).any(axis=1)
    return np.where(is_real, left.sum(axis=1) * shares[:, 0] / lengths[:, 0], 0.0)


def share_by_difference(axes: Axes) -> tuple[HostArray, HostArray]:
    """(members,): 1 less the components' shares, and whether that leaves under half of the digits."""
    shares = to_host(axes.explained_variance_ratio)
    rest = np.where(shares[:, -1] > 0, np.maximum(1 - shares.sum(axis=1, dtype=float), 0), 0.0)
    return rest, (rest < np.finfo(shares.dtype).eps ** 0.5) & (shares[:, -1] > 0)


def with_share_left(rows: Reader, request: Request, axes: Axes) -> Axes:
    rest, is_lost = share_by_difference(axes)
    if is_lost.any() and axes.components.shape[1] < min(rows.n, rows.p):
        rest = np.where(is_lost, _share_by_residuals(rows, request, axes), rest)
    return axes._replace(share_left=rest)
