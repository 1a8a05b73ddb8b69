"""What a game may add to the page on which a person plays. Without it, the person reads the prompt and types."""

from collections.abc import Mapping
from typing import Any, Protocol

from envs.core.game import Decision


class Controls(Protocol):
    """A game's own part of that page, such as a board to click on."""

    def shared_markup(self) -> str:
        """What the page holds once: a <style>, SVG definitions."""

    def script(self) -> str:
        """The JavaScript that shows a panel, and makes a reply of what the person does. It calls `usePanel`."""

    def panel(self, decision: Decision[Any]) -> Mapping[str, Any]:
        """JSON for that script. It is made from the decision alone, and so holds only what the seat may see."""

    def preview(self, decision: Decision[Any], action: Any) -> Mapping[str, Any]:
        """JSON with which that script shows an action before its step is played."""


def replies_offered(decision: Decision[Any], method: str) -> list[dict[str, str]]:
    """The replies that a decision offers by its optional method `choices` or `examples`, from label to action."""
    offer = getattr(decision, method, None)
    actions: Mapping[str, Any] = offer() if callable(offer) else {}
    return [{"label": str(label), "reply": decision.write(action)} for label, action in actions.items()]
