"""The CUDA twin of the screening kernel."""

from pathlib import Path

from ..._backend import Array, namespace
from ..block import Block
from ..launch import SCALARS, TEAMS, c_type, launch_teams, room, table, team_for, template
from ..ragged import Ragged

_SCREEN = template(Path(__file__).with_name("rows.cu"), "screen_rows", SCALARS, TEAMS)
KERNELS = [*_SCREEN.values()]


def _screen(block: Block, without_gaps: Array | None, is_bad: Array | None) -> None:
    (members, n, _), team = block.x.shape, team_for(block.width)
    launch_teams(_SCREEN[c_type(block.x), team], [*table(Ragged(block)), without_gaps, is_bad], members * n, team)


def weights_without_gaps(block: Block) -> Array:
    _screen(block, weights := room(block.x, block.x.shape[:2])[0], None)
    return weights


def has_bad_value(block: Block) -> Array:
    _screen(block, None, is_bad := room(block.x, block.x.shape[:2], dtype=bool)[0])
    return namespace(is_bad).any(is_bad)
