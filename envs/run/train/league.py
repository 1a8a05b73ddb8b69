"""Drawing each cohort's opponents."""

import math
import random
from collections.abc import Sequence

from envs.core.config.parts import Lineup, SeatSettings

# How much of a running figure each new match makes up.
_RECENCY = 0.05
# The easiest line-up keeps this much of its weight, so that a slip against it is noticed.
_LEAST_FAVOUR = 0.1


class League:
    """The policy's recent scores against each line-up, by which a cohort's opponents are drawn."""

    def __init__(self) -> None:
        self._means: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._variance = 0.0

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

    def draw(self, env: SeatSettings, rng: random.Random) -> Lineup:
        lineups = env.training_lineups
        return rng.choices(lineups, self.weights(lineups, hardest=env.pool_sampling == "hardest"))[0]
