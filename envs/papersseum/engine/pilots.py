"""Who turns a head at each step: our controller along a route, or one of the package's bots."""

import json
from collections import deque

from papersseum.agents import BASELINES
from papersseum.movement import current_speed

from envs.papersseum.actions import Route
from envs.papersseum.arena import STEPS_PER_SECOND, Cell
from envs.papersseum.engine.grids import ARENA, DIRECTIONS, Player, State, distance, in_arena, nearest
from envs.papersseum.engine.shortcuts import local_view
from envs.papersseum.position import BotMemory

STRAIGHT, LEFT, RIGHT = 0, 1, 2
# Each turn, and the quarters that it adds to a heading. A head cannot turn about in one step.
_TURNS = ((STRAIGHT, 0), (RIGHT, 1), (LEFT, 3))
# Steps that a head may lose in turning for home.
_TURNING_STEPS = 2


class Controller:
    """The pilot that follows a route: it visits the waypoints, goes to its own nearest land, and circles there."""

    def __init__(self, slot: int, route: Route) -> None:
        self._slot = slot
        self._waypoints = deque(nearest(ARENA, cell) for cell in route.waypoints)
        self._guard = route.guard
        self._deaths: int | None = None
        self.turned_back = False

    def turn(self, state: State) -> int:
        own = state.players[self._slot]
        self.turned_back = False
        if self._deaths not in (None, own.deaths):
            self._waypoints.clear()  # They were meant for the land that it has lost.
        self._deaths = own.deaths
        if not own.alive:
            return STRAIGHT
        # Above a cell a step, a head can pass over a cell without stopping on it.
        slack = int(current_speed(state, self._slot) > STEPS_PER_SECOND)
        while self._waypoints and max(map(abs, _offset(own, self._waypoints[0]))) <= slack:
            self._waypoints.popleft()
        if self._waypoints and self._is_threatened(state, own):
            self._waypoints.clear()
            self.turned_back = True
        if self._waypoints:
            return _toward(own, self._waypoints[0], slack)
        if state.owner[own.r, own.c] == self._slot:
            return RIGHT
        return _toward(own, self._home(state, own), 0)

    def _home(self, state: State, own: Player) -> Cell:
        return nearest(state.owner == self._slot, (own.r, own.c))

    def _is_threatened(self, state: State, own: Player) -> bool:
        """Whether a rival is within the guard of the trail, and could cut it before this head is home."""
        if not (self._guard and own.trail_cells):
            return False
        for rival in state.players:
            if rival is own or not rival.alive:
                continue
            gap = min(abs(row - rival.r) + abs(column - rival.c) for row, column in own.trail_cells)
            if gap <= self._guard:
                seconds_home = distance((own.r, own.c), self._home(state, own)) / current_speed(state, own.pid)
                if gap / current_speed(state, rival.pid) <= seconds_home + _TURNING_STEPS / STEPS_PER_SECOND:
                    return True
        return False


def _offset(own: Player, target: Cell) -> Cell:
    return target[0] - own.r, target[1] - own.c


def _toward(own: Player, target: Cell, slack: int) -> int:
    """The turn that heads for a target.

    It is straight on while that brings the target nearer, so that a leg is a line or an L, and never a staircase.
    """
    rows, columns = _offset(own, target)
    progress = {}
    for turn, quarters in _TURNS:
        down, across = DIRECTIONS[(own.heading + quarters) % 4]
        if in_arena(own.r + down, own.c + across):
            progress[turn] = rows * down + columns * across
    helpful = (turn for turn, cells in progress.items() if cells > slack)
    return next(helpful, max(progress, key=progress.__getitem__, default=RIGHT))


class PackageBot:
    """The pilot that lets one of the papersseum package's bots steer.

    It is seeded as the package's own runner seeds it, so that five of these play the match that the runner would.
    """

    def __init__(self, slot: int, name: str, seed: int, memory: BotMemory | None) -> None:
        self._slot = slot
        self._name = name
        self._agent = BASELINES[name]()
        self._agent.reset({"seed": seed, "pid": slot})
        if memory and memory.bot == name:
            vars(self._agent).update(memory.counters)
            self._agent.rng.bit_generator.state = json.loads(memory.generator)

    def turn(self, state: State) -> int:
        return int(self._agent.act({"local": local_view(state, self._slot)}))

    def memory(self) -> BotMemory:
        counters = {name: value for name, value in vars(self._agent).items() if isinstance(value, int)}
        return BotMemory(self._name, counters, json.dumps(self._agent.rng.bit_generator.state))
