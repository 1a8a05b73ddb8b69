"""Diplomacy on the page where a person plays: a board to click on, and a pane for press."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envs.core.controls import Controls
from envs.core.game import Decision
from envs.diplomacy.controls.panel import board_with, panel_of
from envs.diplomacy.decision import Orders, Question
from envs.diplomacy.drawing import DRAWING

_SCRIPTS = ("board.js", "orders.js", "press.js", "layout.js")


class _Board:
    """Diplomacy's `Controls`."""

    def shared_markup(self) -> str:
        return f"{DRAWING.shared_markup()}<style>{_source('controls.css')}</style>"

    def script(self) -> str:
        return "".join(map(_source, _SCRIPTS))

    def panel(self, decision: Decision[Any]) -> Mapping[str, Any]:
        assert isinstance(decision, Question)
        return panel_of(decision.view, decision.config)

    def preview(self, decision: Decision[Any], action: Any) -> Mapping[str, Any]:
        assert isinstance(decision, Question)
        if not isinstance(action, Orders):
            return {}
        return {"orders": [*map(str, action.orders)], "board": board_with(decision.view, action.orders)}


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


CONTROLS: Controls = _Board()
