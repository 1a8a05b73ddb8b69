"""The three tiers of search bot, and how each gives its orders."""

import random
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from envs.diplomacy.memory import Given
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.orders import Order, Unit, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search.board import new_board, place_units, read_orders
from envs.diplomacy.search.forecast import FREE, Climb, Effort, Forecast, Stance, forecast
from envs.diplomacy.search.judging import CERTAIN, DUMBBOT, KINDS, judge
from envs.diplomacy.search.tables import POWER_NUMBERS
from envs.diplomacy.search.value import Tables, stage_after, value_of

# A bot with no rounds of self-play takes every power for a DumbBot.
EFFORTS = {
    "search1": Effort(1, 0, Climb(1, 0), Climb(8, 200)),
    "search2": Effort(2, 3, Climb(3, 16), Climb(12, 200)),
    "search3": Effort(2, 12, Climb(3, 16), Climb(64, 1500)),
}
_ALL_DUMBBOTS = (tuple(CERTAIN * (kind == DUMBBOT) for kind in range(len(KINDS))),) * len(POWERS)


class Situation(NamedTuple):
    """All that a search goes by. Every power knows it."""

    position: Position
    past: tuple[Given, ...] = ()
    last_year: int | None = None

    @property
    def stage(self) -> int:
        return stage_after(self.position, self.last_year)

    def forecast(self, effort: Effort, tables: Tables) -> Forecast:
        beliefs = judge(self.past) if effort.rounds else _ALL_DUMBBOTS
        return forecast(self.position, self.stage, beliefs, effort, tables)


@lru_cache(maxsize=1024)  # The matches of a cohort ask the same of their opponents for as long as they agree.
def search(
    situation: Situation, power: str, effort: Effort, seed: int, tables: Tables, stance: Stance = FREE
) -> tuple[Order, ...]:
    position = situation.position
    if not position.orders_owed(power):
        return ()
    if position.phase != "M":
        return _one_by_one(situation, power, tables)
    expected = situation.forecast(effort, tables)
    board, plan, _ = expected.best_answer(POWER_NUMBERS[power], effort.last, random.Random(seed), stance)
    return tuple(read_orders(board, plan, power))


def worth_with(situation: Situation, power: str, units: Iterable[Unit], tables: Tables) -> int:
    """A power's value at the end of a phase of retreats or adjustments, if it then has these units."""
    position = situation.position
    board, everyone = new_board(position, random.Random(0)), {**position.units, power: units}
    place_units(board, everyone.values())
    return value_of(board, POWER_NUMBERS[power], situation.stage, tables.weights)


def units_after(position: Position, power: str, orders: Iterable[Order]) -> list[Unit]:
    """A power's units once its retreats, builds or removals are made."""
    units = list(position.units[power])
    for order in orders:
        if order.unit and order.verb is not Verb.DISBAND:
            units.append(Unit(order.unit.kind, order.destination or order.unit.location))
        elif order.unit in units:
            units.remove(order.unit)
    return units


def _one_by_one(situation: Situation, power: str, tables: Tables) -> tuple[Order, ...]:
    """Retreats, builds or removals, each the best of those that are left."""
    position = situation.position
    options: Mapping[str, tuple[Order, ...]] = position.options(power)
    orders: tuple[Order, ...] = ()
    for _ in range(position.orders_owed(power)):
        taken = {unit.province for unit in units_after(position, power, orders)}
        free = [
            (site, order)
            for site, own in options.items()
            for order in own
            if not (order.destination and order.destination[:3] in taken)
        ]
        site, best = max(
            free,
            key=lambda each: worth_with(situation, power, units_after(position, power, (*orders, each[1])), tables),
        )
        orders += (best,)
        options = {other: own for other, own in options.items() if other != site}
    return orders
