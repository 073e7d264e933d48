"""What a benchmark row is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gpulinalg._backend.arrays import to_numpy

ROWS, FAMILIES = {}, {}


@dataclass
class Case:
    """`check` takes the result of `ours`, and may return a remark.

    The fastest of the `baselines` counts; `others` are only shown."""

    ours: Callable
    check: Callable
    baselines: dict[str, Callable]
    others: dict[str, Callable] = field(default_factory=dict)
    peers_take_one_in: int = 1  # of the problems, where a peer would take minutes; their times are multiplied by it
    inputs: tuple = ()  # given where the row has the usual memory limit
    memory_limit: float | None = None  # in bytes, where it has another
    limit: Callable = lambda seconds: 1  # in a family: the most for our time over the baseline's, given the latter


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    build: Callable[["Bench"], Case]
    faster: float | None = None  # the target, as how many times faster than the baseline
    within: float | None = None  # or as the most that our time may be over the baseline's
    within_floor: float | None = None

    @property
    def is_for_gpu(self):
        return self.name.startswith("G")


def row(name, title, **targets):
    def register(build):
        ROWS[name] = Row(name, title, build, **targets)
        return build

    return register


@dataclass(frozen=True)
class Family:
    title: str
    baseline: str
    cells: Callable  # yields a title, and a function from a `Bench` to a `Case`


def family(name, title, baseline):
    def register(cells):
        FAMILIES[name] = Family(title, baseline, cells)
        return cells

    return register


def shape_of(*lengths):
    return " x ".join(f"{length:,}" for length in lengths)


_TOP_FIFTH = 0.8416  # of a normal variable


class Bench:
    """Makes a row's data on a device. `tiny` cuts the long axes, for a rehearsal."""

    def __init__(self, device, tiny):
        self.device, self.tiny = device, tiny
        self.xp = np if device == "cpu" else __import__("cupy")
        self.rng = self.xp.random.default_rng(0)

    def long(self, length):
        share = 500 if self.device == "cpu" else 50_000  # kernels are slow on the emulator
        return min(length, max(length // share, 300)) if self.tiny else length

    def few(self, members):
        """As `long`, for an axis of separate problems, of which the emulator needs only a handful."""
        return 9 if self.tiny and self.device != "cpu" else self.long(members)

    def normal(self, *shape, dtype="f8"):
        return self.rng.standard_normal(shape, dtype=np.dtype(dtype))

    def regression(self, *shape, dtype="f8", mean=0):
        """A design, and a target that it explains but for noise a tenth the size of one column."""
        x = self.normal(*shape, dtype=dtype)
        x += mean
        return x, x @ self.normal(shape[-1], dtype=dtype) + 0.1 * self.normal(*shape[:-1], dtype=dtype)

    def without_a_fifth(self, x):
        return self.xp.where(self.normal(*x.shape) > _TOP_FIFTH, np.nan, x)

    def finish(self):
        if self.device != "cpu":
            self.xp.cuda.Device().synchronize()


def assert_near(actual, expected, tolerance):
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
