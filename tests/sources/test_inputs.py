"""Data as people hold it, and calls that are wrong."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpulinalg as gl

from ..support import assert_close, assert_equal, reference_fit, run_python

X, Y = np.random.default_rng(0).integers(0, 9, (20, 3)), np.arange(20) % 7


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("?", "f8"), ("u1", "f8"), ("i8", "f8"), ("f2", "f4"), ("f4", "f4"), (">f8", "f8"), ("g", "f8")],
)
def test_dtypes(dtype, result):
    x, y = X.astype(dtype), Y.astype(dtype)
    fit = gl.ols(x, y)
    assert_close(fit.coef, reference_fit(x, y)[0], 1e-6)
    outputs = (
        fit.coef,
        fit.stderr,
        fit.pvalues,
        fit.predict(x),
        gl.pca(x).transform(x),
        gl.cur(x, 2).reconstruct(),
    )
    assert {output.dtype for output in outputs} == {np.dtype(result)}


def test_lists():
    assert_close(gl.ols(X.tolist(), tuple(Y)).coef, reference_fit(X, Y)[0])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_with_mixed_and_nullable_columns(library):
    columns = {"count": X[:, 0], "flag": X[:, 1] > 4, "age": [None, *X[1:, 2].tolist()]}
    frame = pd.DataFrame(columns).astype({"age": "Int64"}) if library == "pandas" else pl.DataFrame(columns)
    y = (pd if library == "pandas" else pl).Series(Y)
    fit = gl.ols(frame, y, missing="drop")
    assert_close(fit.coef, reference_fit(np.c_[X[:, 0], X[:, 1] > 4, X[:, 2]][1:], Y[1:])[0])
    assert fit.feature_names == gl.pca(frame, missing="drop").feature_names == ("count", "flag", "age")
    assert "flag" in fit.summary()
    picked = gl.cur(frame[1:], 2)
    assert picked.column_names == tuple(frame.columns[int(j)] for j in picked.column_indices)
    for use in (fit.predict, gl.pca(frame[1:]).transform):
        with pytest.raises(ValueError, match="in that order"):
            use(frame[["age", "flag", "count"]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("values", [["a"] * 20, np.datetime64("2020-01-01") + np.arange(20)], ids=["text", "dates"])
def test_a_column_that_is_not_numbers_is_refused_by_name(frame, values):
    with pytest.raises(TypeError, match="column 'when'"):
        gl.ols(frame({"x": X[:, 0], "when": values}), Y)


def test_pandas_indexes_must_match():
    with pytest.raises(ValueError, match="y's index differs from X's"):
        gl.ols(pd.DataFrame(X), pd.Series(Y)[::-1])
    with pytest.raises(ValueError, match="groups's index differs from y's"):
        gl.grouped_ols(X, pd.Series(Y), pd.Series(Y % 2)[::-1])


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_tensors_come_back_as_tensors(library):
    xp = pytest.importorskip(library)
    x, y = xp.asarray(X.astype("f4")), xp.asarray(Y.astype("f4"))
    fit, found, picked = gl.ols(x, y), gl.pca(x), gl.cur(x, 2)
    outputs = [
        fit.coef,
        fit.intercept,
        fit.conf_int(),
        fit.predict(x),
        found.transform(x),
        picked.C,
        picked.reconstruct([1]),
    ]
    outputs += [
        gl.lstsq(x, y).solution,
        gl.rolling_ols(x, y, 9).coef,
        gl.grouped_ols(x, y, xp.asarray(Y % 2)).coef,
    ]
    outputs += [model.fit(x, y).transform(x) for model in (gl.PCA(), gl.CURSelector())]
    assert {type(output) for output in outputs} == {type(x)}
    assert_close(fit.coef, reference_fit(X, Y)[0], 1e-6)
    assert_equal(pickle.loads(pickle.dumps(fit)).coef, fit.coef)
    assert_close(gl.ols(xp.asarray(x, dtype=xp.bfloat16), y).coef, fit.coef)


def test_a_tensor_that_requires_grad_is_refused_by_a_call_that_has_no_gradient():
    with pytest.raises(ValueError, match=r"A\.detach\(\)"):
        gl.influence_scores(pytest.importorskip("torch").ones((3, 2), requires_grad=True))


HUGE = np.broadcast_to(1.0, (30_000, 30_000))
WRONG_CALLS = [
    (lambda: gl.ols([["a", "b"]], [1]), TypeError, "X holds values of dtype <U1"),
    (lambda: gl.pca(X.astype(str).astype(object)), TypeError, "dtype object.*astype"),
    (lambda: gl.pca(None), TypeError, "X holds"),
    (lambda: gl.pca([[1, 2], [3]]), ValueError, "X is ragged"),
    (lambda: gl.pca(X * 1j), TypeError, "X is complex"),
    (lambda: gl.ols(X, None), TypeError, "y is None"),
    (lambda: gl.ols(X, Y[:5]), ValueError, "20 rows.*has 5"),
    (lambda: gl.pca(Y), ValueError, r"np.reshape\(X, \(-1, 1\)\)"),
    (lambda: gl.lstsq(X[None], Y), ValueError, "one axis fewer"),
    (lambda: gl.lstsq(np.ones((2, 4, 1)), np.ones((3, 4))), ValueError, "batch axes"),
    (lambda: gl.ols(X[:0], Y[:0]), ValueError, "at least one row"),
    (lambda: gl.pca(X[:1]), ValueError, "at least 2"),
    (lambda: gl.ols(X, Y, weights=np.ones(3)), ValueError, r"weights has shape \(3,\)"),
    (lambda: gl.pca(X, weights=np.full(20, 0.01)), ValueError, "weights sum to 0.2"),
    (lambda: gl.ols(X, Y, alpha=-1), ValueError, "alpha is -1"),
    (lambda: gl.ols(X, Y, alpha=10**400), ValueError, "must be finite"),
    (lambda: gl.ols(X, Y, min_nobs=10**400), ValueError, "min_nobs is 1000.*at most"),
    (lambda: gl.ols(X, Y, cov_type="HAC", maxlags=10**400), ValueError, "maxlags is 1000.*at most"),
    (lambda: gl.ols(X, Y, solver="lu"), ValueError, "solver is 'lu'.*'cholesky'"),
    (lambda: gl.ols(X, Y, missing="skip"), ValueError, "missing is 'skip'"),
    (lambda: gl.ols(X, Y, fit_intercept="no"), TypeError, "fit_intercept"),
    (lambda: gl.ols(X, Y, cov_type="HAC"), ValueError, "maxlags"),
    (lambda: gl.ols(X, Y).predict(X[:, :2]), ValueError, "length 3"),
    (lambda: gl.ols(X, Y).conf_int(95), ValueError, "level is 95"),
    (lambda: gl.rolling_ols(X, Y, 2), ValueError, "window is 2"),
    (lambda: gl.pca(X, 4), ValueError, "n_components is 4.*1 to 3"),
    (lambda: gl.pca(X, 1.0), ValueError, "n_components is 1.0"),
    (lambda: gl.pca(X, True), TypeError, "n_components is True"),
    (lambda: gl.pca(X[None], 0.5), ValueError, "batch needs a count"),
    (lambda: gl.cur(X), ValueError, "n_columns and tol"),
    (lambda: gl.cur(X, 2, 21), ValueError, "n_rows is 21"),
    (lambda: gl.cur(X, 2, sample=True), ValueError, "no probabilities"),
    (lambda: gl.cur(X, 2, rng=-1), ValueError, "rng is -1"),
    (lambda: gl.cur(X[None], 2), ValueError, "one matrix"),
    (lambda: gl.cur(X, 2).reconstruct([20]), ValueError, "rows must index"),
    (lambda: gl.influence_scores(X, method="leverage"), ValueError, "rank is None"),
    (lambda: gl.pca(X, device="gpu"), ValueError, "device is 'gpu'"),
    (lambda: gl.pca(HUGE), ValueError, "30,000 x 30,000.*randomized"),
    (lambda: gl.pca(HUGE[:5], solver="covariance"), ValueError, "30,000 x 30,000"),
    (lambda: gl.ols(HUGE, HUGE[0]), ValueError, "30,000 x 30,000.*pca"),
    (lambda: gl.cur(HUGE, 26_000), ValueError, "26,000 x 26,000"),
]


@pytest.mark.parametrize(("call", "error", "message"), WRONG_CALLS, ids=[case[2] for case in WRONG_CALLS])
def test_a_wrong_call_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_masks_count_wherever_they_are():
    import dask.array as da

    x, y = np.arange(5.0)[:, None], np.ma.masked_equal([1, 2, 3, 4, -9999], -9999)
    assert_close(gl.ols(x[None], [y, y], missing="drop").coef, 1)
    for design in (x, da.from_array(x, 2)):
        assert_close(gl.ols(design, da.from_array(y * 1.0, 3), missing="drop").coef, 1)
    assert_close(gl.pca(da.from_array(y[:, None], 2), missing="drop").mean, 2.5)
    for model in (gl.LinearRegression(), gl.PCRClassifier()):
        with pytest.raises(ValueError, match="masked"):
            model.fit(x, y)


def test_estimators_check_column_names_that_are_not_strings():
    frame = pd.DataFrame(X)
    for use in (gl.LinearRegression().fit(frame, Y).predict, gl.CURSelector().fit(frame).transform):
        with pytest.raises(ValueError, match="in that order"):
            use(frame[[2, 1, 0]])


def test_predicted_groups_must_share_the_index():
    frame, groups = pd.DataFrame(X), pd.Series(Y % 2)
    with pytest.raises(ValueError, match="groups's index"):
        gl.grouped_ols(frame, Y, groups).predict(frame, groups[::-1])


def test_a_tensor_that_is_negated_or_conjugated_lazily():
    torch = pytest.importorskip("torch")
    z, y = torch.asarray(X * (1 + 2j)), torch.asarray(Y * 1.0)
    assert_close(gl.ols(z.conj().imag, y).coef, reference_fit(-2 * X, Y)[0])
    assert_close(gl.lstsq(z.conj(), y).solution, np.linalg.lstsq(X * (1 - 2j), Y)[0])


def test_a_tensor_with_a_tangent_is_refused():
    torch = pytest.importorskip("torch")
    x, forward = torch.asarray(X * 1.0), torch.autograd.forward_ad
    with forward.dual_level():
        with pytest.raises(ValueError, match=r"tangent.*A\.detach\(\)"):
            gl.influence_scores(dual := forward.make_dual(x, x))
        assert_close(gl.pca(dual.detach()).mean, X.mean(axis=0))


def test_a_traced_array_is_refused_by_a_call_that_has_no_gradient():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match="A is being traced"):
        jax.jacfwd(lambda x: gl.influence_scores(x))(jax.numpy.asarray(X * 1.0))


def test_classes_may_be_numpys_strings_of_any_length():
    labels = np.array(["no", "yes"] * 10, np.dtypes.StringDType(na_object=None))
    assert gl.PCRClassifier().fit(X, labels).classes_.tolist() == ["no", "yes"]
    labels[3] = None
    with pytest.raises(ValueError, match=r"y\[3\] is missing"):
        gl.PCRClassifier().fit(X, labels)


@pytest.mark.parametrize("call", [gl.pca, gl.PCA().fit])
def test_a_sparse_tensor_is_refused_with_the_remedy(call):
    torch, sparse = pytest.importorskip("torch"), pytest.importorskip("jax.experimental.sparse")
    for tensor in (torch.asarray(X).to_sparse(), torch.asarray(X).to_sparse_csr(), sparse.BCOO.fromdense(X * 1.0)):
        with pytest.raises(TypeError, match=r"X is a sparse tensor; pass X\.to_?dense"):
            call(tensor)


OPTIONS = {
    "alpha": (0.5, lambda v: gl.ols(X, Y, alpha=v).coef),
    "alpha of an estimator": (0.5, lambda v: gl.LinearRegression(alpha=v).partial_fit(X, Y).coef_),
    "min_nobs": (11, lambda v: gl.grouped_ols(X, Y, np.arange(20) < 8, min_nobs=v).coef),
    "rcond": (0.75, lambda v: gl.lstsq(X, Y, rcond=v).solution),
    "maxlags": (2, lambda v: gl.ols(X, Y, cov_type="HAC", maxlags=v).stderr),
    "window": (9, lambda v: gl.rolling_ols(X, Y, v).coef),
    "halflife": (4.5, lambda v: gl.rolling_ols(X, Y, 9, halflife=v).coef),
    "ddof": (2, lambda v: gl.pca(X, ddof=v).explained_variance),
    "share": (0.5, lambda v: gl.pca(X, v).components),
    "count": (2, lambda v: gl.PCA(v, missing="fit").fit(X).components_),
    "tol": (0.5, lambda v: gl.cur(X, tol=v).U),
    "cv": (3, lambda v: gl.ridge_cv(X, Y, [1, 2], cv=v).scores),
    "factor": (2.0, lambda v: gl.ols(X, Y).t_test({0: v}).stderr),
    "sample_weight": (2.0, lambda v: gl.LinearRegression(alpha=9).fit(X, Y, v).coef_),
}


@pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")
@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize(("value", "call"), OPTIONS.values(), ids=OPTIONS)
def test_a_number_may_be_an_array_with_no_axes(library, value, call):
    assert_equal(call(pytest.importorskip(library).asarray(value)), call(value))


def test_such_a_number_may_be_on_a_device(on):
    fit = gl.ols(on(X), on(Y), alpha=on(0.5), min_nobs=on(3))
    assert_close(fit.coef, reference_fit(X, Y, alpha=0.5)[0])


@pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")
def test_the_largest_options_reach_no_kernel_that_cannot_hold_them(on):
    x, y = (on(np.stack([each * 1.0] * 9)) for each in (X, Y))
    assert_equal(gl.ols(x, y, min_nobs=10**30).status, gl.Status.NO_DATA)
    assert_equal(gl.rolling_ols(on(X), on(Y), None, min_nobs=10**30).status, gl.Status.NO_DATA)
    assert_equal(gl.lstsq(x, y, rcond=1e300).rank, 0)
    assert_close(gl.ols(x, y, cov_type="HAC", maxlags=2**53).stderr, 0, 0, 1e-7)
    assert_close(gl.rolling_ols(on(X), on(Y), 10**30, halflife=10**400, partial=True).coef[-1, :], gl.ols(X, Y).coef)
    assert gl.cur(on(X), tol=1e300).U.shape == (1, 1)


def test_numba_is_not_needed():
    run_python("""
import sys; sys.modules["numba"] = None
import numpy as np, gpulinalg as gl
a = np.random.default_rng(0).normal(size=(3000, 30, 4))
assert np.allclose(gl.lstsq(a, a.sum(axis=2)).solution, 1)
assert np.isclose(gl.influence_scores(a.reshape(600, 600)).rows.sum(), 1)
""")
