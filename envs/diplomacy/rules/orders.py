"""Units, orders and their spelling."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from envs.diplomacy.rules.board import LOCATIONS, locations, neighbours, province_of

KINDS = {"A": "army", "F": "fleet"}


class IllegalOrder(ValueError):
    """An order that cannot be played. The message is a short reason, written for the player who gave it."""


class Unit(NamedTuple):
    """An army or a fleet at a location, such as `A PAR` or `F STP/SC`."""

    kind: str  # "A" or "F"; an unchecked order may leave it empty
    location: str

    @property
    def province(self) -> str:
        return self.location.partition("/")[0]

    def __str__(self) -> str:
        return f"{self.kind} {self.location}" if self.kind else self.location


# The provinces that each possible unit can enter in one move, with the locations it can take there.
REACH: dict[Unit, dict[str, tuple[str, ...]]] = {
    Unit(kind, location): {
        province: tuple(near for near in neighbours(kind, location) if province_of(near) == province)
        for province in map(province_of, neighbours(kind, location))
    }
    for kind in KINDS
    for location in locations(kind)
}


class Verb(StrEnum):
    """The kinds of order, each with its standard notation."""

    HOLD = "H"
    MOVE = "-"
    SUPPORT = "S"
    CONVOY = "C"
    RETREAT = "R"
    DISBAND = "D"
    BUILD = "B"
    WAIVE = "WAIVE"


class Order(NamedTuple):
    """One order, such as `A MAR S A PAR - BUR`. It need not be legal: `Position.check` says whether it is."""

    verb: Verb
    unit: Unit | None  # None only for WAIVE
    target: Unit | None = None  # the unit supported or convoyed
    destination: str | None = None
    via: bool = False  # a move by convoy

    @lru_cache(maxsize=8192)  # noqa: B019 - orders are small, and the same few are spelled again and again
    def __str__(self) -> str:
        words = [] if self.unit is None else [str(self.unit)]
        words.append(self.verb)
        if self.target is not None:
            words.append(str(self.target))
        if self.destination is not None:
            words.append(self.destination if self.target is None else f"- {self.destination}")
        if self.via:
            words.append("VIA")
        return " ".join(words)

    @staticmethod
    def parse(text: str) -> "Order":
        """Read exactly what `str` writes. Whether the order is legal is for a position to say."""
        words = text.split()
        if words == ["WAIVE"]:
            return WAIVE
        match words[2:]:
            case ["-", destination]:
                return Order(Verb.MOVE, _unit(words[0], words[1]), None, known(destination))
            case ["S" | "C" as verb, kind, origin, "-", destination]:
                return Order(_VERBS[verb], _unit(words[0], words[1]), _unit(kind, origin), known(destination))
            case ["S", kind, location]:
                return Order(Verb.SUPPORT, _unit(words[0], words[1]), _unit(kind, location))
            case ["H" | "D" | "B" as verb]:
                return Order(_VERBS[verb], _unit(words[0], words[1]))
            case ["-", destination, "VIA"]:
                return Order(Verb.MOVE, _unit(words[0], words[1]), None, known(destination), via=True)
            case ["R", destination]:
                return Order(Verb.RETREAT, _unit(words[0], words[1]), None, known(destination))
        raise IllegalOrder("not spelled like an order")


WAIVE = Order(Verb.WAIVE, None)
_VERBS = {verb.value: verb for verb in Verb}


def known(location: str) -> str:
    """The location itself, or IllegalOrder if the map has no such place."""
    if location not in LOCATIONS:
        raise IllegalOrder(f"there is no {location} on the map")
    return location


def _unit(kind: str, location: str) -> Unit:
    if kind not in KINDS:
        raise IllegalOrder("a unit is A (army) or F (fleet)")
    return Unit(kind, known(location))
