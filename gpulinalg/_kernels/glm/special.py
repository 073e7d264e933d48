"""Special functions that the array API lacks, in forms that do not cancel. They take traced values too."""

import math
from functools import cache

import numpy as np

from ..._backend import Real, namespace
from ..._codegen import polynomial

# Bernoulli's numbers B2 to B14. From the argument below, the asymptotic series that they give reach a rounding.
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6
_LEAST_ASYMPTOTIC = 10
_MOST_FOR_SERIES, _SERIES_TERMS = 0.05, 12  # of `log1p_remainder`, whose formula loses under three digits beyond that
_TAIL_CENTRE, _TAIL_DEGREE = 3.75, 20  # of a change of variable and a polynomial that give 14 digits


def log1p_remainder(u: Real, one_plus_u: Real) -> Real:
    """`(u - log(1 + u)) / u**2`, which is a half at zero."""
    xp = namespace(u)
    series = polynomial(-u, [1 / (k + 2) for k in range(_SERIES_TERMS)])
    return xp.where(abs(u) < _MOST_FOR_SERIES, series, (u - xp.log(one_plus_u)) / (u * u))


def _shifted(reciprocal: Real) -> tuple[Real, Real, Real]:
    """Whether an argument is too small for a series; itself; and the reciprocal of the one that the series gets."""
    is_small, x = reciprocal > 1 / _LEAST_ASYMPTOTIC, 1 / reciprocal
    return is_small, x, namespace(x).where(is_small, 1 / (x + _LEAST_ASYMPTOTIC), reciprocal)


def stirling_remainder(reciprocal: Real) -> Real:
    """What Stirling's formula leaves of `log(x!)`, from `1 / x`, which may be zero."""
    xp, (is_small, x, t) = namespace(reciprocal), _shifted(reciprocal)
    series = t * polynomial(t * t, [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)])
    rising = math.prod((x + k) * t for k in range(1, _LEAST_ASYMPTOTIC))
    return series - xp.where(is_small, (x + 0.5) * xp.log(x * t) + xp.log(rising) + _LEAST_ASYMPTOTIC, 0.0)


def log_factorial_remainder(x: Real) -> Real:
    """`log(x!) - x * log(x) + x`."""
    xp = namespace(x)
    return xp.where(x > 0, 0.5 * xp.log(2 * math.pi * x) + stirling_remainder(1 / x), 0.0)


def digamma_remainder(reciprocal: Real) -> Real:
    """`x**2 * (digamma(x) - log(x) + 1 / (2 * x))`, from `1 / x`, which may be zero."""
    xp, (is_small, x, t) = namespace(reciprocal), _shifted(reciprocal)
    series = polynomial(t * t, [-b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    above, below = 1.0, 2 * x  # of the recurrence's sum of reciprocals, which so takes one division
    for k in range(1, _LEAST_ASYMPTOTIC):
        above, below = above * (x + k) + below, below * (x + k)
    return xp.where(is_small, x * x * (t * (t * series - 0.5) - xp.log(x * t) - above / below), series)


@cache
def _tail_coefficients() -> list[float]:
    """Of `(1 + 2 x) erfcx(x)`, which is smooth in `(x - c) / (x + c)` for all positive x."""
    from scipy.special import erfcx

    def smooth(t: Real) -> Real:
        x = _TAIL_CENTRE * (1 + t) / (1 - t)
        return (1 + 2 * x) * erfcx(x)

    return list(
        map(float, np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(smooth, _TAIL_DEGREE)))
    )


def mills_ratio(z: Real) -> Real:
    """The normal distribution's tail beyond a positive z, over its density there."""
    x = z * math.sqrt(0.5)
    smooth = polynomial((x - _TAIL_CENTRE) / (x + _TAIL_CENTRE), _tail_coefficients())
    return math.sqrt(math.pi / 2) * smooth / (1 + 2 * x)
