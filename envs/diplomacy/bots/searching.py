"""The game's calls into search/. Each imports it when called, so that the game itself needs no `search` extra."""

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
    from envs.diplomacy.search.bot import Situation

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


def _situation(view: View) -> "Situation":
    from envs.diplomacy.search.bot import Situation

    return Situation(view.position, view.past, view.last_year)


def _bargainer(tier: str, view: View) -> "Bargainer":
    """The bot for one decision. One with no temperament (`bot_press: silent`) ignores every deal."""
    from envs.diplomacy.search.bargaining import TEMPERAMENTS, Bargainer
    from envs.diplomacy.search.bot import EFFORTS

    ledger = view.ledger if view.temperament else Ledger()
    return Bargainer(_situation(view), view.power, ledger, EFFORTS[tier], TEMPERAMENTS[view.temperament or "faithful"])


def prices_of(
    verdicts: Iterable[Verdict],
    orders: Mapping[str, Iterable[Order]],
    position: Position,
    past: tuple[Given, ...],
    last_year: int,
) -> list[Price]:
    """For each verdict, what keeping or breaking the promise was worth, given everyone's orders."""
    from envs.diplomacy.search.bargaining import price_of
    from envs.diplomacy.search.bot import Situation

    return [price_of(verdict, Situation(position, past, last_year), orders) for verdict in verdicts]


def without_a_past(tier: str, position: Position, power: str, rng: random.Random) -> list[Order]:
    """A search bot's orders from the position alone, blind to the others' past play and to when the match ends."""
    return list(orders_for(tier, View(position, power), rng))


def worth_of(view: View, orders: Iterable[Order], seed: int) -> float:
    """What a power's orders are worth to it, in centres, as `search3` sees it."""
    from envs.diplomacy.search.appraisal import expected_value

    return expected_value(_situation(view), view.power, orders, seed)


def values_around(
    position: Position, last_year: int, orders: Mapping[str, Iterable[Order]]
) -> tuple[dict[str, float], dict[str, float]]:
    """Each power's value in centres, before and after these orders, by the fit to plain play, which suits a learner."""
    from envs.diplomacy.search.appraisal import values_after, values_before
    from envs.diplomacy.search.bot import Situation
    from envs.diplomacy.search.value import shipped_tables

    situation, tables = Situation(position, (), last_year), shipped_tables("plain")
    return values_before(situation, tables), values_after(situation, orders, tables)
