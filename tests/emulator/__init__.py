"""Runs the shipped CUDA sources on the CPU, in place of CuPy's compiled kernels.

EMULATOR_SANITIZER ("thread" or "address") builds with that sanitizer, whose runtime must be preloaded.
EMULATOR_BUG plants one of `BUGS`.
"""

import ctypes
import hashlib
import os
import shutil
import subprocess
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpulinalg import _kernels
from gpulinalg._kernels.launch import WARP, source_text

_TWINS = sorted(Path(_kernels.__file__).parent.glob("*/cuda*.py"))
KERNELS = [
    each for path in _TWINS for each in import_module(f"{_kernels.__name__}.{path.parent.name}.{path.stem}").KERNELS
]
SOURCES = sorted({kernel.source for kernel in KERNELS})

# name: (file, right text, wrong text)
BUGS = {
    "sign": ("fused.cu", "if (i < j) b -= ", "if (i < j) b += "),
    "warp-barrier": ("fused.cu", "multiplier * multiplier;\n      __syncwarp();", "multiplier * multiplier;"),
    "block-barrier": ("wide.cu", "__syncthreads();", ""),
    "block-race": ("narrow.cu", "if (segment == 0) shift_out", "shift_out"),
    "global-overrun": ("sums.cu", "row + i < end && j * WARP", "j * WARP"),
    "unordered-blocks": ("picks.cu", "atomicAdd(flags + 0, 1) ==", "blockIdx.x =="),
    "shared-overrun": ("wide.cu", "double staged[2]", "double staged[1]"),
}

_one_build_at_a_time = threading.Lock()
_HEADER = Path(__file__).with_name("device.h")
_BUILD_FOLDER = Path(__file__).parents[2] / "build" / "emulator"


def build(source, sanitizer="", bug=""):
    """The paths of two copies of the library, which is built unless it is there already."""
    text = source_text(source)
    if bug and BUGS[bug][0] == source.name:
        _, right, wrong = BUGS[bug]
        assert text.count(right) == 1, f"the planted bug {bug!r} no longer fits {source.name}"
        text = text.replace(right, wrong)
    exports = [f"EXPORT_KERNEL({i}, {kernel.name})" for i, kernel in enumerate(KERNELS) if kernel.source == source]
    code = "\n".join([_HEADER.read_text(), text, *exports])
    flags = ["-std=c++20", "-O1", "-g1", "-w", "-shared", "-fPIC", "-fcf-protection=none", "-fno-gnu-unique"]
    flags += ["-ffp-contract=off", "-Wl,-Bsymbolic", *([f"-fsanitize={sanitizer}"] if sanitizer else [])]
    digest = hashlib.sha256(repr([code, flags]).encode()).hexdigest()[:16]
    copies = [_BUILD_FOLDER / f"{source.stem}-{digest}-{parity}.so" for parity in ("even", "odd")]
    if not all(copy.exists() for copy in copies):
        _BUILD_FOLDER.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=_BUILD_FOLDER) as folder:  # other test workers may be building it too
            even, odd = Path(folder, "even.so"), Path(folder, "odd.so")
            subprocess.run(["g++", *flags, "-x", "c++", "-", "-o", even], input=code, text=True, check=True)
            shutil.copy(even, odd)
            even.replace(copies[0])
            odd.replace(copies[1])
    return copies


@cache
def _libraries(source):
    paths = build(source, os.environ.get("EMULATOR_SANITIZER", ""), os.environ.get("EMULATOR_BUG", ""))
    return [ctypes.CDLL(str(path)) for path in paths]


def _as_parameter(value, code):
    """The bytes that CuPy would pass, after checking the type, which CuPy does not."""
    if code[0] not in "*&=":
        assert isinstance(value, np.generic), f"{value!r} was passed for a scalar {code}"
        assert value.dtype == code, f"{value.dtype} was passed for a scalar {code}"
        return np.array(value)
    if value is None:
        return np.array(0, np.uintp)
    assert isinstance(value, np.ndarray), f"{value!r} was passed for a pointer {code}"
    assert value.dtype == code[1:], f"{value.dtype} was passed for a pointer {code}"
    assert code[0] == "*" or value.flags.c_contiguous
    if code[0] == "&":
        value[...] = np.nan if code[1] == "f" else -99  # so that an entry left unwritten shows
    return np.array(value.ctypes.data, np.uintp)


def compiled(kernel):
    """Stands in for a `cupy.RawKernel`. A kernel that is not listed for the NVRTC check is an error."""
    with _one_build_at_a_time:
        number, libraries = KERNELS.index(kernel), _libraries(kernel.source)
    signature = getattr(libraries[0], f"signature_{number}")
    signature.restype = ctypes.c_char_p

    def call(grid, block, arguments):
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 2**31
        assert threads in range(WARP, 1024 + 1, WARP)
        values = [_as_parameter(*pair) for pair in zip(arguments, signature().decode().split(), strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        for parity, library in enumerate(libraries):
            run = getattr(library, f"run_{number}")
            run.restype = ctypes.c_bool
            assert run(pointers, parity, blocks, threads), f"{kernel.name} deadlocked at a barrier"
        for library in libraries:
            library.finish_launch()

    return call
