"""What a tournament keeps of each match, and those as ratings.json."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envs.core.game import Seat
from envs.core.record import Record, weight_versions_of
from envs.core.scoring import score_of_play, share_won
from envs.evaluation.tournament.folder import TOURNAMENT_VERSION
from envs.evaluation.tournament.tables import linked_to

# By the name of its mean: a figure, and how much it counts in that mean.
Measures = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class MatchResult:
    """A tournament's match that is finished or void. A void one has no scores."""

    match_id: str
    seed: int
    # Why it is void, or else empty.
    void: str
    # By the game alone: a penalty shapes training, and wins no match.
    scores: dict[Seat, float]
    measures: dict[Seat, Measures]
    # The weights that each seat's calls were sampled from, where a server names them.
    weight_versions: dict[Seat, list[str]]

    @classmethod
    def of(cls, record: Record) -> "MatchResult":
        setup = record.setup
        outcomes = {seat: record.outcomes[seat] for seat in setup.players if seat in record.outcomes}
        return cls(
            setup.match_id,
            setup.seed,
            (record.end.reason or "void") if record.end and record.void else "",
            {seat: score_of_play(outcome) for seat, outcome in outcomes.items()},
            {seat: _measures(record, seat) for seat in outcomes},
            {seat: weight_versions_of(call for call in record.calls if call.seat == seat) for seat in outcomes},
        )


# A match's entrant in each seat, and how it went.
Seated = tuple[Mapping[Seat, str], MatchResult]


def standings_of(
    game: str, matches: Sequence[Seated], entrants: Sequence[str], *, anchor: str, scheduled: int
) -> dict[str, Any]:
    """The contents of ratings.json, best entrant first. It can take seconds."""
    from envs.evaluation.tournament.ratings import Placing, rate

    finished = [(seating, result) for seating, result in matches if not result.void]
    # Of the distance to anyone else the matches say nothing, so that rating would be the prior's alone.
    linked = linked_to(anchor, (seating.values() for seating, _ in finished))
    placings = [Placing(result.seed, seating, result.scores) for seating, result in finished]
    ratings = rate([each for each in placings if linked.issuperset(each.entrants.values())], anchor)
    played = Counter(name for seating, _ in finished for name in set(seating.values()))
    names = list(dict.fromkeys([*entrants, *sorted(played)]))
    names.sort(key=lambda name: -ratings.entrants[name].mean if name in ratings.entrants else math.inf)

    def entry(name: str) -> dict[str, float | None]:
        rating, low, high = (value and round(value, 1) for value in ratings.entrants.get(name, [None] * 3))
        return {"rating": rating, "rating_low": low, "rating_high": high, "matches": played[name]}

    return {
        "format": "turnhall.ratings",
        "version": TOURNAMENT_VERSION,
        "game": game,
        "anchor": anchor,
        "complete": len(finished) == scheduled,
        "num_scheduled": scheduled,
        "num_completed": len(finished),
        "num_void": len(matches) - len(finished),
        "ratings": {name: entry(name) for name in names},
        "seats": {seat: round(advantage, 1) for seat, advantage in ratings.seats.items()},
        "cross_play": _cross_play(finished, names),
        "measures": _mean_measures(finished, names),
    }


def changed_weights(matches: Sequence[Seated]) -> dict[str, list[str]]:
    """The entrants whose finished matches were played with several versions of their weights, and those."""
    versions: dict[str, dict[str, None]] = defaultdict(dict)
    for seating, result in matches:
        for seat, own in result.weight_versions.items():
            versions[seating[seat]] |= dict.fromkeys(own)
    return {name: list(own) for name, own in versions.items() if len(own) > 1}


def _measures(record: Record, seat: Seat) -> Measures:
    calls = [call for call in record.calls if call.seat == seat]
    per_seat = record.outcomes[seat].measures() | {
        "avg_tokens": sum(call.prompt_tokens + call.reply_tokens for call in calls),
        "avg_cost": sum(call.cost for call in calls),
    }
    measures: Measures = {name: (float(value), 1) for name, value in per_seat.items()}
    if calls:
        measures["cut_off_rate"] = (sum(call.finish == "length" for call in calls), len(calls))
    return measures


def _cross_play(finished: Sequence[Seated], names: Sequence[str]) -> dict[str, dict[str, dict[str, float]]]:
    """For each two that have met: how often the first scored more, with a tie as half, and in how many matches."""
    shares: dict[tuple[str, str], list[float]] = defaultdict(list)
    met: Counter[tuple[str, str]] = Counter()
    for seating, result in finished:
        met.update(itertools.permutations(set(seating.values()), 2))
        for ours, theirs in itertools.permutations(seating, 2):
            shares[seating[ours], seating[theirs]].append(share_won(result.scores[ours], result.scores[theirs]))
    return {
        one: {
            other: {"ahead_share": sum(shares[one, other]) / len(shares[one, other]), "matches": met[one, other]}
            for other in names
            if met[one, other]
        }
        for one in names
    }


def _mean_measures(finished: Sequence[Seated], names: Sequence[str]) -> dict[str, dict[str, float]]:
    """Each entrant's means over the seats that it has played."""
    own: dict[str, list[Measures]] = {name: [] for name in names}
    for seating, result in finished:
        for seat, name in seating.items():
            own[name].append(result.measures[seat])

    def mean(seats: Sequence[Measures], measure: str) -> float:
        # As in an evaluation, a part of the score that a match lacks is 0 there.
        amounts, counts = zip(*(seat.get(measure, (0, 1)) for seat in seats), strict=True)
        return math.fsum(amounts) / math.fsum(counts)

    return {
        name: {measure: mean(seats, measure) for measure in {key: None for seat in seats for key in seat}}
        for name, seats in own.items()
    }
