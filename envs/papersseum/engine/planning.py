"""The search behind the `planner` bot: rectangles that can be closed before the next decision."""

import itertools

import numpy as np
from papersseum.movement import current_speed
from scipy import ndimage

from envs.papersseum.actions import Route
from envs.papersseum.arena import MAP_SCALE, SIZE, STEPS_PER_SECOND
from envs.papersseum.engine.grids import ARENA, Mask, Numbers, State

GUARD = 12
_MOST_STARTS = 12
_SHORTLIST = 3
# A route is as good as the best if it is worth this share of it.
_NEARLY_BEST = 0.95
# Cells that turning about may cost.
_SPARE_CELLS = 3
# What a rectangle is still worth with a rival's head on it. The worth grows with the rival's distance.
_WORTH_UNDER_THREAT = 0.2
_SIDES = (4, 8, 12, 16, 20, 24, 32, 44)
_SIGNED_SIDES = [sign * side for side in _SIDES for sign in (1, -1)]
# From a rectangle's first corner to the opposite one.
_DIAGONALS = np.array(list(itertools.product(_SIGNED_SIDES, repeat=2)))


def good_routes(state: State, slot: int, steps: int) -> tuple[Route, ...]:
    """The few best routes for a seat's next `steps`. Never empty: with nothing to gain, the route is to go home."""
    own = state.players[slot]
    if not (own.alive and steps):
        return (Route(),)
    land, head = state.owner == slot, np.array([own.r, own.c])
    reach = current_speed(state, slot) * steps / STEPS_PER_SECOND - _SPARE_CELLS
    corners, travel = _rectangles(head, head[None] if own.trail_cells else _starts(land, head, reach), reach)
    last = corners[:, -1]
    travel = travel + ndimage.distance_transform_cdt(~land, metric="taxicab")[last[:, 0], last[:, 1]]
    corners, travel = corners[travel <= reach], travel[travel <= reach]
    low, high = np.minimum(corners[:, 0], corners[:, 2]), np.maximum(corners[:, 0], corners[:, 2])
    worth = _cells_within(ARENA & ~land, low, high) * _safety(state, slot, low, high, travel)
    best = np.argsort(-worth, kind="stable")[:_SHORTLIST]
    routes = [
        Route(tuple((row, column) for row, column in corners[index].tolist() if (row, column) != (own.r, own.c)), GUARD)
        for index in best
        if worth[index] > 0 and worth[index] >= _NEARLY_BEST * worth[best[0]]
    ]
    return tuple(routes) or (Route(),)


def _starts(land: Mask, head: Numbers, reach: float) -> Numbers:
    """The cells at which a rectangle may begin: the head, and cells near the edge of its land.

    The latter lie on the text map's grid, where a model can name them.
    """
    coarse = land[::MAP_SCALE, ::MAP_SCALE]
    edge = np.argwhere(coarse & ~ndimage.binary_erosion(coarse)) * MAP_SCALE
    away = np.abs(edge - head).sum(axis=1)
    edge = edge[away <= max(reach / 2, away.min(initial=2 * SIZE))]
    return np.concatenate([head[None], edge[:: len(edge) // _MOST_STARTS + 1]])


def _rectangles(head: Numbers, starts: Numbers, reach: float) -> tuple[Numbers, Numbers]:
    """The rectangles within reach: the corners of each in the order of travel, and the cells travelled to the last."""
    first, diagonal = np.repeat(starts, len(_DIAGONALS), axis=0), np.tile(_DIAGONALS, (len(starts), 1))
    # Once along a column first, and once along a row.
    side = np.concatenate([diagonal * (1, 0), diagonal * (0, 1)])
    first, diagonal = np.tile(first, (2, 1)), np.tile(diagonal, (2, 1))
    travel = (np.abs(first - head) + np.abs(diagonal) + np.abs(side)) @ (1, 1)
    first, diagonal, side, travel = (values[travel <= reach] for values in (first, diagonal, side, travel))
    corners = np.stack([first, first + side, first + diagonal, first + diagonal - side], axis=1)
    on_grid = corners.clip(0, SIZE - 1)
    inside = (ARENA[on_grid[..., 0], on_grid[..., 1]] & (on_grid == corners).all(axis=2)).all(axis=1)
    return corners[inside], travel[inside]


def _cells_within(mask: Mask, low: Numbers, high: Numbers) -> Numbers:
    """How many cells of `mask` lie in each rectangle, given by its `low` and `high` corners."""
    sums = np.zeros((SIZE + 1, SIZE + 1), dtype=np.int32)
    sums[1:, 1:] = mask.cumsum(axis=0).cumsum(axis=1)
    (top, left), (bottom, right) = low.T, high.T + 1
    within: Numbers = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return within


def _safety(state: State, slot: int, low: Numbers, high: Numbers, travel: Numbers) -> Numbers:
    """The share of each rectangle's worth that is left, given how near the nearest rival's head is to it."""
    safety = np.ones(len(travel))
    for rival in state.players:
        if rival.alive and rival.pid != slot:
            head = np.array([rival.r, rival.c])
            gap = np.abs(head.clip(low, high) - head) @ (1, 1)
            safety = np.minimum(safety, _WORTH_UNDER_THREAT + gap / travel)
    return safety
