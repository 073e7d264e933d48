"""What the tracer asks of a back end, and which one is being written to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

import numpy as np

from .._backend import Foreign
from .formulas import Formula

Element: TypeAlias = type  # bool, int (64 bits) or float (64 bits)
# Functions of the C library, which both back ends call. A CPU does so for one lane at a time.
LIBRARY: tuple[str, ...] = (
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
)
LIBRARY += "expm1", "pow", "erf", "erfc"


class Term(NamedTuple):
    """A number in the generated code."""

    handle: Foreign
    element: Element
    varies: bool = False  # from lane to lane


class Memory(NamedTuple):
    handle: Foreign
    dtype: np.dtype[Foreign]
    in_lanes: bool = False  # each entry is a whole vector

    @property
    def element(self) -> Element:
        return {"b": bool, "f": float}.get(self.dtype.kind, int)


class Backend(ABC):
    """Offsets and strides are in the back end's own unit: bytes on a CPU, and entries on a GPU."""

    width = 1  # problems side by side in a SIMD vector
    team = 1  # threads that share a problem

    def __init__(self) -> None:
        self.mask: Term | None = None  # the lanes that are within a `when`
        self.is_shared_out = False  # within an `each`
        self.contracts = True  # a product may fuse with a sum
        self.reorders = False  # the terms of a sum may come in any order
        self.scratch_sizes: list[Formula] = []  # for one problem, in entries of 8 bytes

    @contextmanager
    def tracing(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    @contextmanager
    def setting(self, name: str, value: object) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        yield
        setattr(self, name, before)

    def has(self, operation: str) -> bool:
        """For the functions that the tracer can also build from arithmetic."""
        return False

    def forget_offsets(self) -> None:  # noqa: B027
        """As in `views.forget_offsets`."""

    @abstractmethod
    def number(self, place: int, name: str, element: Element) -> Term:
        """The argument at this place among the flattened ones."""

    @abstractmethod
    def array(self, place: int, name: str, dtype: np.dtype[Foreign]) -> Memory: ...

    @abstractmethod
    def scratch(self, size: Formula, dtype: np.dtype[Foreign], in_lanes: bool) -> tuple[Memory, int | Term]:
        """With the distance between its entries."""

    @abstractmethod
    def constant(self, value: float, element: Element) -> Term: ...

    @abstractmethod
    def apply(self, operation: str, operands: Sequence[Term], element: Element, varies: bool) -> Term: ...

    @abstractmethod
    def declare(self, initial: Term) -> Foreign:
        """A variable."""

    @abstractmethod
    def read(self, variable: Foreign) -> Foreign: ...

    @abstractmethod
    def write(self, variable: Foreign, value: Term) -> None: ...

    @abstractmethod
    def load(self, memory: Memory, offset: Term) -> Term: ...

    @abstractmethod
    def store(self, memory: Memory, offset: Term, value: Term) -> None: ...

    @abstractmethod
    def raise_to(self, memory: Memory, offset: Term, value: Term) -> None:
        """Atomically."""

    @abstractmethod
    def when(self, condition: Term) -> AbstractContextManager[None]: ...

    @abstractmethod
    def forever(self) -> AbstractContextManager[Callable[[Term], None]]: ...

    @abstractmethod
    def counting(self, start: Term, stop: Term, step: int, is_shared: bool) -> AbstractContextManager[Term]:
        """A loop, whose turns may be shared out among the team."""

    @abstractmethod
    def members(self) -> AbstractContextManager[Term]: ...


_CURRENT: ContextVar[Backend] = ContextVar("gpulinalg_backend")
current = _CURRENT.get
