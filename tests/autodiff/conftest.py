import jax
import numpy as np
import pytest
import torch

from ..support import host

jax.config.update("jax_disable_most_optimizations", True)  # which halves the time to compile


class Torch:
    def __init__(self, device):
        self.device, self.vmap, self.grad = device, torch.vmap, torch.func.grad

    def array(self, values):
        return torch.tensor(np.asarray(values), device=self.device)

    def gradients(self, loss, arrays):
        given = [self.array(each).requires_grad_() for each in arrays]
        return [host(each.cpu()) for each in torch.autograd.grad(loss(*given), given)]


class Jax:
    def __init__(self, device, transform=lambda function: function):
        self.device, self.transform, self.grad = jax.devices(device)[0], transform, jax.grad

    def vmap(self, function, *axes):
        return self.transform(jax.vmap(function, *axes))

    def array(self, values):
        return jax.device_put(np.asarray(values), self.device)

    def gradients(self, loss, arrays):
        found = self.transform(jax.grad(loss, range(len(arrays))))(*map(self.array, arrays))
        return list(map(np.asarray, found))


ON_GPUS = [pytest.param(f"{name} on cuda", marks=pytest.mark.cuda) for name in ("torch", "jax", "jit")]
FRAMEWORKS = ["torch", "jax", "jit", *ON_GPUS]


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    name, _, device = request.param.partition(" on ")
    if name == "torch":
        if device and not torch.cuda.is_available():
            pytest.skip("needs PyTorch for CUDA")
        yield Torch(device or "cpu")
        return
    if device and jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield Jax(device or "cpu", *[jax.jit] * (name == "jit"))
    jax.config.update("jax_enable_x64", before)
