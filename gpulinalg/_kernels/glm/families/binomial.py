"""Yes or no, or the share of successes in as many trials as the weight."""

from ...._backend import Real, namespace
from ..special import log_factorial_remainder
from .family import Family, Fitting, Row, divergence


def _row(at: Fitting) -> Row:
    y, yes, no = at.y, at.mean, at.complement or at.mean.complement()
    cost, score = -2 * (y * yes.log + (1 - y) * no.log), y * yes.rate + (1 - y) * no.rate
    return Row(cost, score, -(y * yes.rate_slope + (1 - y) * no.rate_slope), -(yes.rate * no.rate))


def _side(y: Real) -> Real:
    xp = namespace(y)
    return xp.astype(y == 1, xp.float64) - xp.astype(y == 0, xp.float64)


def _deviance(at: Fitting) -> Real:
    y, yes, no = at.y, at.mean.value, (at.complement or at.mean.complement()).value
    return 2 * (divergence(y, y - yes, yes) + divergence(1 - y, (1 - y) - no, no))


def _saturated(y: Real, trials: Real, dispersion: Real, _: Real) -> Real:
    of_all, of_yes, of_no = (log_factorial_remainder(trials * share) for share in (1.0, y, 1 - y))
    return of_all - of_yes - of_no


FAMILY = Family(
    _row,
    ("logit", "probit", "cloglog", "log", "identity"),
    canonical="logit",
    start=lambda y, mean_of_all: 0.5 + 0 * mean_of_all,
    contains=lambda y: (y >= 0) & (y <= 1),
    range_in_words="from 0 to 1; for successes in several trials, pass their share, and the trials as weights",
    side=_side,
    saturated=_saturated,
    deviance=_deviance,
)
