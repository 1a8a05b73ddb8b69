"""A seat's calls as rows. Only sampled ids are unmasked, each after the very ids it was sampled from."""

from dataclasses import dataclass, field

from envs.core.game import Seat
from envs.core.record import Record
from proxy.calls import Message


@dataclass
class Row:
    """One token sequence to train on: a seat's prompts and replies, for as long as each extends the last."""

    ids: list[int] = field(default_factory=list, repr=False)
    # 1 where the id was sampled, else 0.
    mask: list[int] = field(default_factory=list, repr=False)
    # The sampler's, and 0.0 where masked.
    logprobs: list[float] = field(default_factory=list, repr=False)
    score: float = 0.0
    # None where there is no cohort to compare with.
    advantage: float | None = None
    # Its place among its seat's rows, and the turn of its first decision.
    number: int = 0
    first_turn: str = ""
    messages: list[Message] = field(default_factory=list, repr=False)
    weight_versions: list[str] = field(default_factory=list)
    # A reply in it was cut off at the limit.
    cut_off: bool = False

    @property
    def response_start(self) -> int:
        """Where a trainer's prompt ends and its response begins: at the first sampled id."""
        return self.mask.index(1) if any(self.mask) else 1


def rows_of(record: Record, seat: Seat) -> list[Row]:
    """The seat's rows, not yet scored. Those of a model that was sampled by text have messages and no ids."""
    rows: dict[int, Row] = {}
    for call in record.calls:
        if call.seat != seat:
            continue
        row = rows.setdefault(call.row, Row(number=call.row, first_turn=call.turn))
        row.messages += call.messages[-call.added :] if row.messages else call.messages
        row.messages.append(Message(role="assistant", content=call.reply))
        if call.tool_calls and not call.tokens:  # Sampled text has its calls in it.
            row.messages[-1]["tool_calls"] = call.tool_calls
        row.cut_off |= call.finish == "length"
        if (tokens := call.tokens) is None:
            continue
        row.ids += tokens.prompt_ids + tokens.ids
        row.mask += [0] * len(tokens.prompt_ids) + [1] * len(tokens.ids)
        row.logprobs += [0.0] * len(tokens.prompt_ids) + tokens.logprobs
        row.weight_versions += [name for name in call.weight_versions if name not in row.weight_versions]
    return list(rows.values())
