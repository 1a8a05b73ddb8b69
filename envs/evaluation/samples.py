"""What an evaluation keeps in memory of each match."""

from typing import Literal

from envs.core.evaluation_format import EVALUATION_VERSION
from envs.core.game import Seat
from envs.core.record import Grown, Record, Review


class Sample(Grown):
    """One match's result, as a line of samples.jsonl. A void match has no score and no `measures`."""

    version: int = EVALUATION_VERSION
    match_id: str
    seed: int
    seat: Seat
    lineup: str
    status: Literal["finished", "void"]
    reason: str = ""
    score: float | None = None
    # By the name of its mean. A boolean is a rate.
    measures: dict[str, bool | float]
    # Under `move_quality`.
    worst_decisions: list[Review] | None = None

    later_fields = ("worst_decisions",)


def sample_of(record: Record) -> Sample:
    setup, (seat,) = record.setup, record.setup.policy_seats
    about = {"match_id": setup.match_id, "seed": setup.seed, "seat": seat, "lineup": setup.lineup}
    if not record.finished:
        reason = record.end.reason if record.end else ""
        return Sample.model_validate(about | {"status": "void", "reason": reason, "measures": {}})
    outcome = record.outcomes[seat]
    tokens = [(call.seat == seat, call.prompt_tokens + call.reply_tokens) for call in record.calls]
    measures = {
        **outcome.measures(),
        "avg_tokens": float(sum(count for own, count in tokens if own)),
        "avg_opponent_tokens": float(sum(count for own, count in tokens if not own)),
        "avg_cost": float(record.cost),
    }
    worst = record.end.worst_reviews() if record.end and record.end.reviews is not None else None
    result = {"status": "finished", "score": outcome.score, "measures": measures, "worst_decisions": worst}
    return Sample.model_validate(about | result)
