"""The package's engine, a step at a time, with the events that it does not report."""

from collections.abc import Sequence

from papersseum.constants import STEP_PER_DECISION, TICK_HZ
from papersseum.engine import Engine

from envs.papersseum.arena import SEATS
from envs.papersseum.engine.grids import State
from envs.papersseum.position import Event

# A head that circles at the edge of its land claims a cell or two at a time, which is no news.
_LEAST_NOTABLE_CLAIM = 4


class Simulation:
    """One match on the package's engine, which also reports each step's events and counts kills."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.engine = Engine(seed)
        self.kills = dict.fromkeys(SEATS, 0)

    @property
    def state(self) -> State:
        return self.engine.state

    @property
    def second(self) -> float:
        return round(float(self.state.tick / TICK_HZ), 1)

    def step(self, turns: Sequence[int]) -> list[Event]:
        events = self._tick(dict(enumerate(turns)))
        for _ in range(STEP_PER_DECISION - 1):
            events += self._tick(None)
        return events

    def _tick(self, turns: dict[int, int] | None) -> list[Event]:
        players, areas = self.state.players, list(self.state.area)
        before = [(player.alive, player.boost_timer, bool(player.trail_cells)) for player in players]
        self.engine.advance_tick(turns)
        events = []
        for seat, player, (was_alive, _, had_trail), area in zip(SEATS, players, before, areas, strict=True):
            cell, gain = (player.r, player.c), self.state.area[player.pid] - area
            if was_alive and not player.alive:
                killer = self._killer(player.pid, [boost for _, boost, _ in before])
                if killer:
                    self.kills[killer] += 1
                events.append(Event(self.second, seat, "died", cell, killer=killer))
            elif player.alive and not was_alive:
                events.append(Event(self.second, seat, "returned", cell))
            elif had_trail and not player.trail_cells and gain >= _LEAST_NOTABLE_CLAIM:
                events.append(Event(self.second, seat, "claimed", cell, cells_claimed=gain))
        return events

    def _killer(self, victim: int, boosts_before: Sequence[int]) -> str | None:
        """The seat that killed `victim` in this tick, if any.

        A kill shows only in the killer's boost, which starts afresh. Of two in one tick, the nearer is taken.
        """
        players = self.state.players
        boosted = [p for p, before in zip(players, boosts_before, strict=True) if p.boost_timer >= max(1, before)]
        dead = players[victim]
        killer = min(boosted, key=lambda p: abs(p.r - dead.r) + abs(p.c - dead.c), default=None)
        return SEATS[killer.pid] if killer else None
