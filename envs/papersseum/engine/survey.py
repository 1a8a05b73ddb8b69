"""The engine's state as a position: each seat's figures, the text map, and the land to draw."""

import numpy as np
from papersseum.constants import STEP_PER_DECISION, TICK_HZ
from papersseum.movement import current_speed

from envs.papersseum.arena import FREE_MARK, HEADINGS, MAP_SCALE, MARKS, SEATS, SIZE, WALL_MARK
from envs.papersseum.engine.grids import ARENA, Mask, Numbers, State, distance, nearest
from envs.papersseum.engine.planning import good_routes
from envs.papersseum.engine.simulation import Simulation
from envs.papersseum.position import Position, SeatState, pack


def survey(simulation: Simulation, next_steps: int) -> Position:
    state = simulation.state
    return Position(
        step=state.tick // STEP_PER_DECISION,
        seats={seat: _seat_state(simulation, slot) for slot, seat in enumerate(SEATS)},
        text_map=text_map(state),
        land={seat: _runs(state.owner == slot) for slot, seat in enumerate(SEATS)},
        trails={seat: _runs(state.trail == slot) for slot, seat in enumerate(SEATS)},
        good_routes={seat: good_routes(state, slot, next_steps) for slot, seat in enumerate(SEATS)},
    )


def text_map(state: State) -> tuple[str, ...]:
    """The arena as rows of characters, one for each square of cells.

    A character shows a head if its square has one, else a trail, else whatever covers most of the square.
    """
    slots = range(len(SEATS))
    land_marks, trail_marks, head_marks = zip(*MARKS.values(), strict=True)
    covers = [*(state.owner == slot for slot in slots), ARENA & (state.owner < 0), ~ARENA]
    marks = np.array([*land_marks, FREE_MARK, WALL_MARK])[_counts(covers).argmax(axis=0)]
    trails = _counts([state.trail == slot for slot in slots])
    marks = np.where(trails.any(axis=0), np.array(trail_marks)[trails.argmax(axis=0)], marks)
    for player, mark in zip(state.players, head_marks, strict=True):
        if player.alive:
            marks[player.r // MAP_SCALE, player.c // MAP_SCALE] = mark
    return tuple("".join(row) for row in marks.tolist())


def _counts(masks: list[Mask]) -> Numbers:
    """For each mask, how many of its cells lie in each square of the text map."""
    side = SIZE // MAP_SCALE
    counts: Numbers = np.array(masks).reshape(-1, side, MAP_SCALE, side, MAP_SCALE).sum(axis=2).sum(axis=3)
    return counts


def _seat_state(simulation: Simulation, slot: int) -> SeatState:
    state, score = simulation.state, simulation.engine.scores()[slot]
    own, land = state.players[slot], state.owner == slot
    head = (own.r, own.c)
    rows, columns = (np.flatnonzero(land.any(axis=axis)).tolist() for axis in (1, 0))
    return SeatState(
        alive=own.alive,
        head=head,
        heading=HEADINGS[own.heading],
        speed=float(current_speed(state, slot)),
        land=score["coverage"],
        mean_land=score["time_avg_coverage"],
        bounds=((rows[0], columns[0]), (rows[-1], columns[-1])) if rows else None,
        trail_length=len(own.trail_cells),
        distance_home=distance(head, nearest(land, head)),
        seconds_to_return=round(own.respawn_timer / TICK_HZ, 1),
        deaths=own.deaths,
        kills=simulation.kills[SEATS[slot]],
        place=simulation.engine.placements().index(slot) + 1,
    )


def _runs(mask: Mask) -> str:
    """A mask as packed runs of cells: row, first column and length."""
    padded = np.zeros((SIZE, SIZE + 2), dtype=bool)
    padded[:, 1:-1] = mask
    rows, edges = (found.tolist() for found in np.nonzero(padded[:, 1:] != padded[:, :-1]))
    return pack((row, first, end - first) for row, first, end in zip(rows[::2], edges[::2], edges[1::2], strict=True))
