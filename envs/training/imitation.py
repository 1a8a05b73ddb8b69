"""A seat's play as chat examples for supervised training."""

from typing import TypedDict

from envs.core.game import Seat
from envs.core.record import Record
from envs.training.rows import rows_of
from proxy.calls import Message

EXAMPLE_VERSION = 1


class Example(TypedDict):
    """One row as a chat to imitate, with where it came from and its match's score."""

    messages: list[Message]
    format_version: int
    match_id: str
    seat: Seat
    turn: str
    score: float


def examples_of(record: Record, seat: Seat) -> list[Example]:
    """One for each row, less any with a reply that was cut off: that would teach a model to stop short."""
    return [
        Example(
            messages=row.messages,
            format_version=EXAMPLE_VERSION,
            match_id=record.setup.match_id,
            seat=seat,
            turn=row.first_turn,
            score=record.outcomes[seat].score,
        )
        for row in rows_of(record, seat)
        if not row.cut_off
    ]
