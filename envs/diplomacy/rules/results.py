"""What became of each order."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from envs.diplomacy.rules.orders import Order


class Outcome(StrEnum):
    """Whether an order succeeded, or how it failed."""

    OK = "ok"
    BOUNCED = "bounced"  # a move or retreat that met equal or greater force
    CUT = "cut"  # a support whose giver was attacked
    VOID = "void"  # a support or convoy for something that its target was not ordered to do
    NO_CONVOY = "no_convoy"  # no whole chain of fleets was ordered to carry the army
    DISRUPTED = "disrupted"  # the chain was ordered, but a dislodgement or a paradox broke it
    ILLEGAL = "illegal"
    REPLACED = "replaced"  # the same unit was given a later order


NOT_PLAYED = (Outcome.ILLEGAL, Outcome.REPLACED)


class Result(NamedTuple):
    """One order, with what became of it and of its unit."""

    order: Order | str  # canonical if legal, else as given; text only if it could not be parsed
    outcome: Outcome = Outcome.OK
    dislodged: bool = False
    destroyed: bool = False  # dislodged with nowhere to go, or bounced in retreat
    default: bool = False  # supplied by the rules, because the power gave no legal order
    reason: str = ""  # why an illegal order is illegal


def played_orders(results: Iterable[Result]) -> list[Order]:
    """The orders that stood, defaults included."""
    return [each.order for each in results if each.outcome not in NOT_PLAYED and isinstance(each.order, Order)]
