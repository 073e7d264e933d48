"""Where one call computes, and how its data gets there."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from . import cuda
from .array_types import Array, Device, DType, Foreign, Namespace
from .arrays import as_array, location, move
from .devices import gpu_index
from .namespaces import NUMPY, cast, is_numpy, namespace

Piece = TypeVar("Piece")

# "auto" copies to a GPU only if each entry takes part in this many products, since a CPU does fewer as fast
# as the bus delivers them, and only if there are enough entries to repay the start-up.
_AUTO_LEAST_REUSE = 64
_AUTO_LEAST_ENTRIES = 2**24

# Entries converted or copied at a time: small beside a host's memory, and long enough to keep a GPU busy.
_CPU_LOAD_ENTRIES = 2**21
_GPU_LOAD_ENTRIES = 2**25
_STORED_LOAD_ENTRIES = 2**23


def with_progress(pieces: Iterable[Piece], progress: bool) -> Iterable[Piece]:
    """The pieces of one pass, behind a progress bar if one was asked for."""
    if progress:
        from tqdm.auto import tqdm

        pieces = tqdm(list(pieces), desc="gpulinalg", unit="block")
    return pieces


@dataclass(frozen=True)
class Placement:
    """The namespace and device that compute."""

    xp: Namespace
    device: Device
    name: str
    progress: bool

    @property
    def on_gpu(self) -> bool:
        return self.name.startswith("cuda")

    def load_entries(self, stored: bool = False) -> int:
        return max(_GPU_LOAD_ENTRIES if self.on_gpu else _CPU_LOAD_ENTRIES, _STORED_LOAD_ENTRIES * stored)

    def put(self, value: Foreign, dtype: DType = None) -> Array:
        """A small array of any kind, here."""
        array = move(as_array(value, "array"), self.xp, self.device)
        return array if dtype is None else cast(array, dtype)

    def load(self, pieces: Iterable[list[tuple[Array, DType]]]) -> Iterator[list[Array]]:
        """Bring pieces of large arrays here in turn, each array in the dtype beside it."""
        if self.on_gpu:
            return cuda.upload(
                [(array if is_numpy(array) else self.put(array), dtype) for array, dtype in piece] for piece in pieces
            )
        return ([self.put(array, dtype) for array, dtype in piece] for piece in pieces)


def automatic_device(like: Array, shape: tuple[int, ...], single_read: bool) -> str:
    """What "auto" means for data of this shape that lies where `like` does."""
    reuse = 1 if single_read else min(shape[-2:], default=1)
    pays = reuse >= _AUTO_LEAST_REUSE and math.prod(shape) >= _AUTO_LEAST_ENTRIES
    return "cuda" if is_numpy(like) and pays and cuda.is_usable(None) else location(like)


@contextmanager
def placed(device: str, like: Array, progress: bool) -> Iterator[Placement]:
    """Work on a device. "cuda" without a number is the GPU of `like`, if that is on one."""
    # Overflow and 0/0 are expected on hard problems, and found from the results.
    with np.errstate(all="ignore"):
        if device == "cpu":
            yield Placement(NUMPY, "cpu", "cpu", progress)
        elif device.startswith("cuda"):
            stays = device == "cuda" and location(like).startswith("cuda")
            index = cuda.require(gpu_index(location(like) if stays else device))
            import array_api_compat.cupy

            with cuda.working_on(index) as handle:
                yield Placement(array_api_compat.cupy, handle, f"cuda:{index}", progress)
        else:
            yield Placement(namespace(like), like.device, device, progress)
