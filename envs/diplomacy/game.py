"""A game of Diplomacy as a match plays it: rounds of press, phases of orders, and what each power remembers."""

from collections.abc import Mapping
from typing import Any

from envs.core.game import Frame, Snapshot, Standing
from envs.core.prompts import Prompts
from envs.diplomacy.bots.searching import values_around
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.decision import Orders, OrdersDecision
from envs.diplomacy.memory import PHASES_KEPT, Given, Letter, Memory, Played
from envs.diplomacy.press import Press, PressDecision
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS
from envs.diplomacy.rules.position import Position
from envs.diplomacy.scoring import expected_scores, standing
from envs.diplomacy.view import View


def snapshot_of(position: Position, memory: Memory) -> Snapshot:
    return {"state": position.to_state(), **memory.model_dump(mode="json")}


class Diplomacy:
    """Diplomacy's `Game`: one game in progress, whose every step is a round of press or a phase of orders."""

    def __init__(self, config: DiplomacyConfig, prompts: Prompts, start: Snapshot | None = None) -> None:
        self._config = config
        self._prompts = prompts
        self._position = Position.from_state(start["state"]) if start else Position.opening()
        self._memory = Memory.model_validate(start or {})
        self._last_year = FIRST_YEAR + config.max_game_turns - 1
        self._phases_played = 0
        # What the last step brought, for its frame.
        self._happened: Frame = {"results": {}}

    @property
    def turn(self) -> str:
        return f"{self._position.name} press {self._press_round}" if self._press_round else self._position.name

    @property
    def elapsed(self) -> int:
        """Years played. One ends when its centres are counted, so its builds go with the year that they bear on."""
        return self._position.year - FIRST_YEAR + (self._position.season == "W")

    def decisions(self) -> dict[str, OrdersDecision | PressDecision]:
        position, press_round = self._position, self._press_round
        if position.completed or self.elapsed >= self._config.max_game_turns:
            return {}
        asked = [power for power in POWERS if (position.centers[power] if press_round else position.orders_owed(power))]
        kind = PressDecision if press_round else OrdersDecision
        return {power: kind(self._view(power), self._config, self._prompts) for power in asked}

    async def apply(self, actions: Mapping[str, Any]) -> None:
        (self._send if self._press_round else self._resolve)(actions)
        for power, action in actions.items():
            self._memory.rejected_press[power] = action.rejected if isinstance(action, Press) else ()
            if isinstance(action, Orders):
                self._memory.rejected[power] = action.rejected
            if action.notes is not None:
                self._memory.notes[power] = action.notes

    def frame(self) -> Frame:
        return {"state": self._position.to_state(), **self._happened}

    def standings(self) -> dict[str, Standing]:
        lived = self._memory.seasons_lived
        return {p: standing(self._config, self._position, p, lived.get(p, 0), self._phases_played) for p in POWERS}

    def value(self, actions: Mapping[str, Orders]) -> dict[str, float]:
        """By how much these orders would change the score that each power can expect."""
        orders = {power: action.orders for power, action in actions.items()}
        values = values_around(self._position, self._last_year, orders)
        before, after = (expected_scores(self._config, centers) for centers in values)
        return {power: after[power] - before[power] for power in POWERS}

    async def snapshot(self) -> Snapshot:
        return snapshot_of(self._position, self._memory)

    @property
    def _press_round(self) -> int:
        """The round of press that is due, from 1; 0 when orders are due."""
        held = self._memory.press_rounds_held
        return held + 1 if self._position.phase == "M" and held < self._config.negotiation_rounds else 0

    def _view(self, power: str) -> View:
        memory = self._memory
        press = tuple(letter for letter in memory.press if letter.is_seen_by(power))
        notes = memory.notes.get(power, "")
        rejected = memory.rejected_press.get(power, ()) + memory.rejected.get(power, ())
        return View(
            self._position,
            power,
            memory.recent,
            notes,
            rejected,
            press,
            self._press_round,
            memory.past,
            self._last_year,
        )

    def _send(self, actions: Mapping[str, Press]) -> None:
        letters = [
            Letter(self._position.name, self._press_round, sender, recipient, text)
            for sender in sorted(actions)
            for recipient, text in actions[sender].messages
        ]
        self._memory.press += tuple(letters)
        self._memory.press_rounds_held += 1
        sent = [{"sender": letter.sender, "recipient": letter.recipient, "text": letter.text} for letter in letters]
        self._happened = {"results": {}, "press": sent}

    def _resolve(self, actions: Mapping[str, Orders]) -> None:
        before, memory = self._position, self._memory
        self._position, results = before.resolve({power: action.orders for power, action in actions.items()})
        played = Played.of(before.name, results)
        self._happened = {"results": played.results}
        self._phases_played += 1
        if before.phase == "M":
            memory.recent, memory.press_rounds_held = (), 0
            memory.past = (*memory.past, Given.of(before, results))[-PHASES_KEPT:]
            memory.press = tuple(letter for letter in memory.press if letter.phase == before.name)
        memory.recent += (played,)
        # By season and not by phase, so that other powers' retreats add no noise to a score.
        if before.season != "W" and self._position.season != before.season:
            for power in POWERS:
                memory.seasons_lived[power] = memory.seasons_lived.get(power, 0) + bool(self._position.centers[power])
