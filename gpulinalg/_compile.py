"""Compiling the CPU twins ahead of their first use, by making the calls that need them."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np

from ._backend import Foreign, HostArray
from ._backend.devices import use_device
from ._backend.loops import LEAST_CALLS
from ._backend.threads import on_one_core, thread_count
from ._bounded.bounded import bounded_lstsq
from ._cur.cur import cur
from ._cur.scores import influence_scores
from ._kernels.lanes.rows import MOST_SUMMED_UNROLLED
from ._pca.pca import pca
from ._regression.grouped import grouped_ols
from ._regression.lstsq import lstsq
from ._regression.ols import ols
from ._rolling.rolling import rolling_ols
from ._scan.scan import scan_ols

_ROWS, _ENTRIES = 64, 2**18  # enough for every twin to be used
_LONG = 4  # times as many, for one problem to be summed in lanes
_WIDEST = MOST_SUMMED_UNROLLED + 1  # wider problems share its code, and any number of targets that of two
_Call = tuple[str, Callable[[], object]]


def _regressions(x: HostArray, y: HostArray) -> Iterator[_Call]:
    """For a batch, (members, n, p) and (members, n, k)."""
    yield "lstsq", partial(lstsq, x, y)
    rows = x.reshape(-1, x.shape[2]), y.reshape(-1, y.shape[2])
    yield "ols", partial(ols, *(np.tile(each, (_LONG, 1)) for each in rows))
    for intercept, cov_type in product((True, False), ("nonrobust", "HC1")):
        options: dict[str, Foreign] = {"fit_intercept": intercept, "cov_type": cov_type}
        yield "ols", partial(ols, x, y, **options)
        yield "rolling_ols", partial(rolling_ols, *rows, _ROWS, **options)
        yield "rolling_ols", partial(rolling_ols, *rows, _ROWS, halflife=_ROWS, **options)


def _others(matrix: HostArray) -> Iterator[_Call]:
    from scipy.sparse import csr_array

    column = np.ascontiguousarray(matrix).reshape(-1, 1)
    keys = np.arange(len(column)) % _ROWS
    yield "grouped_ols", partial(grouped_ols, column, column[:, 0], keys)
    yield "grouped_ols", partial(grouped_ols, np.tile(column, 2), column[:, 0], keys)
    yield "grouped_ols", partial(grouped_ols, np.tile(column, _ROWS // 8), column[:, 0], keys)
    yield (
        "ols, fixed effects",
        partial(ols, column, column[:, 0], absorb=[keys, np.arange(len(keys)) // 9], cov_type="cluster", clusters=keys),
    )
    with_gap = np.asfortranarray(matrix)
    with_gap[0, 0] = np.nan
    designs = matrix, with_gap, matrix.astype(np.int8), matrix.astype(np.uint8)
    for design, order, k, weights in product(designs, "CF", (1, 19, 40), (None, np.ones(len(matrix)))):
        yield (
            "scan_ols",
            partial(scan_ols, np.require(design, None, order), matrix[:, :k] ** 2, weights=weights, missing="drop"),
        )
    yield "pca, gaps", partial(pca, with_gap, 1, missing="fit")
    yield "bounded_lstsq", partial(bounded_lstsq, matrix[:, :3], matrix)
    for layout in matrix, np.asfortranarray(matrix), matrix[:, ::2]:
        yield "influence_scores", partial(influence_scores, layout)
        yield "pca", partial(pca, layout, 1)
    yield "pca", partial(pca, csr_array(np.where(abs(matrix.T) > 2, matrix.T, 0)), 1)


def _wide(x: HostArray) -> Iterator[_Call]:
    yield "wide batches", partial(lstsq, x, x[:, :, 0])
    for intercept in True, False:
        yield "wide batches", partial(ols, x, x[:, :, 0], alpha=1.0, fit_intercept=intercept)


def _in_a_loop(call: Callable[..., object], *arguments: Foreign) -> None:
    for _ in range(LEAST_CALLS + 2):
        call(*arguments)


def _loops(x: HostArray) -> Iterator[_Call]:
    for arguments in (lstsq, x, x[:, 0] ** 2), (ols, x, x[:, 0] ** 2), (lstsq, x.T, x[0]), (cur, x, 2):
        yield "loops of small calls", partial(_in_a_loop, *arguments)


def _calls(dtype: str, width: tuple[int, int] | None) -> Iterator[_Call]:
    """For so many columns and targets, or else those whose code does not depend on that."""
    rng = np.random.default_rng(0)
    if width is None:
        matrix = rng.normal(size=(4 * _ROWS, _ENTRIES // _ROWS)).astype(dtype)
        calls = *_others(matrix), *_wide(matrix.reshape(-1, 4, _ROWS)), *_loops(matrix[:8, :3])
        return ((f"{name}, {dtype}", call) for name, call in calls)
    p, k = width
    data = rng.normal(size=(_ENTRIES // (_ROWS * p) + 1, _ROWS, p + k)).astype(dtype)
    batch = rng.normal(size=(_ENTRIES // p**2 + 1, p + 1, p)).astype(dtype)
    calls = *_regressions(data[:, :, :p], data[:, :, p:]), ("pca", partial(pca, batch))
    return ((f"{name}, {dtype}, {p}{' or more' * (p == _WIDEST)} columns", call) for name, call in calls)


def _compile_some(dtype: str, width: tuple[int, int] | None) -> list[str]:
    with use_device("cpu"), on_one_core(), warnings.catch_warnings(action="ignore", category=UserWarning):
        for _, call in (calls := list(_calls(dtype, width))):
            call()
    return list(dict.fromkeys(title for title, _ in calls))


def compile_all(dtypes: list[str]) -> None:
    """In a process for each core, since LLVM compiles one kernel at a time."""
    widths = [None, (_WIDEST, 2), *product(range(_WIDEST, 0, -1), [1])]
    with ProcessPoolExecutor(thread_count(), get_context("spawn")) as pool:
        jobs = [pool.submit(_compile_some, dtype, width) for width, dtype in product(widths, dtypes)]
        for job in jobs:
            print(*job.result(), sep="\n", flush=True)
