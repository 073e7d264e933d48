"""Every public call on seeded hard data: the CPU's and the GPU's kernels must agree with their portable definitions."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import gpulinalg as gl

from ..conftest import GPUS, converter
from ..support import assert_equal, host
from .data import draw

# Two results may each be off by what is promised: 7 digits for errors, or 4 in float32. A relative bound that holds for
# all calls is therefore theirs. test_least_squares.py and its neighbours hold each version to the exact answer.
TOLERANCE = {"f8": 2e-7, "f4": 2e-4}
ITERATED_TOLERANCE = 2e-6  # since glm and rlm promise 6 digits
MEMBERS = 9


def hard_data(seed):
    """One table; a batch of its rows in other orders, with other noise; and the table of all those rows."""
    x, y, weights, traits = draw(seed, rows=(24, 48), columns=(2, 11), dtypes=["f8", "f8", "f4"])
    rng, n = np.random.default_rng(seed), len(x)
    orders = np.stack([rng.permutation(n) for _ in range(MEMBERS)])
    batch_y = (y[orders] + rng.normal(size=orders.shape) * 10.0 ** rng.integers(-3, 1, (MEMBERS, 1))).astype(y.dtype)
    long, long_y = x[orders].reshape(-1, x.shape[1]), batch_y.ravel()
    arrays = {"x": x, "y": y, "batch": x[orders], "batch_y": batch_y, "long": long, "long_y": long_y}
    arrays["targets"] = np.stack([own[np.argsort(order)] for own, order in zip(batch_y, orders, strict=True)], axis=1)
    arrays["gaps"] = np.where(rng.random((n, MEMBERS)) < 0.1, np.nan, arrays["targets"])
    arrays["weights"] = np.ones(n) if weights is None else weights
    arrays["batch_weights"] = arrays["weights"][orders]
    arrays["keys"], arrays["periods"] = np.arange(len(long)) // n, np.arange(len(long)) % 5
    return arrays, traits


def of_fit(fit, d):
    """Coefficients count by their effect on the fit, since a column's units are arbitrary."""
    effects = host(fit.coef) * d.sizes
    return {
        "status": fit.status,
        "rank": fit.rank,
        "nobs": fit.nobs,
        "effects": effects,
        "R2": 1 + host(fit.rsquared),
    } | {"stderr": np.expand_dims(host(fit.stderr), -1)}


def of_lstsq(found, d):
    return {"status": found.status, "effects": host(found.solution) * d.raw_sizes}


def of_pca(found, d):
    return {"status": found.status, "variances": found.explained_variance}


def of_ridge(found, d):
    return {"scores": found.scores, "effects": host(found.coef) * d.sizes}


def of_scan(found, d):
    return {"status": found.status, "t": 1 + abs(host(found.tvalues))[..., None]}


def as_it_is(found, d):
    return {"values": host(found).reshape(-1)}


CALLS = {
    "lstsq": (lambda d: gl.lstsq(d.batch, d.batch_y), of_lstsq),
    "ols": (lambda d: gl.ols(d.batch, d.batch_y, weights=d.batch_weights), of_fit),
    "ols, HC3": (lambda d: gl.ols(d.batch, d.batch_y, cov_type="HC3"), of_fit),
    "ols, HAC": (lambda d: gl.ols(d.batch, d.batch_y, cov_type="HAC", maxlags=3), of_fit),
    "ols, ridge": (lambda d: gl.ols(d.batch, d.batch_y, alpha=0.5), of_fit),
    "ols, targets": (lambda d: gl.ols(d.x, d.targets, weights=d.weights), of_fit),
    "ols, gaps": (lambda d: gl.ols(d.x, d.gaps, missing="drop"), of_fit),
    "ols, effects": (
        lambda d: gl.ols(d.long, d.long_y, absorb=[d.keys, d.periods], cov_type="cluster", clusters=d.keys),
        of_fit,
    ),
    "ols, F": (lambda d: np.log(host(gl.ols(d.batch, d.batch_y, cov_type="HC1").fvalue)), as_it_is),
    "grouped_ols": (lambda d: gl.grouped_ols(d.long, d.long_y, d.keys, cov_type="HC1"), of_fit),
    "rolling_ols": (lambda d: gl.rolling_ols(d.long, d.long_y, 70), of_fit),
    "rolling_ols, decay": (lambda d: gl.rolling_ols(d.long, d.long_y, None, halflife=40, min_nobs=60), of_fit),
    "scan_ols": (lambda d: gl.scan_ols(d.x, d.targets), of_scan),
    "bounded_lstsq": (lambda d: gl.bounded_lstsq(d.batch, d.batch_y).residual_ss, as_it_is),
    "ridge_cv": (lambda d: gl.ridge_cv(d.x, d.targets, [0.1, 10.0]), of_ridge),
    "pca": (lambda d: gl.pca(d.batch), of_pca),
    "pca, standardised": (lambda d: gl.pca(d.long, 2, standardize=True), of_pca),
    "pca, gaps": (lambda d: gl.pca(d.gaps, 1, missing="fit"), of_pca),
    "influence_scores": (lambda d: gl.influence_scores(d.x).rows, as_it_is),
    "cur": (lambda d: gl.cur(d.x, 2).reconstruct(), as_it_is),
    "cur_error_curve": (lambda d: 1 + host(gl.cur_error_curve(d.x, 2)), as_it_is),
    "PCA": (lambda d: gl.PCA(2).fit(d.x).partial_fit(d.x).explained_variance_, as_it_is),
    "LinearRegression": (lambda d: gl.LinearRegression().fit(d.x, d.y).partial_fit(d.x, d.y).predict(d.x), as_it_is),
    "RidgeCV": (lambda d: gl.RidgeCV([0.1, 10.0], cv=2).fit(d.long, d.long_y).predict(d.x), as_it_is),
    "CURSelector": (lambda d: gl.CURSelector(1).fit(d.x).get_support() * 1.0, as_it_is),
    "PCRRegressor": (lambda d: gl.PCRRegressor(n_splits=2, random_state=0).fit(d.x, d.y).predict(d.x), as_it_is),
    "PCRClassifier": (
        lambda d: gl.PCRClassifier(n_splits=2, random_state=0).fit(d.long, d.periods % 2).decision_function(d.x),
        as_it_is,
    ),
    "curve_fit": (
        lambda d: gl.curve_fit(lambda x, a, b: a + b * x, d.batch[..., 0], d.batch_y, [0, 0]).residual_ss,
        as_it_is,
    ),
    "glm": (lambda d: gl.glm(d.long, d.periods % 2, "binomial"), of_fit),
    "glm, a batch": (lambda d: gl.glm(d.batch, d.batch_y, "gaussian", cov_type="HC1"), of_fit),
    "rlm": (lambda d: gl.rlm(d.long, d.long_y), of_fit),
}


def outcome(name, arrays, put):
    (call, fields), x = CALLS[name], arrays["x"].astype(float)
    sizes = SimpleNamespace(sizes=np.linalg.norm(x - x.mean(axis=0), axis=0), raw_sizes=np.linalg.norm(x, axis=0))
    with warnings.catch_warnings(action="ignore"):
        found = call(SimpleNamespace(**{key: put(array) for key, array in arrays.items()}))
        return {field: host(values) for field, values in fields(found, sizes).items()}


def tolerance(name, x, expected):
    """Only what QR gives is promised of a rank-deficient fit, which is not refined, and of one with effects."""
    values = np.linalg.svdvals(x / np.maximum(np.linalg.norm(x.astype(float), axis=0), 1e-300))
    condition = values[0] / values[values > 1e-14][-1]
    of_qr = 1e-14 * condition * (name == "ols, effects")
    if "rank" in expected and (expected["status"] == gl.Status.RANK_DEFICIENT).all():
        centred = x - x.mean(axis=0, dtype=float)
        values = np.linalg.svdvals(centred / np.maximum(np.linalg.norm(x.astype(float), axis=0), 1e-300))
        of_qr = max(of_qr, np.finfo(float).eps * values[0] / values[max(expected["rank"].max(), 1) - 1])
    return max(TOLERANCE[x.dtype.str[1:]], of_qr, ITERATED_TOLERANCE * name.startswith(("glm", "rlm")))


def test_every_public_call_is_here():
    computing = {name for name in gl.__all__ if name.islower() or hasattr(getattr(gl, name), "fit")}
    assert {name.partition(",")[0] for name in CALLS} == computing - {"available_devices", "use_device"}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.quick] * ("PCR" in name)) for name in CALLS])
@pytest.mark.parametrize("route", ["cpu", *GPUS])
def test_versions_agree(route, name, seed, monkeypatch):
    arrays, traits = hard_data(seed + 6 * list(CALLS).index(name))
    with monkeypatch.context() as patch:
        expected = outcome(name, arrays, converter("portable", patch))
    for field, found in outcome(name, arrays, converter(route, monkeypatch)).items():
        assert_equal(np.isnan(found), np.isnan(wanted := expected[field]))
        if wanted.dtype.kind != "f":
            assert_equal(found, wanted)
            continue
        found, wanted = np.nan_to_num(np.atleast_1d(found, wanted))
        allowed = tolerance(name, arrays["x"], expected) * np.max(abs(wanted), axis=-1, keepdims=True)
        assert np.all(abs(found - wanted) <= allowed), (field, traits, np.max(abs(found - wanted) / (allowed + 1e-300)))
