"""From a game's standings to each seat's score: the user's own reward, a fork's start, and the penalties."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from envs.core.config.parts import ScoreSettings
from envs.core.game import Frame, Seat, Standing
from envs.core.record import End, Outcome, Step
from envs.core.recorder import Recorder
from envs.core.reward import LENGTH_PART, PENALTY_PART, UserReward
from envs.core.tally import Tally

Standings = Mapping[Seat, Standing]

# Trainers scale a group's scores to unit spread, which would blow rounding noise up into a signal.
DECIMALS = 9


class ScoreSheet:
    """One match's scores. For a fork, each is less what it was at the start."""

    def __init__(self, env: ScoreSettings, reward: UserReward | None, recorder: Recorder) -> None:
        self._env = env
        self._reward = reward
        self._recorder = recorder
        # Only a user's reward needs it while the match is in play.
        self._record = recorder.record if reward else None
        self._origin: Standings = {}
        self._totals: dict[Seat, float] = {}

    async def begin(self, frame: Frame, standings: Standings) -> None:
        """Note the scores at which a fork starts."""
        if self._recorder.setup.horizon or self._recorder.setup.start:
            # A step with no moves, so that a user's reward finds the position where it always does.
            self._origin = await self._rewarded(standings, [Step(turn="", moves={}, frame=frame)])

    async def gains(self, step: Step, standings: Standings) -> dict[Seat, float] | None:
        """What `step` changed, the penalty aside. A user's reward is asked mid-match only if credit needs it."""
        reward, is_training = self._reward, self._recorder.setup.purpose == "train"
        if reward and not (self._env.credit == "to_go" and (is_training or not reward.is_async)):
            return None
        now = self._since_origin(await self._rewarded(standings, [*self._record.steps, step] if self._record else []))
        before, self._totals = self._totals, {seat: math.fsum(now[seat].parts.values()) for seat in now}
        return {seat: round(total - before.get(seat, 0), DECIMALS) for seat, total in self._totals.items()}

    async def outcomes(self, standings: Standings) -> dict[Seat, Outcome]:
        rewarded = await self._rewarded(standings, self._record.steps if self._record else [])
        return self._penalised(self._since_origin(rewarded), self._recorder.tally)

    def valued(self, standings: Standings, values: Mapping[Seat, float]) -> dict[Seat, Outcome]:
        """The outcomes with each seat's value in place of the game's score."""
        valued = {seat: replace(own, parts={"value": values.get(seat, 0.0)}) for seat, own in standings.items()}
        return self._penalised(valued, self._recorder.tally)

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
            parts = {**standing.parts, PENALTY_PART: 0.0 - self._env.invalid_penalty * tally.penalised_share(seat)}
            if self._env.length_penalty:
                parts[LENGTH_PART] = 0.0 - self._env.length_penalty * tally.mean_length(seat) / 1000
            outcomes[seat] = Outcome(
                score=round(math.fsum(parts.values()), DECIMALS),
                parts={name: round(value, DECIMALS) for name, value in parts.items()},
                won=standing.won,
                stats={"turns": float(tally.steps), **standing.stats},
                invalid_share=tally.invalid_share(seat),
                rejected_share=tally.rejected_share(seat),
                out=standing.out,
            )
        return outcomes

    async def _rewarded(self, standings: Standings, steps: list[Step]) -> Standings:
        """The standings with the parts of the user's reward in place of the game's, if there is one."""
        if not (self._reward and self._record):
            return standings
        end = End(status="finished", outcomes=self._penalised(standings, Tally(steps, self._record.calls)))
        parts = await self._reward.parts(replace(self._record, steps=steps, end=end))
        return {seat: replace(own, parts=parts.get(seat, own.parts)) for seat, own in standings.items()}


def standardised(scores: Sequence[float], *, scaled: bool = True) -> list[float]:
    """The advantages inside a group: z-scores, and 0 where all tie. Unless `scaled`, they are only centred."""
    mean, spread = statistics.fmean(scores), statistics.pstdev(scores)
    return [(score - mean) / (spread if scaled else 1) if spread else 0.0 for score in scores]


def score_of_play(outcome: Outcome) -> float:
    """A score less its penalties, which shape training and say nothing of who played better."""
    earned = (part for name, part in outcome.parts.items() if name not in (PENALTY_PART, LENGTH_PART))
    return round(math.fsum(earned), DECIMALS - 2)  # Each part is rounded, so equal sums may differ in the last place.


def share_won(score: float, other: float) -> float:
    """A tie is half a win."""
    return 0.5 if score == other else float(score > other)
