"""The bodies of requests, in Atropos's fields, the checks that keep a bad group out of a batch, and a refusal."""

import re
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

Body = TypeVar("Body")

MAX_NESTING = 64
Token = Annotated[int, Meta(ge=0, lt=2**31)]
Integer = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Size = Annotated[int, Meta(gt=0, le=2**24)]

_NULL = Raw(b"null")
# The fields that hold nearly all of a group. They are checked against these types, and stored as they were written.
_NUMBERS: dict[str, Any] = {
    "tokens": list[list[Token]],
    "masks": list[list[Integer]],
    "advantages": list[list[float]] | None,
    "ref_logprobs": list[list[float]] | None,
    "inference_logprobs": list[list[float]] | None,
    "distill_token_ids": list[list[list[Token]]] | None,
    "distill_logprobs": list[list[list[float]]] | None,
}
_BY_TOKEN = ("masks", "advantages", "inference_logprobs")
_FREE_FORM = ("messages", "generation_params", "overrides", "group_overrides", "images")


class Refusal(Exception):
    """A request that is turned down whole, having changed nothing. Its message names the cause and the fix."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Trainer(Struct, frozen=True):
    """The body of /register."""

    wandb_group: str
    wandb_project: str
    batch_size: Size
    # 0 or less: rows may have any length.
    max_token_len: int
    checkpoint_dir: str
    save_checkpoint_interval: int
    starting_step: Integer
    num_steps: int


class Environment(Struct, frozen=True):
    """The body of /register-env."""

    max_token_length: Integer
    desired_name: Annotated[str, Meta(max_length=1000)]
    weight: Annotated[float, Meta(le=1e9)]
    group_size: Size
    min_batch_allocation: Annotated[float, Meta(ge=0, le=1)] | None = None
    # Only `serve` sends it.
    max_batches_offpolicy: Integer | None = None


class EnvId(Struct):
    """The body of /status-env and /disconnect-env."""

    env_id: int


class Group(Struct):
    """A posted group. A trainer gets every field, with null for those that were left out."""

    tokens: Raw
    masks: Raw
    scores: list[float | bool]
    advantages: Raw = _NULL
    ref_logprobs: Raw = _NULL
    messages: list[list[dict[str, Any]]] | None = None
    generation_params: dict[str, Any] | None = None
    inference_logprobs: Raw = _NULL
    overrides: list[dict[str, Any]] | None = None
    group_overrides: dict[str, Any] | None = None
    images: Any = None
    env_id: int | None = None
    distill_token_ids: Raw = _NULL
    distill_logprobs: Raw = _NULL

    def __post_init__(self) -> None:
        self.scores = [*map(float, self.scores)]

    @property
    def cohort_id(self) -> str | None:
        named = (self.group_overrides or {}).get("cohort_id")
        return None if named is None else str(named)

    def fault(self, trainer: Trainer) -> str | None:
        """Why it would spoil a batch, if it would."""
        by_row: dict[str, Any] = {"scores": self.scores, "messages": self.messages, "overrides": self.overrides}
        for name, shape in _NUMBERS.items():
            try:
                by_row[name] = msgspec.json.decode(getattr(self, name), type=shape)
            except msgspec.DecodeError as error:
                return f"{name} has the wrong shape: {str(error).replace('`$', f'`{name}')}"
        lengths = [*map(len, by_row["tokens"])]
        if not (lengths and all(lengths)):
            return "it is empty, or has a row with no tokens"
        if len(lengths) > trainer.batch_size:
            return f"its {len(lengths)} rows do not fit in the trainer's batch_size, {trainer.batch_size}"
        if max(lengths) > trainer.max_token_len > 0:
            return (
                f"row {lengths.index(max(lengths))} is too long: it has {max(lengths)} tokens, and the trainer's "
                f"max_token_len is {trainer.max_token_len}"
            )
        for name, rows in by_row.items():
            # Environments send an empty list for a field that they do not use.
            if not rows and name not in ("masks", "scores"):
                continue
            if len(rows) != len(lengths):
                return f"it is ragged: tokens has {len(lengths)} rows, and {name} has {len(rows)}"
            for row, length in enumerate(lengths if name in _BY_TOKEN else ()):
                if len(rows[row]) != length:
                    return f"row {row} is ragged: it has {length} tokens, and a length of {len(rows[row])} in {name}"
        if not all("role" in message and "content" in message for chat in self.messages or () for message in chat):
            return "each of its messages needs a role and a content"
        if _nests_too_deep([getattr(self, name) for name in _FREE_FORM]):
            return f"it nests deeper than the limit, {MAX_NESTING} levels"
        return None


def decode(body: bytes, shape: type[Body]) -> Body:
    """Parse JSON into a shape. A float is always finite, and a text always valid Unicode."""
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as error:
        reason = f"The body has the wrong shape: {error}."
    except msgspec.DecodeError as error:
        reason = _what_python_wrote(body, str(error)) or f"The body cannot be read: {error}."
    except UnicodeDecodeError:
        reason = "The body is not valid UTF-8."
    except RecursionError:
        reason = f"The body nests deeper than the limit, {MAX_NESTING} levels."
    raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, reason)


def _what_python_wrote(body: bytes, error: str) -> str | None:
    """A plainer reason, where the parser stopped at one of the things that Python's json writes and JSON lacks."""
    if not (found := re.search(r"\(byte (\d+)\)", error)):
        return None
    offset = int(found[1])
    if body.startswith((b"NaN", b"Infinity", b"-Infinity"), offset):
        fault = "NaN or Infinity", "Every number must be finite"
    elif re.search(rb"\\u[dD][89a-fA-F]", body[max(0, offset - 12) : offset]):
        fault = "a lone surrogate", "Every text must be valid Unicode"
    else:
        return None
    begins = {name: body.rfind(f'"{name}"'.encode(), 0, offset) for name in Group.__struct_fields__}
    field = max(begins, key=begins.__getitem__)
    return f"{field if begins[field] >= 0 else 'The body'} holds {fault[0]}, at byte {offset}. {fault[1]}."


def _nests_too_deep(values: list[Any]) -> bool:
    for _ in range(MAX_NESTING + 1):
        holders = [value for value in values if isinstance(value, dict | list)]
        if not holders:
            return False
        values = [inner for holder in holders for inner in (holder.values() if isinstance(holder, dict) else holder)]
    return True
