"""Threads, forks, interrupts and memory."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gpulinalg as gl
from gpulinalg._backend.threads import thread_count

from ..support import LAYOUTS, assert_close, run_python


def test_calls_from_many_threads_are_right_and_leave_blas_as_it_was(rng):
    batch, tall = rng.normal(size=(3000, 20, 5)), rng.normal(size=(60_000, 20))

    def fit(i):
        x = tall if i % 2 else batch
        return gl.ols(x, x.sum(-1) * i).coef / i

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(8) as pool:
        before = threadpool_info()
        for coef in pool.map(fit, range(1, 25)):
            assert_close(coef, 1)
        assert threadpool_info() == before


@pytest.mark.parametrize("scheduler", ["threads", "dask"])
def test_every_blas_is_lowered_and_restored_whenever_it_was_loaded(scheduler):
    code = f"""
import numpy as np, gpulinalg as gl, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from gpulinalg._backend.blas import one_blas_thread
counts = lambda: [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
with one_blas_thread():
    assert counts() == [1]
import scipy.linalg, dask.array
before, x = counts(), np.random.default_rng(0).normal(size=(120_000, 3))
with one_blas_thread():
    assert set(counts()) == {{1}}
for _ in range(8):
    if {scheduler == "dask"}:
        gl.pca(dask.array.from_array(x, (10_000, 3)), 2)
    else:
        list(ThreadPoolExecutor(8).map(lambda _: gl.pca(x, 2), range(16)))
    assert counts() == before
with threadpoolctl.threadpool_limits(1):
    gl.pca(x, 2)
    assert set(counts()) == {{1}}
assert counts() == before and min(before) == min(2, gl._backend.threads.thread_count())
"""
    run_python(code, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_do_not_hang():
    run_python("""
import multiprocessing, numpy as np, gpulinalg as gl
x = np.random.default_rng(0).normal(size=(40_000, 20, 5))
def error(_):
    return max(abs(gl.ols(a, a.sum(-1)).coef - 1).max() for a in (x, x.reshape(-1, 20)))
error(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert max(pool.map_async(error, range(4)).get(100)) < 1e-12
""")


def test_an_interrupt_stops_a_call_that_would_take_hours():
    """It either stops, or runs into `run_python`'s limit."""
    run_python("""
import os, signal, threading, numpy as np, gpulinalg as gl
member = np.random.default_rng(0).normal(size=(200_000, 20))
x = np.broadcast_to(member, (1_000_000, *member.shape))
gl.lstsq(x[:8], x[:8, :, 0])
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    gl.lstsq(x, x[..., 0])
except KeyboardInterrupt:
    assert abs(gl.lstsq(x[:8], x[:8, :, 0]).solution[:, 0] - 1).max() < 1e-12
else:
    raise AssertionError
""")


@pytest.mark.slow
def test_an_interrupt_does_not_wait_for_lapack():
    """The step never ends, so the main thread must be free of it."""
    run_python("""
import functools, os, signal, threading, dask.array, numpy as np, gpulinalg as gl
x = np.random.default_rng(0).normal(size=(9000, 30))
def endless(first, released, *arguments, **options):
    assert threading.current_thread() is not threading.main_thread()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    if first.acquire(blocking=False):
        os.kill(os.getpid(), signal.SIGINT)
    if not released.wait(30):
        os._exit(1)  # since the interrupt would replace an exception
    raise MemoryError
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=threading.Event().wait, daemon=True).start()
for call in [
    lambda: gl.pca(x, solver="svd"),
    lambda: gl.lstsq(x, x, solver="qr"),
    lambda: gl.grouped_ols(x, x, np.arange(9000) // 4500, solver="svd"),
    lambda: gl.rolling_ols(x, x[:, 0], 50, solver="qr"),
    lambda: gl.cur(x, 3),
    lambda: gl.pca(dask.array.from_array(x, (4500, 30))),
]:
    released = threading.Event()
    np.linalg.svd = np.linalg.qr = np.linalg.eigh = functools.partial(endless, threading.Lock(), released)
    try:
        call()
    except KeyboardInterrupt:
        released.set()
        continue
    raise AssertionError
""")


def test_calls_work_while_another_thread_imports_a_library():
    """A module is listed before it has its classes."""
    run_python("""
import sys, types, numpy as np, gpulinalg as gl
for name in ["pandas", "polars", "pyarrow", "xarray", "dask", "dask.array", "scipy.sparse", "torch", "jax", "cupy"]:
    sys.modules[name] = types.ModuleType(name)
x = np.random.default_rng(0).normal(size=(200, 3))
for given in (x, x.tolist()):
    assert abs(gl.ols(given, x.sum(1)).predict(given) - x.sum(1)).max() < 1e-12
    assert gl.grouped_ols(given, x.sum(1), ["a", "b"] * 100).nobs.tolist() == [100, 100]
    assert gl.pca(given, 2).transform(given).shape == (200, 2)
    assert gl.cur(given, 3).relative_error < 1e-6
""")


def test_windows_too_large_to_hold_are_refused_at_once():
    x = np.broadcast_to(0.0, (100_000, 50_000))
    with pytest.raises(ValueError, match="reduce its columns"):
        gl.rolling_ols(x, x[:, 0], None)


@pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")
def test_wide_windows_need_no_square_workspace(rng):
    x, y = rng.normal(size=(6, 40_000)), rng.normal(size=6)
    fit = gl.rolling_ols(x, y, 4, fit_intercept=False, min_nobs=4)
    assert_close(fit.coef[-1], np.linalg.lstsq(x[2:], y[2:])[0], 0, 1e-14)


def test_omp_num_threads_caps_the_pool(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1


def test_the_parts_of_a_batch_do_not_keep_their_summaries(rng):
    x, y = rng.normal(size=(2000, 80, 70)), rng.normal(size=(2000, 80))
    gl.lstsq(x[:99], y[:99])
    tracemalloc.start()
    gl.lstsq(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * x.nbytes + 32e6 * thread_count()


@pytest.mark.parametrize("kernels", ["tuned", "portable"])
@pytest.mark.parametrize("layout", ["fortran", "reversed", "integers"])
@pytest.mark.parametrize("shape", [(400_000, 40), (10_000, 200, 8)], ids=str)
def test_no_copy_of_full_size(rng, monkeypatch, shape, layout, kernels):
    monkeypatch.setenv("GPULINALG_KERNELS", kernels)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    x = rng.integers(0, 99, shape)
    x, y = x if layout == "integers" else LAYOUTS[layout](x * 1.0), rng.normal(size=shape[:-1])
    calls = [
        lambda: gl.ols(x, y),
        lambda: gl.pca(x, 2),
        *[lambda: gl.cur(x, 1, method="norm")] * (x.ndim == 2),
    ]
    for call in calls:
        call()  # compile
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.1 * x.nbytes + 64e6 < x.nbytes
