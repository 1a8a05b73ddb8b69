"""Diplomacy on the replay pages. The map is read only when a page is drawn."""

from collections.abc import Mapping

from envs.core.drawing import Drawing, Picture
from envs.core.game import Frame
from envs.diplomacy.drawing import picture, scenery


class _Board:
    """Diplomacy's `Drawing`: the map with its units and orders, and a chart of supply centres."""

    colours = scenery.COLOURS

    def shared_markup(self) -> str:
        return scenery.shared_markup()

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        return picture.draw(before, after)

    def series(self, frame: Frame) -> Mapping[str, Mapping[str, float]]:
        return {"Supply centres": {power: len(own) for power, own in frame["state"]["centers"].items()}}


DRAWING: Drawing = _Board()
