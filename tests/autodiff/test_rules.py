"""Gradients against finite differences of the plain calls."""

import jax
import numpy as np
import pytest
import torch

import gpulinalg as gl

from ..conftest import converter
from ..support import assert_close, assert_equal, host, with_condition
from .cases import CASES, by_differences, fitted, like, loss_of, normal, solved
from .conftest import FRAMEWORKS

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning", "ignore::gpulinalg.UndefinedWarning")
# Outside jit, JAX compiles each small operation by itself, for the same rules.
WITHOUT_EAGER_JAX = pytest.mark.parametrize(
    "framework", [each for each in FRAMEWORKS if "jax" not in str(each)], indirect=True
)


def assert_gradients(found, expected, rtol):
    for own, other in zip(found, expected, strict=True):
        assert_close(own, other, 0, rtol * max(abs(other).max(), 0.1))


@pytest.mark.parametrize("case", CASES)
def test_first_derivatives(framework, case):
    loss, arrays = loss_of(CASES[case][0]), CASES[case][1:]
    assert_gradients(framework.gradients(loss, arrays), by_differences(loss, arrays), 2e-6)


@pytest.mark.parametrize("case", CASES)
def test_second_derivatives_in_pytorch(case):
    function, *arrays = CASES[case]
    given = [torch.tensor(each, requires_grad=True) for each in arrays]
    torch.manual_seed(0)
    assert torch.autograd.gradgradcheck(loss_of(function), given, fast_mode=True, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("case", ["tall of low rank", "wide ridge", "a total", "pca"])
def test_second_derivatives_in_jax(case):
    loss, (first, *rest) = loss_of(CASES[case][0]), CASES[case][1:]
    direction = np.sin(np.arange(first.size)).reshape(first.shape)
    with jax.enable_x64():
        gradient = jax.grad(lambda x: loss(x, *rest))
        found = jax.grad(lambda x: (gradient(x) * direction).sum())(first)
        assert_gradients(
            [host(found)], [host(gradient(first + 1e-6 * direction) - gradient(first - 1e-6 * direction)) / 2e-6], 1e-6
        )


@pytest.mark.parametrize("case", CASES)
@WITHOUT_EAGER_JAX
def test_single_precision(framework, case):
    loss, arrays = loss_of(CASES[case][0]), [np.float32(each) for each in CASES[case][1:]]
    if "low rank" in case or "tie" in case:
        arrays = [np.round(each * 16) / 16 if len(arrays) > 1 else each for each in arrays]
    found = framework.gradients(loss, arrays)
    assert {each.dtype for each in found} == {np.dtype("f4")}
    assert_gradients(found, framework.gradients(loss, [np.float64(each) for each in arrays]), 1e-3)


@pytest.mark.parametrize("case", CASES)
@WITHOUT_EAGER_JAX
def test_a_batch_of_gradients_and_the_gradient_of_a_batch(framework, case):
    loss, (first, *rest) = loss_of(CASES[case][0]), CASES[case][1:]
    stack, given = np.stack([first, first * 1.25]), list(map(framework.array, rest))
    expected = np.stack([framework.gradients(loss, [each, *rest])[0] for each in stack])
    assert_gradients(
        [host(framework.vmap(framework.grad(lambda x: loss(x, *given)))(framework.array(stack)))], [expected], 1e-9
    )
    assert_gradients(
        framework.gradients(lambda xs: framework.vmap(lambda x: loss(x, *given))(xs).sum(), [stack]), [expected], 1e-9
    )


def test_a_balanced_one_hot_design_has_a_gradient(framework):
    arrays = np.eye(3)[np.arange(9) % 3], normal(9)
    assert_gradients(framework.gradients(loss_of(solved), arrays), by_differences(loss_of(solved), arrays), 1e-6)


@pytest.mark.parametrize("shape", [(7, 2), (4, 7)])
def test_a_weight_or_a_penalty_of_zero_has_a_slope(framework, shape):
    x, y, weights = normal(*shape), normal(shape[0]), 1.0 * (np.arange(shape[0]) != 2)
    loss, alpha = loss_of(fitted()), np.array(0.5 if shape[0] < shape[1] else 0.0)
    _, _, of_weights, of_alpha = framework.gradients(loss, [x, y, weights, alpha])
    assert_close(
        of_weights[2], (loss(x, y, weights + 1e-8 * (weights == 0), alpha) - loss(x, y, weights, alpha)) / 1e-8, 1e-4
    )
    assert_close(of_alpha, (loss(x, y, weights, alpha + 1e-8) - loss(x, y, weights, alpha)) / 1e-8, 1e-4)


def test_hard_columns_keep_their_digits(framework, rng):
    x, y, loss = (
        np.round(with_condition(rng, 20, 3, 1e4) * 2**24) / 2**24,
        normal(20),
        lambda x, y: gl.ols(x, y).coef[0],
    )
    units = 2.0 ** np.array([0, 30, -30])
    of_x, of_y = framework.gradients(loss, [(x + np.array([2**20, 0, 0])) * units, y])
    inverse = np.linalg.pinv(x - x.mean(0))
    residual, coef = y - y.mean() - (x - x.mean(0)) @ inverse @ y, inverse @ y
    assert_gradients(
        [of_y, of_x * units], [inverse[0], np.outer(residual, inverse @ inverse[0]) - np.outer(inverse[0], coef)], 1e-7
    )


def test_a_tiny_penalty_on_a_wide_design_in_float32(framework):
    loss, arrays = (
        loss_of(lambda x, y: fitted(alpha=1e-7)(x, y)[:2]),
        [np.float32(normal(5, 40)), np.float32(normal(5, 2))],
    )
    assert_gradients(framework.gradients(loss, arrays), by_differences(loss, list(map(np.float64, arrays))), 1e-4)


def test_a_fit_with_no_data_gives_no_nan_to_a_shared_design(framework):
    x, y, gaps, later = normal(6, 2), normal(6, 3), np.where(np.arange(3) == 1, np.nan, np.zeros((6, 1))), normal(4, 2)

    def loss(x, y, later):
        fit = gl.ols(x, y + like(y, gaps), missing="drop")
        return (fit.predict(later) ** 2)[:, ::2].sum() + (fit.coef**2)[::2].sum() + (fit.residual_ss**2)[::2].sum()

    assert_gradients(framework.gradients(loss, [x, y, later]), by_differences(loss, [x, y, later]), 1e-6)


def test_a_failed_member_gives_no_nan_to_shared_targets(framework):
    a, b = np.stack([normal(6, 2), np.ones((6, 2))]), normal(1, 6)
    of_a, of_b = framework.gradients(lambda a, b: (gl.lstsq(a, b, solver="cholesky").solution ** 2)[0].sum(), [a, b])
    assert_equal(of_a[1], 0)
    assert_gradients(
        [of_a[0], of_b[0]], by_differences(lambda a, b: (gl.lstsq(a, b).solution ** 2).sum(), [a[0], b[0]]), 1e-6
    )


def test_a_data_set_with_no_rows_gives_no_nan_to_the_others(framework):
    x, later, weights = normal(1, 6, 3), normal(2, 3), np.array([[1.0] * 6, [0] * 6])

    def loss(x, later):
        return (gl.pca(x, 2, weights=weights, standardize=True).transform(later, whiten=True) ** 3)[0].sum()

    assert_gradients(framework.gradients(loss, [x, later]), by_differences(loss, [x, later]), 1e-6)


def test_more_components_than_the_rank_have_finite_gradients(framework):
    x = normal(8, 2) @ normal(2, 5)
    loss = loss_of(
        lambda x: [(fit := gl.pca(x, 4)).components[:2], fit.explained_variance, fit.transform(x, whiten=True)[:, :2]]
    )
    assert_gradients(framework.gradients(loss, [x]), by_differences(loss, [x]), 1e-5)


@pytest.mark.stand_in
@pytest.mark.parametrize("case", CASES)
def test_the_forward_pass_and_its_factors_on_the_cuda_route(monkeypatch, case):
    """PyTorch has no stand-in, so its tensors are copied to ours and back."""
    import cupy

    from gpulinalg._autodiff import for_torch

    monkeypatch.setattr(for_torch, "viewed", lambda tensor, _: cupy.asarray(tensor.numpy()))
    monkeypatch.setattr(for_torch, "as_array", lambda value, _: torch.tensor(host(value)))
    loss, arrays = loss_of(CASES[case][0]), CASES[case][1:]
    given = [torch.tensor(each, requires_grad=True) for each in arrays]
    assert_gradients(torch.autograd.grad(loss(*given), given), by_differences(loss, arrays), 2e-6)


@pytest.fixture
def in_32_bits(framework):
    """As JAX is by default."""
    with jax.enable_x64(False):
        yield framework


_LEVELS, _WIDE = np.eye(5)[np.arange(3000) % 5], 100 * normal(5, 40)
HARD_IN_FLOAT32 = {
    "pca of large values": (lambda x: gl.pca(x, 2).components.sum(), 1e4 * normal(50, 4) * [4, 3, 2, 1]),
    "pca of small values": (lambda x: gl.pca(x, 2).components.sum(), 1e-4 * normal(50, 4) * [4, 3, 2, 1]),
    "dummies with a small penalty": (lambda y: gl.ols(like(y, _LEVELS), y, alpha=1e-4).coef[0], normal(3000)),
    "the residual of a wide fit": (lambda y: gl.ols(like(y, _WIDE), y, alpha=1).residual_ss, normal(5)),
    "the weights of a wide fit": (
        lambda w: gl.ols(like(w, _WIDE), like(w, _WIDE[:, 0]), weights=w, alpha=100).coef.sum(),
        np.arange(1.0, 6),
    ),
}


@pytest.mark.parametrize("case", HARD_IN_FLOAT32)
def test_units_and_small_penalties_cost_no_digits(in_32_bits, rng, case):
    loss, array = HARD_IN_FLOAT32[case]
    (found,), step = (
        in_32_bits.gradients(loss, [array.astype("f4")]),
        1e-3 * abs(array).max() * rng.normal(size=array.shape),
    )
    expected = (loss(array + step) - loss(array - step)) / 2
    assert found.dtype == np.float32
    assert_close((found * step).sum(), expected, 0, 1e-4 * np.linalg.norm(found * step))


def test_a_repeated_column_halves_the_gradient_in_any_units(framework):
    x, y, repeat = normal(30, 3), normal(30), np.c_[np.diag([1e3, 1, 1e-3]), [0, 1, 0]]
    (expected,) = by_differences(lambda x: gl.lstsq(x, y).solution[1] / 2, [x])
    assert_gradients(framework.gradients(lambda x: gl.lstsq(x @ like(x, repeat), y).solution[1], [x]), [expected], 1e-5)


def test_a_batch_of_hard_gradients_in_float32(in_32_bits):
    loss, y = HARD_IN_FLOAT32["dummies with a small penalty"]
    found = in_32_bits.vmap(in_32_bits.grad(loss))(in_32_bits.array(np.stack([y, -y]).astype("f4")))
    assert_close(host(found), np.tile((_LEVELS[:, 0] - 0.2) / 600, (2, 1)), 1e-4)


def test_column_weights_may_change_before_the_backward_pass():
    x, weights = torch.tensor(normal(9, 3), requires_grad=True), np.array([1.0, 2, 3])
    expected = by_differences(lambda x: gl.pca(x, 2, column_weights=weights).explained_variance[0], [host(x.detach())])
    loss = gl.pca(x, 2, column_weights=weights).explained_variance[0]
    weights[:] = 1
    assert_gradients(torch.autograd.grad(loss, x), expected, 1e-6)


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[pytest.mark.quick] * (name == "broadcast")) for name in CASES]
)
def test_the_factors_of_the_compiled_kernels(monkeypatch, case):
    converter("cpu", monkeypatch)
    loss, arrays = loss_of(CASES[case][0]), CASES[case][1:]
    given = [torch.tensor(each, requires_grad=True) for each in arrays]
    assert_gradients(torch.autograd.grad(loss(*given), given), by_differences(loss, arrays), 2e-6)


LARGE = {
    "a batch": ((3000, 30, 4), 1),
    "a batch of many targets": ((300, 40, 12), 20),
    "a batch of many columns": ((40, 200, 40), 2),
    "a shared design": ((1, 40, 12), 2),
    "tall": ((60_000, 6), 1),
    "tall with many columns": ((5000, 200), 3),
    "many targets": ((200, 10), 3000),
    "wide": ((200, 10, 60), 3),
}


@pytest.mark.parametrize("case", LARGE)
@pytest.mark.parametrize("call", ["lstsq", "ols", "ridge", "weights"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_large_fits_take_other_routes_to_the_same_gradients(case, call, dtype):
    (shape, k), alpha = LARGE[case], 2.0 * (call == "ridge" or (case == "wide" and call != "lstsq"))
    batch = (1000,) if shape[0] == 1 else shape[:-2]
    a, b = (torch.tensor(normal(*each), requires_grad=True) for each in (shape, (*batch, shape[-2], k)))
    w = torch.tensor(0.5 + abs(normal(shape[-2], 1)) if call == "weights" else np.ones((shape[-2], 1)))
    x, y = (a, b) if call == "lstsq" else (w**0.5 * (each - w.T @ each / w.sum()) for each in (a, b))
    if case == "wide":
        expected = x.mT @ torch.linalg.solve(x @ x.mT + alpha * torch.eye(shape[-2]), y)
    else:
        expected = torch.linalg.solve(x.mT @ x + alpha * torch.eye(shape[-1]), x.mT @ y)
    options = {"alpha": alpha, "weights": w[:, 0].to(dtype) if call == "weights" else None}
    given = a.to(dtype), b.to(dtype)
    found = gl.lstsq(*given).solution if call == "lstsq" else gl.ols(*given, **options).coef.mT
    found, expected = (map(host, torch.autograd.grad(each.square().sum(), (a, b))) for each in (found, expected))
    assert_gradients(found, expected, 1e-9 if dtype == torch.float64 else 1e-4)


@pytest.mark.parametrize("shape", [(20_000, 30), (60, 3000), (2000, 30, 3)])
def test_a_large_pca_has_the_gradient_of_its_eigenvectors(shape):
    x = torch.tensor(normal(*shape) / np.arange(1, shape[-1] + 1), requires_grad=True)
    fit, (_, values, axes) = gl.pca(x, 2), torch.linalg.svd(x - x.mean(-2, keepdim=True), full_matrices=False)
    pairs = (fit.singular_values, fit.components), (values[..., :2], axes[..., :2, :])
    assert_gradients(*(map(host, torch.autograd.grad((s[..., None] * v**4).sum(), x)) for s, v in pairs), 1e-7)
