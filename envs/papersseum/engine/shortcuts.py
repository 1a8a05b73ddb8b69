"""Quicker ways to three results that take most of the package's time. Each gives exactly what the package's does."""

import numpy as np
from papersseum import capture
from papersseum import state as stock_state
from papersseum.channels import ARENA_MASK, CHANNELS
from papersseum.constants import LOCAL_VIEW
from scipy import ndimage

from envs.papersseum.arena import SEATS, SIZE
from envs.papersseum.engine.grids import Mask, Numbers, State

_stock_land_pieces = stock_state.land_pieces
_PLANES_PER_SEAT = 3


def install() -> None:
    """Patches the package to use the quicker functions.

    It is only for a process of our own, where no user's code shares the package.
    """
    capture.flood_reachable = flood_reachable
    stock_state.land_pieces = land_pieces


def flood_reachable(passable: Mask) -> Mask:
    """The passable cells that can be reached from the edge of the grid."""
    labels, count = ndimage.label(passable)
    reached = np.zeros(count + 1, dtype=bool)
    for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        reached[edge] = True
    reached[0] = False
    return reached[labels]


def land_pieces(mask: Mask) -> list[tuple[Numbers, ...]]:
    """The connected pieces of a seat's land.

    Where there are several, the order of their cells decides how they are joined, so that is left to the package.
    """
    return [np.nonzero(mask)] if ndimage.label(mask)[1] == 1 else list(_stock_land_pieces(mask))


def local_view(state: State, slot: int) -> Numbers:
    """The planes around a seat's head, which are all that the package's bots read.

    The package crops them out of planes of the whole arena.
    """
    own, half = state.players[slot], LOCAL_VIEW // 2
    top, left = own.r - half, own.c - half
    rows = slice(max(0, top), min(SIZE, top + LOCAL_VIEW))
    columns = slice(max(0, left), min(SIZE, left + LOCAL_VIEW))
    planes = np.zeros((CHANNELS, LOCAL_VIEW, LOCAL_VIEW), dtype=np.float32)
    on_grid = planes[:, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    order = [slot, *(other for other in range(len(SEATS)) if other != slot)]
    slots = np.array(order, dtype=np.int8)[:, None, None]
    on_grid[0:ARENA_MASK:_PLANES_PER_SEAT] = state.owner[rows, columns] == slots
    on_grid[1:ARENA_MASK:_PLANES_PER_SEAT] = state.trail[rows, columns] == slots
    on_grid[ARENA_MASK] = state.arena_mask[rows, columns]
    for index, player in enumerate(state.players[other] for other in order):
        if player.alive and abs(player.r - own.r) <= half and abs(player.c - own.c) <= half:
            planes[index * _PLANES_PER_SEAT + 2, player.r - top, player.c - left] = 1
    return np.rot90(planes, k=own.heading, axes=(1, 2))
