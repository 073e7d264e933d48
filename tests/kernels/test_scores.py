"""The score kernel, against its definition written out as a double sum."""

import numpy as np
import pytest

from gpulinalg._backend import map_fields
from gpulinalg._kernels import scores

from ..support import assert_close, host


def bartlett_products(x, y, weights, centre, power, lags):
    """With the model, for one member and one target."""
    x, y, weights = (a[weights != 0].astype(float) for a in (x, y, weights))
    mean = centre * np.average(np.c_[x, y], axis=0, weights=weights)
    design = np.c_[x - mean[:-1], np.ones((len(x), int(centre)))] * weights[:, None] ** 0.5
    target, p = (y - mean[-1]) * weights**0.5, x.shape[1]
    q, r = np.linalg.qr(design)
    coef = np.linalg.solve(r, q.T @ target)
    rows = design * ((target - design @ coef) / (1 - (q * q).sum(1)) ** (power / 2))[:, None]
    kernel = np.maximum(1 - abs(np.arange(len(x))[:, None] - np.arange(len(x))) / (lags + 1), 0)
    model = mean - 0.25 * centre, np.full(p + 1, 0.25 * centre), coef[:p, None], np.linalg.inv(r[:p, :p])
    return (*model, centre / weights.sum(), 1e-10), rows.T @ kernel @ rows


@pytest.mark.parametrize(("power", "lags"), [(0, 0), (1, 0), (2, 0), (0, 1), (0, 7), (0, 35)])
@pytest.mark.parametrize(
    ("shape", "centre"), [((17, 41, 2), True), ((17, 70, 10), False), ((2, 2309, 5), True)], ids=str
)
@pytest.mark.parametrize("gaps", [False, True])
def test_products(on, block, rng, shape, centre, power, lags, gaps):
    x, y = rng.normal(size=shape) + 2, rng.normal(size=shape[:2])
    weights = rng.uniform(1, 3, shape[:2]) * (rng.random(shape[:2]) > 0.2) if gaps else np.ones(shape[:2])
    x[weights == 0] = np.nan
    models, expected = zip(
        *(bartlett_products(*m, centre, power, lags) for m in zip(x, y, weights, strict=True)), strict=True
    )
    model = map_fields(on, scores.Model(*map(np.array, zip(*models, strict=True))))
    with np.errstate(all="ignore"):
        found = scores.products(
            block(x, y[..., None], weights if gaps else None), model, scores.Weighing(centre, power, lags)
        )
    assert_close(host(found)[:, 0], np.array(expected), 0, 1e-12 * np.max(expected))
