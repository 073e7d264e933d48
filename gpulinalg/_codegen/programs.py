"""An entrywise function as a list of steps, which runs on arrays and on traced values alike."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from .._backend import Foreign, from_host, to_host

# An operation, and the places of the earlier steps that it takes. A "literal" takes a number, and each kind of
# input its position among those of that kind. Results store these, so an operation's name is never changed.
Step: TypeAlias = tuple[Foreign, ...]
INPUTS = "parameter", "x", "constant"

OPERATORS: dict[str, Callable[..., Foreign]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
}
COMPARISONS: dict[str, Callable[..., Foreign]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
LOGIC: dict[str, Callable[..., Foreign]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
}
_BY_OPERATOR = OPERATORS | COMPARISONS | LOGIC


def _function(xp: Foreign, name: str) -> Callable[..., Foreign]:
    """The array API has no error function, so that of an array is SciPy's."""
    if found := _BY_OPERATOR.get(name) or getattr(xp, name, None):
        return found
    import scipy.special

    return lambda a: from_host(getattr(scipy.special, name)(to_host(a)), a)


class Program(NamedTuple):
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def __call__(self, xp: Foreign, literal: Callable[[float], Foreign], **inputs: Sequence[Foreign]) -> list[Foreign]:
        """`inputs` has each of the `INPUTS`."""
        values: list[Foreign] = []
        for name, *operands in self.steps:
            if name == "literal":
                values.append(literal(*operands))
            elif name in INPUTS:
                values.append(inputs[name][operands[0]])
            else:
                values.append(_function(xp, name)(*(values[place] for place in operands)))
        return [values[place] for place in self.outputs]


def pruned(steps: Sequence[Step], outputs: Sequence[int]) -> Program:
    """Without the steps that no output needs."""
    needed = set(outputs)
    for place in reversed(range(len(steps))):
        if place in needed and steps[place][0] not in ("literal", *INPUTS):
            needed.update(steps[place][1:])
    moved: Mapping[int, int] = {old: new for new, old in enumerate(sorted(needed))}
    kept = [steps[place] for place in moved]
    kept = [step if step[0] in ("literal", *INPUTS) else (step[0], *map(moved.get, step[1:])) for step in kept]
    return Program(tuple(kept), tuple(moved[place] for place in outputs))
