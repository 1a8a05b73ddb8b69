"""From a game's standings to each seat's score: the user's own reward, a fork's start, and the penalty."""

import importlib
import math
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envs.core.config.schema import EnvConfig
from envs.core.game import Frame, Seat, Standing
from envs.core.record import End, Outcome, Record, Step, Tally
from envs.core.recorder import Recorder
from proxy.errors import SetupError

Reward = Callable[[Record, Seat], float | Mapping[str, float]]
Standings = Mapping[Seat, Standing]

PENALTY_PART = "invalid"
# Trainers scale a group's scores to unit spread, which would blow rounding noise up into a signal.
DECIMALS = 9


class ScoreSheet:
    """One match's scores. For a fork, each is less what it was at the start."""

    def __init__(self, env: EnvConfig, reward: Reward | None, recorder: Recorder) -> None:
        self._env = env
        self._reward = reward
        self._recorder = recorder
        # Only a user's reward needs it while the match is in play.
        self._record = recorder.record if reward else None
        self._origin: Standings = {}
        self._totals: dict[Seat, float] = {}

    def begin(self, frame: Frame, standings: Standings) -> None:
        if self._recorder.setup.horizon or self._recorder.setup.start:
            # A step with no moves, so that a user's reward finds the position where it always does.
            self._origin = self._rewarded(standings, [Step(turn="", moves={}, frame=frame)])

    def gains(self, step: Step, standings: Standings) -> dict[Seat, float] | None:
        """What `step` changed, the penalty aside. A user's reward is asked mid-match only if credit needs it."""
        if self._reward and self._env.credit != "to_go":
            return None
        now = self._since_origin(self._rewarded(standings, [*self._record.steps, step] if self._record else []))
        before, self._totals = self._totals, {seat: math.fsum(now[seat].parts.values()) for seat in now}
        return {seat: round(total - before.get(seat, 0), DECIMALS) for seat, total in self._totals.items()}

    def outcomes(self, standings: Standings) -> dict[Seat, Outcome]:
        rewarded = self._rewarded(standings, self._record.steps if self._record else [])
        return self._penalised(self._since_origin(rewarded), self._recorder.tally)

    def _since_origin(self, standings: Standings) -> Standings:
        def less(parts: Mapping[str, float], start: Mapping[str, float]) -> dict[str, float]:
            return {name: parts.get(name, 0) - start.get(name, 0) for name in {**parts, **start}}

        if not self._origin:
            return standings
        return {
            seat: Standing(less(own.parts, self._origin[seat].parts), own.won, own.stats, own.out)
            for seat, own in standings.items()
        }

    def _penalised(self, standings: Standings, tally: Tally) -> dict[Seat, Outcome]:
        outcomes = {}
        for seat, standing in standings.items():
            share = tally.invalid_share(seat)
            parts = {**standing.parts, PENALTY_PART: 0.0 - self._env.invalid_penalty * share}
            outcomes[seat] = Outcome(
                score=round(math.fsum(parts.values()), DECIMALS),
                parts={name: round(value, DECIMALS) for name, value in parts.items()},
                won=standing.won,
                stats={"turns": float(tally.steps), **standing.stats},
                invalid_share=share,
                out=standing.out,
            )
        return outcomes

    def _rewarded(self, standings: Standings, steps: list[Step]) -> Standings:
        """With the parts of the user's reward in place of the game's, if there is one."""
        if not (self._reward and self._record):
            return standings
        end = End(status="finished", outcomes=self._penalised(standings, Tally(steps)))
        seen = replace(self._record, steps=steps, end=end)
        return {seat: replace(own, parts=self._own_parts(self._reward, seen, seat)) for seat, own in standings.items()}

    def _own_parts(self, reward: Reward, record: Record, seat: Seat) -> dict[str, float]:
        try:
            value = reward(record, seat)
            named = value if isinstance(value, Mapping) else {"reward": value}
            parts = {str(name): float(part) for name, part in named.items()}
        except Exception as error:  # A broken reward would break every match, so it stops the run.
            raise SetupError(
                f"scoring: {self._env.scoring} failed for {seat} in match {record.setup.match_id} ({error!r}). "
                "It should take (record, seat) and return a number, or a dict of named numbers."
            ) from None
        if not all(map(math.isfinite, parts.values())) or PENALTY_PART in parts:
            raise SetupError(
                f"scoring: {self._env.scoring} returned {parts}. Return finite numbers, and no part named "
                f"{PENALTY_PART!r}: invalid_penalty adds that one."
            )
        return parts


def standardised(scores: Sequence[float]) -> list[float]:
    """The advantages that a trainer takes inside a group: z-scores, and 0 where all tie."""
    mean, spread = statistics.fmean(scores), statistics.pstdev(scores)
    return [(score - mean) / spread if spread else 0.0 for score in scores]


def import_reward(scoring: str) -> Reward | None:
    """The user's function, or None where `scoring` names one of the game's systems."""
    return import_function("scoring", scoring) if ":" in scoring else None


def import_function(setting: str, name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    # Last, so that a file of the user's cannot hide an installed package.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    except Exception as error:  # Importing runs the user's code.
        raise SetupError(
            f"{setting}: cannot import {name} ({type(error).__name__}: {error}). "
            "Write it as my_module:function, with my_module.py in this folder or on PYTHONPATH."
        ) from None
    if not callable(function):
        raise SetupError(f"{setting}: {name} is not a function. Name one.")
    return function
