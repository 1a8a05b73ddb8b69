"""The little that is kept of each record, and how a match compares with its cohort."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envs.core.game import Seat
from envs.core.record import Record
from envs.core.scoring import standardised

_NO_REASON = {
    "stopped": "The run ended before the match did.",
    "unfinished": "The record has no end: the match is still in play, or its run was killed.",
}


@dataclass(frozen=True, slots=True)
class Summary:
    """The few facts about a match that the index and the comparison with its cohort need."""

    path: Path
    match_id: str
    cohort_id: str
    lineup: str
    seats: tuple[Seat, ...]
    steps: int
    # finished, void, stopped or unfinished
    status: str
    reason: str
    # Of the policy's seats, in a finished match.
    scores: Mapping[Seat, float]
    won: bool
    invalid_share: float
    scales_advantages: bool = True

    @property
    def score(self) -> float:
        """The mean score of the policy's seats."""
        return _mean(list(self.scores.values()))

    @property
    def cohort(self) -> tuple[Path, str]:
        """The key of its cohort. It includes the folder, since two runs of one evaluation may name cohorts alike."""
        return self.path.parent, self.cohort_id


@dataclass(frozen=True, slots=True)
class Placing:
    """How one match ranks in its cohort, by one seat's score."""

    match: Summary
    score: float
    rank: int
    advantage: float


def summarise(path: Path, record: Record) -> Summary:
    setup = record.setup
    status = record.end.status if record.end else "unfinished"
    own = {seat: outcome for seat, outcome in record.outcomes.items() if seat in setup.policy_seats}
    return Summary(
        path=path,
        match_id=setup.match_id,
        cohort_id=setup.cohort_id,
        lineup=setup.lineup,
        seats=setup.policy_seats,
        steps=len(record.steps),
        status=status,
        reason=(record.end and record.end.reason) or _NO_REASON.get(status, ""),
        scores={seat: outcome.score for seat, outcome in own.items()},
        won=any(outcome.won for outcome in own.values()),
        invalid_share=_mean([outcome.invalid_share for outcome in own.values()]),
        scales_advantages=setup.scales_advantages,
    )


def placings(cohort: Sequence[Summary], seat: Seat) -> list[Placing]:
    """A cohort's matches ranked by one seat's score, best first."""
    scored = [match for match in cohort if seat in match.scores]
    scored.sort(key=lambda match: (-match.scores[seat], match.match_id))
    scores = [match.scores[seat] for match in scored]
    advantages = standardised(scores, scaled=scored[0].scales_advantages) if scores else []
    return [
        Placing(match, score, scores.index(score) + 1, advantage)
        for match, score, advantage in zip(scored, scores, advantages, strict=True)
    ]


def _mean(values: Sequence[float]) -> float:
    return statistics.fmean(values) if values else 0.0
