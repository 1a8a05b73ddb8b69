"""The two simplest bots, `random` and `hold`, which set the floor for any other player."""

import random

from envs.diplomacy.rules.adjustments import removal_order
from envs.diplomacy.rules.orders import WAIVE, Order, Verb
from envs.diplomacy.rules.position import Position


def random_legal(position: Position, power: str, rng: random.Random) -> list[Order]:
    """Draws uniformly from each unit's legal orders; in winter, the sites or units are drawn first."""
    choices = list(position.options(power).values())
    if position.phase == "A":
        choices = rng.sample(choices, position.orders_owed(power))
    return [rng.choice(orders) for orders in choices]


def hold(position: Position, power: str, rng: random.Random) -> list[Order]:
    """Spells out what the rules do for a power that gives no orders."""
    owed = position.orders_owed(power)
    if position.phase == "M":
        return [Order(Verb.HOLD, unit) for unit in position.units[power]]
    if position.phase == "R":
        return [Order(Verb.DISBAND, unit) for unit in position.retreats[power]]
    if position.adjustment(power) >= 0:
        return [WAIVE] * owed
    doomed = removal_order(position.units[power], position.centers[power])[:owed]
    return [Order(Verb.DISBAND, unit) for unit in doomed]
