"""HAC errors take their lags within the first column of absorb, in row order. Keys that belie that are refused."""

import re
from collections.abc import Mapping

import numpy as np

from ..._backend import HostArray, to_host
from ..._labels import Keys
from ..._labels.times import is_time

_TIME_NAME = re.compile(r"t|(.*[_ ])?(time|timestamp|date|datetime|period|wave|year|quarter|month|week|day|hour)s?")
_YEARS = 1800, 2100  # whole numbers that all lie between these are taken for years


def _has_dates(keys: Keys) -> bool:
    labels = keys.labels
    if labels.dtype.kind in "iuf":
        return bool(len(labels) > 1 and _YEARS[0] <= labels[0] and labels[-1] <= _YEARS[1] and not (labels % 1).any())
    return labels.dtype.kind in "mM" or is_time(labels[0])


def _is_out_of_order(keys: Keys, units: HostArray, order: HostArray) -> bool | None:
    """Within the units, whose rows `order` puts together. None if the key does not look like their time."""
    codes, same_unit = to_host(keys.codes)[order], units[1:] == units[:-1]
    steps = np.diff(codes)[same_unit]
    if not _has_dates(keys):
        is_numbered = keys.labels.dtype.kind in "iuf"
        if not (is_numbered and len(np.unique(units * len(keys.labels) + codes)) == len(codes)):
            return None
    if not steps.any():
        return None
    owners = units[1:][same_unit]
    return bool(np.isin(owners[steps > 0], owners[steps < 0]).any())


def check_time_order(keys: Mapping[str, Keys]) -> None:
    """The keys are by the names that a message gives them."""
    (name, first), *later = keys.items()
    rule = "cov_type='HAC' takes its lags within each level of the first column of absorb, in the order of the rows"
    if _has_dates(first) or _TIME_NAME.fullmatch(str(first.name).lower()):
        raise ValueError(
            f"{rule}, but {name} looks like a time; put the unit first, as in absorb=[firm, year], or for one series "
            "pass absorb=[np.zeros(n), month]. If it is the unit, pass it as an array of codes from 0."
        )
    (rows,) = np.nonzero(np.all([to_host(each.codes) >= 0 for each in keys.values()], axis=0))
    codes = to_host(first.codes)
    order = rows[np.argsort(codes[rows], stable=True)]
    units = codes[order].astype(np.int64)
    times = {name: found for name, each in later if (found := _is_out_of_order(each, units, order)) is not None}
    if times and all(times.values()):
        raise ValueError(
            f"{rule}, but {next(iter(times))} looks like the time and is out of order there; sort the rows by time. "
            "If it is not a time, pass its labels as strings."
        )
