"""The way into the search. It imports that only when it is called, so that the game needs no extra."""

import random

from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.view import View

TIERS = ("search1", "search2", "search3")


def prepare() -> None:
    from envs.diplomacy.search import bot

    bot.prepare()


def orders_for(tier: str, view: View, rng: random.Random) -> tuple[Order, ...]:
    from envs.diplomacy.search.bot import EFFORTS, Situation, search, shipped_tables

    situation = Situation(view.position, view.past, view.last_year)
    return search(situation, view.power, EFFORTS[tier], rng.getrandbits(63), shipped_tables())


def without_a_past(tier: str, position: Position, power: str, rng: random.Random) -> list[Order]:
    """With the position alone, a bot cannot tell what kind of players it faces, or when the match ends."""
    return list(orders_for(tier, View(position, power), rng))
