"""Exact derivatives of a recorded function, in forward mode. They are more steps of the same recording."""

import math
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from .._backend import Foreign
from .programs import COMPARISONS, INPUTS, LOGIC, Program, pruned
from .recording import Expression, Recording

_Tangent: TypeAlias = Foreign  # an `Expression`, or None for zero

# Of a function's value and its operands, and a maker of literals: the derivative by each operand.
_PARTIALS: dict[str, Callable[..., list[Foreign]]] = {
    "abs": lambda c, v, a: [np.where(a < c(0), c(-1), c(1))],
    "sqrt": lambda c, v, a: [c(0.5) / v],
    "exp": lambda c, v, a: [v],
    "expm1": lambda c, v, a: [np.exp(a)],
    "log": lambda c, v, a: [c(1) / a],
    "log1p": lambda c, v, a: [c(1) / (c(1) + a)],
    "pow": lambda c, v, a, b: [b * v / a, v * np.log(a)],
    "sin": lambda c, v, a: [np.cos(a)],
    "cos": lambda c, v, a: [-np.sin(a)],
    "tan": lambda c, v, a: [c(1) + v * v],
    "asin": lambda c, v, a: [c(1) / np.sqrt(c(1) - a * a)],
    "acos": lambda c, v, a: [c(-1) / np.sqrt(c(1) - a * a)],
    "atan": lambda c, v, a: [c(1) / (c(1) + a * a)],
    "atan2": lambda c, v, a, b: [b / (a * a + b * b), -a / (a * a + b * b)],
    "hypot": lambda c, v, a, b: [a / v, b / v],
    "sinh": lambda c, v, a: [np.cosh(a)],
    "cosh": lambda c, v, a: [np.sinh(a)],
    "tanh": lambda c, v, a: [c(4) * (tail := np.exp(c(-2) * abs(a))) / ((c(1) + tail) * (c(1) + tail))],
    "asinh": lambda c, v, a: [c(1) / np.hypot(c(1), a)],
    "acosh": lambda c, v, a: [c(1) / np.sqrt(a * a - c(1))],
    "atanh": lambda c, v, a: [c(1) / (c(1) - a * a)],
    "erf": lambda c, v, a: [c(2 / math.sqrt(math.pi)) * np.exp(-(a * a))],
    "erfc": lambda c, v, a: [c(-2 / math.sqrt(math.pi)) * np.exp(-(a * a))],
}


class _Rules:
    def __init__(self, recording: Recording) -> None:
        self._literal, self.zero, self.one = recording.literal, recording.literal(0), recording.literal(1)

    def _times(self, factor: Foreign, tangent: _Tangent) -> _Tangent:
        return None if tangent is None else factor if tangent.place == self.one.place else factor * tangent

    def _if_finite(self, tangent: _Tangent) -> _Tangent:
        """Zero times infinity, as in `x**p` at 0, is where a function is flat; and a root's cusp counts as flat too.

        A value that is not finite shows by itself.
        """
        return None if tangent is None else np.where(abs(tangent) < self._literal(math.inf), tangent, self.zero)

    @staticmethod
    def _sum(*tangents: _Tangent) -> _Tangent:
        terms = [each for each in tangents if each is not None]
        return reduce(np.add, terms) if terms else None

    def tangent(self, name: str, value: Foreign, operands: list[Foreign], tangents: list[_Tangent]) -> _Tangent:
        """Of one step, along one parameter. Some operand has one."""
        match name:
            case "add":
                return self._sum(*tangents)
            case "subtract" | "negative":
                return self._sum(*tangents[:-1], None if tangents[-1] is None else -tangents[-1])
            case "multiply":
                return self._sum(*map(self._times, operands[::-1], tangents))
            case "divide":
                above = self._sum(tangents[0], self._times(-value, tangents[1]))
                return self._if_finite(self._times(self.one / operands[1], above))
            case "where":
                return np.where(operands[0], *(self.zero if each is None else each for each in tangents[1:]))
        partials = _PARTIALS[name](self._literal, value, *operands)
        return self._sum(*map(self._if_finite, map(self._times, partials, tangents)))


def with_derivatives(output: Expression, parameters: int) -> Program:
    """Its outputs are this one, and then its derivative by each parameter."""
    recording = output.recording
    steps, rules = list(recording.places), _Rules(recording)
    values: list[Expression] = []
    tangents: list[list[_Tangent]] = []
    for name, *places in steps:
        if name in ("literal", *INPUTS):
            values.append(recording.step(name, *places))
            tangents.append([rules.one if (name, *places) == ("parameter", j) else None for j in range(parameters)])
            continue
        values.append(value := recording.step(name, *(operands := [values[place] for place in places])))
        is_flat = name in (*COMPARISONS, *LOGIC, "floor")
        along = ([tangents[place][j] for place in places] for j in range(parameters))
        tangents.append(
            [
                None if is_flat or all(t is None for t in own) else rules.tangent(name, value, operands, own)
                for own in along
            ]
        )
    derivatives = (rules.zero if each is None else each for each in tangents[output.place])
    return pruned(list(recording.places), [each.place for each in (output, *derivatives)])


def is_linear_in_each(program: Program) -> list[bool]:
    """For a program with derivatives, by parameter: whether its derivative is free of itself."""
    rests_on: list[set[int]] = []
    for name, *operands in program.steps:
        earlier = [] if name in ("literal", *INPUTS) else [rests_on[place] for place in operands]
        rests_on.append(set(operands * (name == "parameter")).union(*earlier))
    return [j not in rests_on[output] for j, output in enumerate(program.outputs[1:])]
