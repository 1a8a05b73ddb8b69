"""Credit assignment: from a cohort's records to rows with scores and advantages."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Protocol, TypeVar

from envs.core.config.parts import ScoreSettings
from envs.core.game import Seat
from envs.core.record import Record
from envs.core.reward import LENGTH_PART, PENALTY_PART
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
    """The credit that the settings name. `value` uses `match_credit`, since its match is one decision."""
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
        advantages = standardised(group.scores, scaled=cohort[0].setup.scales_advantages)
        for found, score, advantage in zip(group.rows, group.scores, advantages, strict=True):
            if found:
                found.score, found.advantage = score, advantage
    return groups


class ToGo:
    """A seat's score to go, in each match of a cohort: what followed a turn."""

    def __init__(self, cohort: Sequence[Record], seat: Seat, discount: float) -> None:
        self._matches = [_Course(record, seat, discount) for record in cohort]

    def scores_at(self, turn: str) -> list[float]:
        """Each match's score to go.

        Where some lack the turn, as a retreat may be lacking, they may have booked elsewhere what it brings. So the
        gains then count from the last turn that all have in the same one of the game's turns, or else from its start.
        """
        route = next(match for match in self._matches if turn in match.places)
        elapsed = route.elapsed[at := route.places[turn]]
        earlier = route.turns[bisect_left(route.elapsed, elapsed) : at + 1][::-1]
        # One whose last step came just before says nothing of this turn, and so scores as the others do.
        just_ended = [match for match in self._matches if turn not in match.places and match.turns[-1] in earlier]
        in_play = [match for match in self._matches if match.elapsed[-1] >= elapsed and match not in just_ended]
        shared = next((each for each in earlier if all(each in match.places for match in in_play)), None)
        scores = {match: match.score_from(turn, earlier, shared, elapsed) for match in in_play}
        scores |= dict.fromkeys(just_ended, round(statistics.fmean(scores.values()), DECIMALS - 2))
        return [scores.get(match, 0.0) for match in self._matches]


class _Course:
    """One match's steps, with a seat's discounted gains and penalties from each step on."""

    def __init__(self, record: Record, seat: Seat, discount: float) -> None:
        self._discount = discount
        self.turns = [step.turn for step in record.steps]
        self.places = {turn: at for at, turn in enumerate(self.turns)}
        self.elapsed = [step.elapsed for step in record.steps]
        moves, parts = [step.moves.get(seat) for step in record.steps], record.outcomes[seat].parts
        by_turn = {call.turn: call.length for call in record.calls if call.seat == seat}
        faults = _shared_out(parts[PENALTY_PART], [move.faults if move else 0 for move in moves])
        lengths = [
            by_turn.get(turn, 0) if move and not move.talk else 0 for turn, move in zip(self.turns, moves, strict=True)
        ]
        for_length = _shared_out(parts.get(LENGTH_PART, 0), lengths)
        self._gains = self._to_go([step.gains[seat] for step in record.steps if step.gains is not None])
        self._penalties = self._to_go([*map(add, faults, for_length)])

    def score_from(self, turn: str, earlier: list[str], shared: str | None, elapsed: int) -> float:
        """The gains from the turn `shared` on, and the penalties from `turn` or the step in its place."""
        start = bisect_left(self.elapsed, elapsed)
        own = next((self.places[each] + (each != turn) for each in earlier if each in self.places), start)
        first = self.places.get(shared or "", start)
        return round(self._from(self._gains, first, elapsed) + self._from(self._penalties, own, elapsed), DECIMALS - 2)

    def _from(self, totals: list[float], at: int, elapsed: int) -> float:
        return totals[at] * self._discount ** max(0, self.elapsed[at] - elapsed) if at < len(totals) else 0.0

    def _to_go(self, amounts: list[float]) -> list[float]:
        totals, total, later = [], 0.0, math.inf
        for amount, elapsed in zip(reversed(amounts), reversed(self.elapsed), strict=True):
            total, later = amount + (total and total * self._discount ** (later - elapsed)), elapsed
            totals.append(total)
        return totals[::-1]


def _shared_out(total: float, weights: Sequence[float]) -> list[float]:
    whole = sum(weights) or 1
    return [total * weight / whole for weight in weights]
