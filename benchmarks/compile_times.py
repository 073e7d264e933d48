"""`python -m benchmarks.compile_times` times first calls with an empty cache of compiled code, and prints a table."""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np

import gpulinalg as gl


def first_calls():
    warnings.simplefilter("ignore", gl.RankWarning)
    x = np.random.default_rng(0).normal(size=(3000, 64, 21))
    y, rows = x[..., -1], x.reshape(-1, 21)
    with_gaps = np.where(rows[:4000] > 1, np.nan, rows[:4000] + 9 * rows[:4000, :1])
    yield "The first call ever: `lstsq`, a batch of 8 columns", lambda: gl.lstsq(x[..., :8], y)
    yield "3 columns", lambda: gl.lstsq(x[..., :3], y)
    yield "20 columns, which serves all above 8", lambda: gl.lstsq(x[..., :20], y)
    yield "float32", lambda: gl.lstsq(x[..., :8].astype("f4"), y.astype("f4"))
    yield "`ols`", lambda: gl.ols(x[..., :8], y)
    yield "Weights and gaps", lambda: gl.ols(x[..., :8], y, weights=y * y, missing="drop")
    yield "Robust errors", lambda: gl.ols(x[..., :8], y, cov_type="HC1")
    yield "`rolling_ols`", lambda: gl.rolling_ols(rows[:, :5], rows[:, -1], 60)
    yield "`pca`, a batch", lambda: gl.pca(x[..., :3])
    yield "Fixed effects", lambda: gl.ols(rows[:, :5], rows[:, -1], absorb=[rows[:, 6] // 0.01, rows[:, 7] // 0.1])
    yield "`scan_ols`", lambda: gl.scan_ols(rows[:, :20], rows[:, -1])
    yield "A wide batch", lambda: gl.lstsq(x.mT, y[:, :21])
    yield "`bounded_lstsq`", lambda: gl.bounded_lstsq(x[0, :, :8], y.T)
    yield (
        "`curve_fit`, for each new model",
        lambda: gl.curve_fit(lambda t, a, k: a * np.exp(k * t), y, np.exp(y), [2, 0]),
    )
    yield "`glm` or `rlm`, a batch, for each family, link and width", lambda: gl.glm(x[..., :6], y > 0, "binomial")
    yield "The same, tall", lambda: gl.glm(rows[:, :20], rows[:, -1] > 0, "binomial")
    yield "`pca` with gaps", lambda: gl.pca(with_gaps, 1, missing="fit")


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def with_empty_cache(*arguments, **options):
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run(
            [sys.executable, "-m", *arguments], env=os.environ | {"GPULINALG_CACHE_DIR": cache}, check=True, **options
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        for title, call in first_calls():
            print(f"| {title} | {seconds(call) - seconds(call):.1f} s |", flush=True)
    else:
        print("| In turn | Compiling |\n|---|---|", flush=True)
        with_empty_cache("benchmarks.compile_times", "here")
        ahead = seconds(lambda: with_empty_cache("gpulinalg", "--compile", stdout=subprocess.DEVNULL))
        print(f"| All of `python -m gpulinalg --compile` | {ahead:.0f} s |")
