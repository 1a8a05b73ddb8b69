"""All that a run needs of a cohort. It is made where the cohort was played, so that one process can serve many."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from envs.core.config.schema import EnvConfig
from envs.core.game import Seat
from envs.core.record import End, Record, Setup, weight_versions_of
from envs.core.recorder import Recorder
from envs.run.models.model_set import ModelSet
from envs.training.metrics import Ratios, add_model_conduct, add_outcomes
from proxy.calls import FailedCall

Item = TypeVar("Item")


@dataclass
class Encoded(Generic[Item]):
    """A cohort in the form that its sink takes."""

    items: list[Item] = field(default_factory=list)
    # How many rows it gave. Those of a tie count too, even where they are withheld.
    rows: int = 0
    tied: bool = False
    metrics: Ratios = field(default_factory=Ratios)


# From a cohort's records to its sink's form. It runs where they were played, so it must be picklable.
Encoder = Callable[[Sequence[Record], ModelSet], Awaitable[Encoded[Item]]]


class SampleTurn(NamedTuple):
    """One decision of the policy's, for W&B's table."""

    match: str
    turn: str
    seat: Seat
    prompt: str
    reply: str
    rejected: str
    score: float


@dataclass
class CohortResult(Generic[Item]):
    """What came of a cohort. Below `failed_call`, it is filled in only where the cohort is whole."""

    # The end of the last attempt at each match, with only what the run needs of it.
    ends: list[End]
    encoded: Encoded[Item]
    voids: int
    calls_saved: int
    failed_call: FailedCall | None = None
    policy_was_called: bool = False
    metrics: Ratios = field(default_factory=Ratios)
    turns: list[SampleTurn] = field(default_factory=list)

    @property
    def whole(self) -> bool:
        """Whether every match finished."""
        return all(end.status == "finished" for end in self.ends)

    @property
    def dropped(self) -> bool:
        """Whether a match stayed void, so that the cohort gives no data."""
        return any(end.status == "void" for end in self.ends)


def metric_prefixes(setup: Setup, env: EnvConfig) -> list[str]:
    """The beginnings of the W&B keys that a cohort's outcomes count under."""
    prefix = f"{setup.game}_train"
    return [prefix, f"{prefix}/lineup/{setup.lineup}"] if env.opponent_pool else [prefix]


async def result_of(recorders: Sequence[Recorder], models: ModelSet, encode: Encoder[Item]) -> CohortResult[Item]:
    records = []
    for recorder in recorders:
        records.append(recorder.record)
        await asyncio.sleep(0)  # Unpacking a cohort of long games at once would stall the event loop.
    result = CohortResult(
        ends=[_for_the_run(record.end, record.setup, models.config.env) for record in records if record.end],
        encoded=await encode(records, models),
        voids=sum(record.setup.attempt + record.void for record in records),
        calls_saved=sum(call.shared for record in records for call in record.calls),
        failed_call=next((recorder.failed_call for recorder in recorders if recorder.failed_call), None),
    )
    if result.whole:
        _measure(result, records, models.config.env)
    return result


def _for_the_run(end: End, setup: Setup, env: EnvConfig) -> End:
    """The other seats' outcomes would take the run longer to unpickle than all the rest of a result."""
    is_needed = env.pool_sampling == "even"
    outcomes = {seat: outcome for seat, outcome in end.outcomes.items() if is_needed or seat in setup.policy_seats}
    return end.model_copy(update={"outcomes": outcomes, "draws": None})


def _measure(result: CohortResult[Item], records: Sequence[Record], env: EnvConfig) -> None:
    """Fill in a whole cohort's metrics and sample turns."""
    metrics, prefixes = result.metrics, metric_prefixes(records[0].setup, env)
    result.policy_was_called = any(record.policy_calls for record in records)
    metrics.merge(result.encoded.metrics)
    for record in records:
        add_model_conduct(metrics, record)
        for prefix in prefixes:
            add_outcomes(metrics, record, prefix)
    versions = weight_versions_of(call for record in records for call in record.calls if call.tokens)
    metrics.add(f"{prefixes[0]}/tie_rate", result.encoded.tied)
    metrics.add(f"{prefixes[0]}/rows_per_cohort", result.encoded.rows)
    metrics.add(f"{prefixes[0]}/weight_versions_per_cohort", len(versions), bool(versions))
    shown, rng = env.num_rollouts_per_group_for_logging, random.Random(records[0].setup.seed)
    result.turns = [_a_turn(record, rng) for record in records[: None if shown < 0 else shown] if record.policy_calls]


def _a_turn(record: Record, rng: random.Random) -> SampleTurn:
    call = rng.choice(record.policy_calls)
    move = next(step.moves[call.seat] for step in record.steps if step.turn == call.turn)
    rejected = "; ".join(f"{rejection.text}: {rejection.reason}" for rejection in move.rejected)
    prompt, score = call.messages[-1]["content"], record.outcomes[call.seat].score
    return SampleTurn(record.setup.match_id, call.turn, call.seat, prompt, call.reply, rejected, score)
