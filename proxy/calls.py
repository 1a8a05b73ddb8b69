"""What goes to an endpoint and what comes back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, Protocol

from pydantic import JsonValue
from pydantic_core import from_json
from typing_extensions import TypedDict

from proxy.endpoint import Sampling
from proxy.errors import Aborted, Failed, Filtered, LimitLowered, Misaligned


class ToolCall(TypedDict):
    """A model's call to a tool."""

    id: str
    name: str
    arguments: dict[str, Any]


class Message(TypedDict):
    """One chat message. Only a harness's have more than a role and a content."""

    role: str
    content: str
    # Who speaks; in a tool's result, that tool.
    name: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]


class Tool(NamedTuple):
    """A function that a model may call. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


Messages = Sequence[Message]
Finish = Literal["stop", "length"]
# Training and evaluation each have slots of their own.
Lane = Literal["train", "eval"]

SEED_RANGE = 2**31  # What every server takes.

# The version that SGLang and vLLM report for ever, unless a trainer labels their weights.
UNLABELLED_WEIGHTS = "default"

# Of a tool's schema and of a call's arguments.
MAX_NESTING = 64

_LARGEST_ID = 2**31 - 1
# vLLM reports NaN and -inf as this.
_NO_LOGPROB = -9999.0
# Half precision can round the logprob of a certain token to just above zero.
_ROUNDING = 1e-3

# Servers' finish reasons, by what they mean. Any other is a failure.
_STOPPED = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "completed", "tool_calls", "function_call"}
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens", "repetition"}
_ABORTED = {"abort", "aborted"}
_FILTERED = {"content_filter", "refusal", "sensitive", "safety", "recitation", "blocklist", "prohibited_content"}


class Request(NamedTuple):
    """One call to a model: a prompt, and how to sample its reply.

    The prompt is `ids`, to be sampled exactly; or without them `messages`, for the server's own template.
    """

    max_tokens: int
    sampling: Sampling
    seed: int
    ids: Sequence[int] = ()
    stop_ids: Sequence[int] = ()
    messages: Messages = ()
    template_kwargs: Mapping[str, JsonValue] = {}
    # Where it is sampled by ids, those already hold them.
    tools: Sequence[Tool] = ()
    # Further fields for the body of a chat request.
    extra: Mapping[str, JsonValue] = {}
    # Only requests with the same salt may share a server's prefix cache.
    cache_salt: str = ""
    # Where in its match the prompt stands. No server is told.
    turn: str = ""
    row: int = 0

    @property
    def schema(self) -> dict[str, Any] | None:
        """The JSON schema that a token route is to hold the reply to. None with tools, which it would rule out."""
        return None if self.tools else schema_in(self.extra.get("response_format"))


class Reply(NamedTuple):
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
    # How many of `prompt_tokens` a host bills as cached.
    cached_tokens: int = 0
    # Those that the server has read from the reply: each a name, and its arguments as JSON.
    tool_calls: Sequence[tuple[str, str]] = ()


class Served(NamedTuple):
    """A reply, with where it came from and what it took."""

    reply: Reply
    replica: str
    seed: int
    retries: int
    # With that of the attempts that failed.
    cost: float
    # How many of the retries a filter caused.
    filtered: int = 0
    # Why they were needed.
    retry_causes: Sequence[str] = ()


class FailedCall(NamedTuple):
    """A request that failed for good, with the name of its model."""

    model: str
    request: Request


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


def schema_in(response_format: object) -> dict[str, Any] | None:
    """The JSON schema that a chat request's `response_format` asks for, if any."""
    if not isinstance(response_format, dict) or response_format.get("type") not in ("json_schema", "json_object"):
        return None
    named = response_format.get("json_schema")
    schema = named.get("schema") if isinstance(named, dict) else None
    return schema if isinstance(schema, dict) else {"type": "object"}


def arguments_of(written: object) -> dict[str, Any]:
    """A call's arguments, from an object or its JSON. Raises ValueError for what a record could not hold."""
    arguments = from_json(written if isinstance(written, str) else json.dumps(written), allow_inf_nan=False)
    if not isinstance(arguments, dict):
        raise ValueError("its arguments are no JSON object")
    json.dumps(arguments, allow_nan=False)  # 1e999 is read as infinity.
    if nests_too_deep(arguments):
        raise ValueError(f"its arguments nest deeper than {MAX_NESTING} levels")
    return arguments


def nests_too_deep(value: object, room: int = MAX_NESTING) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not room or any(nests_too_deep(each, room - 1) for each in inner)


def tools_on_the_wire(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    """As chat templates and the chat API take them."""
    no_arguments = {"type": "object", "properties": {}}
    return [
        {"type": "function", "function": tool._asdict() | {"parameters": tool.parameters or no_arguments}}
        for tool in tools
    ]


def calls_on_the_wire(calls: Sequence[ToolCall], *, as_json: bool = True) -> list[dict[str, Any]]:
    """Likewise. The API has the arguments as JSON, and a template as they are."""
    return [
        {
            "id": call["id"],
            "type": "function",
            "function": {
                "name": call["name"],
                "arguments": json.dumps(call["arguments"]) if as_json else call["arguments"],
            },
        }
        for call in calls
    ]


def read_finish(reason: str | None, limit: int | None = None, prompt_tokens: int = 0, sampled: int = 0) -> Finish:
    """A server's finish reason as ours. Raises a CallError unless the model, or our limit, ended the reply.

    With that `limit`, raises LimitLowered where fewer tokens were `sampled`.
    """
    # Gemini adds its own reason after a colon.
    word = (reason or "").lower().partition(":")[0]
    if word == "length" and limit and 0 < sampled < limit:
        raise LimitLowered(prompt_tokens, sampled)
    if word in _STOPPED or word in _CUT_OFF:
        return "stop" if word in _STOPPED else "length"
    if word in _ABORTED:
        raise Aborted("the server aborted the request")
    said = f"the server ended the reply with {str(reason)[:60]!r}"
    raise (
        Filtered(said)
        if word in _FILTERED
        else Failed(said if reason else "the reply has no text and no finish reason")
    )


def exact_reply(
    request: Request,
    *,
    text: str,
    finish: str,
    ids: Sequence[int],
    logprobs: Sequence[float | None],
    weight_versions: Sequence[str] = (),
    echoed_prompt: list[int] | None = None,
) -> Reply:
    """A reply to `request.ids` that is fit to train on. What is missing is never filled in.

    `finish` is the server's own reason.
    """
    read_finish(finish)
    if echoed_prompt is not None and echoed_prompt != list(request.ids):
        raise Failed("the server sampled from other prompt ids than it was sent")
    if not 0 < len(ids) <= request.max_tokens or min(ids) < 0 or max(ids) > _LARGEST_ID:
        raise Misaligned(f"the reply is not 1 to {request.max_tokens} token ids (it has {len(ids)})")
    usable = [value for value in logprobs if value is not None and _NO_LOGPROB < value <= _ROUNDING]
    if not len(ids) == len(logprobs) == len(usable):
        rule = "each id needs one that is finite and at most 0"
        raise Misaligned(f"the reply has {len(ids)} ids but {len(usable)} usable logprobs of {len(logprobs)}; {rule}")
    # A server that takes no stop ids samples on past the end of the turn, and invents the next.
    if ends := [ids.index(end) + 1 for end in request.stop_ids if end in ids]:
        text = text if min(ends) == len(ids) else ""
        ids, usable, finish = ids[: min(ends)], usable[: min(ends)], "stop"
    versions, finish = (
        tuple(dict.fromkeys(weight_versions)),
        read_finish(finish, request.max_tokens, len(request.ids), len(ids)),
    )
    return Reply(text, finish, len(request.ids), len(ids), ids, usable, weight_versions=versions)
