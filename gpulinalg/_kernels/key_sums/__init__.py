"""Sums of the rows that share a key, for each member.

Contract: `keys` are (members, n), and -1 leaves a row out. A row is the outer product of its `factors`,
(members, n, k), and its `values`, (members, n, c). Gives each member's distinct keys in any order, (members, g), and
their sums, (members, g, k * c). Members with fewer are filled up with -1 and zeros.
"""

from typing import NamedTuple

from ..._backend import Array, full, namespace, to_host
from ..dispatch import use_cpu_twin
from . import portable

_PORTABLE_COST = 8  # its sort and scan, in passes over the values


class KeySums(NamedTuple):
    keys: Array
    sums: Array


def key_sums(keys: Array, factors: Array, values: Array) -> KeySums:
    if use_cpu_twin(values, _PORTABLE_COST * factors.shape[2]):
        from . import cpu

        return KeySums(*cpu.key_sums(*map(to_host, (keys, factors, values))))
    return KeySums(*portable.key_sums(keys, factors, values))


def joined(parts: list[KeySums]) -> KeySums:
    """The sums of all their rows."""
    if len(parts) == 1:
        return parts[0]
    if use_cpu_twin(parts[0].sums, _PORTABLE_COST):
        from . import cpu

        size = 1 + max(int(to_host(part.keys).max()) for part in parts)
        if 0 < size <= sum(part.keys.shape[1] for part in parts):
            return KeySums(*cpu.in_place_of_keys([(to_host(keys), to_host(sums)) for keys, sums in parts], size))
    keys, sums = (namespace(each[0]).concat(each, axis=1) for each in zip(*parts, strict=True))
    return key_sums(keys, full((*keys.shape, 1), 1, sums), sums)
