"""The one thread pool under every CPU kernel.

Numba's own parallel layers are unsafe under threads or under fork, so kernels release the GIL and run here.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import numpy as np

from .array_types import Array, Foreign
from .namespaces import is_numpy

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_QUEUED_PER_THREAD = 8  # enough to keep it busy, and few to cancel
_SMALL_SIDE = 256  # of a matrix that a second thread factors no faster

_worker = threading.local()


def thread_count() -> int:
    """The cores that this process may run on, capped by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "gpulinalg", initializer=lambda: setattr(_worker, "active", True))


def run_in_threads(work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> list[Outcome]:
    """`[work(task) for task in tasks]` on the pool. Keep tasks short: Ctrl-C waits for those under way."""
    if len(tasks) < 2 or getattr(_worker, "active", False) or (size := thread_count()) < 2:
        return [work(task) for task in tasks]
    outcomes: list[Outcome] = []
    queued: deque[Future[Outcome]] = deque()
    try:
        for task in tasks:
            queued.append(_pool(size).submit(copy_context().run, work, task))  # the context has NumPy's error state
            if len(queued) > _QUEUED_PER_THREAD * size:
                outcomes.append(queued[0].result())
                queued.popleft()
        return outcomes + [future.result() for future in queued]
    except BaseException:
        wait([future for future in queued if not future.cancel()])
        raise


@cache
def _blas_libraries() -> Foreign:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS has one thread count per process: the first caller lowers it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Foreign = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.limiter = _blas_libraries().limit(limits=1)
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limiter.restore_original_limits()

    def forget_holders(self) -> None:
        if self.holders:
            self.limiter.restore_original_limits()
        self.lock, self.holders = threading.Lock(), 0


_blas_limit = _BlasLimit()


def run_blas_in_threads(work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> list[Outcome]:
    """`run_in_threads` for work that calls BLAS, which must not start threads of its own meanwhile."""
    if len(tasks) < 2:
        return run_in_threads(work, tasks)
    with _blas_limit.held():
        return run_in_threads(work, tasks)


def run_beside(like: Array, work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> Iterable[Outcome]:
    """`run_blas_in_threads` for work on host arrays. A device spreads each task itself, so there they take turns."""
    return run_blas_in_threads(work, tasks) if is_numpy(like) else map(work, tasks)


def quiet_blas(side: int) -> AbstractContextManager[None]:
    """For small factorisations between runs of the pool, whose cores BLAS's threads would go on spinning on."""
    return _blas_limit.held() if side <= _SMALL_SIDE else nullcontext()


@contextmanager
def on_one_core() -> Iterator[None]:
    """For work that another scheduler has already spread over the cores."""
    was_active, _worker.active = getattr(_worker, "active", False), True
    try:
        with _blas_limit.held(), np.errstate(all="ignore"):
            yield
    finally:
        _worker.active = was_active


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas_limit.forget_holders)
