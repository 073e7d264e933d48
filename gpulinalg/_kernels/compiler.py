"""Compiling the CPU twins with Numba, and keeping their code on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from .._backend import Foreign

Function = TypeVar("Function", bound=Callable[..., Foreign])

# Compiled code takes in functions and constants from these layers, and Numba watches only a function's own file.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted([*_PACKAGE.glob("_backend/*.py"), *_PACKAGE.glob("_kernels/**/*.py")])
_STAMP = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:16]


class _Cache(FunctionCache):
    """Its files are named by the sources that they came from, and trouble with them only costs a compile."""

    def __init__(self, function: Callable[..., Foreign]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{_STAMP}", _STAMP)

    def load_overload(self, signature: Foreign, context: Foreign) -> Foreign:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Foreign, code: Foreign) -> None:
        with suppress(Exception):
            for outdated in Path(self.cache_path).glob("*.nb[ic]"):
                if _STAMP not in outdated.name:
                    outdated.unlink(missing_ok=True)
        with suppress(Exception):
            super().save_overload(signature, code)


def compiled(function: Callable[..., Foreign], **options: Foreign) -> Foreign:
    """Compile on first use, and keep the code on disk if there is anywhere to keep it."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    return dispatcher


def inlined(function: Function) -> Function:
    """For functions that only compiled code calls."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher: Function = numba.njit(function, error_model="numpy", **options)
    return dispatcher
