"""Where a match is played. The table alone calls players and writes the record."""

import itertools
import random
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from envs.core.game import Action, Bot, Decision, Forkable, Game, Reading, Seat
from envs.core.record import Call, End, Move, Start, Step, Tokens
from envs.core.recorder import Recorder
from envs.core.replies import after_thinking
from envs.core.scoring import ScoreSheet
from envs.core.seeds import derive_seed, sampling_seed
from envs.core.shared_calls import SharedCalls
from envs.core.tasks import Turnstile, gather_or_cancel
from envs.core.teacher import Lessons, Teacher
from proxy.calls import Messages, Reply
from proxy.errors import CapReached
from proxy.routing.queue import Caller
from proxy.tokens.chat import Chat, Exchange, Model

Player = Model | Bot | Teacher


class Table:
    def __init__(
        self, recorder: Recorder, players: Mapping[str, Player], *, grow: bool, shared: SharedCalls | None = None
    ) -> None:
        """`players` are by name. `grow` is whether the policy's transcripts may grow."""
        self._recorder = recorder
        self._shared = shared
        self._setup = setup = recorder.setup
        self._seated: dict[Seat, Chat | Lessons | Bot] = {}
        for seat, name in setup.players.items():
            player, is_policy = players[name], seat in setup.policy_seats
            if isinstance(player, Model):
                self._seated[seat] = Chat(player, Caller(setup.cohort, setup.purpose), grow=grow and is_policy)
            elif isinstance(player, Teacher):
                self._seated[seat] = Lessons(player, grow=grow) if is_policy else player.bot
            else:
                self._seated[seat] = player

    async def play(self, game: Game[Any], sheet: ScoreSheet, turnstile: Turnstile) -> End:
        """Play to the end or the horizon. Raises GaveUp if a call fails for good: no seat gets a default for that."""
        self._recorder.add(start := Start(frame=game.frame()))
        sheet.begin(start.frame, game.standings())
        last = game.elapsed + self._setup.horizon if self._setup.horizon else None
        while (decisions := game.decisions()) and (last is None or game.elapsed < last):
            turn, elapsed = game.turn, game.elapsed
            readings = await self._ask_all(turn, decisions)
            moves = {
                seat: Move(
                    action=decisions[seat].write(reading.action),
                    parts=reading.parts,
                    faults=reading.faults,
                    rejected=reading.rejected,
                )
                for seat, reading in readings.items()
            }
            await game.apply({seat: reading.action for seat, reading in readings.items()})
            step = Step(turn=turn, elapsed=elapsed, moves=moves, frame=game.frame())
            self._recorder.add(step.model_copy(update={"gains": sheet.gains(step, game.standings())}))
            del decisions, readings, moves, step  # A thousand matches may wait here.
            await turnstile.wait()
        snapshot = await game.snapshot() if decisions and isinstance(game, Forkable) else None
        return End(status="finished", outcomes=sheet.outcomes(game.standings()), snapshot=snapshot)

    async def ask(self, seat: Seat, turn: str, decision: Decision[Action]) -> Reading[Action]:
        player, parts = self._seated[seat], self._setup.seed_parts(seat, turn)
        if isinstance(player, Lessons):
            action, call = player.play(seat, turn, decision, derive_seed(*parts))
            self._recorder.add(call)
            return Reading(action)
        if not isinstance(player, Chat):
            return Reading(player(decision.view, random.Random(derive_seed(*parts))))
        call = await self._call(player, seat, turn, decision, sampling_seed(*parts))
        self._recorder.add(call)
        return decision.read(after_thinking(call.reply, opened=call.thinking_opened))

    async def _ask_all(self, turn: str, decisions: Mapping[Seat, Decision[Any]]) -> dict[Seat, Reading[Any]]:
        readings: dict[Seat, Reading[Any]] = {}

        async def ask(seat: Seat) -> None:
            # At the cap, the other seats' calls are already paid for: they finish, and are recorded.
            with suppress(CapReached):
                readings[seat] = await self.ask(seat, turn, decisions[seat])

        models = [seat for seat in decisions if isinstance(self._seated[seat], Chat)]
        for seat in decisions:
            if seat not in models:
                await ask(seat)  # It never waits, and so needs no task.
        await gather_or_cancel(map(ask, models))
        if len(readings) < len(decisions):
            raise CapReached
        return {seat: readings[seat] for seat in decisions}

    async def _call(self, chat: Chat, seat: Seat, turn: str, decision: Decision[Any], seed: int) -> Call:
        if call := self._recorder.earlier_call(turn, seat):
            chat.recall(
                call.messages, Reply(call.reply, call.finish, 0, 0, call.tokens.ids if call.tokens else ()), call.row
            )
            return call
        wordings = iter(decision.prompts())
        if self._shared is None or seat in self._setup.policy_seats:
            return await self._sample(chat, seat, turn, wordings, seed)
        fullest = next(wordings)
        all_wordings = itertools.chain([fullest], wordings)
        return await self._shared.ask(seed, fullest, lambda: self._sample(chat, seat, turn, all_wordings, seed))

    async def _sample(self, chat: Chat, seat: Seat, turn: str, wordings: Iterable[Messages], seed: int) -> Call:
        exchange = await chat.ask(wordings, seed)
        return call_of(exchange, seat, turn, self._setup.players[seat], trained=seat in self._setup.policy_seats)


def call_of(exchange: Exchange, seat: Seat, turn: str, model: str, *, trained: bool) -> Call:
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
