"""Errors, covariances and tests on hard data, under each cov_type, against 120 digits."""

import warnings

import numpy as np
import pytest

import gpulinalg as gl

from ..support import host
from . import data, exact, sandwiches
from .sandwiches import COV_TYPES, options_for

SEEDS = 36


def fitted(kind, on, x, y, weights, cov_type, keys):
    """Alone, in a batch or as a group; and its place among the fits."""
    if kind == "grouped":
        x, y, weights, keys = (None if each is None else np.r_[each, each] for each in (x, y, weights, keys))
    options = options_for(cov_type, keys) | {"weights": None if weights is None else on(weights)}
    if kind == "grouped":
        return gl.grouped_ols(on(x), on(y), np.arange(len(y)) * 2 // len(y), **options), 1
    if kind == "batch":
        return gl.ols(on(np.stack([x[::-1], x])), on(np.stack([y, y])), **options), 1
    return gl.ols(on(x), on(y), **options), ()


def condition(x, weights):
    """Of the centred, scaled columns, with the weights or without, whichever is worse."""
    found = []
    for each in np.ones(len(x)), weights:
        centred = (x - np.average(x, 0, each)) * np.sqrt(each)[:, None]
        found.append(np.linalg.cond(centred / np.linalg.norm(centred, axis=0)))
    return max(found)


def is_within_rounding(x, y, weights, reference):
    """Whether four roundings of the stored numbers could leave such a residual."""
    of_x, of_y = (np.spacing(abs(each)).astype(float) if each.dtype.kind == "f" else 0 * each for each in (x, y))
    rounding = (of_x @ abs(exact.rounded(reference.terms[:-1])) + of_y) * np.sqrt(weights)
    lighter = np.argsort(weights)[: len(y) - x.shape[1]]  # the heaviest rows may be fitted exactly
    return np.linalg.norm(exact.rounded(reference.residuals)) <= 4 * np.linalg.norm(rounding[lighter])


def is_floored(fit, place, matrix):
    """Whether some term has a larger error than its own, and no significance, as in a perfect fit."""
    ours = np.r_[host(fit.stderr)[place], host(fit.intercept_stderr)[place]]
    terms = np.r_[host(fit.coef)[place], host(fit.intercept)[place]]
    return np.any((ours > 1.001 * sandwiches.errors(matrix)) & (abs(terms) <= ours))


def misses(fit, place, reference, matrix, contrasts):
    """The relative error of each answer. The tests are of the coefficients as they are returned."""
    p, errors = fit.coef.shape[-1], sandwiches.errors(matrix)
    if host(fit.coef).dtype == "f4":
        reference = reference._replace(terms=exact.exact(exact.rounded(reference.terms).astype("f4")))
    padded = exact.exact(np.c_[contrasts, np.zeros(len(contrasts))])
    pairs = {
        "stderr": (np.r_[host(fit.stderr)[place], host(fit.intercept_stderr)[place]], errors),
        "t_test": (host(fit.t_test(contrasts).stderr)[place], sandwiches.errors(padded @ matrix @ padded.T)),
        "f_test": (host(fit.f_test(contrasts).fvalue)[place], sandwiches.wald(reference, matrix, padded)),
        "fvalue": (host(fit.fvalue)[place], sandwiches.wald(reference, matrix, np.eye(p, p + 1))),
    }
    found = {name: np.max(abs(ours.astype(float) / expected - 1)) for name, (ours, expected) in pairs.items()}
    covariance = host(fit.cov_params())[place] - exact.rounded(matrix)[:p, :p]
    return found | {"cov_params": np.max(abs(covariance) / np.outer(errors[:p], errors[:p]))}


def is_compared(seed, cov_type, on=np.asarray):
    """Asserts that each answer is right or NaN. False if the fit is not OK, or some answer is NaN."""
    (x, y, weights, traits), rng = data.draw(seed), np.random.default_rng(seed)
    (n, p), kind = x.shape, ["alone", "batch", "grouped"][seed % 3]
    keys, given = rng.permutation(n) // 2, np.ones(n) if weights is None else weights
    contrasts = np.r_[[np.r_[1, rng.integers(-2, 3, p - 1)]], [np.r_[0, 1, rng.integers(-2, 3, p - 2)]]]
    contrasts = contrasts.cumsum(axis=0) * 1.0
    try:
        reference = exact.fit(x, y, weights)
        matrix = sandwiches.covariance(reference, cov_type, keys[given > 0] if cov_type == "cluster" else None)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fit, place = fitted(kind, on, x, y, weights, cov_type, keys)
            if host(fit.status)[place] != gl.Status.OK:
                return False
            if is_floored(fit, place, matrix) and is_within_rounding(x, y, given, reference):
                return None
            found = misses(fit, place, reference, matrix, contrasts)
    except ZeroDivisionError:
        return None
    # The promise, or a digit beyond the few roundings that Householder QR multiplies by the condition number.
    goal = max(1e-7 if host(fit.coef).dtype == "f8" else 1e-4, 1e-14 * condition(x.astype(float), given))
    for name, miss in found.items():
        assert not miss > goal * (10 if name in ("f_test", "fvalue", "cov_params") else 1), (seed, traits, kind, found)
    return not np.isnan(list(found.values())).any()


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_each_answer_is_right_or_nan(cov_type):
    first = SEEDS * COV_TYPES.index(cov_type)
    outcomes = [is_compared(seed, cov_type) for seed in range(first, first + SEEDS)]
    assert outcomes.count(True) >= max(SEEDS // 3, 8 * outcomes.count(False))
