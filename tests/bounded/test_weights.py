"""Weighted bounded fits, against SciPy on scaled rows."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import gpulinalg as gl

from ..support import assert_close, host, with_condition


@pytest.mark.parametrize("shape", [(30,), (2, 30), (2, 30, 3)])
@pytest.mark.parametrize("condition", [10, 1e6])
@pytest.mark.parametrize("total", [None, [[1.0, 0.5, 2.0]] * 2])
def test_weights_are_inverse_variances(on, rng, shape, condition, total):
    a, b = np.stack([with_condition(rng, 30, 4, condition) for _ in range(2)]), rng.normal(size=(2, 30, 3))
    weights, upper = rng.uniform(0.1, 9, shape) ** 3, [[9.0] * 4, [0.7] * 4]
    w = np.broadcast_to(weights if len(shape) == 3 else weights[..., None], b.shape)
    weights[(0,) * (len(shape) > 1) + (5,)], b[0, 5] = 0, np.nan
    fit = gl.bounded_lstsq(on(a), on(b), 0, upper, total=total, weights=on(weights))
    assert host(fit.status).tolist() == [0, 0]
    for i, k in np.ndindex(2, 3):
        x, y = a[i] * w[i, :, k, None] ** 0.5, np.nan_to_num(b[i, :, k]) * w[i, :, k] ** 0.5
        if total is None:
            expected = lsq_linear(x, y, (0, upper[i]), "bvls", tol=1e-15).x
        else:
            expected = gl.bounded_lstsq(x, y, 0, upper[i], total=total[i][k]).solution
        assert_close(host(fit.solution)[i, :, k], expected, 1e-6, 1e-9)
        assert_close(host(fit.residual_ss)[i, k], ((x @ expected - y) ** 2).sum(), 1e-9)


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [0, 0, 0], [1, 1]])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="weights"):
        gl.bounded_lstsq(np.eye(3), np.ones(3), weights=weights)
