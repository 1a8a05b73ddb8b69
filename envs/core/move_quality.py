"""Move quality: how much value each of the policy's decisions gives away against an expert bot's."""

import asyncio
import random
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from envs.core.game import Decision, Seat
from envs.core.players import Play
from envs.core.record import End, Review, Setup
from envs.core.scoring import DECIMALS
from envs.core.seeds import derive_seed
from envs.core.spec import Expert


@dataclass(frozen=True)
class Reviewer:
    """The expert who looks over the policy's shoulder in one match. It changes nothing in the play."""

    expert: Expert
    setup: Setup
    _reviews: list[Review] = field(default_factory=list)

    async def review(self, turn: str, decisions: Mapping[Seat, Decision[Any]], plays: Mapping[Seat, Play]) -> None:
        for seat in self.setup.policy_seats:
            if seat in decisions and not (reading := plays[seat].reading).talk:
                await asyncio.to_thread(self._review, turn, seat, decisions[seat], reading.action)

    def added_to(self, end: End) -> End:
        """The end with the reviews, and with each of the policy's seats' mean `value_loss` among its stats."""
        outcomes = dict(end.outcomes)
        for seat in self.setup.policy_seats:
            losses = [review.loss for review in self._reviews if review.seat == seat]
            stats = outcomes[seat].stats | {"value_loss": round(statistics.fmean(losses or [0]), DECIMALS)}
            outcomes[seat] = outcomes[seat].model_copy(update={"stats": stats})
        return end.model_copy(update={"outcomes": outcomes, "reviews": self._reviews})

    def _review(self, turn: str, seat: Seat, decision: Decision[Any], action: object) -> None:
        expert, view, seed = self.expert, decision.view, derive_seed(self.setup.seed, "review", seat, turn)
        better = expert.bot(view, random.Random(seed))
        # On chance that the expert has not seen, or it would be paid for fitting its own draws.
        ours, theirs = (expert.worth(view, each, derive_seed(seed, "worth")) for each in (action, better))
        if ours is not None and theirs is not None:
            loss = round(theirs - ours, DECIMALS)
            self._reviews.append(Review(turn=turn, seat=seat, loss=loss, better=decision.write(better)))
