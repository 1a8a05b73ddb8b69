"""A user's own function as a sampler. What it returns is checked as a server's reply is."""

import asyncio
import inspect
import logging
import operator
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from proxy.calls import Caller, Finish, Message, Reply, Request, Served, exact_reply, tools_on_the_wire
from proxy.errors import CallableFailed, Misaligned, SetupError
from proxy.tokens.template import ChatTemplate, escape, escaped, with_texts

log = logging.getLogger(__name__)

MAX_REPLY_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Ask:
    """One decision, as a policy gets it."""

    seat: str
    turn: str
    # Which of the seat's rows this is in. Within a row, each ask's ids begin with the last one's and its reply's.
    row: int
    # The row's whole chat.
    messages: list[Message]
    # The same, ready to be sampled from. None without a tokenizer.
    ids: list[int] | None
    max_tokens: int
    stop_ids: list[int]
    seed: int
    match_id: str
    # False for an opponent's seat, whose replies give no rows.
    trained: bool
    # A harness's tools, as a chat template takes them. `ids` already hold them.
    tools: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Sampled:
    """A reply as it was drawn: its ids, the one that ended it included, and the logprob of each."""

    ids: Sequence[int]
    logprobs: Sequence[float]
    # `length` where max_tokens cut it off.
    finish: Finish = "stop"
    # A label of the weights that drew it.
    version: str | int | None = None


Policy = Callable[[Ask], Awaitable[Sampled | str] | Sampled | str]


class CallableSampler:
    """A sampler that asks a user's function. It tries nothing again: a failure makes the match void."""

    is_stalled = False

    def __init__(
        self, name: str, function: Policy, template: ChatTemplate | None, gather_asks: Callable[[], Awaitable[None]]
    ) -> None:
        """`gather_asks` holds an ask back until those that are due with it are ready too."""
        self._template = template
        self.name = name
        self._function = function
        self._gather_asks = gather_asks

    async def call(self, request: Request, caller: Caller) -> Served:
        ask = Ask(
            seat=caller.seat,
            turn=request.turn,
            row=request.row,
            messages=escaped(request.messages),
            ids=list(request.ids) or None,
            max_tokens=request.max_tokens,
            stop_ids=list(request.stop_ids or (self._template.stop_ids if self._template else ())),
            seed=request.seed,
            match_id=caller.match_id,
            trained=caller.trained,
            tools=with_texts(tools_on_the_wire(request.tools), escape),
        )
        await self._gather_asks()
        place = f"for {ask.seat} at {ask.turn}"
        try:
            answer = self._function(ask)
            answer = await answer if inspect.isawaitable(answer) else answer
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            log.warning("%s raised %s.", self.name, place, exc_info=True)
            raise CallableFailed(f"{self.name} raised {repr(error)[:300]} {place}") from error
        if isinstance(answer, Sampled) and not request.ids:
            raise SetupError(
                f"{self.name} returned ids, but there is no tokenizer to read them with. "
                "Pass tokenizer= to the Arena, or return text."
            )
        try:
            return Served(_as_reply(request, answer, self._template), "callable", request.seed, retries=0, cost=0)
        except (Misaligned, TypeError, ValueError) as error:
            raise CallableFailed(f"the answer of {self.name} {place} cannot be used: {error}") from None


def _as_reply(request: Request, answer: object, template: ChatTemplate | None) -> Reply:
    if isinstance(answer, str):
        if len(answer) > MAX_REPLY_CHARACTERS:
            raise ValueError(f"it has over {MAX_REPLY_CHARACTERS:,} characters")
        return Reply(answer.encode(errors="replace").decode(), "stop", len(request.ids), 0)
    if not isinstance(answer, Sampled):
        raise TypeError(f"it is of type {type(answer).__name__}, and neither a Sampled nor text")
    if answer.finish not in get_args(Finish):
        raise ValueError(f"its finish is {answer.finish!r}, and neither 'stop' nor 'length'")
    if max(getattr(answer.ids, "ndim", 1), getattr(answer.logprobs, "ndim", 1)) > 1:
        raise ValueError("its ids or logprobs have a batch dimension. Give one reply's")
    # They may be arrays or tensors, which their owner may go on to change.
    ids, logprobs = [*map(operator.index, answer.ids)], [*map(float, answer.logprobs)]
    assert template
    if ids[: len(request.ids)] == request.ids:
        raise ValueError("its ids begin with the prompt. Give only those that were sampled")
    if not set(template.stop_ids).isdisjoint(ids[:-1]):
        raise ValueError("it goes on past the id that ended it. Cut a batch's padding off")
    template.check_ids(ids)
    is_cut_off = len(ids) == request.max_tokens and ids[-1] not in template.stop_ids
    finish = "length" if is_cut_off else answer.finish
    versions = () if answer.version is None else (str(answer.version),)
    # A user's sampler may have a lower limit of its own, which is no sign that the prompt is too long.
    reply = exact_reply(request, text="", finish="stop", ids=ids, logprobs=logprobs, weight_versions=versions)
    return reply._replace(finish=finish)
