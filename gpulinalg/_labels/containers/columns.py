"""What the frames of all libraries share: which columns hold numbers, and in what precision."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import DType, Foreign
from ..._backend.noise import EPS
from ..labelled import Names


class Column(NamedTuple):
    name: Hashable
    shown: Foreign  # its dtype, for a message
    kind: str  # NumPy's letter for it, or NULL
    bits: int = 64
    width: int | None = None  # if each row holds this many numbers


NULL = "null"  # of a column with no values and so no type


class Remedies(NamedTuple):
    """Expressions in the frame's own library, of `{frame}` and `{column}`."""

    dummies: str
    days: str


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


def refusal(column: Column, name: str, remedies: Remedies | None) -> TypeError:
    """`remedies` are None for a series."""
    place = f"{name}'s column {column.name!r}" if remedies else name
    remedy = "turn it into numbers first"
    if column.kind in "Mm":
        remedy = "turn it into numbers in a unit of your choice" + (f", as with {remedies.days}" if remedies else "")
    elif remedies and name == "X":
        remedy = f"encode it with {remedies.dummies}"
    remedy = remedy.format(frame=name, column=repr(column.name)) + (", or leave it out" if remedies else "")
    return TypeError(f"{place} holds {column.shown} values, not numbers; {remedy}.")


def precision(columns: Sequence[Column], name: str, remedies: Remedies | None) -> tuple[DType, tuple[float, ...]]:
    """The dtype that holds them all, and each one's own epsilon. Raises for one that is not numbers."""
    eps: list[float] = []
    for column in columns:
        if column.kind not in ("b", "i", "u", "f", NULL):
            raise refusal(column, name, remedies)
        own = float(np.finfo(f"f{column.bits // 8}").eps) if column.kind == "f" and column.bits < 64 else EPS
        eps += [own] * (1 if column.width is None else column.width)
    typed = [column for column in columns if column.kind != NULL]
    single = typed and all(column.kind == "f" and column.bits < 64 for column in typed)
    return np.float32 if single else np.float64, tuple(eps)
