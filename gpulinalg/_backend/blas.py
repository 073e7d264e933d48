"""Keeping BLAS from starting threads of its own while ours call it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache

from .array_types import Foreign

_SMALL_SIDE = 256  # of a matrix that a second thread factors no faster

_Lowered = dict[str, tuple[Foreign, int]]  # by path: a library, and the count to give back


@lru_cache(1)
def _libraries(modules: int) -> list[Foreign]:
    """Any import may have loaded another, as SciPy's does, so this is cached by the number of modules."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _counts_by_thread(library: Foreign) -> bool:
    return bool(library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")


def _set_count(library: Foreign, count: int) -> None:
    """From threadpoolctl 3.8, OpenBLAS obeys only the first thread that set it, until that one is cleared."""
    clear = getattr(library, "clear_controlling_thread", lambda force: None)
    clear(force=True)
    library.set_num_threads(count)
    clear(force=True)


def _restore(lowered: _Lowered) -> None:
    for library, count in lowered.values():
        if library.get_num_threads() == 1:  # otherwise the program has set a count since
            _set_count(library, count)
    lowered.clear()


class _Limit:
    """A count that the whole process shares is lowered by the first holder and restored by the last."""

    def __init__(self) -> None:
        self._lock, self._holders, self._shared = threading.Lock(), set[object](), _Lowered()

    @contextmanager
    def held(self) -> Iterator[None]:
        holder, own, libraries = object(), _Lowered(), _libraries(len(sys.modules))
        try:
            with self._lock:
                self._holders.add(holder)
                for library in libraries:
                    if (count := library.get_num_threads() or 1) > 1:
                        (own if _counts_by_thread(library) else self._shared)[library.filepath] = library, count
                        _set_count(library, 1)
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                _restore(own)
                if not self._holders:
                    _restore(self._shared)

    def forget_holders(self) -> None:
        self._lock, self._holders = threading.Lock(), set()
        _restore(self._shared)


_limit = _Limit()
one_blas_thread = _limit.held


def quiet_blas(side: int) -> AbstractContextManager[None]:
    """For small factorisations between runs of the pool, whose cores BLAS's threads would go on spinning on."""
    return one_blas_thread() if side <= _SMALL_SIDE else nullcontext()


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_limit.forget_holders)
