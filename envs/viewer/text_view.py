"""The drawing for a game that has none of its own."""

import json
from collections.abc import Mapping
from html import escape

from envs.core.drawing import Picture
from envs.core.game import Frame, Seat


class TextView:
    """The fallback `Drawing`, which shows each frame's `text`, or else its JSON."""

    @property
    def colours(self) -> Mapping[Seat, str]:
        return {}

    def shared_markup(self) -> str:
        return ""

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        if after is None:
            return Picture(f'<div class="text-view">{_text("At the end", before)}</div>')
        return Picture(f'<div class="text-view">{_text("Before", before)}{_text("After", after)}</div>')

    def series(self, frame: Frame) -> Mapping[str, Mapping[Seat, float]]:
        return {}


def _text(heading: str, frame: Frame) -> str:
    text = frame.get("text")
    if not isinstance(text, str):
        text = json.dumps(frame, indent=2, ensure_ascii=False)
    return f"<section><h2>{heading}</h2><pre>{escape(text)}</pre></section>"
