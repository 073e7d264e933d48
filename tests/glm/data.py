"""Planted data, and statsmodels and a linear programme as oracles."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog

from ..support import assert_close, host

_LINKS = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog", "log": "Log", "identity": "Identity"}
_FAMILIES = {"binomial": "Binomial", "poisson": "Poisson", "gamma": "Gamma", "gaussian": "Gaussian"}
TIGHT = {"tol": 1e-13, "maxiter": 1000, "tol_criterion": "params"}
ignoring_statuses = pytest.mark.filterwarnings(
    "ignore::gpulinalg.SeparationWarning", "ignore::gpulinalg.RankWarning", "ignore::gpulinalg.UndefinedWarning"
)


def planted(rng, family, n=120, p=3, batch=()):
    """Means that every link can give."""
    x = rng.uniform(0, 1, (*batch, n, p))
    mean = 0.35 + x @ (np.resize([0.3, 0.2, -0.1], p) * 3 / max(p, 3))
    draws = {
        "binomial": lambda: rng.random(mean.shape) < 0.7 * mean,
        "poisson": lambda: rng.poisson(10 * mean),
        "negative_binomial": lambda: rng.poisson(30 * mean * rng.gamma(3, 1 / 3, mean.shape)),
        "gamma": lambda: rng.gamma(5, mean),
        "gaussian": lambda: rng.normal(mean + 1, 0.2),
    }
    return x, draws[family]().astype(float)


def by_statsmodels(x, y, family, link=None, overdispersion=None, intercept=True, model=(), **options):
    with warnings.catch_warnings(action="ignore"):
        given = {} if link is None else {"link": getattr(sm.families.links, _LINKS.get(link, "InversePower"))()}
        given |= {} if overdispersion is None else {"alpha": float(overdispersion)}
        law = getattr(sm.families, _FAMILIES.get(family, "NegativeBinomial"))(**given)
        start = np.r_[-1, np.zeros(x.shape[1])] if (family, link) == ("binomial", "log") else None  # or it fails
        return sm.GLM(y, np.c_[np.ones((len(x), int(intercept))), x], law, **dict(model)).fit(start, **TIGHT, **options)


def terms(fit, field="coef"):
    first = host(fit.intercept if field == "coef" else fit.intercept_stderr)[..., None]
    return np.concatenate([first[..., : fit.fit_intercept], host(getattr(fit, field))], axis=-1)


def assert_agrees(fit, expected, index=(), rtol=1e-7):
    assert host(fit.status)[index] == 0
    assert_close((terms(fit)[index] - np.asarray(expected.params)) / np.asarray(expected.bse), 0, atol=rtol)
    assert_close(terms(fit, "stderr")[index], np.asarray(expected.bse), rtol)
    for name in "deviance", "llf", "pearson_chi2":
        assert_close(host(getattr(fit, name))[index], getattr(expected, name), rtol)


def is_separated(x, sides):
    """Whether some direction moves rows toward their sides, and leaves those that have none."""
    design, has_side = np.c_[np.ones(len(x)), x], sides != 0
    signed, rest = design[has_side] * sides[has_side, None], design[~has_side]
    limits = np.r_[np.zeros(len(signed)), np.ones(len(signed))]
    return -linprog(-signed.sum(0), np.r_[-signed, signed], limits, rest, np.zeros(len(rest)), (None, None)).fun > 0.5
