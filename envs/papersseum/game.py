"""papersseum as a match plays it: every seat gives a route, and the engine plays on to the next decision."""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from pydantic_core import to_jsonable_python

from envs.core.game import Frame, Snapshot, Standing
from envs.core.prompts import Prompts
from envs.papersseum.actions import Route, Steering
from envs.papersseum.arena import SEATS, STEPS_PER_SECOND
from envs.papersseum.config import PapersseumConfig
from envs.papersseum.decision import RouteDecision, View
from envs.papersseum.position import Opening, Period, Played
from envs.papersseum.snapshot import History
from envs.papersseum.workers import WORKERS


@asynccontextmanager
async def open_game(
    config: PapersseumConfig, prompts: Prompts, seed: int, start: Snapshot | None
) -> AsyncIterator["Papersseum"]:
    history = History.at_start(seed, start)
    opening = Opening(history.seed, history.turns, _steps_to_decision(config, len(history.turns[0])))
    yield Papersseum(config, prompts, history, await WORKERS.run(opening))


def _steps_to_decision(config: PapersseumConfig, step: int) -> int:
    """The steps from `step` to the next decision or the end; 0 once the match is over.

    A start from a match with other settings may lie between two decisions.
    """
    period = config.decision_seconds * STEPS_PER_SECOND
    return max(0, min(period - step % period, config.match_seconds * STEPS_PER_SECOND - step))


class Papersseum:
    """papersseum's `Game`: one match in progress, which a worker process plays from each decision to the next."""

    def __init__(self, config: PapersseumConfig, prompts: Prompts, history: History, opened: Played) -> None:
        self._config = config
        self._prompts = prompts
        self._history = history
        self._played = opened
        self._steering: Mapping[str, Steering] = {}

    @property
    def turn(self) -> str:
        return f"{self._step // STEPS_PER_SECOND}s"

    @property
    def elapsed(self) -> int:
        return self._step // (self._config.decision_seconds * STEPS_PER_SECOND)

    def decisions(self) -> dict[str, RouteDecision]:
        """A decision for every seat. A dead one is asked too, since it may be back before the next decision."""
        if not (steps := _steps_to_decision(self._config, self._step)):
            return {}
        return {seat: RouteDecision(self._view(seat, steps), self._config, self._prompts) for seat in SEATS}

    async def apply(self, actions: Mapping[str, Steering]) -> None:
        history, steps = self._history, _steps_to_decision(self._config, self._step)
        next_steps = _steps_to_decision(self._config, self._step + steps)
        period = Period(self._played.simulation, dict(actions), history.memories, steps, next_steps)
        self._played, self._steering = await WORKERS.run(period), actions
        history.add(self._played.turns)
        history.memories, history.events = dict(self._played.memories), self._played.events
        history.rejected = {seat: action.rejected for seat, action in actions.items() if isinstance(action, Route)}

    def frame(self) -> Frame:
        played, position = self._played, self._played.position
        routes = {seat: action for seat, action in self._steering.items() if isinstance(action, Route)}
        frame = {
            "second": self._step // STEPS_PER_SECOND,
            "seats": position.seats,
            "land": position.land,
            "trails": position.trails,
            "routes": {seat: {"waypoints": route.waypoints, "guard": route.guard} for seat, route in routes.items()},
            "paths": played.paths,
            "events": played.events,
            "turns": played.turns,
        }
        # With lists for tuples, so that a frame equals what a record gives back.
        return dict(to_jsonable_python(frame))

    def standings(self) -> dict[str, Standing]:
        """Each seat's score: land held over time, less deaths.

        Land accrues second by second, so that the scores of a game's forks add up to the game's.
        """
        seats = self._played.position.seats
        share_played = self._step / (self._config.match_seconds * STEPS_PER_SECOND)
        parts = {
            seat: {"land": own.mean_land * share_played, "deaths": 0.0 - self._config.death_penalty * own.deaths}
            for seat, own in seats.items()
        }
        scores = {seat: math.fsum(parts[seat].values()) for seat in seats}
        return {
            seat: Standing(
                parts[seat],
                won=share_played >= 1 and all(scores[seat] > scores[rival] for rival in seats if rival != seat),
                stats={
                    "land": own.mean_land,
                    "final_land": own.land,
                    "deaths": float(own.deaths),
                    "kills": float(own.kills),
                    "place": float(own.place),
                },
            )
            for seat, own in seats.items()
        }

    async def snapshot(self) -> Snapshot:
        return self._history.model_dump(mode="json")

    @property
    def _step(self) -> int:
        return self._played.position.step

    def _view(self, seat: str, steps: int) -> View:
        events = tuple(e for e in self._history.events if e.seat == seat or e.kind in ("died", "returned"))
        return View(seat, self._played.position, steps, events, self._history.rejected.get(seat, ()))
