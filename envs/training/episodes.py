"""A match as a trainer sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envs.core.game import Seat
from envs.core.record import Record
from envs.core.scoring import standardised
from envs.training.credit import Credit
from envs.training.rows import Row


@dataclass(frozen=True)
class Episode:
    """One match. `scores` and `rows` are by the policy's seats, and empty where it is void."""

    # Why it has no scores, or None.
    void: str | None
    scores: dict[Seat, float]
    rows: dict[Seat, list[Row]] = field(repr=False)
    record: Record = field(repr=False)


def episodes_of(cohort: Sequence[Record], credit: Credit) -> list[Episode]:
    """An episode for each record. Advantages are taken over the matches that finished.

    If the reward failed in one, all are void: a judge that fails on some kind of play would bias the rest.
    """
    ends = [record.end for record in cohort if record.end]
    unscored = next((f"its cohort is dropped, since {end.reason}" for end in ends if end.reward_failed), None)
    episodes = []
    for record, end in zip(cohort, ends, strict=True):
        void = unscored if record.finished else end.reason or end.status
        seats = () if void else record.setup.policy_seats
        scores = {seat: end.outcomes[seat].score for seat in seats}
        episodes.append(Episode(void, scores, {seat: [] for seat in seats}, record))
    if finished := [episode for episode in episodes if not episode.void]:
        for seat in finished[0].scores:
            groups = credit([episode.record for episode in finished], seat)
            for index, episode in enumerate(finished):
                found = filter(None, (group.rows[index] for group in groups))
                episode.rows[seat] = sorted(found, key=lambda row: row.number)
    return episodes


def advantages(episodes: Sequence[Episode]) -> list[dict[Seat, float]]:
    """For each episode, by seat: its score's z-score among the finished matches. A void one gets an empty dict.

    A match counts once, however many rows it has, and a seat is compared only with itself. Under `credit: value`,
    scores are centred and not scaled.
    """
    by_episode: list[dict[Seat, float]] = [{} for _ in episodes]
    for seat in dict.fromkeys(seat for episode in episodes for seat in episode.scores):
        scored = {index: episode.scores[seat] for index, episode in enumerate(episodes) if seat in episode.scores}
        scaled = episodes[0].record.setup.scales_advantages
        for index, advantage in zip(scored, standardised([*scored.values()], scaled=scaled), strict=True):
            by_episode[index][seat] = advantage
    return by_episode
