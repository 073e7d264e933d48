"""The CUDA twin of the Wald kernel."""

from pathlib import Path

from ..._backend import Array, block_entries
from ..._backend.noise import DEPENDENT, FACTOR_NOISE
from ..launch import TEAMS, dense, launch_teams, room, team_for, template

MOST_COLUMNS = 128  # beyond which cuSOLVER repays its launches
_NORMS = template(Path(__file__).with_name("wald.cu"), "wald_norms", TEAMS)
KERNELS = [*_NORMS.values()]


def wald_norms(rows: Array, effects: Array, meat: Array | None) -> tuple[Array, Array]:
    (members, k, q), c, team = effects.shape, rows.shape[2], team_for(rows.shape[2])
    teams = max(min(members * k, block_entries(rows) // ((q + 1) * (c + 1))), 1)
    work, plain, robust = room(rows, (teams, q + 1, c + 1), (members, k), (members, k))
    arguments = [members, k, q, c, teams, DEPENDENT, FACTOR_NOISE, *dense(rows, effects, meat), work, plain, robust]
    launch_teams(_NORMS[team,], arguments, teams, team)
    return plain, robust
