"""A person as a player."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envs.core.game import Decision, Reading
from envs.core.players import Place, Play
from envs.core.record import Call
from proxy.calls import Messages

# The name by which records know the person.
PERSON = "person"


class Refused(Exception):
    """A reply that is not played. The decision stays open."""


class TooLate(Refused):
    """A reply to a decision that is no longer open."""


class Incomplete(Refused):
    """A reply with parts missing. It may be sent again, to be played with the game's defaults."""


@dataclass
class Question:
    """The person's latest decision, and their reply once it is sent."""

    turn: str
    decision: Decision[Any]
    prompt: Messages
    reply: asyncio.Future[str]


class Person:
    """A person in a seat. A reply is recorded as a call, so that a restart finds it and a replay shows it."""

    is_slow = True

    def __init__(
        self, worded: Callable[[Decision[Any]], Decision[Any]], on_question: Callable[[Question], None]
    ) -> None:
        """`worded` gives a decision the prompts that a person reads. `on_question` hears of each, and of its reply."""
        self._question: Question | None = None
        self._worded = worded
        self._on_question = on_question

    def at(self, place: Place) -> "Person":
        self._place = place
        return self

    async def act(self, decision: Decision[Any], turn: str, seed: int) -> Play:
        recorder, seat = self._place.recorder, self._place.seat
        prompt = next(iter(self._worded(decision).prompts()))
        self._question = question = Question(turn, decision, prompt, asyncio.get_running_loop().create_future())
        if earlier := recorder.earlier_call(turn, seat):
            question.reply.set_result(earlier.reply)
        self._on_question(question)
        reply = await question.reply
        call = Call(turn=turn, seat=seat, model=PERSON, seed=seed, messages=[*prompt], reply=reply)
        return Play(decision.read(reply), call)

    def read(self, turn: str, reply: str) -> tuple[Decision[Any], Reading[Any]]:
        """The open decision, and what a reply to it would come to."""
        decision = self._open_at(turn).decision
        return decision, decision.read(reply)

    def answer(self, turn: str, reply: str, *, accept_defaults: bool = False) -> None:
        """Play a reply. Unlike a model's, one with a fault is handed back, so that a slip costs nothing."""
        question = self._open_at(turn)
        reading = question.decision.read(reply)
        if reading.rejected:
            causes = (f"{each.text}: {each.reason}" if each.text else each.reason for each in reading.rejected)
            raise Refused(f"Nothing was sent. {'; '.join(causes)}.")
        if reading.faults and not accept_defaults:
            raise Incomplete(f"Nothing was sent. The move lacks {reading.faults} of its {reading.parts} part(s).")
        question.reply.set_result(reply)
        self._on_question(question)

    def _open_at(self, turn: str) -> Question:
        question = self._question
        if question is None or question.reply.done():
            raise TooLate("Nothing was sent: you have no move to make just now.")
        if question.turn != turn:
            raise TooLate(f"Nothing was sent: that was for another turn, and it is now {question.turn}.")
        return question
