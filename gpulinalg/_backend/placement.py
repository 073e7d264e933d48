"""Where one call computes, and how its data gets there and back."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import cuda
from .arrays import as_array, location, move, way_back
from .deferred import Deferred
from .devices import available_devices, gpu_index, requested_device
from .frames import check_same_index, column_names
from .namespaces import Array, DType, Namespace, cast, in_memory, namespace
from .validation import check_flag

# "auto" copies to a GPU only if each entry takes part in this many products, since a CPU does fewer as fast
# as the bus delivers them, and only if there are enough entries to repay the start-up.
_AUTO_LEAST_REUSE = 64
_AUTO_LEAST_ENTRIES = 2**24

# Entries converted or copied at a time: small beside a host's memory, and long enough to keep a GPU busy.
_CPU_LOAD_ENTRIES = 2**21
_GPU_LOAD_ENTRIES = 2**25
_STORED_LOAD_ENTRIES = 2**23


def with_progress(pieces: Iterable[Any], progress: bool) -> Iterable[Any]:
    """The pieces of one pass, behind a progress bar if one was asked for."""
    if not check_flag(progress, "progress"):
        return pieces
    from tqdm.auto import tqdm

    return tqdm(list(pieces), desc="gpulinalg", unit="block")  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Placement:
    """The namespace and device that compute. `give` returns a result to the caller's."""

    xp: Namespace
    device: Any
    name: str
    give: Callable[[Array], Array]
    column_names: tuple[Any, ...] | None  # of the first input
    progress: bool

    @property
    def on_gpu(self) -> bool:
        return self.name.startswith("cuda")

    @property
    def load_entries(self) -> int:
        return _GPU_LOAD_ENTRIES if self.on_gpu else _CPU_LOAD_ENTRIES

    def load_length(self, array: Array, axis: int, entries_each: int) -> int:
        """How much of an axis to load at a time: whole chunks, if the array is stored in chunks."""
        if not isinstance(array, Deferred):
            return max(self.load_entries // max(entries_each, 1), 1)
        chunk = array.chunk_length(axis)
        return max(max(self.load_entries, _STORED_LOAD_ENTRIES) // max(entries_each * chunk, 1), 1) * chunk

    def holds(self, array: Array, dtype: DType) -> bool:
        """Whether the array can be used as it is, and not a piece at a time."""
        if self.progress or isinstance(array, Deferred):
            return False
        return namespace(array) is self.xp and array.device == self.device and array.dtype == dtype

    def put(self, value: Any, dtype: DType = None) -> Array:
        """A small array of any kind, here."""
        array = move(as_array(value, "array"), self.xp, self.device)
        return array if dtype is None else cast(array, dtype)

    def load(self, pieces: Iterable[list[tuple[Array, DType]]]) -> Iterator[list[Array]]:
        """Bring pieces of large arrays here in turn, each array in the dtype beside it."""
        if self.on_gpu:
            return cuda.upload(
                [(in_memory(array) if namespace(array) is np else self.put(array), dtype) for array, dtype in piece]
                for piece in pieces
            )
        return ([self.put(array, dtype) for array, dtype in piece] for piece in pieces)


def _automatic_device(array: Array, single_read: bool) -> str:
    reuse = 1 if single_read else min(array.shape[-2:], default=1)
    pays = reuse >= _AUTO_LEAST_REUSE and math.prod(array.shape) >= _AUTO_LEAST_ENTRIES
    return "cuda" if namespace(array) is np and pays and len(available_devices()) > 1 else location(array)


def _common_location(inputs: dict[str, Any], arrays: dict[str, Array]) -> str:
    first, *others = (name for name, value in inputs.items() if value is not None)
    home = location(arrays[first])
    for name in others:
        # Plain Python values are on no device: they follow the first input.
        if not isinstance(inputs[name], list | tuple | range) and location(arrays[name]) != home:
            raise ValueError(
                f"{first} is on {home} but {name} is on {location(arrays[name])}; "
                "move one of them, or name a device with device=."
            )
    return home


@contextmanager
def place(
    device: str | None, *, single_read: bool = False, progress: bool = False, **inputs: Any
) -> Iterator[tuple[Placement, list[Array]]]:
    """Choose the device for a call and enter it.

    Yields the placement and the inputs as arrays, each still where it was. Inputs after the first may be
    None. `single_read` tells "auto" that the work is too light to pay for a copy.
    """
    request = requested_device(device)
    check_flag(progress, "progress")
    check_same_index(**inputs)
    first_name = next(iter(inputs))
    arrays: dict[str, Array] = {
        name: None if value is None and name != first_name else as_array(value, name) for name, value in inputs.items()
    }
    first = arrays[first_name]
    if request is None:
        request = _common_location(inputs, arrays)
    elif request == "auto":
        request = _automatic_device(first, single_read)

    with ExitStack() as stack:
        # Overflow and 0/0 are expected on hard problems, and found from the results.
        stack.enter_context(np.errstate(all="ignore"))
        if request == "cpu":
            xp, handle, name = np, "cpu", "cpu"
        elif request.startswith("cuda"):
            stays = request == "cuda" and location(first).startswith("cuda")
            index = cuda.require(gpu_index(location(first) if stays else request))
            import array_api_compat.cupy

            xp, name = array_api_compat.cupy, f"cuda:{index}"
            handle = stack.enter_context(cuda.working_on(index))
        else:
            xp, handle, name = namespace(first), first.device, request
        yield (
            Placement(
                xp,
                handle,
                name,
                way_back(inputs[first_name], first),
                column_names(inputs[first_name]),
                progress,
            ),
            list(arrays.values()),
        )
