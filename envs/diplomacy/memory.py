"""All that a game holds beside its position. The two together are the snapshot that a fork starts from."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from envs.core.replies import Rejection
from envs.diplomacy.deals.ledger import Ledger
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import Result, played_orders

EVERYONE = "ALL"
# How many movement phases' orders a bot may look back on.
PHASES_KEPT = 4

_RESULT_FLAGS = ("dislodged", "destroyed", "default")


class Played(NamedTuple):
    """A phase's results, as a frame holds them."""

    phase: str
    results: dict[str, list[dict[str, Any]]]

    @classmethod
    def of(cls, phase: str, results: Mapping[str, tuple[Result, ...]]) -> Self:
        return cls(phase, {power: [_as_json(result) for result in own] for power, own in results.items() if own})


class Given(NamedTuple):
    """The orders of a past movement phase, and the centres at that time: a line of text for each power."""

    phase: str
    centers: tuple[str, ...]
    orders: tuple[str, ...]

    @classmethod
    def of(cls, position: Position, results: Mapping[str, tuple[Result, ...]]) -> Self:
        orders = [map(str, played_orders(own)) for own in results.values()]
        return cls(position.name, tuple(map(" ".join, position.centers.values())), tuple(map(",".join, orders)))

    def unpacked(self) -> tuple[Position, list[Order]]:
        """The position, and the orders of all the powers."""
        orders = [[Order.parse(text) for text in line.split(",") if text] for line in self.orders]
        units = {power: [str(order.unit) for order in own] for power, own in zip(POWERS, orders, strict=True)}
        centers = {power: line.split() for power, line in zip(POWERS, self.centers, strict=True)}
        position = Position.from_state({"name": self.phase, "units": units, "centers": centers})
        return position, [order for own in orders for order in own]


class Letter(NamedTuple):
    """One message of press, from a power to another or to everyone."""

    phase: str
    round: int
    sender: str
    recipient: str
    text: str
    # The terms that came with it, as they were understood, such as `[OFFER PEACE 2]`.
    terms: str = ""

    def as_sent(self) -> dict[str, str]:
        """The letter's entry in a frame."""
        sent = {"sender": self.sender, "recipient": self.recipient, "text": self.text}
        return sent | {"terms": self.terms} if self.terms else sent

    def is_seen_by(self, power: str) -> bool:
        return power in (self.sender, self.recipient) or self.recipient == EVERYONE


class Memory(BaseModel):
    """What the powers remember between steps (results, notes, rejections and press), and the seasons each has lived."""

    version: Literal[1] = 1
    # The last movement phase, and those that followed it.
    recent: tuple[Played, ...] = ()
    ledger: Ledger = Ledger()
    # Each power's bot's temperament, as drawn under `bot_press: mixed`. A fork keeps them.
    temperaments: dict[str, str] = Field(default_factory=dict)
    # The last few movement phases, oldest first.
    past: tuple[Given, ...] = ()
    notes: dict[str, str] = Field(default_factory=dict)
    rejected: dict[str, tuple[Rejection, ...]] = Field(default_factory=dict)
    # Kept apart, so that what was wrong with its orders is still shown when a power next gives some.
    rejected_press: dict[str, tuple[Rejection, ...]] = Field(default_factory=dict)
    # The press that led up to the last movement phase, and all that has been sent since.
    press: tuple[Letter, ...] = ()
    press_rounds_held: int = 0
    seasons_lived: dict[str, int] = Field(default_factory=dict)


def _as_json(result: Result) -> dict[str, Any]:
    flags = {flag: True for flag in _RESULT_FLAGS if getattr(result, flag)}
    return {"order": str(result.order), "outcome": result.outcome.value, **flags}
