"""What answers a seat's decisions, and the player that asks a model."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from envs.core.game import Decision, Reading, Seat, read_reply
from envs.core.record import Call, Tokens
from envs.core.recorder import Recorder
from envs.core.shared_calls import SharedCalls
from proxy.calls import SEED_RANGE, Messages, Reply
from proxy.tokens.chat import Chat, Exchange, Model


@dataclass(frozen=True, slots=True)
class Play:
    """A player's answer to a decision, with the call that it came from, if any."""

    reading: Reading[Any]
    call: Call | None = None


class Player(Protocol):
    """Whoever plays one seat of one match: a model, a bot or a teacher."""

    @property
    def is_slow(self) -> bool:
        """Whether an answer takes long enough to be worth a task of its own."""

    async def act(self, decision: Decision[Any], turn: str, seed: int) -> Play:
        """Answer a decision, with all chance drawn from `seed`. Raises GaveUp if there is to be no answer."""


@dataclass(frozen=True)
class Place:
    """One seat of one match, as its player needs to know it."""

    recorder: Recorder
    seat: Seat
    # Whether the policy's rows keep its earlier turns.
    grow: bool
    shared: SharedCalls | None = None

    @property
    def is_policy(self) -> bool:
        return self.seat in self.recorder.setup.policy_seats


NewPlayer = Callable[[Place], Player]


class ModelPlayer:
    """A model in a seat. An opponent starts afresh at each decision, and shares equal calls within its cohort."""

    is_slow = True

    def __init__(self, model: Model, worded: Callable[[Decision[Any]], Decision[Any]], place: Place) -> None:
        """`worded` gives a decision this model's own prompts."""
        setup = place.recorder.setup
        self._model = model
        self._worded = worded
        self._place = place
        self._shared = None if place.is_policy else place.shared
        self._chat = Chat(model, setup.caller(place.seat), grow=place.grow and place.is_policy)

    async def act(self, decision: Decision[Any], turn: str, seed: int) -> Play:
        call = self._paid_for(turn) or await self._call(decision, turn, seed % SEED_RANGE)
        answer = self._model.answer_in(call.reply, opened=call.thinking_opened)
        return Play(read_reply(decision, answer, cut_off=call.finish == "length"), call)

    def _paid_for(self, turn: str) -> Call | None:
        """The call that an earlier run made at this turn, where a match is resumed."""
        if call := self._place.recorder.earlier_call(turn, self._place.seat):
            reply = Reply(call.reply, call.finish, 0, 0, call.tokens.ids if call.tokens else ())
            self._chat.recall(call.messages, reply, call.row)
        return call

    async def _call(self, decision: Decision[Any], turn: str, seed: int) -> Call:
        wordings = iter(self._worded(decision).prompts())
        if self._shared is None:
            return await self._sample(wordings, turn, seed)
        fullest = next(wordings)
        return await self._shared.ask(
            seed, fullest, lambda: self._sample(itertools.chain([fullest], wordings), turn, seed)
        )

    async def _sample(self, wordings: Iterable[Messages], turn: str, seed: int) -> Call:
        place, exchange = self._place, await self._chat.ask(wordings, seed, turn)
        return call_of(exchange, place.seat, turn, place.recorder.setup.players[place.seat], trained=place.is_policy)


def call_of(exchange: Exchange, seat: Seat, turn: str, model: str, *, trained: bool) -> Call:
    """An exchange as a record's line. Only a trained seat's holds ids."""
    served, reply = exchange.served, exchange.served.reply
    tokens = None
    if exchange.prompt_ids is not None and trained:
        tokens = Tokens(prompt_ids=exchange.prompt_ids, ids=[*reply.ids], logprobs=[*reply.logprobs])
    return Call(
        turn=turn,
        seat=seat,
        model=model,
        replica=served.replica,
        seed=served.seed,
        retries=served.retries,
        retry_causes=tuple(served.retry_causes),
        filtered=served.filtered,
        row=exchange.row,
        messages=list(exchange.messages),
        shed=exchange.shed,
        reply=exchange.text,
        thinking_opened=exchange.thinking_opened,
        reasoning=reply.reasoning,
        finish=reply.finish,
        prompt_tokens=reply.prompt_tokens,
        reply_tokens=reply.reply_tokens,
        reasoning_tokens=reply.reasoning_tokens,
        cost=served.cost,
        weight_versions=list(reply.weight_versions),
        tokens=tokens,
    )
