"""Noticing a loop of small calls, which repays compiled code although no one call of it would."""

from collections import Counter
from collections.abc import Hashable
from contextvars import ContextVar

# So many calls have spent in Python about the time of a compile.
LEAST_CALLS = 500

calls: Counter[Hashable] = Counter()
is_in_loop = ContextVar("gpulinalg_is_in_loop", default=False)  # of the call that is running


def kind_of_call(inputs: tuple[str, ...], shape: tuple[int, ...]) -> Hashable:
    """Calls with these inputs, the first of this shape, share their compiled code whatever their rows."""
    return inputs, len(shape), shape[-1:]


def is_loop(kind: Hashable) -> bool:
    return calls[kind] > LEAST_CALLS


def count_call(kind: Hashable, steps: int = 1) -> bool:
    """Gives whether calls of this kind have become a loop. Each of its `steps` takes as long as a small call."""
    calls[kind] += steps
    return is_loop(kind)
