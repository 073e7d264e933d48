"""Time and allocation for files of 1 GB and 10 GB: `python -m benchmarks.large_file FOLDER [GB ...]`."""

import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gpulinalg as gl

from .case import assert_near

_COLUMNS, _RUN_ROWS = 100, 50_000


def write(folder, gigabytes):
    rng, n = np.random.default_rng(0), int(gigabytes * 1e9 / 8 / _COLUMNS)
    x = np.lib.format.open_memmap(folder / "x.npy", "w+", float, (n, _COLUMNS))
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", float, (n,))
    for start in range(0, n, _RUN_ROWS):
        run = x[start : start + _RUN_ROWS]
        rng.random(out=run)
        y[start : start + _RUN_ROWS] = run.sum(1) + 0.1 * rng.normal(size=len(run))
    x.flush()
    return np.load(folder / "x.npy", mmap_mode="r"), np.load(folder / "y.npy", mmap_mode="r")


def measure(call):
    """The result, the seconds and the peak allocation in MB."""
    call()
    tracemalloc.start()
    start = time.perf_counter()
    result = call()
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, f"{seconds:.2f} s, {peak / 1e6:.0f} MB"


def report(folder, gigabytes):
    x, y = write(folder, gigabytes)
    (found, pca_cost), (fit, ols_cost) = measure(lambda: gl.pca(x)), measure(lambda: gl.ols(x, y))
    sampling_error = 3 * (_COLUMNS / len(x)) ** 0.5
    assert_near(found.explained_variance, np.full(_COLUMNS, 1 / 12), sampling_error)
    assert_near(fit.coef, np.ones(_COLUMNS), sampling_error)
    print(f"| {gigabytes:g} GB | {pca_cost} | {ols_cost} |")


if __name__ == "__main__":
    print("| File | pca | ols |\n|---|---|---|")
    for size in map(float, sys.argv[2:] or (1, 10)):
        with TemporaryDirectory(dir=sys.argv[1]) as scratch:
            report(Path(scratch), size)
