"""Where every call starts: labels are checked and come off, each input's kind is picked, and a device is entered."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._backend import Array, Foreign, HostArray, to_host
from .._backend.arrays import is_foreign_array, location, working_dtype
from .._backend.devices import requested_device
from .._backend.interrupts import interruptibly
from .._backend.loops import count_call, is_in_loop, kind_of_call
from .._backend.placement import Placement, automatic_device, placed
from .._backend.validation import check_flag, check_matrix, check_real, common_batch
from .._labels import (
    Keys,
    Labelled,
    Labels,
    Names,
    Saved,
    check_columns_as_fitted,
    each_beside,
    keys_beside,
    lay_out,
    take_off,
)
from .partitioned import Partitioned
from .reader import Value
from .source import Source
from .sparse import Sparse
from .stored import Stored, kind_of, opened

KINDS: tuple[type[Stored], ...] = (Sparse, Partitioned, Stored)


def lies_off_host(value: Foreign) -> bool:
    """Whether it may, as an array in memory that is not NumPy's, or a sparse matrix of such arrays."""
    return is_foreign_array(getattr(value, "data", None) if Sparse.recognises(value) else value)


def is_plain(given: Labelled) -> bool:
    """A list, NumPy array or SciPy matrix: in the host's memory, with no labels."""
    return not given.library and kind_of(given.values, KINDS) in (None, Sparse) and not lies_off_host(given.values)


def as_source(value: Foreign, name: str) -> Source:
    """It shares the value's memory where it can."""
    return opened(take_off(value, name).values, name, KINDS)


def numbers_on_host(value: Foreign, name: str) -> HostArray:
    """A small real argument of any kind, in float64."""
    check_real(array := as_source(value, name).read(), name)
    return np.asarray(to_host(array), float)


@dataclass(frozen=True)
class Call:
    where: Placement
    names: tuple[str, ...]
    inputs: dict[str, Source]  # those that are not None, each still where it was
    first: Source  # whose `give` is the way back for results
    labels: Labels  # for the exit
    keys: dict[str, Keys]
    key_lists: dict[str, list[Keys]]
    given_flat: bool  # the first input had one axis, and has become a column

    @property
    def columns(self) -> Names | None:
        return self.labels.first.column_names

    def run(self, work: Callable[..., Value], *arguments: Foreign) -> Value:
        """`work(*arguments)`, such that Ctrl-C need not wait for it. A GPU's stream needs this thread."""
        inputs = self.inputs.values()
        if self.where.name != "cpu":
            return work(*arguments)
        entries = sum(math.prod(source.shape) for source in inputs) + math.prod(self.first.shape[-1:]) ** 2
        return interruptibly(partial(work, *arguments), entries)

    def require_real(self) -> None:
        for name, source in self.inputs.items():
            check_real(source.like, name)

    def check_applies(self, columns: int, batched: bool = True) -> None:
        """That a model of this many columns can take the first input."""
        x, name = self.first, self.names[0]
        self.require_real()
        if self.given_flat and columns > 1:
            library = self.labels.first.library
            as_plain = f"np.asarray({name})" if library or isinstance(x.data, list | tuple) else name
            # These two keep the names, which are then checked.
            with_names = {"pandas": f"{name}.to_frame().T", "xarray": f"{name}.expand_dims('row')"}
            raise ValueError(
                f"{name} has shape {x.shape[:1]}, which is one column, but the fit had {columns}; "
                f"for one row, pass {with_names.get(library, f'{as_plain}[None, :]')}."
            )
        if x.shape[-1:] != (columns,):
            raise ValueError(f"{name} has shape {x.shape}; its last axis must have length {columns}.")
        check_matrix(x, name, batched=batched, may_be_empty=True)

    def lazy_like(self, other: Source) -> "Call":
        return replace(self, first=other.distributed_alike(self.first))

    def mapped(self, model: Array, matrix: Array, before: Foreign = None, after: Foreign = None) -> Foreign:
        """`(first - before) @ matrix + after`, in the precision of that input and of `model`."""
        x, where = self.first, self.where
        self.check_applies(matrix.shape[-2])
        common_batch(**{self.names[0]: x.shape[:-2], "the fit": matrix.shape[:-2]})
        put = partial(where.put, dtype=working_dtype(where.xp, x.like, model))
        return x.affine(where, put(matrix), *(None if array is None else put(array) for array in (before, after)))

    def apply(
        self, model: Array, matrix: Array, before: Foreign = None, after: Foreign = None, squeeze: bool = False
    ) -> Foreign:
        """The same, for the caller."""
        result = self.mapped(model, matrix, before, after)
        return self.give_rows(result[..., 0] if squeeze else result)

    def give_rows(self, result: Foreign) -> Foreign:
        """A result with a row for each of the first input's. It stays lazy for a Dask array, and with `dim=`."""
        return self.first.give(self.labels.first.like_its_own(result) if self.labels.dim is None else result)


def _common_location(inputs: dict[str, Source]) -> str:
    first, *others = inputs
    home = location(inputs[first].like)
    for name in others:
        # Plain Python values are on no device: they follow the first input.
        if not isinstance(inputs[name].data, list | tuple | range) and location(inputs[name].like) != home:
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
    key_lists: Mapping[str, Foreign] | None = None,
    aligned: Mapping[str, Foreign] | None = None,
    dim: Hashable = None,
    fitted: tuple[Names | None, Saved | None] = (None, None),
    flat_is_column: bool = False,
    pools_targets: bool = False,
    single_read: bool = False,
    progress: bool = False,
) -> Iterator[Call]:
    """`values` hold numbers, and all but the first may be None. `keys` hold a label for each row, and so
    do `key_lists`, whose columns are not combined, unless they are None. Of `aligned`, only the index is checked.

    The first must have any `fitted` column names and labels. If it has one axis, it is a column where that is asked
    for or it is a series. `single_read` tells "auto" that the work is too light to pay for a copy. A call that
    `pools_targets` must not see one of them twice.
    """
    request, keys, lead = requested_device(device), keys or {}, next(iter(values))
    check_flag(progress, "progress")
    key_lists = {name: each for name, each in (key_lists or {}).items() if each is not None}
    labels = lay_out(values, {**keys, **key_lists, **(aligned or {})}, dim, fitted[1], pools_targets)
    check_columns_as_fitted(lead, labels.first, *fitted)
    inputs = {name: as_source(each, name) for name, each in labels.inputs.items()}
    if is_flat := inputs[lead].ndim == 1 and (flat_is_column or bool(labels.first.library)):
        inputs[lead] = inputs[lead].as_column()
    first = inputs[lead]
    if request is None:
        request = _common_location(inputs)
    elif request == "auto":
        request = automatic_device(first.like, first.shape, single_read)
    with placed(request, first.like, progress) as where:
        is_there = where.on_gpu and first.ndim > 1 and location(first.like) == where.name
        rows = (where.name, first.shape[-2]) if is_there else None
        factorized = {name: keys_beside(rows, each, name) for name, each in keys.items()}
        listed = {name: each_beside(rows, each, name) for name, each in key_lists.items()}
        token = is_in_loop.set(count_call(kind_of_call(tuple(inputs), first.shape)))
        try:
            yield Call(where, tuple(values), inputs, first, labels, factorized, listed, is_flat)
        finally:
            is_in_loop.reset(token)


# For a fitted model's work, which is done where its input is.
enter_to_apply = partial(enter, "auto", flat_is_column=True, single_read=True)
