"""A game of Diplomacy as a match plays it: rounds of press, phases of orders, and what each power remembers."""

import asyncio
import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envs.core.game import Frame, Snapshot, Standing
from envs.core.prompts import Prompts
from envs.core.seeds import derive_seed
from envs.diplomacy.bots.searching import prices_of, values_around
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.deals.ledger import Ledger
from envs.diplomacy.deals.measures import PressMeasures, Price
from envs.diplomacy.decision import Orders, OrdersDecision
from envs.diplomacy.memory import PHASES_KEPT, Given, Letter, Memory, Played
from envs.diplomacy.press import Press, PressDecision
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import Result, played_orders
from envs.diplomacy.scoring import expected_scores, standing
from envs.diplomacy.view import View

_TEMPERAMENTS = ("faithful", "retaliating", "treacherous")


def snapshot_of(position: Position, memory: Memory) -> Snapshot:
    return {"state": position.to_state(), **memory.model_dump(mode="json")}


class Diplomacy:
    """Diplomacy's `Game`: one game in progress, whose every step is a round of press or a phase of orders."""

    def __init__(self, config: DiplomacyConfig, prompts: Prompts, start: Snapshot | None = None, seed: int = 0) -> None:
        self._config = config
        self._prompts = prompts
        self._position = Position.from_state(start["state"]) if start else Position.opening()
        self._memory = Memory.model_validate(start or {})
        self._last_year = FIRST_YEAR + config.max_game_turns - 1
        self._phases_played = 0
        self._measures = PressMeasures(priced=config.prices_promises)
        if not config.negotiation_rounds:
            self._memory.ledger = Ledger()
        # What the last step brought, for its frame.
        self._happened: Frame = {"results": {}}
        self._temperaments: dict[str, str] = (
            {} if config.bot_press == "silent" else dict.fromkeys(POWERS, config.bot_press)
        )
        if config.bot_press == "mixed":
            rng = random.Random(derive_seed(seed, "temperaments"))
            drawn = self._memory.temperaments or {power: rng.choice(_TEMPERAMENTS) for power in POWERS}
            self._temperaments = self._memory.temperaments = self._happened["temperaments"] = drawn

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
        if self._press_round:
            self._send(actions)
        else:
            await self._resolve(actions)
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
        every = {p: standing(self._config, self._position, p, lived.get(p, 0), self._phases_played) for p in POWERS}
        if not self._config.negotiation_rounds:
            return every
        return {p: replace(own, stats={**own.stats, **self._measures.by_power[p]}) for p, own in every.items()}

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
            memory.ledger.seen_by(power),
            self._temperaments.get(power),
        )

    def _send(self, actions: Mapping[str, Press]) -> None:
        memory, number, letters, proposals = self._memory, self._press_round, [], []
        for sender, press in sorted(actions.items()):
            for recipient, text in press.messages:
                terms = " ".join(map(str, press.proposals_to(recipient)))
                letters.append(Letter(self._position.name, number, sender, recipient, text, terms))
            proposals += [(sender, recipient, proposal) for recipient, proposal in press.proposals]
            self._measures.add(
                sender,
                messages=len(press.messages),
                silent_rounds=not press.messages,
                terms_read=len(press.proposals),
                terms_refused=press.terms_refused,
                offers_made=sum(proposal.act == "OFFER" for _, proposal in press.proposals),
            )
        memory.ledger, deals = memory.ledger.after_round(number, proposals)
        memory.press += tuple(letters)
        memory.press_rounds_held += 1
        self._happened = {"results": {}, "press": [letter.as_sent() for letter in letters]}
        if deals:
            self._happened["deals"] = [*map(self._measures.add_deal, deals)]

    async def _judge_promises(self, before: Position, results: Mapping[str, tuple[Result, ...]]) -> None:
        self._memory.ledger, verdicts = self._memory.ledger.after_orders(before, results)
        if not verdicts:
            return
        prices: list[Price] | list[None] = [None for _ in verdicts]
        if self._config.prices_promises:
            played = {power: played_orders(own) for power, own in results.items()}
            prices = await asyncio.to_thread(prices_of, verdicts, played, before, self._memory.past, self._last_year)
        self._happened["promises"] = [*map(self._measures.add_verdict, verdicts, prices)]

    async def _resolve(self, actions: Mapping[str, Orders]) -> None:
        before, memory = self._position, self._memory
        self._position, results = before.resolve({power: action.orders for power, action in actions.items()})
        played = Played.of(before.name, results)
        self._happened = {"results": played.results}
        if before.phase == "M" and self._config.negotiation_rounds:
            await self._judge_promises(before, results)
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
