"""Scoring a row by what followed its first decision."""

import math
from collections.abc import Sequence

from envs.core.game import Seat
from envs.core.record import Record
from envs.core.reward import PENALTY_PART
from envs.core.scoring import DECIMALS


class ToGo:
    def __init__(self, cohort: Sequence[Record], seat: Seat, discount: float) -> None:
        self._scores = [_scores_to_go(record, seat, discount) for record in cohort]
        self._turns = [[step.turn for step in record.steps] for record in cohort]

    def scores_at(self, turn: str) -> list[float]:
        """Each match's. One that has no such turn, a retreat say, counts from the step that took its place."""
        route = next(turns for turns in self._turns if turn in turns)
        before = route[: route.index(turn)][::-1]
        scores = []
        for turns, own in zip(self._turns, self._scores, strict=True):
            shared = None if turn in own else next((earlier for earlier in before if earlier in own), None)
            later = [turn] if turn in own else turns[turns.index(shared) + 1 :] if shared else turns
            scores.append(own[later[0]] if later else 0.0)
        return scores


def _scores_to_go(record: Record, seat: Seat, discount: float) -> dict[str, float]:
    """By turn: the score from that step on, with each later turn of the game counting `discount` times less."""
    faults = [step.moves[seat].faults if seat in step.moves else 0 for step in record.steps]
    penalty_a_fault = record.outcomes[seat].parts[PENALTY_PART] / max(1, sum(faults))
    scores, total, later = {}, 0.0, math.inf
    for step, count in zip(reversed(record.steps), reversed(faults), strict=True):
        assert step.gains is not None
        total = step.gains[seat] + count * penalty_a_fault + (total and total * discount ** (later - step.elapsed))
        scores[step.turn], later = round(total, DECIMALS - 2), step.elapsed
    return scores
