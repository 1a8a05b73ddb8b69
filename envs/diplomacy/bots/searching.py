"""The way into the search. It imports that only when it is called, so that the game needs no extra."""

import random
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from envs.diplomacy.deals.ledger import Ledger, Verdict
from envs.diplomacy.deals.measures import Price
from envs.diplomacy.memory import Given
from envs.diplomacy.press import Press
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.view import View

if TYPE_CHECKING:
    from envs.diplomacy.search.bargaining import Bargainer

TIERS = ("search1", "search2", "search3")


def prepare() -> None:
    from envs.diplomacy.search import appraisal

    appraisal.prepare()


def orders_for(tier: str, view: View, rng: random.Random) -> tuple[Order, ...]:
    return _bargainer(tier, view).orders(rng.getrandbits(63))


def press_for(tier: str, view: View, rng: random.Random) -> Press:
    said = list(_bargainer(tier, view).press(view.press_round, rng)) if view.temperament else []
    proposals = tuple((recipient, proposal) for recipient, _, proposal in said if proposal)
    return Press(tuple((recipient, text) for recipient, text, _ in said), proposals=proposals)


def _bargainer(tier: str, view: View) -> "Bargainer":
    """One that is silent heeds no deal."""
    from envs.diplomacy.search.bargaining import TEMPERAMENTS, Bargainer
    from envs.diplomacy.search.bot import EFFORTS, Situation

    situation, ledger = (
        Situation(view.position, view.past, view.last_year),
        view.ledger if view.temperament else Ledger(),
    )
    return Bargainer(situation, view.power, ledger, EFFORTS[tier], TEMPERAMENTS[view.temperament or "faithful"])


def prices_of(
    verdicts: Iterable[Verdict],
    orders: Mapping[str, Iterable[Order]],
    position: Position,
    past: tuple[Given, ...],
    last_year: int,
) -> list[Price]:
    """What each word that was due was worth, given everyone's orders."""
    from envs.diplomacy.search.bargaining import price_of
    from envs.diplomacy.search.bot import Situation

    return [price_of(verdict, Situation(position, past, last_year), orders) for verdict in verdicts]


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
