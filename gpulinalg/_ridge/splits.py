"""The rows that each fold of a cross-validation fits and tests."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.arrays import as_scalar, to_numpy
from .._backend.validation import check_count


class Split(NamedTuple):
    """The rows to fit are kept as runs, since a list of them for each of n folds would take n squared entries."""

    starts: HostArray
    lengths: HostArray
    test: HostArray

    @classmethod
    def of(cls, train: HostArray, test: HostArray) -> "Split":
        firsts = np.flatnonzero(np.diff(train, prepend=-2) != 1)
        return cls(train[firsts], np.diff(firsts, append=len(train)), test)

    @property
    def train(self) -> HostArray:
        firsts = np.cumsum(self.lengths) - self.lengths
        return np.asarray(np.repeat(self.starts - firsts, self.lengths) + np.arange(self.lengths.sum()))


def _pairs_from(splitter: Foreign, x: Foreign, target: Foreign, params: Mapping[str, Foreign]) -> Iterator[Foreign]:
    try:
        yield from splitter.split(x, target, **params)
    except ValueError as error:
        if "'groups'" not in str(error) or "groups" in params:
            raise
        raise ValueError("cv needs groups; pass cv=list(cv.split(X, y, groups)).") from error


def _split_of(pair: Foreign, rows: HostArray, complaint: str) -> Split:
    try:
        train, test = (rows[np.asarray(to_numpy(part))] for part in pair)
        return Split.of(train, test)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(complaint) from error


def splits_of(
    cv: Foreign, n: int, target: Callable[[], Foreign], x: Foreign = None, **params: Foreign
) -> list[Split] | None:
    """None for leaving out each row in turn. A splitter gets the `params`, and `x` or else an array with no columns."""
    rows = np.arange(n)
    if cv is None:
        return None
    if isinstance(cv := as_scalar(cv, "cv"), Integral):
        if n < 2:
            raise ValueError(f"cv is {cv}, but with n_samples = {n} no row can be held out.")
        parts = np.array_split(rows, check_count(cv, "cv", n, f"with n_samples = {n}", least=2))
        return [Split.of(np.delete(rows, part), part) for part in parts]
    complaint = f"cv must be None, a number of folds, a splitter, or (train, test) pairs of indices into {n} rows."
    is_splitter = callable(getattr(cv, "get_n_splits", None)) and not isinstance(cv, type)
    try:
        pairs = _pairs_from(cv, np.empty((n, 0)) if x is None else x, target(), params) if is_splitter else iter(cv)
    except TypeError as error:
        raise ValueError(complaint) from error
    if not (splits := [_split_of(pair, rows, complaint) for pair in pairs]):
        raise ValueError(
            "cv gave no splits, perhaps since it is a generator that has been used up; pass a list of them."
        )
    return splits
