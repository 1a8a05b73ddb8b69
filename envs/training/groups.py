"""A cohort's rows as groups, such that every decision gets the advantage of its whole match."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from envs.core.game import Seat
from envs.core.record import Record
from envs.core.scoring import standardised
from envs.training.credit import ToGo
from envs.training.rows import MASKED, Row, rows_of
from proxy.calls import Message

GROUP_VERSION = 1


class Group(TypedDict):
    """The rollout server's fields. Every list has an item for each match of the cohort."""

    tokens: list[list[int]]
    masks: list[list[int]]
    scores: list[float]
    advantages: list[list[float]]
    inference_logprobs: list[list[float]]
    overrides: list[dict[str, bool]]
    generation_params: dict[str, Any]
    group_overrides: dict[str, Any]
    messages: NotRequired[list[list[Message]]]


def groups_of(
    cohort: Sequence[Record],
    seat: Seat,
    *,
    generation_params: dict[str, Any],
    with_messages: bool,
    discount: float | None = None,
) -> list[Group]:
    """Group k holds row k of each match.

    Trainers normalise scores inside a group, so a match with no row k cannot be left out: the others'
    advantages would shift, and could change sign. It sends a filler, with its score and no gradient.

    With a `discount`, a group holds the rows that begin at one turn, and each match has its score from that turn on.
    """
    matches = [rows_of(record, seat) for record in cohort]
    places: dict[int | str, list[Row | None]] = {}
    for index, own in enumerate(matches):
        for k, row in enumerate(own):
            places.setdefault(k if discount is None else row.first_turn, [None] * len(cohort))[index] = row
    to_go = None if discount is None else ToGo(cohort, seat, discount)
    groups = []
    for k, (place, found) in enumerate(places.items()):
        filler = min(filter(None, found), key=lambda row: len(row.tokens)).as_filler()
        real, rows = [row is not None for row in found], [row or filler for row in found]
        scores = to_go.scores_at(str(place)) if to_go else [record.outcomes[seat].score for record in cohort]
        advantages = standardised(scores)
        group = Group(
            tokens=[row.tokens for row in rows],
            masks=[row.masks for row in rows],
            scores=scores,
            advantages=[
                [advantage if is_real and mask != MASKED else 0.0 for mask in row.masks]
                for row, advantage, is_real in zip(rows, advantages, real, strict=True)
            ],
            inference_logprobs=[row.logprobs for row in rows],
            overrides=[{} if is_real else {"set_advantage_to_zero": True} for is_real in real],
            generation_params=generation_params,
            group_overrides={
                "format_version": GROUP_VERSION,
                "cohort_id": cohort[0].setup.cohort_id,
                "seat": seat,
                "row": k,
                "match_ids": [record.setup.match_id for record in cohort],
                "weight_versions": [row.weight_versions for row in rows],
                "match_scores": [record.outcomes[seat].score for record in cohort],
                "invalid_shares": [record.outcomes[seat].invalid_share for record in cohort],
            },
        )
        if with_messages:
            group["messages"] = [row.messages for row in rows]
        groups.append(group)
    return groups


def is_tied(group: Group) -> bool:
    return len(set(group["scores"])) == 1


def count_fillers(group: Group) -> int:
    return sum(map(bool, group["overrides"]))
