"""Drawing each cohort's opponents."""

import itertools
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from envs.core.config.parts import Lineup, SeatSettings
from envs.core.game import Seat
from envs.core.record import End, Setup
from envs.core.scoring import score_of_play, share_won

# How much of a running figure each new match or cohort makes up.
_RECENCY = 0.05
# Every line-up keeps this much of its weight, so that a change against it is noticed.
_LEAST_FAVOUR = 0.1
# As a share of opponents beaten. It is narrow since a rout has a wide spread too, in how fast the policy dies.
_NEAR_PAR = 0.15


@dataclass
class _Contest:
    """Running means over the cohorts against one line-up."""

    cohorts: int = 0
    # The standard deviation of the policy's play within a cohort, and the share of its opponents that it beat.
    spread: float = 0
    beaten: float = 0

    def add(self, spread: float, beaten: float) -> None:
        self.cohorts += 1
        recency = max(_RECENCY, 1 / self.cohorts)
        self.spread += (spread - self.spread) * recency
        self.beaten += (beaten - self.beaten) * recency

    @property
    def promise(self) -> float:
        """How much there is to learn here: the spread, falling steeply as the result leaves par."""
        return self.spread * math.exp(-(((self.beaten - 0.5) / _NEAR_PAR) ** 2))


class League:
    """The policy's recent scores against each line-up, by which a cohort's opponents are drawn."""

    def __init__(self) -> None:
        self._means: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._variance = 0.0
        self._contests: dict[str, _Contest] = {}

    def learn(self, setup: Setup, ends: Sequence[End]) -> None:
        """Take in a cohort's finished matches."""
        for end, seat in itertools.product(ends, setup.policy_seats):
            self.observe(setup.lineup, end.outcomes[seat].score)
        if len(ends[0].outcomes) == len(setup.policy_seats) < len(setup.players):
            return  # The opponents' outcomes are sent only under `even`, which a live edit may yet choose.
        contest = self._contests.setdefault(setup.lineup, _Contest())
        for seat in setup.policy_seats:
            plays = [score_of_play(end.outcomes[seat]) for end in ends]
            mean = statistics.fmean(plays)
            spread = math.sqrt(statistics.fmean((play - mean) ** 2 for play in plays))
            contest.add(spread, statistics.fmean(_share_beaten(end, seat, setup.policy_seats) for end in ends))

    def observe(self, lineup: str, score: float) -> None:
        count = self._counts[lineup] = self._counts.get(lineup, 0) + 1
        gap = score - self._means.get(lineup, score)
        self._means[lineup] = score - gap * (1 - max(_RECENCY, 1 / count))
        self._variance += (gap**2 - self._variance) * max(_RECENCY, 1 / sum(self._counts.values()))

    def weights(self, lineups: Sequence[Lineup], *, hardest: bool) -> list[float]:
        """Each line-up's weight in the draw.

        For `hardest`, a weight falls by e for each standard deviation that the policy does better there.
        """
        known = [self._means[lineup.label] for lineup in lineups if lineup.label in self._means and lineup.weight]
        if not (hardest and known):
            return [lineup.weight for lineup in lineups]
        worst, spread = min(known), math.sqrt(self._variance) or 1e-9
        # A line-up that is new counts as the hardest, until it has been played.
        ease = [max(0.0, self._means.get(lineup.label, worst) - worst) / spread for lineup in lineups]
        return [lineup.weight * max(_LEAST_FAVOUR, math.exp(-e)) for lineup, e in zip(lineups, ease, strict=True)]

    def even_weights(self, lineups: Sequence[Lineup]) -> list[float]:
        """Each line-up's weight, times the promise of its contest as a share of the best one's."""
        known = {label: contest.promise for label, contest in self._contests.items()}
        best = max((known.get(lineup.label, 0) for lineup in lineups if lineup.weight), default=0)
        # A line-up that is new counts as the best, until it has been played.
        favours = [known.get(lineup.label, best) / best if best else 1 for lineup in lineups]
        return [lineup.weight * max(_LEAST_FAVOUR, favour) for lineup, favour in zip(lineups, favours, strict=True)]

    def draw(self, env: SeatSettings, rng: random.Random) -> Lineup:
        lineups, how = env.training_lineups, env.pool_sampling
        weights = self.even_weights(lineups) if how == "even" else self.weights(lineups, hardest=how == "hardest")
        return rng.choices(lineups, weights)[0]


def _share_beaten(end: End, seat: Seat, trained: Sequence[Seat]) -> float:
    """Of the opponents that are scored in the same way. A tie counts half, and so par is a half."""
    own = end.outcomes[seat]
    others = [
        other for name, other in end.outcomes.items() if name not in trained and other.parts.keys() == own.parts.keys()
    ]
    wins = [share_won(score_of_play(own), score_of_play(other)) for other in others]
    return statistics.fmean(wins or [0.5])
