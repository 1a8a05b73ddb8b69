"""A match whose game is run from outside: a driver brings each seat's requests as they come."""

import asyncio
import itertools
import json
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config
from envs.core.driven_answer import Answer, answer_of, thinks, with_tool_calls
from envs.core.game import Seat, Standing
from envs.core.players import call_of
from envs.core.record import Call, Move, Start, Step
from envs.core.recorder import Recorder
from envs.core.seeds import sampling_seed
from envs.core.shared_calls import SharedCalls
from proxy.calls import Message, Messages, Request, Tool, schema_in
from proxy.errors import SetupError
from proxy.tokens.chat import Model
from proxy.tokens.conversations import Conversations

# Plays one match to its standings. Raises GaveUp to make it void.
Driver = Callable[["DrivenMatch"], Coroutine[Any, Any, Mapping[Seat, Standing]]]


@dataclass(frozen=True)
class RequestOptions:
    """What a request asked for. An opponent heeds it where its entry is silent; the policy, just tools and schema."""

    max_tokens: int | None
    sampling: Mapping[str, float]
    extra: Mapping[str, Any]
    tools: Sequence[Tool] = ()
    # Whether even a trained seat is held to the `response_format`. In an evaluation it always is.
    constrains_training: bool = False


class DrivenMatch:
    """A match as its driver sees it: `ask` a seat's model, and say when the answer was `delivered`."""

    def __init__(
        self, recorder: Recorder, config: Config[Any], models: Mapping[str, Model], shared: SharedCalls
    ) -> None:
        self.setup = recorder.setup
        self.config = config
        # A model whose fault lasted until the asker gave up a call. What it played instead must not be scored.
        self.outwaited: str | None = None
        self._recorder = recorder
        self._models = models
        self._shared = shared
        self._conversations: dict[Seat, Conversations] = {}
        self._asked: Counter[Seat] = Counter()
        self._turns = itertools.count(1)
        recorder.add(Start(frame={"text": ""}))

    @property
    def seats_asked(self) -> list[Seat]:
        return list(self._asked)

    async def ask(self, seat: Seat, messages: Messages, options: RequestOptions) -> Answer:
        """Get a reply from a seat's model.

        Raises PromptTooLong, which is the asker's to handle; or GaveUp or CapReached, which end the match.
        """
        setup = self.setup
        self._asked[seat] += 1
        name = self._player(seat)
        is_policy = seat in setup.policy_seats
        if seat not in self._conversations:
            grow = is_policy and self.config.env.transcript != "fresh"
            self._conversations[seat] = Conversations(self._models[name], setup.caller(seat), grow=grow)
        chats = self._conversations[seat]
        seed = sampling_seed(*setup.seed_parts(seat, self._asked[seat]))
        model, form = chats.model, options.extra.get("response_format")
        request = Request(
            model.max_reply_tokens, model.sampling, seed, turn=f"call {self._asked[seat]}", tools=options.tools
        )
        if is_policy or model.by_ids:
            messages = _with_schema_shown(messages, form)
        failed_before = chats.caller.failed_attempts

        async def sample() -> Call:
            draft = await chats.draft(messages, _heeding(request, options), _fit_for(model, options.extra))
            call = _up_to_stop(call_of(draft.exchange, seat, "", name, trained=False), options.extra.get("stop"))
            return with_tool_calls(call, draft, model, options.extra)

        try:
            if not is_policy:
                return answer_of(await self._shared.ask(seed, [messages, vars(options)], sample), model)
            is_held = form and (setup.purpose == "eval" or options.constrains_training)
            draft = await chats.draft(messages, request, _fit_for(model, {"response_format": form} if is_held else {}))
            call = call_of(draft.exchange, seat, "", name, trained=True)
            return answer_of(with_tool_calls(call, draft, model, options.extra), model, draft)
        except asyncio.CancelledError:
            if chats.caller.failed_attempts > failed_before or chats.model.sampler.is_stalled:
                self.outwaited = self.outwaited or name
            raise

    def delivered(self, answer: Answer) -> None:
        """Record an answer that has reached its asker, as a call and a step."""
        call, turn = answer.call, f"call {next(self._turns)}"
        if answer.draft:
            draft = self._conversations[call.seat].keep(answer.draft, answer.message)
            placed = call_of(draft.exchange, call.seat, turn, call.model, trained=True)
            # The earlier messages stand in the row's earlier calls, and repeating them would square a record's size.
            new = {
                "messages": call.messages[-draft.added :],
                "added": draft.added,
                "row": placed.row,
                "tokens": placed.tokens,
            }
            call = call.model_copy(update=new | ({"tools": None} if draft.added < len(call.messages) else {}))
        self._recorder.add(call.model_copy(update={"turn": turn}))
        calls = [
            f"{each['name']}({json.dumps(each['arguments'], ensure_ascii=False)})" for each in call.tool_calls or ()
        ]
        said = "\n".join(filter(None, [answer.text, *calls]))
        move = Move(action=said, parts=0, faults=0, rejected=())
        self._recorder.add(Step(turn=turn, moves={call.seat: move}, frame={"text": f"{call.seat}: {said}"}))

    def _player(self, seat: Seat) -> str:
        """The name of a seat's player.

        A seat that the config does not list takes the line-up's next place, in every match of its cohort alike.
        """
        setup, seating = self.setup, self._shared.seating
        if seat in setup.players:
            return setup.players[seat]
        if not setup.policy_seats:
            raise SetupError(f"The seat {seat[:80]!r} was called, but no entrant sits there. Add it to env.seats.")
        if not setup.opponents:
            raise SetupError(
                f"The seat {seat[:80]!r} was called, but it is not the policy's ({', '.join(setup.policy_seats)}) and "
                f"has no opponent. Set opponent_models; `{POLICY}` stands for the policy's own servers."
            )
        listed = len(setup.players) - len(setup.policy_seats)
        return seating.setdefault(seat, setup.opponents[(listed + len(seating)) % len(setup.opponents)])


def _with_schema_shown(messages: Messages, response_format: object) -> Messages:
    """The messages with a reply's schema at the end of the system message, since no template has a place for one."""
    if not (isinstance(response_format, dict) and "json_schema" in response_format):
        return messages
    schema = json.dumps(schema_in(response_format), ensure_ascii=False)
    rule = f"Your final reply must be JSON that fits this schema:\n{schema}"
    if messages[0]["role"] != "system":
        return [Message(role="system", content=rule), *messages]
    return [{**messages[0], "content": f"{messages[0]['content']}\n\n{rule}"}, *messages[1:]]


def _fit_for(model: Model, extra: Mapping[str, Any]) -> Mapping[str, Any]:
    """A token route would hold the model to a schema from its first token, and so leave it no room to think."""
    has_no_room = model.by_ids and (thinks(model) or model.family.starts_thinking)
    return {name: value for name, value in extra.items() if not (has_no_room and name == "response_format")}


def _up_to_stop(call: Call, stop: str | list[str] | None) -> Call:
    """The call with its reply cut at the first stop string, since an opponent on a token route is sent none."""
    ends = [
        call.reply.index(text)
        for text in ([stop] if isinstance(stop, str) else stop or [])
        if text and text in call.reply
    ]
    return call.model_copy(update={"reply": call.reply[: min(ends)], "finish": "stop"}) if ends else call


def _heeding(request: Request, options: RequestOptions) -> Request:
    """The request with the asker's options, so far as the model's entry leaves them open."""
    open_fields = {
        name: value for name, value in options.sampling.items() if name not in request.sampling.model_fields_set
    }
    limit = min(request.max_tokens, options.max_tokens or request.max_tokens)
    return request._replace(max_tokens=limit, sampling=request.sampling.model_copy(update=open_fields))
