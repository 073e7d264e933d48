"""Threads, forks, interrupts and memory."""

import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gpulinalg as gl
from gpulinalg._backend.threads import thread_count

from .support import LAYOUTS, ROOT, assert_close, run_python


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


def test_it_works_where_compiled_code_cannot_be_stored(tmp_path):
    """A file in the way of each cache folder stops even root from writing there."""
    shutil.copytree(ROOT / "gpulinalg", tmp_path / "gpulinalg", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = str(tmp_path / "__pycache__")
    code = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import numpy as np, gpulinalg as gl
assert gl.__file__.startswith(sys.path[0])
assert gl.influence_scores(np.ones((1024, 512))).columns[0] == 1 / 512
assert "numba" in sys.modules
"""
    run_python(code, env=os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked))


def test_omp_num_threads_caps_the_pool(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1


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
