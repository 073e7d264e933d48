"""The CPU twin of the kernel that sums by key: a hash table, with no sort."""

import numpy as np

from ..._backend import HostArray
from ..compiler import compiled

_SPREADER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which spreads any progression evenly


@compiled
def _number(keys: HostArray, bits: int, table: HostArray, distinct: HostArray, places: HostArray) -> int:
    """Gives the most distinct keys that a member has."""
    most = 1
    for member in range(keys.shape[0]):
        count = 0
        for slot in range(len(table)):
            table[slot] = -1
        for row in range(keys.shape[1]):
            key, place = keys[member, row], -1
            if key >= 0:
                at = np.int64((np.uint64(key) * _SPREADER) >> np.uint64(64 - bits))
                while table[at] >= 0 and distinct[member, table[at]] != key:
                    at = (at + 1) & (len(table) - 1)
                if table[at] < 0:
                    table[at], distinct[member, count] = count, key
                    count += 1
                place = table[at]
            places[member, row] = place
        most = max(most, count)
    return most


@compiled
def _add(places: HostArray, factors: HostArray, values: HostArray, sums: HostArray) -> None:
    for member in range(places.shape[0]):
        for row in range(places.shape[1]):
            place = places[member, row]
            if place >= 0:
                for t in range(factors.shape[2]):
                    factor = factors[member, row, t]
                    for j in range(values.shape[2]):
                        sums[member, place, t, j] += factor * values[member, row, j]


def key_sums(keys: HostArray, factors: HostArray, values: HostArray) -> tuple[HostArray, HostArray]:
    keys, factors, values = (np.require(each, requirements=["C", "W"]) for each in (keys, factors, values))
    bits, distinct, places = (3 * keys.shape[1] // 2).bit_length(), np.full(keys.shape, -1), np.empty_like(keys)
    most = _number(keys, bits, np.empty(2**bits, np.int64), distinct, places)
    sums = np.zeros((len(keys), most, factors.shape[2], values.shape[2]))
    _add(places, factors, values, sums)
    return distinct[:, :most].copy(), sums.reshape(len(keys), most, -1)
