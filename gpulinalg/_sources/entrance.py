"""Where every call starts: labels are checked and come off, each input's kind is picked, and a device is entered."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._backend import Array, Foreign
from .._backend.arrays import as_array, check_numeric, is_foreign_array, location, working_dtype
from .._backend.devices import requested_device
from .._backend.interrupts import interruptibly
from .._backend.placement import Placement, automatic_device, placed
from .._backend.validation import check_columns, check_flag, check_matrix, check_real, common_batch
from .._labels import Keys, Names, check_same_columns, check_same_index, column_names, factorize, unlabelled
from .partitioned import Partitioned
from .reader import Value
from .source import Source
from .sparse import Sparse
from .stored import Stored

# The first that recognises a value opens it. Any other value is an array in memory, or becomes one.
KINDS: tuple[type[Stored], ...] = (Sparse, Partitioned, Stored)


def kind_of(value: object) -> type[Stored] | None:
    return None if type(value) is np.ndarray else next((kind for kind in KINDS if kind.recognises(value)), None)


def lies_off_host(value: Foreign) -> bool:
    """Whether it may, as an array in memory that is not NumPy's, or a sparse matrix of such arrays."""
    return is_foreign_array(getattr(value, "data", None) if Sparse.recognises(value) else value)


def is_plain(value: Foreign) -> bool:
    """A list, NumPy array or SciPy matrix: in the host's memory, with no labels."""
    return kind_of(value) in (None, Sparse) and not lies_off_host(value) and column_names(value) is None


def as_source(value: Foreign, name: str) -> Source:
    """It shares the value's memory where it can."""
    if (kind := kind_of(value)) is None:
        return Source(as_array(unlabelled(value, name), name), value)
    source = kind.open(value)
    check_numeric(source.like, name)
    return source


@dataclass(frozen=True)
class Call:
    where: Placement
    names: tuple[str, ...]
    inputs: dict[str, Source]  # those that are not None, each still where it was
    first: Source  # whose `give` is the way back for results
    # The labels, for the exit:
    columns: Names | None  # of the first input
    keys: dict[str, Keys]

    def run(self, work: Callable[..., Value], *arguments: Foreign) -> Value:
        """`work(*arguments)`, such that Ctrl-C need not wait for it. A GPU's stream and Dask need this thread."""
        inputs = self.inputs.values()
        if self.where.name != "cpu" or any(source.is_spread for source in inputs):
            return work(*arguments)
        entries = sum(math.prod(source.shape) for source in inputs) + math.prod(self.first.shape[-1:]) ** 2
        return interruptibly(partial(work, *arguments), entries)

    def require_real(self) -> None:
        for name, source in self.inputs.items():
            check_real(source.like, name)

    def apply(
        self, model: Array, matrix: Array, before: Foreign = None, after: Foreign = None, squeeze: bool = False
    ) -> Foreign:
        """`(first - before) @ matrix + after` for the caller, in the precision of its input and of `model`."""
        x, name, where = self.first, self.names[0], self.where
        self.require_real()
        check_columns(x, name, matrix.shape[-2])
        check_matrix(x, name, may_be_empty=True)
        common_batch(**{name: x.shape[:-2], "the fit": matrix.shape[:-2]})
        put = partial(where.put, dtype=working_dtype(where.xp, x.like, model))
        result = x.affine(where, put(matrix), *(None if array is None else put(array) for array in (before, after)))
        return x.give(result[..., 0] if squeeze else result)


def _common_location(values: Mapping[str, Foreign], inputs: dict[str, Source]) -> str:
    first, *others = inputs
    home = location(inputs[first].like)
    for name in others:
        # Plain Python values are on no device: they follow the first input.
        if not isinstance(values[name], list | tuple | range) and location(inputs[name].like) != home:
            raise ValueError(
                f"{first} is on {home} but {name} is on {location(inputs[name].like)}; "
                "move one of them, or name a device with device=."
            )
    return home


@contextmanager
def enter(
    device: str | None,
    values: Mapping[str, Foreign],
    *,
    keys: Mapping[str, Foreign] | None = None,
    fitted_columns: Names | None = None,
    single_read: bool = False,
    progress: bool = False,
) -> Iterator[Call]:
    """`values` hold numbers, and all but the first may be None. `keys` hold a label for each row.

    The first must have any `fitted_columns`. `single_read` tells "auto" that the work is too light to pay for a copy.
    """
    request, keys, lead = requested_device(device), keys or {}, next(iter(values))
    check_flag(progress, "progress")
    check_same_index({**values, **keys})
    inputs = {name: as_source(value, name) for name, value in values.items() if value is not None or name == lead}
    check_same_columns(values[lead], fitted_columns)
    first = inputs[lead]
    if request is None:
        request = _common_location(values, inputs)
    elif request == "auto":
        request = automatic_device(first.like, first.shape, single_read)
    with placed(request, first.like, progress) as where:
        factorized = {name: factorize(labels) for name, labels in keys.items()}
        yield Call(where, tuple(values), inputs, first, column_names(values[lead]), factorized)


# For a fitted model's work, which is done where its input is.
enter_to_apply = partial(enter, "auto", single_read=True)
