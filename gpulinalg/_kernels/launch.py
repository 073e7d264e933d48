"""Compiling and launching the CUDA sources."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Array, Foreign, cuda

Argument: TypeAlias = Array | float | None

WARP = 32
COMPILE_OPTIONS = ("--std=c++17",)

# Data-centre GPUs do float64 at half the rate of float32; others at 1/32 or less.
_FAST_DOUBLE_RATIO = 4


class Kernel(NamedTuple):
    source: Path
    name: str  # with its template arguments


def c_type(array: Array) -> str:
    return {4: "float", 8: "double"}[array.dtype.itemsize]


def strided(array: Foreign, axes: int) -> list[Argument]:
    """An array as kernel arguments: its pointer, then each stride in entries."""
    if array is None:
        return [None, *[0] * axes]
    return [array, *(stride // array.itemsize for stride in array.strides)]


def source_text(path: Path) -> str:
    """With the includes written out, because CuPy's disk cache would not notice a changed header."""
    text = path.read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda match: source_text(path.parent / match[1]), text, flags=re.M)


@cache
def _compiled_on(gpu: int, kernel: Kernel, options: tuple[str, ...]) -> Foreign:
    import cupy

    module = cupy.RawModule(code=source_text(kernel.source), options=options, name_expressions=[kernel.name])
    return module.get_function(kernel.name)


def compiled(kernel: Kernel) -> Foreign:
    return _compiled_on(cuda.require(None), kernel, COMPILE_OPTIONS)


@cache
def _traits_of(gpu: int) -> tuple[int, bool]:
    import cupy

    attributes = cupy.cuda.Device(gpu).attributes
    return attributes["MultiProcessorCount"], attributes["SingleToDoublePrecisionPerfRatio"] <= _FAST_DOUBLE_RATIO


def traits() -> tuple[int, bool]:
    """The current GPU's number of multiprocessors, and whether its float64 is fast."""
    return _traits_of(cuda.require(None))


def launch(kernel: Kernel, arguments: Sequence[Argument], *, tasks: int, per_block: int, threads: int) -> None:
    """Run on the current device and stream. Integers and flags go as `long long`, and floats as `double`."""
    typed = [np.int64(a) if isinstance(a, int) else np.float64(a) if isinstance(a, float) else a for a in arguments]
    compiled(kernel)((-(-tasks // per_block),), (threads,), tuple(typed))
