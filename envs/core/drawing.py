"""What a game gives the replay pages. A drawing reads frames, and needs no engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from envs.core.game import Frame, Seat


@dataclass(frozen=True, slots=True)
class Deed:
    """A part of a seat's action, and what came of it. Both are plain text."""

    text: str
    remark: str = ""
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Picture:
    """One step of a match as it is drawn, with a caption and what each seat did.

    `markup` is HTML or SVG and enters the page as it is, so any text taken from a frame must be escaped.
    """

    markup: str
    # Plain text, such as "Spring 1901, movement".
    caption: str = ""
    deeds: Mapping[Seat, Sequence[Deed]] = field(default_factory=dict)
    # What the step brought about for all to see, in plain sentences, such as "France takes Munich".
    events: Sequence[str] = ()


class Drawing(Protocol):
    """How a game is shown on the replay pages: its colours, a picture for each step, and its charts."""

    @property
    def colours(self) -> Mapping[Seat, str]:
        """CSS colours. A seat that is left out gets one of the viewer's."""

    def shared_markup(self) -> str:
        """What a page holds once for all its pictures: a <style>, SVG definitions, a key to the symbols."""

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        """The step from one frame to the next. With no `after`, the position alone, which need not be an ending."""

    def series(self, frame: Frame) -> Mapping[str, Mapping[Seat, float]]:
        """By the title of each chart, every seat's value in this frame."""


def listed(names: Sequence[str]) -> str:
    """One name or more as a sentence has them: "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
