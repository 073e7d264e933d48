"""The CUDA twin of the active-set kernel."""

from pathlib import Path

from ..._backend import block_entries
from ..launch import Kernel, launch_teams, room, strided
from .contract import CLEAR, LEAST_SIZE, MARGIN, TIE, Bounded, Solutions, most_steps

MOST_LONE_COLUMNS = 32  # a thread takes a problem, so a few wider ones are better solved on the host
KERNELS = [Kernel(Path(__file__).with_name("active_set.cu"), "solve_bounded")]


def solve(problems: Bounded) -> Solutions:
    r, rhs, lower, upper, total, noise = problems
    (members, q, p), k = r.shape, rhs.shape[2]
    entries = (q + 1) * (p + 2) + 9 * p
    threads = max(min(members * k, 4 * block_entries(r) // entries), 1)
    work, x, misfit = room(r, (entries, threads), (members, k, p), (members, k))
    given = *strided(r, 3), *strided(rhs, 3), *strided(lower, 2), *strided(upper, 2), *strided(total, 2)
    launch_teams(
        KERNELS[0],
        [members, q, p, k, threads, most_steps(p), noise, MARGIN, CLEAR, LEAST_SIZE, TIE, *given, work, x, misfit],
        threads,
    )
    return Solutions(x, misfit)
