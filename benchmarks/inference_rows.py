"""The rows for fixed effects, scans and contrasts."""

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._backend.arrays import to_numpy

from .case import Case, assert_near, row


def _fixest(x, y, worker, firm):
    """A function that fits them."""
    pyfixest = pytest.importorskip("pyfixest")
    import pandas as pd

    names = [f"x{j}" for j in range(x.shape[1])]
    frame = pd.DataFrame(x, columns=names).assign(y=y, worker=worker, firm=firm)
    return lambda: pyfixest.feols(f"y ~ {' + '.join(names)} | worker + firm", frame, {"CRV1": "worker"}, lean=True)


def _panel(bench, worker, firm):
    n, coef = len(worker), bench.normal(5)
    level = bench.normal(n)[bench.xp.asarray(worker)] + bench.normal(n)[bench.xp.asarray(firm)]
    x = bench.normal(n, 5) + level[:, None]
    y = x @ coef + level + bench.normal(n)
    peer = _fixest(x, y, worker, firm) if bench.device == "cpu" else None

    def check(fit):
        assert (abs(fit.coef - coef) < 5 * fit.stderr).all()
        if peer:
            expected = peer()
            assert_near(fit.coef, expected.coef().values, 1e-6)
            assert_near(fit.stderr, expected.se().values, 1e-6)

    return Case(
        lambda: gl.ols(x, y, absorb=[worker, firm], cov_type="cluster", clusters=worker),
        check,
        {"pyfixest": peer},
        inputs=(x, y, worker, firm),
    )


@row("C16", "ols, 2,000,000 x 5, effects of 100,000 and 2,000 levels, clustered", faster=3)
def fixed_effects(bench):
    n, rng = bench.long(2_000_000), np.random.default_rng(0)
    return _panel(bench, rng.integers(0, n // 20, n), rng.integers(0, max(n // 1000, 9), n))


@row("C16-movers", "The same where 2% of workers move in a period", faster=3)
def few_movers(bench):
    n, rng = bench.long(2_000_000), np.random.default_rng(0)
    jobs = np.cumsum((np.arange(n) % 20 == 0) | (rng.random(n) < 0.02))
    return _panel(bench, np.arange(n) // 20, rng.integers(0, max(n // 1000, 9), n + 1)[jobs])


@row("C17", "scan_ols, int8 5,000 x 100,000, 10 covariates", faster=4)
def scan(bench):
    n, m = 300 if bench.tiny else 5000, bench.long(100_000)
    x, covariates = bench.rng.integers(0, 3, (n, m), dtype="i1"), bench.normal(n, 10)
    y = covariates @ bench.normal(10) + 0.2 * x[:, 7] + bench.normal(n)

    def projected():
        basis = np.linalg.qr(np.c_[np.ones(n), covariates]).Q
        target, t = y - basis @ (basis.T @ y), []
        for start in range(0, m, 500):
            some = x[:, start : start + 500].astype(float)
            some -= basis @ (basis.T @ some)
            squares, cross = np.einsum("ij,ij->j", some, some), target @ some
            t.append(cross / np.sqrt((target @ target * squares - cross * cross) / (n - 12)))
        return np.concatenate(t)

    def check(found):
        for j in 7, m - 1:
            design = np.c_[to_numpy(x[:, j]), to_numpy(covariates), np.ones(n)]
            coef, squares, *_ = np.linalg.lstsq(design, to_numpy(y))
            variance = squares[0] / (n - 12) * np.linalg.inv(design.T @ design)[0, 0]
            assert_near(found.tvalues[j], coef[0] / variance**0.5, 1e-9)

    return Case(lambda: gl.scan_ols(x, y, covariates), check, {"NumPy": projected}, inputs=(x, y, covariates))
