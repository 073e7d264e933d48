"""Functions of traced values. This module is their array API namespace, with the names of the standard."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from math import inf as inf
from math import nan as nan
from operator import abs as abs

from .backend import LIBRARY, Element, current
from .values import Operand, Value, applied, term_of

int8 = int32 = int64 = int  # which differ only in memory
float64 = float

# The first part has 32 bits, so that its product with any exponent is exact.
_LOG_2 = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
_EXP_RANGE = -746.0, 710.0  # beyond which the result is 0 or infinite
# Terms of the two series. The first one left out is below a twentieth of an ulp.
_EXP_TERMS, _LOG_TERMS = 13, 10
_SUBNORMAL_SHIFT = 54


def __getattr__(name: str) -> Callable[..., Value]:
    if name not in LIBRARY:
        raise AttributeError(f"Traced code has no function {name!r}.")
    return partial(applied, name, least=float)


def where(condition: Operand, a: Operand, b: Operand) -> Operand:
    """Both are computed first, whichever is taken."""
    return applied("select", condition, a, b) if isinstance(condition, Value) else a if condition else b


def logical_not(a: Operand) -> Operand:
    """Also of Python's own flags, which `~` would turn into integers."""
    return ~a if isinstance(a, Value) else not a


def astype(a: Operand, element: Element, copy: bool = True) -> Value:
    return Value(term_of(a, element))


def smaller(a: Operand, b: Operand) -> Operand:
    """`a` if either is NaN."""
    return where(b < a, b, a)


def larger(a: Operand, b: Operand) -> Operand:
    """`a` if either is NaN."""
    return where(b > a, b, a)


def minimum(a: Operand, b: Operand) -> Operand:
    return where((b < a) | isnan(b), b, a)


def maximum(a: Operand, b: Operand) -> Operand:
    return where((b > a) | isnan(b), b, a)


def isnan(a: Operand) -> Operand:
    return a != a


def isfinite(a: Operand) -> Operand:
    return abs(a) < inf


def sqrt(a: Operand) -> Value:
    return applied("sqrt", a, least=float)


def reciprocal_sqrt(a: Operand) -> Value:
    """On a CPU the root and the division run side by side. Zero and infinity may give NaN."""
    return applied("rsqrt", a, least=float) if current().has("rsqrt") else sqrt(a) * (1.0 / a)


def floor(a: Operand) -> Value:
    return applied("floor", a, least=float)


def copysign(a: Operand, b: Operand) -> Value:
    return applied("copysign", a, b, least=float)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c`, rounded once."""
    return applied("fma", a, b, c, least=float)


def bits_of(a: Operand) -> Value:
    return applied("bits_of", a, least=float, gives=int)


def from_bits(bits: Operand) -> Value:
    return applied("from_bits", bits, gives=float)


def polynomial(x: Operand, coefficients: Sequence[Operand]) -> Operand:
    """From the constant term up. Estrin's scheme pairs the terms, so few steps wait for another."""
    pairs = [coefficients[i : i + 2] for i in range(0, len(coefficients), 2)]
    sums = [pair[0] + x * pair[1] if pair[1:] else pair[0] for pair in pairs]
    return polynomial(x * x, sums) if sums[1:] else sums[0]


def _power_of_two(whole: Value) -> Value:
    """Adding 2**52 leaves an integer in the low bits, which is far faster than a conversion in lanes."""
    return from_bits(bits_of(whole + (2.0**_FRACTION_BITS + _EXPONENT_BIAS)) << _FRACTION_BITS)


def _exp_times_power_of_two(small: Value, whole: Value) -> Operand:
    """The power comes in two halves, so that neither leaves the range before the result does."""
    series = polynomial(small, [1 / math.factorial(i) for i in range(2, _EXP_TERMS + 1)])
    half = floor(0.5 * whole)
    return (1.0 + (small + small * small * series)) * _power_of_two(half) * _power_of_two(whole - half)


def exp(a: Operand) -> Operand:
    if current().has("exp"):
        return applied("exp", a, least=float)
    a = smaller(larger(astype(a, float), _EXP_RANGE[0]), _EXP_RANGE[1])
    whole = floor(a * (1 / math.log(2)) + 0.5)
    return _exp_times_power_of_two((a - whole * _LOG_2[0]) - whole * _LOG_2[1], whole)


def exp2(a: Operand) -> Operand:
    if current().has("exp2"):
        return applied("exp2", a, least=float)
    a = smaller(larger(astype(a, float), _EXP_RANGE[0] / math.log(2)), _EXP_RANGE[1] / math.log(2))
    whole = floor(a + 0.5)
    return _exp_times_power_of_two((a - whole) * math.log(2), whole)


def log(a: Operand) -> Operand:
    """Of `2**e * (1 + f)`, where `log(1 + f)` is twice the inverse hyperbolic tangent of `f / (2 + f)`."""
    if current().has("log"):
        return applied("log", a, least=float)
    a = astype(a, float)
    is_subnormal = a < 2.0 ** (1 - _EXPONENT_BIAS)
    bits = bits_of(where(is_subnormal, a * 2.0**_SUBNORMAL_SHIFT, a))
    e = from_bits(bits >> _FRACTION_BITS | bits_of(2.0**_FRACTION_BITS)) - (2.0**_FRACTION_BITS + _EXPONENT_BIAS)
    mantissa = from_bits(bits & (2**_FRACTION_BITS - 1) | bits_of(1.0))
    is_high = mantissa > math.sqrt(2)
    e = e + where(is_high, 1.0, 0.0) - where(is_subnormal, float(_SUBNORMAL_SHIFT), 0.0)
    f = where(is_high, 0.5 * mantissa, mantissa) - 1.0
    s, half_square = f / (2.0 + f), 0.5 * f * f
    series = s * s * polynomial(s * s, [2 / (2 * i + 1) for i in range(1, _LOG_TERMS + 1)])
    found = e * _LOG_2[0] + (f - (half_square - (s * (half_square + series) + e * _LOG_2[1])))
    return where(a > 0, where(a < inf, found, a), where(a == 0, -inf, nan))


def log1p(a: Operand) -> Operand:
    """What rounding takes from `1 + a` comes back through the derivative."""
    if current().has("log1p"):
        return applied("log1p", a, least=float)
    rounded = 1.0 + astype(a, float)
    return log(rounded) + where((rounded > 0) & (rounded < inf), (a - (rounded - 1.0)) / rounded, 0.0)


def hypot(a: Operand, b: Operand) -> Operand:
    if current().has("hypot"):
        return applied("hypot", a, b, least=float)
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    return large * sqrt(1.0 + where((small > 0) & (large < inf), small / large, 0.0) ** 2)
