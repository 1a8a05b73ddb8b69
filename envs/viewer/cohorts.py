"""A match beside the rest of its cohort: how it ranks, and where its play first differs from theirs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from envs.core.game import Seat
from envs.core.record import Move, Record
from envs.core.scoring import standardised
from envs.viewer.summaries import Summary

# What a written action holds beside the play itself: a seat's notes, which hardly ever repeat, and the tags around it.
_NO_PLAY = re.compile(r"<notes>.*</notes>|^<\w+>|</\w+>$", re.DOTALL | re.MULTILINE)


class Choice(NamedTuple):
    """What a seat did in one step: the lines of its action, and how many of its parts got the default."""

    lines: list[str]
    faults: int
    rejected: list[str]


class Turn(NamedTuple):
    """One step of a match, as it is compared."""

    name: str
    choices: Mapping[Seat, Choice]
    is_talk: bool


class Parting(NamedTuple):
    """A step in which two matches differ: its index, the seats that differ, and the other match's turn."""

    step: int
    seats: list[Seat]
    theirs: Turn


@dataclass(frozen=True, slots=True)
class Placing:
    """How one match ranks in its cohort, by one seat's score."""

    match: Summary
    score: float
    rank: int
    advantage: float


def placings(cohort: Sequence[Summary], seat: Seat) -> list[Placing]:
    """A cohort's finished matches, ranked by the score of one of the policy's seats, best first."""
    scored = [match for match in cohort if seat in match.seats and seat in match.scores]
    scored.sort(key=lambda match: (-match.scores[seat], match.match_id))
    scores = [match.scores[seat] for match in scored]
    advantages = standardised(scores, scaled=scored[0].scales_advantages) if scores else []
    return [
        Placing(match, score, scores.index(score) + 1, advantage)
        for match, score, advantage in zip(scored, scores, advantages, strict=True)
    ]


def mean_advantage(match: Summary, cohort: Sequence[Summary]) -> float | None:
    """A match's advantage, as the mean over the policy's seats. None if there is no other to compare it with."""
    ranked = [placed for seat in match.seats if len(placed := placings(cohort, seat)) > 1]
    own = [placing.advantage for placed in ranked for placing in placed if placing.match is match]
    return sum(own) / len(own) if own else None


def turns_of(record: Record) -> list[Turn]:
    return [
        Turn(
            step.turn,
            {seat: _choice(move) for seat, move in step.moves.items()},
            # Only a model's move is marked as talk.
            is_talk="press" in step.frame or any(move.talk for move in step.moves.values()),
        )
        for step in record.steps
    ]


def partings(own: Sequence[Turn], other: Sequence[Turn]) -> list[Parting]:
    """Where two matches first differ; and if that is in talk, which hardly ever repeats, where their moves first do.

    There is none if they played alike for as long as both went on.
    """
    steps = list(enumerate(own))
    first = _first_parting(steps, other)
    if not (first and first.theirs.is_talk):
        return [first] if first else []
    moves = [(step, turn) for step, turn in steps if not turn.is_talk]
    in_moves = _first_parting(moves, [turn for turn in other if not turn.is_talk])
    return [first, in_moves] if in_moves and in_moves.step > first.step else [first]


def _first_parting(own: Sequence[tuple[int, Turn]], other: Sequence[Turn]) -> Parting | None:
    for (step, ours), theirs in zip(own, other, strict=False):
        seats = {**ours.choices, **theirs.choices}
        if differing := [seat for seat in seats if _played(ours, seat) != _played(theirs, seat)]:
            return Parting(step, differing, theirs)
    return None


def _choice(move: Move) -> Choice:
    lines = [line for line in _NO_PLAY.sub("", move.action).splitlines() if line.strip()]
    return Choice(lines, move.faults, [rejection.text for rejection in move.rejected])


def _played(turn: Turn, seat: Seat) -> tuple[list[str], int] | None:
    """What makes a choice the same as another. The order of its lines does not, but a fault does: it is penalised."""
    choice = turn.choices.get(seat)
    return (sorted(choice.lines), choice.faults) if choice else None
