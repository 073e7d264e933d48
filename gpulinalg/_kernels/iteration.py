"""The one loop that iterates on a stack. A member that has finished leaves it, and costs no more time."""

from collections.abc import Callable
from itertools import count
from typing import TypeVar

from .._backend import Array, Foreign, Record, concat_members, namespace, take, take_members
from .._backend.interrupts import check_wanted

State = TypeVar("State", bound=tuple[Foreign, ...])


def until_done(
    state: State,
    is_done: Callable[[State, int], Array],
    advance: Callable[[State, int], State],
    finish: Callable[[State, int], Record],
) -> Record:
    """Each function takes the state of some members, and how many steps they have made.

    The first field of a state has its members' places in the stack. What `finish` gives comes back in that order.
    """
    xp, results, order = namespace(state[0]), [], []
    for steps in count():
        check_wanted()
        if xp.any(mask := is_done(state, steps)):
            (done,), (rest,) = xp.nonzero(mask), xp.nonzero(~mask)
            results.append(finish(take_members(state, done), steps))
            order.append(take(state[0], done))
            if not rest.shape[0]:
                break
            state = take_members(state, rest)
        state = advance(state, steps)
    return take_members(concat_members(results), xp.argsort(xp.concat(order)))
