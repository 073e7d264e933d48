"""What every version of the picking kernel takes and decides by."""

from typing import NamedTuple

from ..._backend import Array, HostArray

# Between recomputations, norms are downdated. A squared norm that has fallen this far has lost too many
# digits to divide by.
DOWNDATE_LIMIT = 1e-9
# The norms are recomputed whenever the spectrum has fallen by this factor, since gains go as its fourth power.
_SPECTRUM_FALL = 300.0
# Up to this many coordinates, recomputing costs no more than downdating.
_ALWAYS_RECOMPUTE = 2**14
# Exchanges work with the inverse of the picks, so each pick must be at least this far from the others' span.
LEAST_INDEPENDENCE = 1e-7
# Of gains this close, as all are for the pick that completes a rank, the one that is least like the picks so far wins.
# It amplifies the data's noise least.
TIE = 1e-9
MOVES_PER_PICK = 3  # it comes, it goes, and another comes in its place


class Candidates(NamedTuple):
    """The columns, or the rows, of a matrix in an orthonormal basis."""

    inside: Array  # (N, size)
    outside: Array  # (N,), the squared norm that the basis misses
    noise: float  # the relative error of the coordinates


def recomputation_steps(values: HostArray) -> set[int]:
    """The picks before which the norms must be recomputed, from the sketch's singular values."""
    steps, level = {len(values)}, values[0]
    for step, value in enumerate(values):
        if value * _SPECTRUM_FALL < level:
            steps.add(step)
            level = value
    return steps


def is_recomputed(candidates: Candidates, slot: int, steps: set[int]) -> bool:
    return slot in steps or candidates.inside.shape[0] * candidates.inside.shape[1] <= _ALWAYS_RECOMPUTE
