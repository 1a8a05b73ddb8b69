"""What goes to an endpoint and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import JsonValue
from typing_extensions import TypedDict

from proxy.endpoint import Sampling
from proxy.errors import Aborted, Failed, Misaligned


class Message(TypedDict):
    """One chat message."""

    role: str
    content: str


Messages = Sequence[Message]
Finish = Literal["stop", "length"]
# Training and evaluation each have slots of their own.
Lane = Literal["train", "eval"]

SEED_RANGE = 2**31  # What every server takes.

_LARGEST_ID = 2**31 - 1
# vLLM reports NaN and -inf as this.
_NO_LOGPROB = -9999.0
# Half precision can round the logprob of a certain token to just above zero.
_ROUNDING = 1e-3


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a model: a prompt, and how to sample its reply.

    The prompt is `ids`, to be sampled exactly; or without them `messages`, for the server's own template.
    """

    max_tokens: int
    sampling: Sampling
    seed: int
    ids: Sequence[int] = ()
    stop_ids: Sequence[int] = ()
    messages: Messages = ()
    template_kwargs: Mapping[str, JsonValue] = field(default_factory=dict)
    # Further fields for the body of a chat request.
    extra: Mapping[str, JsonValue] = field(default_factory=dict)
    # Where in its match the prompt stands. No server is told.
    turn: str = ""
    row: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model answered. It has `ids` and `logprobs` only where it was sampled by ids."""

    text: str
    finish: Finish
    prompt_tokens: int
    reply_tokens: int
    ids: Sequence[int] = ()
    logprobs: Sequence[float] = ()
    reasoning: str | None = None
    reasoning_tokens: int = 0
    weight_versions: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Served:
    """A reply, with where it came from and what it took."""

    reply: Reply
    replica: str
    seed: int
    retries: int
    cost: float


@dataclass(slots=True)
class Caller:
    """Who makes a series of calls: one seat of one match. Lower priorities go first."""

    seat: str = ""
    priority: int = 0
    lane: Lane = "train"
    match_id: str = ""
    # Whether the seat is the policy's own, and not an opponent's.
    trained: bool = False
    # The replica that served it last, and so holds its prefix cache.
    home: object = None
    failed_attempts: int = 0


class Sampler(Protocol):
    """What draws a model's replies: a pool of replicas, or a user's callable."""

    @property
    def name(self) -> str: ...

    @property
    def is_stalled(self) -> bool:
        """Whether calls wait because something is down, and not merely for their turn."""

    async def call(self, request: Request, caller: Caller) -> Served:
        """Draw one reply. Raises PromptTooLong; or GaveUp or CapReached, where there is to be no reply."""


def read_finish(reason: str | None) -> Finish:
    """A server's finish reason as ours. Raises a CallError if the server aborted the reply or failed."""
    if reason == "abort":
        raise Aborted("the server aborted the request")
    if reason == "error":
        raise Failed("the server ended the reply with an error")
    return "length" if reason in ("length", "repetition") else "stop"


def exact_reply(
    request: Request,
    *,
    text: str,
    finish: Finish,
    ids: Sequence[int],
    logprobs: Sequence[float | None],
    weight_versions: Sequence[str] = (),
    echoed_prompt: list[int] | None = None,
) -> Reply:
    """A reply to `request.ids` that is fit to train on. What is missing is never filled in."""
    if echoed_prompt is not None and echoed_prompt != list(request.ids):
        raise Failed("the server sampled from other prompt ids than it was sent")
    if not 0 < len(ids) <= request.max_tokens or min(ids) < 0 or max(ids) > _LARGEST_ID:
        raise Misaligned(f"the reply is not 1 to {request.max_tokens} token ids (it has {len(ids)})")
    usable = [value for value in logprobs if value is not None and _NO_LOGPROB < value <= _ROUNDING]
    if not len(ids) == len(logprobs) == len(usable):
        rule = "each id needs one that is finite and at most 0"
        raise Misaligned(f"the reply has {len(ids)} ids but {len(usable)} usable logprobs of {len(logprobs)}; {rule}")
    versions = tuple(dict.fromkeys(weight_versions))
    return Reply(text, finish, len(request.ids), len(ids), ids, usable, weight_versions=versions)
