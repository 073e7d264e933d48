"""Sums of the rows that share a key, for each member.

Contract: `keys` are (members, n), and -1 leaves a row out. A row is the outer product of its `factors`,
(members, n, k), and its `values`, (members, n, c). Gives each member's distinct keys in any order, (members, g), and
their sums, (members, g, k * c). Members with fewer are filled up with -1 and zeros.
"""

from typing import NamedTuple

from ..._backend import Array, to_host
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
