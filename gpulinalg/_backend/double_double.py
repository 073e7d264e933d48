"""Arithmetic on pairs of float64 arrays (high, low), which carry about 32 digits.

The transformations are exact as long as nothing overflows or underflows, so callers scale their data first.
Those that work entry by entry take traced values too, within `unfused`.
"""

from .array_types import Array, Real
from .linalg import power_of_two_near
from .namespaces import namespace

Pair = tuple[Real, Real]

_SPLITTER = 2.0**27 + 1  # cuts a significand into halves whose products are exact


def exact_sum(a: Array, b: Array) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: Array) -> Pair:
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high


def exact_product(a: Array, b: Array) -> Pair:
    product = a * b
    if fma := getattr(namespace(a), "fma", None):  # which traced code has
        return product, fma(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def add(a: Pair, b: Pair) -> Pair:
    high, low = exact_sum(a[0], b[0])
    return exact_sum(high, low + (a[1] + b[1]))


def times(a: Pair, b: Array) -> Pair:
    high, low = exact_product(a[0], b)
    return high, low + a[1] * b


def total(a: Pair, axis: int) -> Pair:
    """Sum along an axis."""
    high, low = a
    xp = namespace(high)
    # Adding a number above the whole sum rounds each term to one grid, on which any order of addition is exact.
    above = xp.max(xp.abs(high), axis=axis, keepdims=True) * (4.0 * high.shape[axis])
    coarse = (above + high) - above
    return exact_sum(xp.sum(coarse, axis=axis), xp.sum((high - coarse) + low, axis=axis))


def bits_of_slices(terms: int) -> int:
    """So short that a sum of this many of their products does not round."""
    return (53 - terms.bit_length()) // 2 - 1


def slices(values: Real, above: Real, bits: int) -> tuple[Real, Real, Real]:
    """Two slices of so many bits, and the rest. `above` is at least the values' size."""
    coarse, fine = above * 2.0 ** (54 - bits), above * 2.0 ** (54 - 2 * bits)
    first = (values + coarse) - coarse
    rest = values - first
    second = (rest + fine) - fine
    return first, second, rest - second


def matmul(a: Pair, b: Array) -> Pair:
    """Of stacks, by Ozaki's splitting (Ozaki, Ogita, Oishi and Rump, 2012): BLAS multiplies slices without rounding."""
    xp, bits = namespace(b), bits_of_slices(b.shape[1])
    if 0 in b.shape:
        return a[0] @ b, a[1] @ b
    units = power_of_two_near(xp.max(xp.abs(b), axis=2, keepdims=True))  # so that the slices follow the terms' sizes
    high, low, b = a[0] * units.mT, a[1] * units.mT, b / units
    a1, a2, a3 = slices(high, xp.max(xp.abs(high), axis=2, keepdims=True), bits)
    b1, b2, b3 = slices(b, xp.max(xp.abs(b), axis=1, keepdims=True), bits)
    leading, rest = exact_sum(a1 @ b1, a1 @ b2 + a2 @ b1)
    return exact_sum(leading, rest + (a1 @ b3 + a2 @ (b2 + b3) + (a3 + low) @ b))
