"""A symmetric solve from a factor that is a constant, which can still be differentiated any number of times."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._backend import Foreign
from .operation import Framework


class System(NamedTuple):
    """A symmetric matrix of constant rank. The functions take all the arrays that they need, and then vectors."""

    times: Callable[..., Foreign]  # of the parameters and the constants
    solve: Callable[..., Foreign]  # by the pseudo-inverse, of the constants alone
    lacks_rank: Callable[..., Foreign] | None = (
        None  # of the constants: 1 or 0 for each vector, if its null space can turn
    )


def solved(
    framework: Framework, system: System, parameters: Sequence[Foreign], constants: Sequence[Foreign], b: Foreign
) -> Foreign:
    """The derivative of a pseudo-inverse is Golub and Pereyra's (1973)."""
    count = len(parameters)

    def backward(arguments: Sequence[Foreign], x: Foreign, cotangent: Foreign) -> list[Foreign]:
        own, fixed, given = arguments[:count], arguments[count:-1], arguments[-1]

        def again(vectors: Foreign) -> Foreign:
            return solved(framework, system, own, fixed, vectors)

        pairs = [(x, -(y := again(cotangent)))]
        if system.lacks_rank is not None:
            outside = (
                system.lacks_rank(*fixed) * (v - system.times(*own, *fixed, u)) for v, u in [(cotangent, y), (given, x)]
            )
            pairs += zip([again(x), again(y)], outside, strict=True)
        pullback = framework.vjp(lambda *each: [system.times(*each, *fixed, right) for right, _ in pairs], *own)[1]
        return [*pullback([left for _, left in pairs]), *[None] * len(fixed), y]

    return framework.with_rule(lambda *given: system.solve(*given[count:]), backward, *parameters, *constants, b)
