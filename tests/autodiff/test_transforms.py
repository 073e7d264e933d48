"""Results within the transforms of PyTorch and JAX, and what has no gradient."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch

import gpulinalg as gl
from gpulinalg._autodiff import factors, regression
from gpulinalg._regression import lstsq

from ..support import assert_close, assert_equal, host, run_python
from .cases import CASES, by_differences, like, loss_of, normal

X, Y = normal(12, 3), normal(12)
CALLS = {
    "lstsq": (lambda x, y: gl.lstsq(x, y), ["solution", "residual_ss", "rank"]),
    "bounded_lstsq": (lambda x, y: gl.bounded_lstsq(x, y, total=1), ["solution"]),
    "ols": (
        lambda x, y: gl.ols(x, y, cov_type="cluster", clusters=np.arange(12) % 4),
        ["coef", "stderr", "pvalues", "n_clusters"],
    ),
    "pca": (lambda x, y: gl.pca(x, 2, standardize=True), ["components", "scale", "nobs"]),
    "cur": (lambda x, y: gl.cur(x, 2), ["U", "column_indices", "relative_error"]),
}


@pytest.mark.parametrize("call", CALLS)
def test_results_pass_out_of_a_batch(framework, call):
    (function, fields), ys = CALLS[call], np.stack([Y, Y**2, -Y])
    found = framework.vmap(function)(framework.array(np.stack([X, X + 1, X**3])), framework.array(ys))
    for name in [*fields, "status"][: None if call != "cur" else -1]:
        assert_close(host(getattr(found, name))[2], getattr(function(X**3, -Y), name), 1e-9)


@pytest.mark.parametrize("call", CALLS)
def test_results_pass_in_and_out_of_jit_in_float32(call):
    (function, fields), x, y = CALLS[call], jnp.asarray(X), jnp.asarray(Y)
    expected = function(X, Y)
    for fit in jax.jit(function)(x, y), jax.jit(lambda fit: fit)(function(x, y)):
        assert type(fit) is type(expected)
        for name in fields:
            assert_close(jax.jit(lambda fit, name=name: getattr(fit, name))(fit), getattr(expected, name), 1e-4, 1e-6)


def test_a_plain_result_takes_transformed_inputs(framework):
    fit, found, picks = gl.ols(X, Y), gl.pca(X, 2), gl.cur(X, 2)
    assert_close(framework.gradients(lambda x: fit.predict(x).sum(), [X])[0], np.tile(fit.coef, (12, 1)))
    assert_close(
        framework.gradients(lambda x: found.transform(x)[:, 1].sum(), [X])[0], np.tile(found.components[1], (12, 1))
    )
    with jax.enable_x64():
        assert_close(jax.jit(lambda fit, x: fit.predict(x))(fit, X), fit.predict(X))
        assert_close(jax.jit(lambda fit: fit.t_test([1, 1, 0]).pvalues)(fit), fit.t_test([1, 1, 0]).pvalues)
        assert_close(jax.jit(lambda picks: picks.reconstruct())(picks), picks.reconstruct())


def test_vmap_makes_one_call(framework, monkeypatch):
    shapes, real = [], lstsq.with_inverse
    monkeypatch.setattr(
        lstsq, "with_inverse", lambda a, b, *rest: shapes.append((a.shape, b.shape)) or real(a, b, *rest)
    )
    x, ys = framework.array(X), normal(5, 4, 12)
    found = framework.vmap(framework.vmap(lambda y: gl.lstsq(x, y).solution), 1)(framework.array(ys))
    assert_close(found, np.swapaxes(ys, 0, 1) @ np.linalg.pinv(X).T, 1e-9)
    assert [each for each in shapes if each[0][0]] == [((1, 1, 12, 3), (4, 5, 12, 1))]


@pytest.mark.parametrize("case", ["tall", "broadcast", "ols", "ridge", "gaps", "weights by target"])
def test_a_tall_fit_is_not_factored_again(framework, monkeypatch, case):
    monkeypatch.setattr(factors, "root_of", None)
    assert np.isfinite(framework.gradients(loss_of(CASES[case][0]), CASES[case][1:])[0]).all()


def test_a_call_that_needs_no_gradient_keeps_no_factor(monkeypatch):
    monkeypatch.setattr(regression, "design_factors", None)
    assert_close(jax.jit(lambda x, y: gl.lstsq(x, y).solution)(X, Y), gl.lstsq(X, Y).solution, 1e-5)
    assert_close(torch.vmap(lambda x: gl.ols(x, Y).coef)(torch.tensor(X[None])), gl.ols(X, Y).coef[None])


@pytest.mark.parametrize("case", ["tall", "wide ridge", "predictions", "a total", "pca", "cur"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torch_compile(case):
    torch.compiler.reset()
    loss, arrays = loss_of(CASES[case][0]), CASES[case][1:]
    compiled, given = (
        torch.compile(loss, backend="aot_eager"),
        [torch.tensor(each, requires_grad=True) for each in arrays],
    )
    assert_close(torch.autograd.grad(compiled(*given), given)[0], by_differences(loss, arrays)[0], 1e-5, 1e-6)
    assert_close(compiled(*(each.detach() for each in given)), loss(*arrays))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_under_autocast(dtype):
    weights, x, y = (
        torch.tensor(normal(3, 20), dtype=torch.float32, requires_grad=True),
        *(torch.tensor(a).float() for a in (X, Y)),
    )
    with torch.autocast("cpu", dtype):
        (features := x @ weights).retain_grad()
        found = gl.ols(features[:8], y[:8], alpha=1.0).predict(features[8:])
    found.square().sum().backward()
    exact = features.detach().double().requires_grad_()
    gl.ols(exact[:8], y[:8], alpha=1.0).predict(exact[8:]).square().sum().backward()
    assert (features.dtype, found.dtype) == (dtype, torch.float32)
    assert_close(features.grad.double(), exact.grad, 0.01, 1e-3)


def test_every_call_works_under_no_grad():
    x = torch.tensor(X, requires_grad=True)
    with torch.no_grad():
        assert_close(gl.PCA(2).fit(x).transform(x), gl.pca(x, 2).transform(x))
        assert_close(gl.rlm(x, torch.tensor(Y)).coef, gl.rlm(X, Y).coef)


def test_a_fit_that_has_gradients_can_be_shown_and_stored():
    frame = pd.DataFrame(X, columns=list("abc"))
    fit, expected = gl.ols(frame, torch.tensor(Y, requires_grad=True)), gl.ols(frame, Y)
    assert fit.coef.requires_grad
    assert fit.summary() == expected.summary()
    assert "coef=<3>" in repr(fit)
    assert_close(fit.f_test([{"a": 1}]).pvalue, expected.f_test([{"a": 1}]).pvalue)
    assert_close(pickle.loads(pickle.dumps(fit)).cov_params(), expected.cov_params())
    assert_close(fit.to_frame("pvalues").values, expected.to_frame("pvalues").values)


def test_a_share_of_the_variance_needs_values():
    assert_close(gl.pca(torch.tensor(X, requires_grad=True), 0.5).components, gl.pca(X, 0.5).components)
    for transform in jax.jit, lambda function: lambda x: jax.vmap(function)(x[None]):
        with pytest.raises(ValueError, match=r"n_components is 0.5, which needs the values of X.*pass a count"):
            transform(lambda x: gl.pca(x, 0.5).components)(X)
        with pytest.raises(ValueError, match=r"tol needs the values of A.*pass n_columns"):
            transform(lambda x: gl.cur(x, tol=0.5).U)(X)


WITHOUT_GRADIENTS = {
    "relative_error of cur": lambda x: gl.cur(x, 2).relative_error,
    "aic of a regression": lambda x: gl.ols(x, Y).aic,
    "labelled=True": lambda x: gl.ols(X, Y).predict(x, labelled=True),
    "stderr of ols has no gradient": lambda x: gl.ols(x, Y).stderr,
    "rsquared of ols has no gradient": lambda x: (fit := gl.ols(x, Y)).rsquared + fit.coef,
    "pvalues of a regression has no gradient": lambda x: gl.ols(x, Y).pvalues,
    "t_test of a regression has no gradient": lambda x: gl.ols(x, Y).t_test([1, 0, 0]).effect,
    "lstsq has no gradient with rcond": lambda x: gl.lstsq(x, Y, rcond=0.01).solution,
    "no gradient for complex numbers": lambda x: abs(gl.lstsq(x * 1j, Y).solution),
    "pca has no gradient in weights": lambda x: gl.pca(X, weights=x[:, 0] ** 2 + 1).mean,
    "with missing='fit'": lambda x: gl.pca(x, 1, missing="fit").components,
    "with absorb": lambda x: gl.ols(x, Y, absorb=np.arange(12) % 2).coef,
    "X (requires grad|is being traced), but only": lambda x: gl.rolling_ols(x, Y, 5).coef,
    "column_weights (requires grad|is being traced)": lambda x: gl.pca(X, column_weights=x[0] ** 2).components,
}


@pytest.mark.parametrize("message", WITHOUT_GRADIENTS)
def test_no_gradient_is_silently_zero(framework, message):
    with pytest.raises((NotImplementedError, ValueError, TypeError), match=f"{message}|has not kept its covariance"):
        framework.gradients(lambda x: WITHOUT_GRADIENTS[message](x).sum(), [X])


def test_forward_mode_is_refused():
    x = torch.tensor(X)
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        torch.func.jvp(lambda x: gl.lstsq(x, Y).solution, (x,), (x,))
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(lambda x: gl.lstsq(x, Y).solution, (X,), (X,))


BAD = {
    r"a of shape \(12, 3\) has 12 rows, but b of shape \(5,\) has 5": lambda x: gl.lstsq(x, Y[:5]).solution,
    "solver is 'lu'": lambda x: gl.ols(x, Y, solver="lu").coef,
    r"alpha has shape \(2,\)": lambda x: gl.ols(x, Y, alpha=x[0, :2]).coef,
    r"lower has shape \(2,\)": lambda x: gl.bounded_lstsq(x, Y, [0, 0]).solution,
    "n_components is 4": lambda x: gl.pca(x, 4).mean,
    "n_columns is 4": lambda x: gl.cur(x, 4).U,
    "its last axis must have length 3": lambda x: gl.ols(x, Y).predict(x[:, :2]),
}


@pytest.mark.parametrize("message", BAD)
def test_a_wrong_call_is_named_as_ever(framework, message):
    with pytest.raises(ValueError, match=message):
        framework.gradients(lambda x: BAD[message](x).sum(), [X])


def test_a_bad_value_is_named_even_under_jit(framework):
    with pytest.raises(Exception, match=r"a\[3, 0\] is nan"):
        framework.gradients(lambda x: gl.lstsq(x, Y).solution.sum(), [np.where(np.arange(12)[:, None] == 3, np.nan, X)])


def test_neither_framework_is_imported_by_us_or_by_the_other():
    run_python("""
import sys, numpy as np, gpulinalg as gl
x = np.random.default_rng(0).normal(size=(9, 2))
gl.ols(x, x[:, 0] ** 2).predict(x), gl.pca(x).transform(x)
assert not {"torch", "jax"} & set(sys.modules)
import torch
gl.pca(torch.tensor(x, requires_grad=True)).components.sum().backward()
assert "jax" not in sys.modules
""")


@pytest.mark.cuda
def test_work_follows_the_current_stream_of_pytorch():
    """The data is written only after a long wait on a stream that does not order with the default one."""
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    source = torch.tensor(normal(64, 20, 3), device="cuda")
    gl.lstsq(source.clone().requires_grad_(), source.sum(-1))  # compile first
    a = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)
        fit = gl.lstsq(a.copy_(source).requires_grad_(), source.sum(-1))
        assert fit.solution.is_cuda
        assert_equal(fit.solution.detach().round().cpu(), 1)


OF_AN_OPTION = {
    "alpha": lambda value: gl.ols(X, Y, alpha=value).coef,
    "intervals": lambda value: gl.ols(X, Y, weights=value + 0 * like(value, Y)).conf_int(),
    "likelihood": lambda value: gl.ols(X, value * like(value, Y)).bic,
    "lower": lambda value: gl.bounded_lstsq(X, Y, value).solution,
    "total": lambda value: gl.bounded_lstsq(X, Y, total=value).solution,
}


@pytest.mark.parametrize("case", OF_AN_OPTION)
def test_a_batch_of_one_option(framework, case):
    call, values = OF_AN_OPTION[case], np.array([0.1, 0.5, 2.0])
    assert_close(host(framework.vmap(call)(framework.array(values))), [call(each) for each in values], 1e-9, 1e-12)


def test_a_batch_of_cur_results_is_reconstructed(framework):
    stack = normal(2, 6, 2) @ normal(2, 2, 5) * [[[1.0]], [[100.0]]]
    fits = framework.vmap(lambda a: gl.cur(a, 2))(framework.array(stack))
    assert_close(host(fits.reconstruct()), stack, 1e-9)
    assert_close(host(fits.reconstruct([3, 1])), stack[:, [3, 1]], 1e-9)


def test_cur_of_bfloat16_has_a_gradient():
    a = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    (fit := gl.cur(a, 2)).C.sum().backward()
    assert_equal(host(a.grad.float())[0], np.isin(range(3), host(fit.column_indices)))
