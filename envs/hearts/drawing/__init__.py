"""Hearts on the replay pages."""

from collections.abc import Mapping
from pathlib import Path

from envs.core.drawing import Drawing, Picture
from envs.core.game import Frame
from envs.hearts.drawing import picture


class _CardTable:
    """Hearts' `Drawing`: the four hands around the trick, and a chart of penalties."""

    colours = picture.COLOURS

    def shared_markup(self) -> str:
        return f"<style>{Path(__file__).with_name('table.css').read_text(encoding='utf-8')}</style>"

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        return picture.draw(before, after)

    def series(self, frame: Frame) -> Mapping[str, Mapping[str, float]]:
        return {"Penalty": frame["penalties"]}


DRAWING: Drawing = _CardTable()
