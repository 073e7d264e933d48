"""Group keys: one or more columns of labels, as each row's position in their sorted combinations."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import count, filterfalse
from typing import NamedTuple

import numpy as np

from .._backend import Array, Foreign, HostArray, from_host, take, to_host
from .._backend.arrays import is_null, to_numpy
from .containers import is_container, levels_of
from .differences import is_displaced
from .labelled import in_memory
from .levels import Composite, Key, Level, levels_of_keys, picked, with_nulls
from .saved import SavedAxis

# Integer labels are counted instead of sorted if their range is at most this many times their number.
_COUNTED_RANGE = 4
_SAMPLE = 2**13  # labels; up to so many, how they are told apart makes no difference
_SPREADER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which spreads any progression evenly


class Keys:
    """Numbered on the host. What has an entry for each label is on the host for every kind of keys."""

    is_on_device = False

    def __init__(self, labels: HostArray, codes: HostArray, axis: SavedAxis) -> None:
        self.labels = labels  # sorted and distinct; tuples if there are several columns
        self.codes: Array = codes  # each row's position among them, or -1 if any of its labels is null
        self.axis = axis  # the labels in their own types
        self.name: Hashable = axis["levels"][0]["name"]  # of the first column, if it has one
        self.rows = len(codes)

    @cached_property
    def has_nulls(self) -> bool:
        return bool(to_host(self.codes).min(initial=0) < 0)

    @cached_property
    def counts(self) -> HostArray:
        """Of the rows with each code from -1 on."""
        return np.bincount(to_host(self.codes) + 1) if self.has_nulls else np.r_[0, np.bincount(to_host(self.codes))]

    @cached_property
    def ranks(self) -> Array:
        """As the codes and below the number of rows, but not always consecutive."""
        return self.codes

    @property
    def has_several(self) -> bool:
        return len(self.labels) > 1


class _Distinct(NamedTuple):
    values: HostArray  # sorted
    codes: HostArray  # -1 for a null


def _has_null(label: Hashable) -> bool:
    return any(map(_has_null, label)) if isinstance(label, tuple) else is_null(label)


def _distinct_objects(labels: list[Hashable], name: str) -> _Distinct:
    """By hashing, since sorting millions of Python objects is slow. No step runs Python code for each row."""
    first_rows: dict[Hashable, int] = {}
    try:
        codes = np.fromiter(map(first_rows.setdefault, labels, count()), np.int64, len(labels))
        is_text = set(map(type, first_rows)) == {str}
        present: list[Foreign] = sorted(first_rows if is_text else filterfalse(_has_null, first_rows))
    except TypeError:
        kinds = ", ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"{name} has labels that cannot be sorted ({kinds}); use one kind.") from None
    ranks = np.full(len(labels), -1)
    ranks[np.fromiter(map(first_rows.get, present), np.int64, len(present))] = np.arange(len(present))
    return _Distinct(np.fromiter(present, object, len(present)), ranks[codes])


def _counted(codes: HostArray, size: int) -> _Distinct:
    """Of integers from 0 to below this size."""
    present = np.zeros(size, bool)
    present[codes] = True
    distinct = np.flatnonzero(present)
    if len(distinct) < size:
        ranks = np.empty(size, np.int64)
        ranks[distinct] = np.arange(len(distinct))
        codes = ranks[codes]
    return _Distinct(distinct, codes)


def _slots(words: HostArray) -> tuple[HostArray, HostArray, int]:
    """For uint64: a row that stands for each distinct value, each row's slot, and the number of slots."""
    bits = len(words).bit_length()
    slots = words * _SPREADER
    slots >>= np.uint64(64 - bits)
    slots, table = slots.view(np.int64), np.empty(2**bits, np.uint64)
    table[slots] = words
    (lost,) = np.nonzero(table[slots] != words)  # to another value, so these are sorted
    others, places = np.unique(words[lost], return_inverse=True)
    slots[lost] = places + len(table)
    rows = np.zeros(len(table) + len(others), np.int64)
    rows[slots] = np.arange(1, len(words) + 1)
    return rows[np.flatnonzero(rows != 0)] - 1, slots, len(rows)


def _hashed(labels: HostArray, words: HostArray, of_few: Callable[[HostArray], _Distinct]) -> _Distinct:
    """Labels are equal if their words are, and `of_few` has to look at only one of each such set."""
    rows, slots, size = _slots(words)
    (distinct, codes), ranks = of_few(labels[rows]), np.empty(size, np.int64)
    ranks[slots[rows]] = codes
    return _Distinct(distinct, ranks[slots])


def _by_sorting(labels: HostArray) -> _Distinct:
    return _Distinct(*np.unique(labels, return_inverse=True))


def _distinct(labels: HostArray, name: str) -> _Distinct:
    kind = labels.dtype.kind
    if kind == "O" and labels.size > _SAMPLE and labels.itemsize == 8:
        addresses = np.frombuffer(labels.tobytes(), np.uint64)
        if len(np.unique(addresses[:_SAMPLE])) < _SAMPLE:  # rows share their objects, as a frame's mostly do
            return _hashed(labels, addresses, lambda few: _distinct_objects(few.tolist(), name))
    if kind in "OUST":
        distinct, codes = _distinct_objects(labels.tolist(), name)
        return _Distinct(distinct.astype(labels.dtype, copy=False), codes)
    if kind in "fcMm" and not (present := labels == labels).all():
        return _of_some(labels, present, name)
    if kind in "iu" and labels.size:
        least, most = int(labels.min()), int(labels.max())
        if most - least < _COUNTED_RANGE * labels.size and most <= np.iinfo(np.int64).max:
            wide = labels.astype(np.int64, copy=False)
            distinct, codes = _counted(wide - least if least else wide, most - least + 1)
            return _Distinct((distinct + least).astype(labels.dtype), codes)
    if kind in "iufMm" and labels.itemsize == 8 and labels.size > _SAMPLE:
        return _hashed(labels, labels.view(np.uint64), _by_sorting)
    return _by_sorting(labels)


def _of_some(labels: HostArray, present: HostArray, name: str) -> _Distinct:
    if present.all():
        return _distinct(labels, name)
    distinct, codes = _distinct(labels[present], name), np.full(len(labels), -1)
    codes[present] = distinct.codes
    return _Distinct(distinct.values, codes)


def key_columns(keys: Foreign) -> list[Foreign]:
    """A list holds either key columns, or a label for each row. A tuple in it is one label."""
    if isinstance(keys, Mapping):
        return list(keys.values())
    is_list = isinstance(keys, list | tuple) and keys
    return list(keys) if is_list and all(map(_is_column, keys)) else [keys]


def _is_column(value: Foreign) -> bool:
    return isinstance(value, list | range) or bool(getattr(value, "ndim", 0)) or hasattr(value, "null_count")


def _key_of_tuples(rows: Sequence[Foreign], name: str) -> Key:
    if all(isinstance(row, tuple) and len(row) == len(rows[0]) > 0 for row in rows):
        return Composite(None, [_plain_key(list(field), name) for field in zip(*rows, strict=True)])
    return Level(name=None, values=np.fromiter(rows, object, len(rows)), bare=True)


def _plain_key(column: Foreign, name: str) -> Key:
    if isinstance(column, str):
        raise TypeError(f"{name} is {column!r}; pass the column of labels itself, not its name.")
    column = in_memory(column)
    is_list = isinstance(column, list | tuple)
    if is_list and any(issubclass(kind, tuple) for kind in set(map(type, column))):
        return _key_of_tuples(column, name)
    labels = np.asarray(to_numpy(column))
    if is_list and labels.dtype.kind in "USf" and labels.tolist() != list(column):
        labels = np.array(column, object)  # NumPy made one type of them, and changed some
    if labels.ndim == 1 and np.ma.is_masked(column):
        return with_nulls(Level(name=None, values=labels[~column.mask], bare=True), ~column.mask)
    return Level(name=None, values=labels, bare=True)


def _sorted(level: Level, name: str) -> tuple[_Distinct, Level]:
    """With the level of its distinct values."""
    values = np.asarray(level["values"])
    if values.ndim != 1:
        raise ValueError(f"{name} has shape {values.shape}; pass one label for each row, or a list of such columns.")
    distinct, own = _distinct(values, name), level.copy()
    own.pop("freq", None)
    own.pop("codes", None)
    if "ordered" in level:
        present = np.flatnonzero(distinct.codes >= 0)
        own["codes"] = present[np.argsort(distinct.codes[present])]
    else:
        # pandas and Polars take NumPy's strings of any length only as objects.
        own["values"] = distinct.values.astype(object) if values.dtype.kind == "T" else distinct.values
    codes = np.append(distinct.codes, -1)[level["codes"]] if "codes" in level else distinct.codes
    return _Distinct(distinct.values, codes), own


def _keys_in(keys: Foreign, name: str) -> list[Key]:
    return [key for column in key_columns(keys) for key in levels_of(column) or [_plain_key(column, name)]]


def levels_in(keys: Foreign, name: str) -> list[Level]:
    return levels_of_keys(_keys_in(keys, name))


def factorize(keys: Foreign, name: str = "groups") -> Keys:
    return _combined(levels_in(keys, name), name)


def _combined(levels: list[Level], name: str) -> Keys:
    columns, own_levels = zip(*(_sorted(level, name) for level in levels), strict=True)
    if len(lengths := {len(column.codes) for column in columns}) > 1:
        raise ValueError(f"{name} has columns of {sorted(lengths)} labels; give each one label for each row.")
    codes, places = columns[0].codes, [np.arange(len(columns[0].values))]
    if "codes" in levels[0]:  # some of its values may be in no row
        places[0], codes = _of_some(codes, codes >= 0, name)
    for values, more in columns[1:]:
        pairs, codes = _of_some(codes * len(values) + more, (codes >= 0) & (more >= 0), name)
        earlier, last = np.divmod(pairs, max(len(values), 1))
        places = [*(each[earlier] for each in places), last]
    each_label = [column.values[own] for column, own in zip(columns, places, strict=True)]
    labels = each_label[0]
    if len(columns) > 1:  # `tolist` would turn some dates into integers
        rows = zip(*(list(each) if each.dtype.kind in "Mm" else each.tolist() for each in each_label), strict=True)
        labels = np.fromiter(rows, object, len(labels))
    axis = SavedAxis(size=len(labels), dim=None, levels=list(map(picked, own_levels, places)))
    if any("ordered" in level for level in levels):
        axis["order"] = np.lexsort([level["codes"] for level in reversed(axis["levels"])])
    return Keys(labels, codes, axis)


def _factorized(key: Key, name: str, own_name: Hashable = None) -> Keys:
    """Its first level goes by the name of the whole."""
    first, *others = levels_of_keys([key])
    if own_name is None:
        own_name = key.name if isinstance(key, Composite) else key["name"]
    return _combined([first | {"name": own_name}, *others], name)


def each_factorized(keys: Foreign, name: str) -> list[Keys]:
    """Every key column by itself, also of a matrix, a dictionary or an array of records. A composite key is one."""
    if isinstance(keys, np.ndarray) and keys.dtype.names:
        keys = {field: np.asarray(keys[field]) for field in keys.dtype.names}
    if isinstance(keys, Mapping):
        return [_factorized(key, name, own) for own, each in keys.items() for key in _keys_in(each, name)]
    if getattr(keys, "ndim", 0) == 2 and not is_container(keys):
        keys = list(np.asanyarray(to_numpy(in_memory(keys))).T)
    return [_factorized(key, name) for key in _keys_in(keys, name)]


def class_labels(labels: Foreign) -> HostArray:
    """A labelled container's one column of them, as NumPy holds them."""
    is_column = getattr(labels, "dims", ()) and getattr(labels, "shape", ())[1:] == (1,)  # of a DataArray
    keys = factorize(labels[:, 0] if is_column else labels, "y")
    distinct, codes, axis = keys.labels, to_host(keys.codes), keys.axis
    if len(axis["levels"]) > 1:
        raise ValueError(f"y has {len(axis['levels'])} columns; pass one label for each row.")
    if (codes < 0).any():
        raise ValueError(f"y[{codes.argmin()}] is missing; give that row a label or leave it out.")
    by_row: HostArray = distinct[codes]
    return by_row


def comparable_label(label: Foreign) -> Foreign:
    """A time of any type or zone as a NumPy time in UTC."""
    if isinstance(label, tuple):
        return tuple(map(comparable_label, label))
    if isinstance(label, datetime) and label.tzinfo:
        label = label.astimezone(UTC).replace(tzinfo=None)
    if isinstance(label, date):
        label = label.to_datetime64() if hasattr(label, "to_datetime64") else np.datetime64(label)
    if isinstance(label, np.datetime64):  # equal times in different units need not hash alike
        coarse = label.astype("M8[us]")
        return coarse if coarse == label else label
    return label


def _zone(level: Level) -> Foreign:
    return level.get("zone") or next((getattr(each, "tzinfo", None) for each in level["values"][:1]), None)


def _is_local(level: Level) -> bool:
    """Whether it holds times that are in no zone."""
    return np.asarray(level["values"]).dtype.kind == "M" and "zone" not in level and "bare" not in level


def _check_like(given: list[Level], fitted: list[Level]) -> None:
    own, names = ([level["name"] for level in levels] for levels in (given, fitted))
    if (own != names and set(own) == set(names)) or is_displaced(own, names):
        raise ValueError(f"groups has the columns {own}, but the fit had {names}; select those, in that order.")
    if len(own) != len(names) and not any(
        isinstance(v, tuple) for each in (*given, *fitted) for v in each["values"][:1]
    ):
        raise ValueError(f"groups has {len(own)} key columns, but the fit had {len(names)}; pass the same keys.")
    for a, b in zip(given, fitted, strict=False):
        if (_zone(a) and _is_local(b)) or (_zone(b) and _is_local(a)):
            zones = [_zone(level) or "no time zone" for level in (a, b)]
            raise ValueError(
                f"groups has times in {zones[0]}, but the fit's were in {zones[1]}; give them the same time zone."
            )


def places_among(labels: HostArray, known: HostArray) -> HostArray:
    """-1 for those that are not known."""
    if known.dtype.kind == "M" and labels.size and isinstance(labels[0], str):
        labels = labels.astype(known.dtype)
    position = {comparable_label(label): i for i, label in enumerate(known)}
    return np.array([position.get(comparable_label(label), -1) for label in labels], np.int64)


def positions_of(keys: Keys, known: HostArray, fitted: SavedAxis | None) -> Array:
    """Each row's position among the labels of a fit, or -1 if its key is null."""
    if fitted:
        _check_like(keys.axis["levels"], fitted["levels"])
    labels, places = keys.labels, places_among(keys.labels, known)
    if (places < 0).any():
        label = labels[places.argmin()]
        label = label.item() if isinstance(label, np.generic) and label.dtype.kind not in "Mm" else label
        raise ValueError(f"groups holds {label!r}, which was not fitted; leave out the rows of such groups.")
    return take(from_host(np.append(places, -1), keys.codes), keys.codes)
