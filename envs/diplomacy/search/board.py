"""A position as one record of numbers, with room for the search's own notes; and an order as one integer."""

import random
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import compiled, new_dice
from envs.diplomacy.deals.terms import Term
from envs.diplomacy.rules.board import SEAS, province_of
from envs.diplomacy.rules.convoys import routes_from
from envs.diplomacy.rules.orders import Order, Unit, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search.tables import (
    NO_NODE,
    NOBODY,
    NODE_NUMBERS,
    NODES,
    PLACES,
    POWER_NUMBERS,
    POWERS,
    PROVINCE,
    PROVINCE_NAMES,
    PROVINCE_NUMBERS,
    UNITS,
    center_bits,
    sea_bits,
)

# A record of the type below. Compiled code reads its fields as attributes, and Python as items.
Board = Any
# An order for each province. Those of empty provinces are never read.
Plan = NDArray[np.int32]

# SAIL is a move by convoy.
HOLD, MOVE, SAIL, SUPPORT, CONVOY = range(5)
_MOST_VOYAGES = 24

# A unit is known by the province that it starts in, and arrays of the size PLACES go by that unless they are lists.
_BOARD = np.dtype(
    [
        ("dice", np.int64, 1),
        # The position. `units` lists them power by power, and `first` says where each power's begin.
        ("units", np.int8, PLACES),
        ("first", np.int64, POWERS + 1),
        ("power", np.int8, PLACES),
        ("node", np.int8, PLACES),
        ("owned", np.int64, POWERS),
        # Where an army's own fleets could carry it, and through which seas.
        ("voyage_count", np.int8, PLACES),
        ("voyage_shore", np.int8, (PLACES, _MOST_VOYAGES)),
        ("voyage_seas", np.int32, (PLACES, _MOST_VOYAGES)),
        # What adjudication gives: each unit's node afterwards, and the unit that entered each province.
        ("after", np.int8, PLACES),
        ("winner", np.int8, PLACES),
        # Its notes. `backers` has a byte for each power's supports. The attackers of a province form a chain.
        ("goal", np.int8, PLACES),
        ("route", np.int8, PLACES),
        ("strength", np.int8, PLACES),
        ("backers", np.int64, PLACES),
        ("backed", np.int8, PLACES),
        ("carriers", np.int64, PLACES),
        ("first_attacker", np.int8, PLACES),
        ("next_attacker", np.int8, PLACES),
        ("movers", np.int8, PLACES),
        ("helpers", np.int8, PLACES),
        ("followers", np.int8, PLACES),
        # The entries of the value's tables that hold in a position.
        ("entries", np.int16, 512),
        # What the searcher takes to be owed: whose orders are bound, where they may not go, and 1 + a promised order.
        ("is_bound", np.int8, POWERS),
        ("barred", np.int8, (POWERS, PLACES)),
        ("promised", np.int32, PLACES),
        # 1 + the power whose loss it counts as its own gain.
        ("foe", np.int8),
        # How DumbBot sees the position, by power.
        ("appeal", np.int64, (POWERS, NODES)),
        ("competition", np.int8, (POWERS, PLACES)),
    ],
    align=True,
)


def new_board(position: Position, rng: random.Random) -> Board:
    """A board of one's own, with its dice seeded. Dislodged units are not on it."""
    board = _laid_out(position).copy()[0]
    board["dice"] = new_dice(rng)
    return board


@lru_cache(maxsize=64)
def _laid_out(position: Position) -> NDArray[np.void]:
    boards = np.zeros(1, _BOARD)
    board = boards[0]
    board["owned"] = [center_bits(own) for own in position.centers.values()]
    place_units(board, position.units.values())
    counts, shores, seas = board["voyage_count"], board["voyage_shore"], board["voyage_seas"]
    for units in position.units.values():
        fleets = frozenset(unit.location for unit in units) & SEAS
        for army in [unit.location for unit in units if fleets and unit.kind == "A"]:
            voyages, here = _voyages(army, fleets), PROVINCE_NUMBERS[army]
            if voyages:
                counts[here] = len(voyages)
                shores[here, : len(voyages)], seas[here, : len(voyages)] = zip(*voyages, strict=True)
    return boards


@lru_cache(maxsize=4096)
def _voyages(army: str, fleets: frozenset[str]) -> list[tuple[int, int]]:
    """The shortest voyages, as a shore and its seas."""
    routes = sorted((len(route), shore, route) for shore, own in routes_from(army, fleets).items() for route in own)
    return [(PROVINCE_NUMBERS[shore], sea_bits(route)) for _, shore, route in routes[:_MOST_VOYAGES]]


def place_units(board: Board, units_by_power: Iterable[Iterable[Unit]]) -> None:
    nodes = [[NODE_NUMBERS[unit] for unit in units] for units in units_by_power]
    board["first"][1:] = np.cumsum([len(own) for own in nodes])
    _place(board, np.array([node for own in nodes for node in own], np.int8))


@compiled
def _place(board: Board, nodes: NDArray[np.int8]) -> None:
    board.power[:] = NOBODY
    board.node[:] = NO_NODE
    for power in range(POWERS):
        for at in range(board.first[power], board.first[power + 1]):
            here = board.units[at] = PROVINCE[nodes[at]]
            board.power[here] = power
            board.node[here] = board.after[here] = nodes[at]


@compiled
def order_of(verb: int, goal: int, node: int, target: int) -> int:
    """An order. A move has the node that it ends on, and a support has one only if it names a coast.

    The goal of a support for a unit that stays is that unit's province.
    """
    return verb | goal << 8 | node << 16 | target << 24


@compiled
def verb_of(order: int) -> int:
    return order & 0xFF


@compiled
def goal_of(order: int) -> int:
    return order >> 8 & 0xFF


@compiled
def node_of(order: int) -> int:
    return order >> 16 & 0xFF


@compiled
def target_of(order: int) -> int:
    return order >> 24 & 0xFF


@compiled
def move_to(node: int) -> int:
    return order_of(MOVE, PROVINCE[node], node, 0)


@compiled
def is_move(order: int) -> bool:
    return MOVE <= verb_of(order) <= SAIL


@compiled
def heading(plan: Plan, unit: int) -> int:
    """The province that a unit means to end in."""
    return goal_of(plan[unit]) if is_move(plan[unit]) else unit


@compiled
def support_for(target: int, goal: int) -> int:
    return order_of(SUPPORT, goal, NO_NODE, target)


def new_plans(*shape: int) -> Plan:
    """Plans in which every unit holds."""
    return np.full((*shape, PLACES), HOLD, np.int32)


def write_orders(plan: Plan, orders: Iterable[Order]) -> Plan:
    """Put a movement phase's orders, which are legal and canonical, into a plan."""
    for order in orders:
        here, plan[here] = _encoded(order)
    return plan


@lru_cache(maxsize=16384)
def _encoded(order: Order) -> tuple[int, int]:
    assert order.unit
    here, mover = PROVINCE_NUMBERS[order.unit.province], order.target or order.unit
    if order.verb is Verb.HOLD:
        return here, HOLD
    destination = order.destination or mover.province
    goal, node = PROVINCE_NUMBERS[province_of(destination)], NODE_NUMBERS.get(Unit(mover.kind, destination), NO_NODE)
    if order.verb is Verb.MOVE:
        return here, order_of(SAIL if order.via else MOVE, goal, node, 0)
    verb = SUPPORT if order.verb is Verb.SUPPORT else CONVOY
    return here, order_of(verb, goal, node if "/" in destination else NO_NODE, PROVINCE_NUMBERS[mover.province])


def bind(board: Board, position: Position, terms: Iterable[Term]) -> None:
    for term in sorted(terms):
        power = POWER_NUMBERS[term.power]
        board["is_bound"][power] = True
        board["barred"][power, [PROVINCE_NUMBERS[province] for province in term.barred(position)]] = True
        if term.kind == "ORDER":
            here, order = _encoded(Order.parse(term.subject))
            board["promised"][here] = order + 1


@compiled
def comply(board: Board, power: int, plan: Plan) -> None:
    """Make a power's orders keep its word. A unit that would have broken it holds."""
    if not board.is_bound[power]:
        return
    for at in range(board.first[power], board.first[power + 1]):
        here = board.units[at]
        order = plan[here]
        enters = is_move(order) or (verb_of(order) >= SUPPORT and goal_of(order) != target_of(order))
        if board.promised[here]:
            plan[here] = board.promised[here] - 1
        elif enters and board.barred[power, goal_of(order)]:
            plan[here] = HOLD


def read_orders(board: Board, plan: Plan, power: str) -> list[Order]:
    """A power's orders in a plan that the search made."""
    number, nodes, codes = POWER_NUMBERS[power], board["node"].tolist(), plan.tolist()
    orders = []
    for here in board["units"][board["first"][number] : board["first"][number + 1]].tolist():
        unit, (verb, goal, node, target) = UNITS[nodes[here]], codes[here].to_bytes(4, "little")
        if verb == HOLD:
            orders.append(Order(Verb.HOLD, unit))
        elif verb in (MOVE, SAIL):
            orders.append(Order(Verb.MOVE, unit, None, UNITS[node].location, via=verb == SAIL))
        else:
            destination = None if goal == target else PROVINCE_NAMES[goal]
            orders.append(
                Order(Verb.SUPPORT if verb == SUPPORT else Verb.CONVOY, unit, UNITS[nodes[target]], destination)
            )
    return orders
