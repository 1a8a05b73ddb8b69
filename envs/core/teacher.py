"""A bot in the policy's seat, whose play is written down as a model's would be, for a model to imitate."""

import random
from dataclasses import dataclass
from typing import Any

from envs.core.config.schema import POLICY
from envs.core.game import Bot, Decision, Seat
from envs.core.record import Call
from proxy.tokens.template import ChatTemplate
from proxy.tokens.transcript import Transcript


@dataclass(frozen=True)
class Teacher:
    bot: Bot
    # With the chance `noise`, `stray` plays a decision. The label stays what `bot` would have done.
    stray: Bot
    noise: float
    # The pupil's. Without it, each decision is a row of its own, with its fullest prompt.
    template: ChatTemplate | None
    room: int


class Lessons:
    """A teacher's side of one match."""

    def __init__(self, teacher: Teacher, *, grow: bool) -> None:
        self._teacher = teacher
        self._transcript = Transcript(teacher.template, grow=grow, room=teacher.room) if teacher.template else None
        self._count = 0

    def play(self, seat: Seat, turn: str, decision: Decision[Any], seed: int) -> tuple[Any, Call]:
        teacher, rng = self._teacher, random.Random(seed)
        best = teacher.bot(decision.view, rng)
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
            turn=turn, seat=seat, model=POLICY, seed=seed, row=row, messages=[*messages], shed=shed, reply=label
        )
        return teacher.stray(decision.view, rng) if rng.random() < teacher.noise else best, call
