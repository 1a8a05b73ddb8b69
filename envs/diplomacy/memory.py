"""All that a game holds beside its position. With that, it is the snapshot that a fork starts from."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from envs.core.replies import Rejection
from envs.diplomacy.rules.results import Result

EVERYONE = "ALL"

_RESULT_FLAGS = ("dislodged", "destroyed", "default")


class Played(NamedTuple):
    """A phase's results, as a frame holds them."""

    phase: str
    results: dict[str, list[dict[str, Any]]]

    @classmethod
    def of(cls, phase: str, results: Mapping[str, tuple[Result, ...]]) -> Self:
        return cls(phase, {power: [_as_json(result) for result in own] for power, own in results.items() if own})


class Letter(NamedTuple):
    """One message of press, from a power to another or to everyone."""

    phase: str
    round: int
    sender: str
    recipient: str
    text: str

    def is_seen_by(self, power: str) -> bool:
        return power in (self.sender, self.recipient) or self.recipient == EVERYONE


class Memory(BaseModel):
    """What the powers remember between steps (results, notes, rejections and press), and the seasons each has lived."""

    version: Literal[1] = 1
    # The last movement phase, and those that followed it.
    recent: tuple[Played, ...] = ()
    notes: dict[str, str] = Field(default_factory=dict)
    rejected: dict[str, tuple[Rejection, ...]] = Field(default_factory=dict)
    # Kept apart, so that what was wrong with its orders is still shown when a power next gives some.
    rejected_press: dict[str, tuple[Rejection, ...]] = Field(default_factory=dict)
    # From before the last movement phase, and since.
    press: tuple[Letter, ...] = ()
    press_rounds_held: int = 0
    seasons_lived: dict[str, int] = Field(default_factory=dict)


def _as_json(result: Result) -> dict[str, Any]:
    flags = {flag: True for flag in _RESULT_FLAGS if getattr(result, flag)}
    return {"order": str(result.order), "outcome": result.outcome.value, **flags}
