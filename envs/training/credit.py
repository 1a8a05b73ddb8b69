"""Credit assignment: from a cohort's records to rows with scores and advantages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from envs.core.config.parts import ScoreSettings
from envs.core.game import Seat
from envs.core.record import Record
from envs.core.reward import PENALTY_PART
from envs.core.scoring import DECIMALS, standardised
from envs.training.rows import Row, rows_of

Key = TypeVar("Key")


@dataclass(frozen=True)
class RowGroup:
    """Rows that share a baseline. Each list has an item for each match, and a match with no such row still scores."""

    rows: list[Row | None]
    scores: list[float]


class Credit(Protocol):
    """A way to score one seat's rows in a cohort of finished matches."""

    def __call__(self, cohort: Sequence[Record], seat: Seat) -> list[RowGroup]: ...


def credit_of(env: ScoreSettings) -> Credit:
    return partial(to_go_credit, discount=env.discount) if env.credit == "to_go" else match_credit


def match_credit(cohort: Sequence[Record], seat: Seat) -> list[RowGroup]:
    """Group k holds row k of each match, and every row has its match's score."""
    scores = [record.outcomes[seat].score for record in cohort]
    return _grouped(cohort, seat, lambda place, row: place, lambda place: scores)


def to_go_credit(cohort: Sequence[Record], seat: Seat, discount: float) -> list[RowGroup]:
    """A group holds the rows that begin at one turn, and each match has its score from that turn on."""
    return _grouped(cohort, seat, lambda place, row: row.first_turn, ToGo(cohort, seat, discount).scores_at)


def _grouped(
    cohort: Sequence[Record], seat: Seat, key_of: Callable[[int, Row], Key], scores_at: Callable[[Key], list[float]]
) -> list[RowGroup]:
    by_key: dict[Key, list[Row | None]] = {}
    for index, record in enumerate(cohort):
        for place, row in enumerate(row for row in rows_of(record, seat) if row.ids):
            by_key.setdefault(key_of(place, row), [None] * len(cohort))[index] = row
    groups = [RowGroup(rows, scores_at(key)) for key, rows in by_key.items()]
    for group in groups:
        for found, score, advantage in zip(group.rows, group.scores, standardised(group.scores), strict=True):
            if found:
                found.score, found.advantage = score, advantage
    return groups


class ToGo:
    """A seat's score to go, in each match of a cohort: what followed a turn."""

    def __init__(self, cohort: Sequence[Record], seat: Seat, discount: float) -> None:
        self._scores = [_scores_to_go(record, seat, discount) for record in cohort]
        self._turns = [[step.turn for step in record.steps] for record in cohort]

    def scores_at(self, turn: str) -> list[float]:
        """Each match's score to go. One that has no such turn counts from the step that took its place."""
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
