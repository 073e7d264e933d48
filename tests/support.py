"""Oracles, planted data and assertions that the tests share."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpulinalg._backend.arrays import to_numpy

ROOT = Path(__file__).parents[1]


def host(array):
    return np.asarray(to_numpy(array))


def read_only(array):
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def assert_close(actual, expected, rtol=1e-11, atol=0.0):
    """Shapes must match too, unless one number is expected."""
    if np.ndim(expected):
        assert host(actual).shape == host(expected).shape
    np.testing.assert_allclose(host(actual), host(expected), rtol=rtol, atol=atol)


def assert_equal(actual, expected):
    assert_close(actual, expected, rtol=0)


def run_python(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, timeout=240, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def walsh(n, p):
    """Columns of +1 and -1, exactly orthogonal and of zero mean if 2**p divides n."""
    return np.where(np.arange(n)[:, None] // 2 ** np.arange(p) % 2, -1.0, 1.0)


def with_singular_values(rng, n, p, values):
    """An n x p matrix with columns of zero mean."""
    left = rng.normal(size=(n, len(values)))
    return np.linalg.qr(left - left.mean(0)).Q * values @ np.linalg.qr(rng.normal(size=(p, len(values)))).Q.T


def with_condition(rng, n, p, condition):
    return with_singular_values(rng, n, p, np.geomspace(1, 1 / condition, p)) * n**0.5


def rational(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def _eliminate(system):
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[:, len(system) :]


def exact_inverse(matrix):
    return _eliminate(np.c_[matrix, rational(np.eye(len(matrix)))])


def exact_fit(x, y, weights=None, intercept=False, alpha=0.0):
    """(coefficients, intercept, residual sum of squares) in rational arithmetic, rounded at the end."""
    n, p = x.shape
    a, b = rational(np.c_[x, np.ones((n, int(intercept)))]), rational(y)
    w = rational(np.ones(n) if weights is None else weights)
    system = (a.T * w) @ np.c_[a, b]
    system[range(p), range(p)] += Fraction(alpha)
    solution = _eliminate(system)[:, 0]
    return (
        solution[:p].astype(float),
        float(solution[p]) if intercept else 0.0,
        float(w @ (b - a @ solution) ** 2),
    )


def reference_fit(x, y, weights=None, intercept=True, alpha=0.0):
    """(coefficients, intercept, residual sum of squares) by LAPACK's SVD. For well-scaled data."""
    w = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    x, y, w = np.asarray(x, float)[w != 0], np.asarray(y, float)[w != 0], w[w != 0]
    x_mean, y_mean = (np.average(a, axis=0, weights=w) * intercept for a in (x, y))
    a = np.r_[(x - x_mean) * np.sqrt(w)[:, None], alpha**0.5 * np.eye(x.shape[1])]
    coef = np.linalg.lstsq(a, np.r_[(y - y_mean) * np.sqrt(w), np.zeros(x.shape[1])], rcond=1e-11)[0]
    return coef, y_mean - x_mean @ coef, w @ (y - y_mean - (x - x_mean) @ coef) ** 2


def scaled_error(coef, expected, x):
    """The relative error in norm on scaled columns, which is what the solvers promise."""
    size = np.linalg.norm(np.asarray(x, float), axis=-2)
    return np.linalg.norm((host(coef) - expected) * size, axis=-1) / np.linalg.norm(expected * size, axis=-1)


def reference_pca(x):
    """(variances, components) by LAPACK's SVD of the centred data, with each largest entry positive."""
    x = np.asarray(x, float)
    _, s, vt = np.linalg.svd(x - x.mean(-2, keepdims=True), full_matrices=False)
    return s**2 / (x.shape[-2] - 1), vt * np.sign(np.take_along_axis(vt, abs(vt).argmax(-1, keepdims=True), -1))


class Counted:
    """Stands in for a chunked dataset, and notes the rows of each read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.chunks, self.attrs, self.reads = (70, 4), {}, []

    def __getitem__(self, index):
        self.reads.append((index[0].start, index[0].stop))
        return self.array[index]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
}
