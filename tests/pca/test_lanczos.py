"""Sparse PCA by Lanczos's method, against the SVD of the dense matrix."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import gpulinalg as gl
from gpulinalg._backend import placement
from gpulinalg._pca import lanczos

from ..conftest import converter
from ..support import assert_close


@pytest.fixture(autouse=True, params=["portable", "cpu"])
def runs(request, monkeypatch):
    """Small matrices count as large. Each test must come to Lanczos's method, and gets what each run of it gave."""
    converter(request.param, monkeypatch)
    monkeypatch.setattr(placement, "_STORED_LOAD_ENTRIES", 20_000)
    monkeypatch.setattr(placement, "_CPU_LOAD_ENTRIES", 20_000)
    monkeypatch.setattr(lanczos, "affordable_vectors", lambda *_: 2000)
    runs, real = [], lanczos.leading_vectors
    monkeypatch.setattr(lanczos, "leading_vectors", lambda *given: runs.append(real(*given)) or runs[-1])
    yield runs
    assert runs


def counts(rng, n, p):
    return rng.poisson(0.5 * rng.gamma(0.3, size=(n, 6)) @ rng.gamma(0.1, size=(6, p)) + 0.02).astype(float)


def assert_exact(fit, rows, tolerance=1e-10):
    """`rows` are centred and scaled. Tied components may be any within their span."""
    count, products = len(fit.singular_values), rows.T @ rows
    assert fit.status == gl.Status.OK
    assert_close(fit.singular_values, np.linalg.svd(rows, compute_uv=False)[:count], tolerance, 1e-12)
    assert_close(fit.components @ fit.components.T, np.eye(count), 0, tolerance)
    squares = fit.singular_values[:, None] ** 2
    assert_close(fit.components @ products, squares * fit.components, 0, tolerance * squares[0, 0])


@pytest.mark.parametrize(
    ("center", "standardize", "dtype"), [(True, False, "f8"), (True, True, "f4"), (False, False, "i2")]
)
@pytest.mark.parametrize("shape", [(700, 330), (330, 700)], ids=str)
def test_weighted_counts_beside_a_dense_and_an_empty_column(rng, shape, center, standardize, dtype):
    x, weights = counts(rng, *shape), rng.integers(0, 3, shape[0])
    x[:, 0], x[:, 1] = x[:, 0] + 9, 0
    fit = gl.pca(sp.csc_array(x.astype(dtype)), 9, weights=weights, center=center, standardize=standardize)
    rows = np.repeat(x, weights, axis=0)
    rows = (rows - center * rows.mean(0)) / (np.where(rows.any(0), rows.std(0, ddof=1), 1) if standardize else 1)
    assert fit.solver == "randomized"
    assert_exact(fit, rows, 1e-5 if dtype == "f4" else 1e-10)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("apart", [0, 1e-12, 1e-8, 1e-4])
@pytest.mark.parametrize("copies", [3, 7])
def test_no_copy_of_a_repeated_variance_is_missed(rng, copies, apart, solver):
    block = counts(rng, 120, 110)
    x = sp.block_diag([block * (1 + apart * i) for i in range(copies)], "csr")
    fit = gl.pca(x, copies + 2, center=False, solver=solver)
    assert_exact(fit, x.toarray(), 1e-10 if solver == "auto" else 2e-6)


@pytest.mark.parametrize("kind", ["low rank", "one huge column", "noise"])
def test_what_it_cannot_resolve_goes_to_the_other_methods(rng, kind, monkeypatch):
    x = counts(rng, 600, 300)
    if kind == "low rank":
        x = x[np.arange(600) % 4]
    elif kind == "one huge column":
        x[:, 5] *= 1e8
    else:
        x = rng.normal(size=x.shape) * (rng.random(x.shape) < 0.1)
        monkeypatch.setattr(lanczos, "affordable_vectors", lambda *_: 1)
    fit, expected = gl.pca(sp.csr_array(x), 6), gl.pca(x, 6, solver="svd")
    assert fit.solver != "randomized"
    assert_close(fit.explained_variance, expected.explained_variance, 1e-9)


def test_the_estimator_keeps_no_scatter_of_such_a_fit(rng, runs):
    x = counts(rng, 900, 300)
    model = pickle.loads(pickle.dumps(gl.PCA(5).fit(first := sp.csr_matrix(x[:600]))))
    dense = gl.PCA(5, svd_solver="covariance_eigh").fit(first)
    assert runs[0] is not None
    assert_close(model.explained_variance_, gl.pca(x[:600], 5).explained_variance, 1e-10)
    assert_close(model.noise_variance_, dense.noise_variance_, 1e-10)
    with pytest.raises(ValueError, match="partial_fit from the start"):
        model.partial_fit(x[600:])
    assert_close(dense.partial_fit(x[600:]).explained_variance_, gl.pca(x, 5).explained_variance, 1e-10)


@pytest.mark.parametrize("copies", [3, 7])
def test_it_gives_up_on_a_tie_that_fills_its_block(rng, copies):
    """The rest is so near that the iteration ends before rounding brings out a further copy."""
    values = np.r_[np.ones(copies), 0.998, 0.996, np.linspace(0.95, 0, 900)]
    start = rng.normal(size=(len(values), lanczos.BLOCK))
    found = lanczos.leading_vectors(lambda b: values[:, None] * b, start, 5, 1e-6, 2000)
    assert (found is None) == (copies >= lanczos.BLOCK)
    assert found is None or np.allclose(values @ found[:, :5] ** 2, values[:5], 1e-9)
