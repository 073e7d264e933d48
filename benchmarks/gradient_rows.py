"""The row for gradients."""

import pytest

import gpulinalg as gl

from .case import Case, assert_near, row


@row("C27", "lstsq and its backward pass in PyTorch, 20,000 x 64 x 8", faster=3)
def backward(bench):
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(bench.normal(bench.few(20_000), 64, p)).requires_grad_() for p in (8, 1))

    def through(solve):
        return lambda: torch.autograd.grad(solve().square().sum(), (a, b))

    by_hand = through(lambda: torch.linalg.solve(a.mT @ a, a.mT @ b))

    def check(found):
        for own, expected in zip(found, by_hand(), strict=True):
            assert_near(own.numpy(), expected.numpy(), 1e-10)

    others = {"torch.linalg.lstsq": through(lambda: torch.linalg.lstsq(a, b).solution)}
    return Case(through(lambda: gl.lstsq(a, b).solution), check, {"hand-written in PyTorch": by_hand}, others)
