"""All that a run needs of a cohort. It is made where the cohort was played, so that one process can serve many."""

import asyncio
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import to_json

from envs.core.config.schema import POLICY, EnvConfig
from envs.core.game import Seat
from envs.core.record import End, Record, Setup
from envs.core.recorder import Recorder
from envs.run.models.model_set import ModelSet
from envs.training.groups import Group, count_fillers, groups_of, is_tied
from envs.training.imitation import examples_of
from envs.training.metrics import Ratios, add_model_conduct, add_outcomes


class ReadyGroup(NamedTuple):
    json: bytes
    longest_row: int


class Examples(NamedTuple):
    """One seat's play in one match, as JSON."""

    seat: Seat
    score: float
    json: list[bytes]


class SampleTurn(NamedTuple):
    match: str
    turn: str
    seat: Seat
    prompt: str
    reply: str
    rejected: str
    score: float


@dataclass
class CohortResult:
    """Below `calls_saved`, it is filled in only for a cohort that is whole."""

    # Of the last attempt at each match.
    ends: list[End]
    voids: int
    calls_saved: int = 0
    # Less any ties that are withheld, though `rows` counts those too.
    groups: list[ReadyGroup] = field(default_factory=list)
    rows: int = 0
    tied: bool = False
    policy_was_called: bool = False
    examples: list[Examples] = field(default_factory=list)
    metrics: Ratios = field(default_factory=Ratios)
    turns: list[SampleTurn] = field(default_factory=list)

    @property
    def whole(self) -> bool:
        return all(end.status == "finished" for end in self.ends)

    @property
    def dropped(self) -> bool:
        return any(end.status == "void" for end in self.ends)


def metric_prefixes(setup: Setup, env: EnvConfig) -> list[str]:
    """The beginnings of the W&B keys that a cohort's outcomes count under."""
    prefix = f"{setup.game}_train"
    return [prefix, f"{prefix}/lineup/{setup.lineup}"] if env.opponent_pool else [prefix]


async def result_of(recorders: Sequence[Recorder], model_set: ModelSet) -> CohortResult:
    """It pauses between its parts, since a cohort of long games would hold the event loop for a tenth of a second."""
    env, records = model_set.config.env, []
    for recorder in recorders:
        records.append(recorder.record)
        await asyncio.sleep(0)
    harvest = CohortResult(
        ends=[recorder.end for recorder in recorders if recorder.end],
        voids=sum(record.setup.attempt + record.void for record in records),
        calls_saved=sum(call.shared for record in records for call in record.calls),
    )
    if not harvest.whole:
        return harvest
    prefix, ties = metric_prefixes(records[0].setup, env)[0], []
    for group in () if env.imitates else _groups(records, model_set):
        rows = group["tokens"]
        harvest.rows += len(rows)
        harvest.metrics.add(f"{prefix}/filler_share", count_fillers(group), len(rows))
        harvest.metrics.add(f"{prefix}/avg_row_tokens", sum(map(len, rows)), len(rows))
        ties.append(is_tied(group))
        if not (ties[-1] and env.ensure_scores_are_not_same):
            harvest.groups.append(ReadyGroup(to_json(group), max(map(len, rows))))
        await asyncio.sleep(0)
    harvest.tied = bool(ties) and all(ties)
    harvest.policy_was_called = any(record.policy_calls for record in records)
    if env.imitates:
        harvest.examples = [
            Examples(seat, record.outcomes[seat].score, [*map(to_json, examples_of(record, seat))])
            for record in records
            for seat in record.setup.policy_seats
        ]
    _measure(harvest, records, env)
    return harvest


def _groups(records: Sequence[Record], model_set: ModelSet) -> Iterator[Group]:
    env, policy = model_set.config.env, model_set.by_name[POLICY]
    params = policy.sampling.model_dump(exclude={"seed"}) | {"max_tokens": policy.max_reply_tokens}
    discount = env.discount if env.credit == "to_go" else None
    for seat in records[0].setup.policy_seats:
        yield from groups_of(
            records, seat, generation_params=params, with_messages=env.include_messages, discount=discount
        )


def _measure(harvest: CohortResult, records: Sequence[Record], env: EnvConfig) -> None:
    metrics, prefixes = harvest.metrics, metric_prefixes(records[0].setup, env)
    for record in records:
        add_model_conduct(metrics, record)
        for prefix in prefixes:
            add_outcomes(metrics, record, prefix)
    versions = {name for record in records for call in record.calls if call.tokens for name in call.weight_versions}
    metrics.add(f"{prefixes[0]}/tie_rate", harvest.tied)
    metrics.add(f"{prefixes[0]}/rows_per_cohort", harvest.rows)
    metrics.add(f"{prefixes[0]}/weight_versions_per_cohort", len(versions), bool(versions))
    shown, rng = env.num_rollouts_per_group_for_logging, random.Random(records[0].setup.seed)
    harvest.turns = [_a_turn(record, rng) for record in records[: None if shown < 0 else shown] if record.policy_calls]


def _a_turn(record: Record, rng: random.Random) -> SampleTurn:
    call = rng.choice(record.policy_calls)
    move = next(step.moves[call.seat] for step in record.steps if step.turn == call.turn)
    rejected = "; ".join(f"{rejection.text}: {rejection.reason}" for rejection in move.rejected)
    prompt, score = call.messages[-1]["content"], record.outcomes[call.seat].score
    return SampleTurn(record.setup.match_id, call.turn, call.seat, prompt, call.reply, rejected, score)
