"""A battle as a match plays it."""

import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Self

from envs.core.game import Frame, Snapshot, Standing
from envs.core.prompts import Prompts
from envs.pokemon.config import SEATS, PokemonConfig, other
from envs.pokemon.decision import BattleDecision
from envs.pokemon.dex import Dex
from envs.pokemon.forecast import known_position
from envs.pokemon.observer import Observer
from envs.pokemon.protocol import parse_line
from envs.pokemon.simulator.pool import POOL, Battle
from envs.pokemon.simulator.process import Json
from envs.pokemon.view import Choice, View
from proxy.errors import GaveUp, SetupError

_HIDDEN_REASON = "[Unavailable choice] "


def simulator_seeds(seed: int) -> dict[str, str]:
    """The simulator's three seeds, for the dice and for each team, from a match's one.

    Each needs its own: without one a team is new each run, and equal ones give equal teams.
    """
    return {
        part: f"sodium,{hashlib.blake2b(f'{seed} {part}'.encode(), digest_size=16).hexdigest()}"
        for part in ("battle", *SEATS)
    }


@asynccontextmanager
async def open_battle(
    config: PokemonConfig, prompts: Prompts, seed: int, start: Snapshot | None
) -> AsyncIterator["PokemonBattle"]:
    """Opens a battle on the simulator, new or from a snapshot.

    A snapshot goes on with its own dice under the seed that it was taken with, and with new ones under another.
    """
    seeds, inputs, step = simulator_seeds(seed), [], 1
    if start:
        if start["format"] != config.format:
            raise SetupError(f"A start position is of {start['format']}, not {config.format}. Set format to match.")
        new_dice = [{"dice": seeds["battle"]}] if seed != start["seed"] else []
        seeds, inputs, step = start["seeds"], start["inputs"] + new_dice, start["step"]
    dex = await POOL.dex(config.format)
    async with POOL.battle(config.format, seeds, inputs) as battle:
        yield await PokemonBattle(config, prompts, dex, battle, seed, step).begin()


class PokemonBattle:
    """Pokémon's `Game`: one battle in progress on the simulator, with an observer of what each seat has seen."""

    def __init__(self, config: PokemonConfig, prompts: Prompts, dex: Dex, battle: Battle, seed: int, step: int) -> None:
        self._config = config
        self._prompts = prompts
        self._dex = dex
        self._battle = battle
        self._seed = seed
        # The step's number within the battle turn: replacements and refused choices are steps of their own.
        self._step = step
        self._observers = {seat: Observer(seat, dex) for seat in SEATS}

    async def begin(self) -> Self:
        await self._take(await self._battle.begin())
        self._elapsed_at_start = self.elapsed
        return self

    @property
    def turn(self) -> str:
        return f"T{self._report['turn']}" + (f".{self._step}" if self._step > 1 else "")

    @property
    def elapsed(self) -> int:
        return int(self._report["turn"] - (not self._report["ended"]))

    def decisions(self) -> dict[str, BattleDecision]:
        return {seat: BattleDecision(view, self._config, self._prompts) for seat, view in self._views.items()}

    async def apply(self, actions: Mapping[str, Choice]) -> None:
        report = await self._battle.play({seat: choice.command for seat, choice in actions.items()})
        for seat, choice in actions.items():
            # The reader passes only what the request allows, so this is no player's fault.
            if (error := report["sides"][seat]["error"]) and not error.startswith(_HIDDEN_REASON):
                raise GaveUp(f"the simulator refused {choice.command!r} from {seat} at {self.turn}: {error}")
        self._step = self._step + 1 if report["turn"] == self._report["turn"] else 1
        await self._take(report)

    def frame(self) -> Frame:
        """The battle with both sides as they truly are, so never for a seat's eyes."""
        report = self._report
        return {
            "turn": report["turn"],
            "result": report["winner"] or ("tie" if report["ended"] else "truncated" if self._truncated else ""),
            "field": [*filter(None, [self._observers["p1"].weather]), *self._observers["p1"].field],
            "sides": {seat: self._side_frame(seat) for seat in SEATS},
            "log": report["log"],
        }

    def standings(self) -> dict[str, Standing]:
        return {seat: self._standing(seat) for seat in SEATS}

    async def snapshot(self) -> Snapshot:
        battle = self._battle
        whole = {"format": battle.format, "seeds": battle.seeds, "inputs": [*battle.inputs]}
        return whole | {"seed": self._seed, "step": self._step}

    @property
    def _truncated(self) -> bool:
        return not self._report["ended"] and self.elapsed >= self._config.max_game_turns

    async def _take(self, report: Json) -> None:
        """Keeps the simulator's latest report, shows each observer its own seat's part, and forecasts the moves."""
        self._report = report
        for seat, observer in self._observers.items():
            side = report["sides"][seat]
            observer.follow(map(parse_line, side["lines"]), side["request"]["side"]["pokemon"])
        asked = [seat for seat in SEATS if report["sides"][seat]["asked"] and not self._truncated]
        self._views = {seat: self._view(seat) for seat in asked}
        if movers := [view for view in self._views.values() if view.moves]:
            forecasts = await self._battle.forecast([known_position(view) for view in movers])
            for view, moves in zip(movers, forecasts, strict=True):
                by_slot = {choice.slot: move for choice, move in zip(view.moves, moves, strict=True)}
                self._views[view.seat] = replace(view, forecasts=by_slot)

    def _view(self, seat: str) -> View:
        side = self._report["sides"][seat]
        refusal = side["error"].removeprefix(_HIDDEN_REASON)
        return View(seat, self._report["turn"], self._dex, side["request"], self._observers[seat], refusal)

    def _side_frame(self, seat: str) -> Frame:
        side, shown = self._report["sides"][seat], self._observers[seat].sides[seat]
        team = side["request"]["side"]["pokemon"]
        return {
            # The active one is first.
            "team": [[own["details"], own["condition"], own.get("terastallized", "")] for own in team],
            "boosts": dict(shown.boosts),
            "effects": [*shown.effects],
            "conditions": dict(shown.conditions),
            "refusal": side["error"].removeprefix(_HIDDEN_REASON),
        }

    def _standing(self, seat: str) -> Standing:
        config, winner, sides = self._config, self._report["winner"], self._observers[seat].sides
        lost, taken = sides[seat].fainted, sides[other(seat)].fainted
        parts = {"result": config.win_reward if winner == seat else config.loss_reward if winner else 0.0}
        if config.faint_self or config.faint_opponent:
            parts |= {"faint_self": lost * config.faint_self + 0.0, "faint_opponent": taken * config.faint_opponent}
        stats = {
            "turns": float(self.elapsed - self._elapsed_at_start),
            "tie": self._report["ended"] and not winner,
            "truncated": self._truncated,
            "fainted": float(lost),
            "knockouts": float(taken),
        }
        return Standing(parts, winner == seat, stats)
