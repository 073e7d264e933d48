"""Finding a GPU, working on it, and feeding it from the host."""

import importlib
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from .array_types import Array, Device, DType, Foreign, HostArray
from .errors import DeviceUnavailableError
from .namespaces import spans
from .threads import run_in_threads

_INSTALL = (
    "From gpulinalg's source folder, run pip install '.[cuda13]' "
    "(or '.[cuda12]' if nvidia-smi shows CUDA 12). Or pass device='cpu'."
)

_OLDEST_CUPY = 14, 2  # earlier ones lack `mT` or the sparse `astype(copy=)`, or pass None as a wild pointer
_OLDEST_CAPABILITY = 75  # that NVRTC 13 compiles for
# One core fills pinned memory more slowly than the bus drains it, so the threads each take this much.
_STAGING_TASK_BYTES = 2**23
# Outside its pool, CuPy reports a lack of memory as a RuntimeError that names the status of the library that lacked it.
_NO_MEMORY = re.compile("cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CU(BLAS|SOLVER|SPARSE)_STATUS_ALLOC_FAILED")


@cache
def device_count() -> int:
    """How many GPUs can be used. Raises, with the cause, if none can."""
    try:
        import cupy
    except ImportError as error:
        raise DeviceUnavailableError(f"CUDA needs CuPy, which cannot be imported. {_INSTALL}") from error
    if tuple(map(int, re.findall(r"\d+", cupy.__version__)[:2])) < _OLDEST_CUPY:
        oldest = ".".join(map(str, _OLDEST_CUPY))
        raise DeviceUnavailableError(f"CUDA needs CuPy {oldest} or later, and this is {cupy.__version__}. {_INSTALL}")
    try:
        count = int(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceUnavailableError(
            f"CUDA found no working NVIDIA driver and GPU ({error}). "
            f"Install or update the driver until nvidia-smi lists the GPU. {_INSTALL}"
        ) from error
    try:
        cupy.cuda.nvrtc.getVersion()
        for module in ("cupy.cublas", "cupyx.cusolver"):
            importlib.import_module(module)
    except (ImportError, RuntimeError) as error:
        raise DeviceUnavailableError(
            f"CuPy cannot load the CUDA toolkit's NVRTC, cuBLAS or cuSOLVER ({error}). {_INSTALL}"
        ) from error
    return count


@cache
def capability_of(index: int) -> int:
    import cupy

    return int(cupy.cuda.Device(index).compute_capability)


def is_usable(index: int | None) -> bool:
    try:
        require(index)
    except DeviceUnavailableError:
        return False
    return True


def require(index: int | None) -> int:
    """Check that this GPU, or the current one, can be used, and give its number."""
    count = device_count()
    import cupy

    index = int(cupy.cuda.runtime.getDevice()) if index is None else index
    if index >= count:
        raise DeviceUnavailableError(
            f"device is 'cuda:{index}', but the last GPU here is 'cuda:{count - 1}'. Check CUDA_VISIBLE_DEVICES."
        )
    if (capability := capability_of(index)) < _OLDEST_CAPABILITY:
        raise DeviceUnavailableError(
            f"cuda:{index} has compute capability {capability / 10}, and gpulinalg needs "
            f"{_OLDEST_CAPABILITY / 10} or later, as a T4 or an RTX 20 has. Name a newer GPU, or pass device='cpu'."
        )
    return index


def describe(index: int) -> str:
    import cupy

    runtime = cupy.cuda.runtime
    card, driver = runtime.getDeviceProperties(index), runtime.driverGetVersion()
    return (
        f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, sm_{card['major']}{card['minor']}, "
        f"driver for CUDA {driver // 1000}.{driver % 1000 // 10}"
    )


@contextmanager
def on_stream(index: int, stream: int) -> Iterator[Foreign]:
    """Another library's, on this GPU. Yields CuPy."""
    require(index)
    import cupy

    with cupy.cuda.Device(index), cupy.cuda.ExternalStream(stream, index):
        yield cupy


class _FullPrecision:
    """With CUPY_TF32=1, CuPy rounds the factors of a float32 product to 11 bits.

    That setting is the whole process's, so the first of our calls turns it off and the last one gives it back.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._callers_own = threading.Lock(), 0, None

    @contextmanager
    def held(self) -> Iterator[None]:
        from cupy._core import _routines_linalg as products

        with self._lock:
            if not self._holders:
                self._callers_own = products.get_compute_type(np.float32)
                products.set_compute_type(np.float32, products.COMPUTE_TYPE_DEFAULT)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    products.set_compute_type(np.float32, self._callers_own)


_full_precision = _FullPrecision()


@contextmanager
def _explaining_lack_of_memory(lack: str, remedy: str) -> Iterator[None]:
    import cupy

    try:
        yield
    except (cupy.cuda.memory.OutOfMemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        raise MemoryError(f"{lack}. {str(error).rstrip('.')}. {remedy}, or use device='cpu'.") from error


@contextmanager
def working_on(index: int) -> Iterator[Device]:
    """Make a GPU current with its float32 products in full, and explain it if its memory runs out."""
    import cupy

    remedy = "Free other arrays on it, split the batch, pass a NumPy array with device='cuda' to have it read in blocks"
    explained = _explaining_lack_of_memory(f"cuda:{index} ran out of memory", remedy)
    with explained, _full_precision.held(), cupy.cuda.Device(index) as device:
        yield device


def between_gpus(array: Array, device: Device) -> Array:
    """CuPy copies on the destination's stream, which waits for no other GPU, and which no other waits for."""
    import cupy

    with array.device:
        packed = cupy.asarray(array, order="C")
        cupy.cuda.get_current_stream().synchronize()
    with device:
        copy: Array = cupy.asarray(packed)
        cupy.cuda.get_current_stream().synchronize()
    return copy


def _pinned_copy(array: HostArray, dtype: DType) -> HostArray:
    import cupyx

    with _explaining_lack_of_memory(
        "The host ran out of pinned memory for a copy to the GPU", "Free some of its memory"
    ):
        pinned: HostArray = cupyx.empty_pinned(array.shape, dtype)
    axis = next((axis for axis, length in enumerate(array.shape) if length > 1), 0)
    source, target = np.moveaxis(array, axis, 0), np.moveaxis(pinned, axis, 0)
    step = _STAGING_TASK_BYTES * len(target) // max(pinned.nbytes, 1)
    run_in_threads(lambda span: np.copyto(target[span], source[span]), spans(len(target), step))
    return pinned


def upload(pieces: Iterable[list[tuple[Array, DType]]]) -> Iterator[list[Array]]:
    """Yield each piece's arrays on the current GPU, while the next piece is on its way.

    Arrays that are on a GPU already pass through.
    """
    import cupy

    compute = cupy.cuda.get_current_stream()
    copier = cupy.cuda.Stream(non_blocking=True)
    arriving: list[Foreign] | None = None
    in_flight: list[Foreign] = []  # pinned buffers, held until the copy out of them ends
    try:
        for piece in pieces:
            staged = [
                _pinned_copy(array, dtype) if isinstance(array, np.ndarray) else cupy.asarray(array, dtype)
                for array, dtype in piece
            ]
            copier.synchronize()
            arrived, in_flight = arriving, staged
            arriving = [cupy.empty(a.shape, a.dtype) if isinstance(a, np.ndarray) else a for a in staged]
            # The pool may hand out memory that queued work still reads.
            copier.wait_event(compute.record())
            for target, source in zip(arriving, in_flight, strict=True):
                if target is not source and source.size:
                    target.set(source, stream=copier)
            if arrived is not None:
                yield arrived
    finally:
        copier.synchronize()
    if arriving is not None:
        yield arriving
