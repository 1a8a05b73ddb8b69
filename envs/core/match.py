"""A game in play, with its record and its scores. Every step of our games is taken, and written, here."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from envs.core.config.schema import EnvConfig, for_game
from envs.core.game import Decision, Forkable, Game, Seat
from envs.core.players import Play
from envs.core.prompts import Prompts
from envs.core.record import End, Move, Start, Step
from envs.core.recorder import Recorder
from envs.core.reward import UserReward
from envs.core.scoring import ScoreSheet
from envs.core.spec import GameSpec


class Match:
    """One game as it is played: `begin`, then `step` for as long as there are `decisions`, then `finish`."""

    def __init__(self, game: Game[Any], recorder: Recorder, sheet: ScoreSheet) -> None:
        self.game = game
        self._recorder = recorder
        self._sheet = sheet
        self._horizon = recorder.setup.horizon and game.elapsed + recorder.setup.horizon
        self._due: Mapping[Seat, Decision[Any]] | None = None

    async def begin(self) -> None:
        self._recorder.add(start := Start(frame=self.game.frame()))
        await self._sheet.begin(start.frame, self.game.standings())

    def decisions(self) -> Mapping[Seat, Decision[Any]]:
        """The decisions that are due now. None are at the game's end, or at the horizon."""
        if self._due is None:
            self._due = {} if self._horizon and self.game.elapsed >= self._horizon else self.game.decisions()
        return self._due

    async def step(self, plays: Mapping[Seat, Play]) -> Step:
        """Apply a play for each due seat, and record the step."""
        game, turn, elapsed = self.game, self.game.turn, self.game.elapsed
        moves = {seat: _move_of(decision, plays[seat]) for seat, decision in self.decisions().items()}
        self._due = None
        await game.apply({seat: plays[seat].reading.action for seat in moves})
        step = Step(turn=turn, elapsed=elapsed, moves=moves, frame=game.frame())
        step = step.model_copy(update={"gains": await self._sheet.gains(step, game.standings())})
        self._recorder.add(step)
        return step

    async def finish(self, values: Mapping[Seat, float] | None = None) -> End:
        """The match's end: the scores, and a snapshot to go on from if the game is not over.

        `values` stand in for the game's scores.
        """
        game, sheet = self.game, self._sheet
        snapshot = await game.snapshot() if isinstance(game, Forkable) and game.decisions() else None
        outcomes = await sheet.outcomes(game.standings()) if values is None else sheet.valued(game.standings(), values)
        return End(status="finished", outcomes=outcomes, snapshot=snapshot)


@asynccontextmanager
async def open_match(
    spec: GameSpec[Any], env: EnvConfig, prompts: Prompts, recorder: Recorder, reward: UserReward | None = None
) -> AsyncIterator[Match]:
    """The match of the recorder's setup, begun."""
    async with spec.open(for_game(env), prompts, recorder.setup.seed, recorder.setup.start) as game:
        match = Match(game, recorder, ScoreSheet(env, reward, recorder))
        await match.begin()
        yield match


def _move_of(decision: Decision[Any], play: Play) -> Move:
    read = play.reading
    action = decision.write(read.action)
    return Move(action=action, parts=read.parts, faults=read.faults, rejected=read.rejected, talk=read.talk)
