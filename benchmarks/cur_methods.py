"""Error and time of each CUR method: `python -m benchmarks.cur_methods [--tiny]`."""

import sys
import timeit
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_sample_image, load_wine

import gpulinalg as gl

from .answers import slowly_decaying
from .case import Bench

METHODS = ["greedy", "pivoted_qr", "deim", "leverage", "norm", "influence"]


def matrices(tiny):
    bench, wdbc = Bench("cpu", tiny), load_breast_cancer().data
    yield "WDBC", wdbc, 10, 12
    yield "WDBC, standardised", (wdbc - wdbc.mean(0)) / wdbc.std(0), 10, 12
    yield "digits", load_digits().data, 20, 20
    yield "wine", load_wine().data, 5, 5
    yield "diabetes", load_diabetes().data, 5, 5
    yield "photograph", load_sample_image("china.jpg").mean(2), 40, 40
    yield "10,000 x 2,000, spectrum 1/i", slowly_decaying(bench, bench.long(10_000), bench.long(2000)), 50, 50


def main(tiny):
    print(f"| Data | c, r | {' | '.join(METHODS)} |\n|{'---|' * (len(METHODS) + 2)}")
    for name, a, c, r in matrices(tiny):
        values = np.linalg.svdvals(a)
        best, cells = np.linalg.norm(values[min(c, r) :]) / np.linalg.norm(values), []
        for call in (partial(gl.cur, a, c, r, method=method) for method in METHODS):
            error = call().relative_error / best
            cells.append(f"{error:.3f}, {min(timeit.repeat(call, number=1, repeat=1 if tiny else 3)) * 1e3:.0f} ms")
        print(f"| {name} | {c}, {r} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main("--tiny" in sys.argv)
