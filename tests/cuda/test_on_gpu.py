"""What only a GPU can show: streams, transfers, memory and other libraries' device arrays."""

import pickle

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._backend import placement

from ..support import assert_close, assert_equal, host, reference_fit

pytestmark = pytest.mark.cuda


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def memory_limit(cupy):
    """Gives the test a pool of its own, and the function that caps it."""
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        yield lambda size: pool.set_limit(size=size)


def test_results_come_back_where_the_input_was(cupy, rng):
    x = rng.normal(size=(50, 3))
    for array, device, ran in [
        (cupy.asarray(x), None, "cuda:0"),
        (cupy.asarray(x), "cpu", "cpu"),
        (x, "cuda", "cuda:0"),
    ]:
        fit = gl.pca(array, device=device)
        assert (type(fit.components), fit.device) == (type(array), ran)
        assert type(pickle.loads(pickle.dumps(fit)).components) is np.ndarray
        assert type(fit.transform(x)) is np.ndarray


def test_two_devices_need_a_named_one(cupy, rng):
    x = rng.normal(size=(50, 2))
    with pytest.raises(ValueError, match="X is on cuda:0 but y is on cpu"):
        gl.ols(cupy.asarray(x), x[:, 0])
    assert_close(gl.ols(cupy.asarray(x), x @ [1, 2], device="cuda").coef, [1, 2])


def test_every_gpu_can_be_named(cupy, rng):
    a = cupy.asarray(rng.normal(size=(9, 8, 2)))
    for device in gl.available_devices()[1:]:
        fit = gl.lstsq(a, a[..., 0] + a[..., 1], device=device)
        assert (fit.device, fit.solution.device) == (device, a.device)
        assert_close(fit.solution, 1)


def test_auto_takes_the_gpu_only_when_it_pays(rng):
    assert gl.pca(rng.normal(size=(100, 5)), device="auto").device == "cpu"
    assert gl.pca(rng.random((2**18, 64), "f4"), device="auto").device == "cuda:0"


@pytest.mark.parametrize("shape", [(64, 20, 3), (20_000, 40)], ids=str)
def test_work_follows_the_current_stream(cupy, rng, shape):
    """The data is written only after a long wait on a stream that does not order with the default one."""
    source = cupy.asarray(rng.normal(size=shape))
    a, b = cupy.zeros_like(source), cupy.zeros(shape[:-1])
    gl.lstsq(source, source[..., 0])  # compile first
    wait = cupy.RawKernel(
        'extern "C" __global__ void wait() { for (long long t = clock64(); clock64() - t < 400000000;); }',
        "wait",
    )
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        wait((1,), (1,), ())
        a[...], b[...] = source, source.sum(-1)
        assert_close(gl.lstsq(a, b).solution, 1)


@pytest.mark.parametrize(("shape", "reads"), [((64, 20, 3), 1), ((200_000, 40), 2), ((50, 200, 40), 2)], ids=str)
def test_a_well_conditioned_call_waits_only_for_its_status(cupy, rng, shape, reads):
    """Counted by PyTorch's profiler, which sees every CUDA call in the process."""
    profiler = pytest.importorskip("torch.profiler")
    a, b = cupy.asarray(rng.normal(size=shape)), cupy.asarray(rng.normal(size=shape[:-1]))
    gl.lstsq(a, b)
    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        gl.lstsq(a, b)
    names = [event.name for event in profile.events()]
    assert sum("Memcpy DtoH" in name for name in names) == reads
    assert names.count("cudaStreamSynchronize") <= reads


def test_host_data_larger_than_the_gpus_memory(memory_limit, rng, monkeypatch):
    monkeypatch.setattr(placement, "_GPU_LOAD_ENTRIES", 2**19)
    memory_limit(2**25)
    x = rng.normal(size=(2**20, 10))
    y = x @ np.arange(10.0) + rng.normal(size=2**20)
    assert x.nbytes > 2 * 2**25
    assert_close(gl.ols(x, y, device="cuda").coef, reference_fit(x, y)[0], 0, 1e-11)
    assert_close(gl.pca(x, device="cuda").explained_variance, np.linalg.eigvalsh(np.cov(x.T))[::-1])
    batch = x.reshape(-1, 64, 10)
    assert_close(gl.lstsq(batch, batch.sum(2), device="cuda").solution, 1)


def test_running_out_of_memory_says_how_much_and_what_to_do(cupy, memory_limit):
    a = cupy.ones((2**20, 4, 2))
    memory_limit(a.nbytes + 2**20)
    with pytest.raises(MemoryError, match=r"cuda:0 ran out.*allocating [0-9,]+ bytes.*device='cpu'"):
        gl.lstsq(a, a[..., 0])


def test_indices_beyond_32_bits(cupy):
    members = 2**26 + 3
    if cupy.cuda.Device().mem_info[0] < 2**35:
        pytest.skip("needs 32 GB on the GPU")
    a = cupy.random.default_rng(0).standard_normal((members, 32, 2), dtype="f4")
    b = a[..., 0]
    assert a.size > 2**32
    assert float(abs(gl.lstsq(a, b).solution - cupy.asarray([1, 0], "f4")).max()) < 1e-6
    a[-1, -1, -1] = 1e9
    assert int(gl.influence_scores(a.reshape(-1, 64)).rows.argmax()) == members - 1
    assert_close(host(gl.pca(a.reshape(-1, 64), 1).explained_variance), [1e18 / members], 1e-6)
    del a, b
    cupy.get_default_memory_pool().free_all_blocks()


def test_millions_of_small_eigenproblems(cupy):
    x = cupy.random.default_rng(0).standard_normal((3_000_000, 8, 4))
    assert float(abs(gl.pca(x).explained_variance.sum(1) - x.var(1, ddof=1).sum(1)).max()) < 1e-12


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_device_tensors_come_back_as_they_came(rng, library):
    xp = pytest.importorskip(library)
    x = xp.asarray(rng.normal(size=(9, 20, 2)).astype("f4"), **({"device": "cuda"} if library == "torch" else {}))
    fit = gl.ols(x, x[..., 0] + x[..., 1])
    assert (type(fit.coef), fit.coef.device, fit.device) == (type(x), x.device, "cuda:0")
    assert_close(fit.coef, 1, 1e-5)
    assert_equal(fit.nobs, 20)
    assert_close(fit.predict(x), host(x).sum(2), 0, 1e-5)


def test_statuses_compare_with_device_arrays(cupy):
    statuses = cupy.arange(4, dtype="i1")
    assert_equal(statuses == gl.Status.NO_DATA, [0, 0, 1, 0])
    assert_equal(statuses <= gl.Status.RANK_DEFICIENT, [1, 1, 0, 0])
