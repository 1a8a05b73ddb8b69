"""A cohort's rows as Atropos spells them, with the fillers that its trainers need."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, TypeVar

import msgspec

from envs.core.config.parts import POLICY
from envs.core.game import Seat
from envs.core.record import Record
from envs.run.models.model_set import ModelSet
from envs.run.play.cohort_result import Encoded, metric_prefixes
from envs.training.credit import Credit, credit_of, match_credit
from envs.training.rows import Row
from proxy.calls import Message

Value = TypeVar("Value")

GROUP_VERSION = 1
MASKED = -100
# No logprob is positive, and one trainer finds the prompt by this value and not by the mask.
MASKED_LOGPROB = 1.0


class Group(TypedDict):
    """A group in the rollout server's fields. Every list has an item for each match of the cohort."""

    tokens: list[list[int]]
    masks: list[list[int]]
    scores: list[float]
    advantages: list[list[float]]
    inference_logprobs: list[list[float]]
    overrides: list[dict[str, bool]]
    generation_params: dict[str, Any]
    group_overrides: dict[str, Any]
    messages: NotRequired[list[list[Message]]]


class EncodedGroup(NamedTuple):
    """A group as JSON, ready to be posted or written."""

    json: bytes
    longest_row: int


async def encode_groups(cohort: Sequence[Record], models: ModelSet) -> Encoded[EncodedGroup]:
    """A whole cohort's groups, less any ties that are withheld."""
    encoded, env, policy = Encoded[EncodedGroup](), models.config.env, models.by_name[POLICY]
    if not all(record.finished for record in cohort):
        return encoded
    params = policy.sampling.model_dump(exclude={"seed"}) | {"max_tokens": policy.max_reply_tokens}
    prefix, ties = metric_prefixes(cohort[0].setup, env)[0], []
    for seat in cohort[0].setup.policy_seats:
        for group in groups_of(
            cohort, seat, credit_of(env), generation_params=params, with_messages=env.include_messages
        ):
            lengths = [*map(len, group["tokens"])]
            encoded.rows += len(lengths)
            encoded.metrics.add(f"{prefix}/filler_share", sum(map(bool, group["overrides"])), len(lengths))
            encoded.metrics.add(f"{prefix}/avg_row_tokens", sum(lengths), len(lengths))
            ties.append(len(set(group["scores"])) == 1)
            if not (ties[-1] and env.ensure_scores_are_not_same):
                encoded.items.append(EncodedGroup(msgspec.json.encode(group), max(lengths)))
            await asyncio.sleep(0)  # A cohort of long games would hold the event loop for a tenth of a second.
    encoded.tied = bool(ties) and all(ties)
    return encoded


def groups_of(
    cohort: Sequence[Record],
    seat: Seat,
    credit: Credit = match_credit,
    *,
    generation_params: dict[str, Any],
    with_messages: bool,
) -> Iterator[Group]:
    """One seat's groups.

    Trainers normalise scores inside a group, so a match that has no row in it cannot be left out: the others'
    advantages would shift, and could change sign. It sends a filler, with its score and no gradient.
    """
    for number, scored in enumerate(credit(cohort, seat)):
        filler = _as_filler(min(filter(None, scored.rows), key=lambda row: len(row.ids)))
        rows = [row or filler for row in scored.rows]
        group = Group(
            tokens=[row.ids for row in rows],
            masks=[_where_sampled(row, row.ids, MASKED) for row in rows],
            scores=scored.scores,
            advantages=[_where_sampled(row, [row.advantage or 0.0] * len(row.ids), 0.0) for row in rows],
            inference_logprobs=[_where_sampled(row, row.logprobs, MASKED_LOGPROB) for row in rows],
            overrides=[{} if row else {"set_advantage_to_zero": True} for row in scored.rows],
            generation_params=generation_params,
            group_overrides={
                "format_version": GROUP_VERSION,
                "cohort_id": cohort[0].setup.cohort_id,
                "seat": seat,
                "row": number,
                "match_ids": [record.setup.match_id for record in cohort],
                "weight_versions": [row.weight_versions for row in rows],
                "match_scores": [record.outcomes[seat].score for record in cohort],
                "invalid_shares": [record.outcomes[seat].invalid_share for record in cohort],
            },
        )
        if not cohort[0].setup.scales_advantages:
            group["group_overrides"]["scale_advantages"] = False
        if with_messages:
            group["messages"] = [row.messages for row in rows]
        yield group


def _as_filler(row: Row) -> Row:
    """The row cut after its first sampled token, since a wholly masked one can crash a trainer."""
    end = row.mask.index(1) + 1
    return Row(row.ids[:end], row.mask[:end], row.logprobs[:end], weight_versions=row.weight_versions[:1])


def _where_sampled(row: Row, values: list[Value], otherwise: Value) -> list[Value]:
    """`values` where the row was sampled, and `otherwise` elsewhere. It copies whole replies, for speed."""
    spelt, mask, end = [otherwise] * len(values), [*row.mask, 0, 1], 0
    while (start := mask.index(1, end)) < len(values):
        end = mask.index(0, start)
        spelt[start:end] = values[start:end]
    return spelt
