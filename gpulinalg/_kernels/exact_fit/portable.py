"""The definition of the exact fit. Its time is all in the number of calls, so it is for NumPy alone.

The residual is by Ozaki's splitting, as in `double_double.matmul`, but the data's slices serve two products.
"""

import numpy as np

from ..._backend import HostArray, to_host
from ..._backend.double_double import bits_of_slices, exact_sum, slices
from ..._backend.noise import EPS, is_safe_size
from . import rules
from .contract import Exact


def _largest(values: HostArray) -> HostArray:
    largest: HostArray = abs(values).max(axis=0)
    return largest


def _corrected(data: HostArray, guess: HostArray, bits: int) -> tuple[HostArray, HostArray, HostArray]:
    """For data whose last columns are the targets: the guess, shortened; its residual; and the columns times that."""
    k = guess.shape[1]
    a1, a2, a3 = slices(data, 2.0, bits)
    unknowns = np.concat([guess, -np.eye(k)])
    b1, b2, _ = slices(unknowns, _largest(unknowns), bits)
    short = b1 + b2
    high, low = exact_sum(a1 @ b1, a1 @ b2 + a2 @ b1)
    high, low = exact_sum(high, low + (a2 @ b2 + a3 @ short))
    residual = to_host(high)
    r1, r2, r3 = slices(residual, _largest(residual), bits)
    r3 += low
    gradient = (a1.T @ r1 + (a1.T @ r2 + a2.T @ r1)) + (a1.T @ r3 + a2.T @ (r2 + r3) + a3.T @ high)
    return short[:-k, :], -residual, -gradient[:-k, :]


def solve(x: HostArray, y: HostArray, centre: bool, noise: float, largest_error: float) -> Exact | None:
    """It works in units in which each column's largest entry is near 1."""
    (n, p), q = x.shape, x.shape[1] + centre
    data = np.ones((n, q + y.shape[1]), order="F")
    data[:, :p], data[:, q:] = x, y
    if not is_safe_size(sizes := _largest(data)).all():
        return None
    units = np.ldexp(0.5, np.frexp(sizes)[1])
    data /= units
    mean = data[:, p] @ data / n if centre else units * 0
    centred = data - mean
    offset = data[:, p] @ centred / n if centre else mean
    centred -= offset  # which leaves a constant column exactly zero
    products = centred.T @ centred
    # A constant target's slopes must be exactly zero, which a correction would spoil.
    if not products.diagonal()[q:].all():
        return None
    try:
        root = np.linalg.inv(np.linalg.cholesky(products[:p, :p]).T)
    except np.linalg.LinAlgError:
        return None
    squares, variance = products.diagonal(), np.vecdot(root, root)
    inverse_error = EPS * float(variance @ squares[:p])
    condition = float(variance @ (squares[:p] + n * mean[:p] * mean[:p] + n)) + 1  # since every entry is below 2
    if not rules.is_well_conditioned(inverse_error, largest_error, condition, noise):
        return None

    def with_level(gradient: HostArray, level: HostArray) -> HostArray:
        coef = root @ (root.T @ gradient)
        return np.concat([coef, level - mean[None, :p] @ coef]) if centre else coef

    bits = bits_of_slices(max(n, data.shape[1]))
    guess, residual, gradient = _corrected(data, with_level(products[:p, q:], mean[q:]), bits)
    step = with_level(gradient[:p, :] - mean[:p, None] * gradient[p, :] if centre else gradient, gradient[-1, :] / n)
    unknowns = guess + step
    if not rules.is_exact(
        abs(unknowns), np.maximum(_largest(unknowns), 1.0), _largest(step), 4.0**-bits, condition
    ).all():
        return None
    residual = (residual - data[:, :q] @ step) * units[q:]
    unknowns *= units[q:] / units[:q, None]
    of_columns = np.stack([mean, offset, squares * units]) * units
    shift, offset, squares = np.concat([of_columns[:, :p], of_columns[:, q:]], axis=1)
    fit = unknowns[:p], np.vecdot(residual.T, residual.T), unknowns[p] if centre else np.zeros(y.shape[1])
    return Exact(*fit, shift, offset, squares, root / units[:p, None], inverse_error)
