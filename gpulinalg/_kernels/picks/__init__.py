"""Picking columns or rows one at a time, with no host round trip per pick.

A candidate is its coordinates in a sketch, plus a part outside the sketch that is taken to be orthogonal
to everything else. The picks therefore live in `size + count` dimensions: one more for each slot.

Contract: gives `count` distinct candidates in the order picked. Of equal gains the first wins, and versions may differ
only where gains are equal to within rounding. `steps` are from `recomputation_steps`.
"""

import math

from ..._backend import Array, is_numpy, namespace, take
from ..._backend.loops import count_call
from ..dispatch import twins_enabled, use_cpu_twin, use_cuda_twin
from . import portable, selection
from .contract import Candidates as Candidates
from .contract import recomputation_steps as recomputation_steps

# Beyond this, the twin's update of every candidate costs a CPU more than the definition's many steps.
_MOST_CPU_ENTRIES = 2**16


def _version(candidates: Candidates, count: int) -> type[selection.Selection | portable.Selection]:
    inside = candidates.inside
    suits_cpu = is_numpy(inside) and math.prod(inside.shape) <= _MOST_CPU_ENTRIES and twins_enabled()
    has_twin = use_cuda_twin(inside) or (suits_cpu and (use_cpu_twin(inside) or count_call("picks", count)))
    return selection.Selection if has_twin else portable.Selection


def pivoted(candidates: Candidates, count: int, steps: set[int]) -> Array:
    """Each pick is the candidate farthest from the span of those before."""
    return _version(candidates, count)(candidates, None, count, steps).picks


def greedy(candidates: Candidates, target: Array, count: int, steps: set[int], exchange: bool = True) -> Array:
    """Each pick is the candidate that captures most of the target's rows. Then any exchanges give up each pick in
    turn for the best there is, unless the picks are too nearly dependent.
    """
    (inside, outside, noise), select = candidates, _version(candidates, count)
    exchange = exchange and 1 < count < inside.shape[0]
    first = select(candidates, target, count, steps, exchange)
    if not exchange:
        return first.picks
    missed, (exchanged, is_independent) = first.missed(), first.exchanged()
    if exchanged is None:
        return first.picks
    # They are measured afresh, so rounding in the exchanges cannot make things worse.
    again = select(Candidates(take(inside, exchanged), take(outside, exchanged), noise), target, count, steps)
    is_better = (again.missed() <= missed) & is_independent
    return namespace(target).where(is_better, take(exchanged, again.picks), first.picks)
