"""What the frames of all libraries share: which columns hold numbers, and in what precision."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import DType, Foreign, HostArray
from ..._backend.noise import EPS
from ..._backend.rounding import reaches_inexact, rounding_of
from ..labelled import Names


class Column(NamedTuple):
    name: Hashable
    shown: Foreign  # its dtype, for a message
    kind: str  # NumPy's letter for it, or NULL
    bits: int = 64
    width: int | None = None  # if each row holds this many numbers
    as_numbers: str = ""  # if it holds none: an expression of `{values}` that does, in the frame's own library
    may_round: bool = False  # as integers of 64 bits or more, and decimals, do in float64


NULL = "null"  # of a column with no values and so no type
_DESIGNS = "X", "a", "A"


class Dummies(NamedTuple):
    """Expressions of `{name}` and `{column}` that encode text, in the input's own library."""

    of_frame: str
    of_series: str


def names_of(columns: Sequence[Column], name: str) -> Names:
    names: list[Hashable] = []
    for column in columns:
        names += [column.name] if column.width is None else [f"{column.name}[{j}]" for j in range(column.width)]
    check_distinct(names, name)
    return tuple(names)


def check_distinct(names: Foreign, name: str) -> None:
    if len(set(names)) < len(names):
        repeated: Hashable = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{name} has duplicate column names, such as {repeated!r}; give each column its own.")


def refusal(column: Column, name: str, dummies: Dummies, in_frame: bool) -> TypeError:
    remedy = "turn it into numbers first"
    if column.as_numbers:
        values = f"{name}[{column.name!r}]" if in_frame else name
        remedy = f"turn it into numbers, as with {column.as_numbers.format(values=values)}"
    elif name in _DESIGNS:
        encoded = dummies.of_frame if in_frame else dummies.of_series
        encoded = encoded.format(name=name, column=repr(column.name))
        remedy = f"drop any rows where it is missing, and encode it with {encoded}"
    place, or_else = (f"{name}'s column {column.name!r}", ", or leave it out") if in_frame else (name, "")
    effect = "ols can take it as absorb=, and new rows for a formula need its model_spec; or else " * (
        name == "X" and in_frame and not column.as_numbers
    )
    return TypeError(f"{place} holds {column.shown} values, not numbers; {effect}{remedy}{or_else}.")


def rounding_in(
    columns: Sequence[Column], floats: HostArray, exact: Callable[[int, int | None], HostArray]
) -> HostArray | None:
    """As in `Labelled`. `exact(j, i)` gives the numbers of column j, or entry i of its rows, with 0 for a null."""
    if not any(column.may_round for column in columns) or floats.dtype != np.float64:
        return None
    matrix, rounding = floats if floats.ndim == 2 else floats[:, None], None
    entries = (
        (j, i) for j, column in enumerate(columns) for i in ([None] if column.width is None else range(column.width))
    )
    for place, (j, i) in enumerate(entries):
        if columns[j].may_round and reaches_inexact(matrix[:, place]):
            # Its other columns are never written, and so take no memory.
            rounding = np.zeros(matrix.shape, order="F") if rounding is None else rounding
            rounding[:, place] = rounding_of(exact(j, i))
    return None if rounding is None else rounding.reshape(floats.shape, order="F")


def precision(
    columns: Sequence[Column], name: str, dummies: Dummies, in_frame: bool
) -> tuple[DType, tuple[float, ...]]:
    """The dtype that holds them all, and each one's own epsilon. Raises for one that is not numbers."""
    eps: list[float] = []
    for column in columns:
        if column.kind not in ("b", "i", "u", "f", "c", NULL):
            raise refusal(column, name, dummies, in_frame)
        own = np.finfo(f"{column.kind}{column.bits // 8}").eps if column.kind in ("f", "c") else EPS
        eps += [max(float(own), EPS)] * (1 if column.width is None else column.width)
    typed = [column for column in columns if column.kind != NULL]
    if any(column.kind == "c" for column in typed):
        return np.complex128, tuple(eps)
    single = typed and all(column.kind == "f" and column.bits < 64 for column in typed)
    return np.float32 if single else np.float64, tuple(eps)
