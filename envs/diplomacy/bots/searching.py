"""The way into the search. It imports that only when it is called, so that the game needs no extra."""

import random
from collections.abc import Iterable, Mapping

from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.view import View

TIERS = ("search1", "search2", "search3")


def prepare() -> None:
    from envs.diplomacy.search import appraisal

    appraisal.prepare()


def orders_for(tier: str, view: View, rng: random.Random) -> tuple[Order, ...]:
    from envs.diplomacy.search.bot import EFFORTS, Situation, search
    from envs.diplomacy.search.value import shipped_tables

    situation = Situation(view.position, view.past, view.last_year)
    return search(situation, view.power, EFFORTS[tier], rng.getrandbits(63), shipped_tables())


def without_a_past(tier: str, position: Position, power: str, rng: random.Random) -> list[Order]:
    """With the position alone, a bot cannot tell what kind of players it faces, or when the match ends."""
    return list(orders_for(tier, View(position, power), rng))


def worth_of(view: View, orders: Iterable[Order], seed: int) -> float:
    """What a power's orders are worth to it, in centres, as `search3` sees it."""
    from envs.diplomacy.search.appraisal import expected_value
    from envs.diplomacy.search.bot import Situation

    return expected_value(Situation(view.position, view.past, view.last_year), view.power, orders, seed)


def values_around(
    position: Position, last_year: int, orders: Mapping[str, Iterable[Order]]
) -> tuple[dict[str, float], dict[str, float]]:
    """Each power's value, in centres, before and after these orders, to a plain player: a learner is one."""
    from envs.diplomacy.search.appraisal import values_after, values_before
    from envs.diplomacy.search.bot import Situation
    from envs.diplomacy.search.value import shipped_tables

    situation, tables = Situation(position, (), last_year), shipped_tables("plain")
    return values_before(situation, tables), values_after(situation, orders, tables)
