"""A bot in the policy's seat, whose play is written down as a model's would be, for a model to imitate."""

import random
from dataclasses import dataclass
from typing import Any

from envs.core.bot_player import BotPlayer
from envs.core.config.parts import POLICY
from envs.core.game import Decision, Reading
from envs.core.players import Place, Play, Player
from envs.core.record import Call
from proxy.tokens.template import ChatTemplate
from proxy.tokens.transcript import Transcript


@dataclass(frozen=True)
class Teacher:
    """A bot to imitate, and the model that is to imitate it."""

    bot: BotPlayer
    # With the chance `noise`, `stray` plays a decision. The label stays what `bot` would have done.
    stray: BotPlayer
    noise: float
    # The imitating model's template. Without it, each decision is a row of its own, with its fullest prompt.
    template: ChatTemplate | None
    # The most ids that a prompt may have, with the reply still to come.
    room: int

    def at(self, place: Place) -> Player:
        """The player for a seat: the teacher in one of the policy's, and the plain bot in any other."""
        return _TeacherPlayer(self, place) if place.is_policy else self.bot


class _TeacherPlayer:
    """A teacher in one seat. Each of its plays comes with a call, whose reply is the label."""

    def __init__(self, teacher: Teacher, place: Place) -> None:
        self._teacher = teacher
        self._seat, template = place.seat, teacher.template
        self._transcript = Transcript(template, grow=place.grow, room=teacher.room) if template else None
        self._count = 0

    @property
    def is_slow(self) -> bool:
        return self._teacher.bot.is_slow

    async def act(self, decision: Decision[Any], turn: str, seed: int) -> Play:
        teacher, rng = self._teacher, random.Random(seed)
        best = await teacher.bot.choose(decision.view, rng)
        label, row = decision.write(best), self._count
        self._count += 1
        for shed, messages in enumerate(decision.prompts()):  # noqa: B007 - the wording that fits is used below
            if self._transcript is None:
                break
            if prompt := self._transcript.prompt_for(messages):
                self._transcript.append_text(prompt, label)
                row = prompt.row
                break
        call = Call(
            turn=turn, seat=self._seat, model=POLICY, seed=seed, row=row, messages=[*messages], shed=shed, reply=label
        )
        played = await teacher.stray.choose(decision.view, rng) if rng.random() < teacher.noise else best
        return Play(Reading(played), call)
