"""Seeded movement phases, and what each of the two adjudicators makes of one."""

import itertools
import random

from envs.diplomacy.rules.board import neighbours, province_of
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search.adjudicator import adjudicate, is_refuge
from envs.diplomacy.search.board import new_board, new_plans, write_orders
from envs.diplomacy.search.tables import NO_NODE, PROVINCE_NUMBERS, UNITS
from tests.diplomacy.coordinated_play import coordinated_orders, crowded_position, play


def scenarios(seed):
    """Positions with orders, without end: from games, and from crowded boards, where convoys meet."""
    for number in itertools.count():
        rng = random.Random(f"{seed} {number}")
        for position, orders, _ in play(Position.opening(), rng, 40):
            if position.phase == "M":
                yield position, orders
        for _ in range(4):
            position = crowded_position(rng)
            for _ in range(5):
                yield position, coordinated_orders(position, rng)


def resolved(position, orders):
    """By `Position`: the units that stand, and the retreats of those that have any; and each order's result."""
    after, results = position.resolve(orders)
    units = {(power, unit) for power, own in after.units.items() for unit in own}
    return (units, {unit: set(refuges) for own in after.retreats.values() for unit, refuges in own.items()}), results


def adjudicated(position, orders):
    """The first of those, by the search's adjudicator."""
    board = new_board(position, random.Random(0))
    adjudicate(board, write_orders(new_plans(), itertools.chain(*orders.values())))
    after, units, retreats = board["after"].tolist(), set(), {}
    for power, own in position.units.items():
        for unit in own:
            here = PROVINCE_NUMBERS[unit.province]
            if after[here] != NO_NODE:
                units.add((power, UNITS[after[here]]))
            elif refuges := {
                to for to in neighbours(*unit) if is_refuge(board, here, PROVINCE_NUMBERS[province_of(to)])
            }:
                retreats[unit] = refuges
    return units, retreats
