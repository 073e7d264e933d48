"""Traced: a median by counting, which needs no branches within a pass, and from a good guess only one pass."""

import math

from ..._codegen import (
    Operand,
    Variable,
    View,
    any_lane,
    each,
    floor,
    forever,
    larger,
    largest,
    least,
    smaller,
    total,
    when,
    where,
)

_INTERPOLATED_PASSES = 4  # after which every other one halves the range that is left


def median_of(sizes: View, length: Operand, count: Operand, guess: Operand, is_wanted: Operand) -> Operand:
    """Of the `count` least, none of which is negative."""
    rank, turns = floor(0.5 * (count + 1)), Variable(0)
    # The lower of the middle two is within these, and so many lie below the first and up to the second.
    low, high, under, up_to = Variable(0.0), Variable(math.inf), Variable(0.0), Variable(count)
    limit, median, is_open = Variable(guess), Variable(0.0), Variable(is_wanted & (count > 0))
    with forever() as leave_if:
        leave_if(~any_lane(is_open))
        counted, nearest_below, nearest_above = Variable(0.0), Variable(0.0), Variable(math.inf)
        for i in each(length):
            is_within = (size := sizes[i]) <= limit
            counted += where(is_within, 1.0, 0.0)
            nearest_below.set(larger(nearest_below, where(is_within, size, 0.0)))
            nearest_above.set(smaller(nearest_above, where(is_within, math.inf, size)))
        within, below, above = total(counted), largest(nearest_below), least(nearest_above)
        with when(is_open):
            is_enough = within >= rank
            high.set(where(is_enough, below, high))
            low.set(where(is_enough, low, above))
            under.set(where(is_enough, under, within))
            up_to.set(where(is_enough, within, up_to))
            median.set(where((within == rank) & (count == 2 * rank), 0.5 * (below + above), below))
            is_open.set(~(is_enough & ((within == rank) | (low >= high))) & (low < math.inf))
            share = where((turns >= _INTERPOLATED_PASSES) & (turns % 2 == 0), 0.5, (rank - under) / (up_to - under + 1))
            between = where(high < math.inf, low + share * (high - low), low * (rank / (under + 1)))
            limit.set(where((between < high) & (between > low), between, low))
        turns += 1
    return median
