"""A match whose game is run from outside: a driver brings each seat's requests as they come."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config
from envs.core.game import Seat, Standing
from envs.core.players import call_of
from envs.core.record import Call, Move, Start, Step
from envs.core.recorder import Recorder
from envs.core.seeds import sampling_seed
from envs.core.shared_calls import SharedCalls
from proxy.calls import Messages, Request
from proxy.errors import SetupError
from proxy.tokens.chat import Model
from proxy.tokens.conversations import Conversations, Draft
from proxy.tokens.thinking import THINK

# Plays one match to its standings. Raises GaveUp to make it void.
Driver = Callable[["DrivenMatch"], Coroutine[Any, Any, Mapping[Seat, Standing]]]


@dataclass(frozen=True)
class Answer:
    """A reply that is not in the record until the driver says that it was `delivered`."""

    call: Call
    # The reply less any thinking.
    text: str
    thinking: str | None
    draft: Draft | None = None


@dataclass(frozen=True)
class RequestOptions:
    """What a request asked for. An opponent heeds it where its own entry is silent; the policy never does."""

    max_tokens: int | None
    sampling: Mapping[str, float]
    extra: Mapping[str, Any]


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
        request = Request(chats.model.max_reply_tokens, chats.model.sampling, seed, turn=f"call {self._asked[seat]}")
        failed_before = chats.caller.failed_attempts

        async def sample() -> Call:
            draft = await chats.draft(messages, _heeding(request, options), options.extra)
            return _up_to_stop(call_of(draft.exchange, seat, "", name, trained=False), options.extra.get("stop"))

        try:
            if is_policy:
                draft = await chats.draft(messages, request, {})
                return self._answer(call_of(draft.exchange, seat, "", name, trained=True), draft)
            return self._answer(await self._shared.ask(seed, [messages, vars(options)], sample))
        except asyncio.CancelledError:
            if chats.caller.failed_attempts > failed_before or chats.model.sampler.is_stalled:
                self.outwaited = self.outwaited or name
            raise

    def delivered(self, answer: Answer) -> None:
        """Record an answer that has reached its asker, as a call and a step."""
        call, turn = answer.call, f"call {next(self._turns)}"
        if answer.draft:
            draft = self._conversations[call.seat].keep(answer.draft, answer.text)
            call = call_of(draft.exchange, call.seat, turn, call.model, trained=True)
            # The earlier messages stand in the row's earlier calls, and repeating them would square a record's size.
            call = call.model_copy(update={"messages": call.messages[-draft.added :], "added": draft.added})
        self._recorder.add(call.model_copy(update={"turn": turn}))
        move = Move(action=answer.text, parts=0, faults=0, rejected=())
        self._recorder.add(Step(turn=turn, moves={call.seat: move}, frame={"text": f"{call.seat}: {answer.text}"}))

    def _answer(self, call: Call, draft: Draft | None = None) -> Answer:
        """A call as an answer, less its thinking.

        `<think>` is set apart only where the model thinks in it: otherwise such tags are the asker's own format.
        """
        model = self._models[call.model]
        always = model.family.markers == THINK and model.family.lacks_switch
        thinks = always or call.thinking_opened or bool(model.family.variables.get("enable_thinking"))
        text = model.answer_in(call.reply, opened=call.thinking_opened, think_tags=thinks)
        if text == call.reply:
            return Answer(call, text, call.reasoning, draft)
        return Answer(call, text.lstrip(), "".join(call.reply.rsplit(text, 1)).strip() if text else call.reply, draft)

    def _player(self, seat: Seat) -> str:
        """The name of a seat's player.

        A seat that the config does not list takes the line-up's next place, in every match of its cohort alike.
        """
        setup, seating = self.setup, self._shared.seating
        if seat in setup.players:
            return setup.players[seat]
        if not setup.opponents:
            raise SetupError(
                f"The seat {seat[:80]!r} was called, but it is not the policy's ({', '.join(setup.policy_seats)}) and "
                f"has no opponent. Set opponent_models; `{POLICY}` stands for the policy's own servers."
            )
        listed = len(setup.players) - len(setup.policy_seats)
        return seating.setdefault(seat, setup.opponents[(listed + len(seating)) % len(setup.opponents)])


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
    return replace(request, max_tokens=limit, sampling=request.sampling.model_copy(update=open_fields))
