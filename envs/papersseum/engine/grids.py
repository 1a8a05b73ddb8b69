"""Small things to do with the engine's grids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from papersseum.geometry import arena_mask

from envs.papersseum.arena import SIZE, Cell

# The package's GameState and Player, which carry no types.
State = Any
Player = Any
Mask = NDArray[np.bool_]
Numbers = NDArray[Any]

ARENA: Mask = arena_mask()
# By heading: north, east, south, west.
DIRECTIONS = ((-1, 0), (0, 1), (1, 0), (0, -1))


def in_arena(row: int, column: int) -> bool:
    return 0 <= row < SIZE and 0 <= column < SIZE and bool(ARENA[row, column])


def distance(one: Cell, other: Cell) -> int:
    """The Manhattan distance. Heads move along rows and columns, so every distance here is of this kind."""
    return abs(one[0] - other[0]) + abs(one[1] - other[1])


def nearest(mask: Mask, cell: Cell) -> Cell:
    """The cell of `mask` that is nearest to `cell`; `cell` itself if there is none."""
    if mask[cell] or not mask.any():
        return cell
    rows, columns = np.divmod(np.flatnonzero(mask), SIZE)
    best = np.argmin(np.abs(rows - cell[0]) + np.abs(columns - cell[1]))
    return int(rows[best]), int(columns[best])
