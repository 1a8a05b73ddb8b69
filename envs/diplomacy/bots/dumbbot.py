"""David Norman's DumbBot: each unit heads for a valuable location, with some chance in the choice."""

import random
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from envs.diplomacy.bots.valuation import valuation_of
from envs.diplomacy.rules.board import neighbours
from envs.diplomacy.rules.orders import Order, Unit, Verb
from envs.diplomacy.rules.position import Position

_STEP_DOWN_CHANCE = 0.5
_GAP_WEIGHT = 5


def dumbbot(position: Position, power: str, rng: random.Random) -> list[Order]:
    if not position.orders_owed(power):
        return []
    turn = _Turn(position, power, rng)
    if position.phase == "M":
        return turn.moves()
    return turn.retreats() if position.phase == "R" else turn.adjustments()


class _Turn:
    """One power's choices in one phase. A node is written as the unit that would stand there."""

    def __init__(self, position: Position, power: str, rng: random.Random) -> None:
        self._position = position
        self._power = power
        self._rng = rng
        self._valuation = valuation_of(position, power)
        self._own = {unit.province: unit for unit in position.units[power]}
        self._orders: dict[Unit, Order] = {}
        self._movers: dict[str, Unit] = {}  # by destination

    def _pick(self, nodes: Iterable[Unit], *, worst_first: bool = False) -> Unit:
        """The best node, or by chance a later one if their values are close."""
        ranked = sorted([(self._valuation.value(node), node) for node in nodes], reverse=not worst_first)
        for (value, node), (next_value, _) in pairwise(ranked):
            gap = _GAP_WEIGHT * abs((value - next_value) / value) if value else 0
            if not gap <= self._rng.random() < _STEP_DOWN_CHANCE:
                return node
        return ranked[-1][1]

    def _shuffled(self, units: Iterable[Unit]) -> list[Unit]:
        shuffled = list(units)
        self._rng.shuffle(shuffled)
        return shuffled

    def moves(self) -> list[Order]:
        queue = self._shuffled(self._own.values())
        forbidden: dict[Unit, set[str]] = defaultdict(set)
        while queue:
            unit = queue.pop(0)
            blocker = self._order_or_wait(unit, forbidden[unit])
            if blocker is not None:
                queue.insert(queue.index(blocker) + 1, unit)
                # Passing on the whole set keeps a ring of units from waiting on each other for ever.
                forbidden[blocker] |= {unit.province, *forbidden[unit]}
        for unit in self._own.values():
            if self._orders[unit].verb is Verb.HOLD:
                self._orders[unit] = self._best_support(unit) or self._orders[unit]
        return [self._orders[unit] for unit in self._own.values()]

    def _order_or_wait(self, unit: Unit, forbidden: set[str]) -> Unit | None:
        """Give the unit an order, or return the unit of ours that has to be ordered first."""
        nodes = [unit, *(node for node in _steps(unit) if node.province not in forbidden)]
        while (node := self._pick(nodes)) != unit:
            resident = self._own.get(node.province)
            if resident is not None and resident not in self._orders:
                return resident
            if not self._stays(node.province) and node.province not in self._movers:
                self._movers[node.province] = unit
                self._orders[unit] = Order(Verb.MOVE, unit, destination=node.location)
                return None
            if support := self._support(unit, node.province):
                self._orders[unit] = support
                return None
            nodes.remove(node)
        self._orders[unit] = Order(Verb.HOLD, unit)
        return None

    def _stays(self, province: str) -> bool:
        """Whether a unit of ours is in the province and has been ordered not to move."""
        return province in self._own and self._orders[self._own[province]].verb is not Verb.MOVE

    def _support(self, unit: Unit, province: str) -> Order | None:
        """A support for our unit that stays in or enters a province, if enemies make it worth giving."""
        competition = self._valuation.competition[province]
        if self._stays(province) and competition > 1:
            return Order(Verb.SUPPORT, unit, self._own[province])
        if province in self._movers and competition > 0:
            return Order(Verb.SUPPORT, unit, self._movers[province], province)
        return None

    def _best_support(self, unit: Unit) -> Order | None:
        useful = [node for node in _steps(unit) if self._support(unit, node.province)]
        return self._support(unit, max(useful, key=self._valuation.value).province) if useful else None

    def retreats(self) -> list[Order]:
        dislodged = self._position.retreats[self._power]
        taken: set[str] = set()
        orders = []
        for unit in self._shuffled(dislodged):
            refuges = (Unit(unit.kind, location) for location in dislodged[unit])
            if free := [node for node in refuges if node.province not in taken]:
                node = self._pick(free)
                taken.add(node.province)
                orders.append(Order(Verb.RETREAT, unit, destination=node.location))
            else:
                orders.append(Order(Verb.DISBAND, unit))
        return orders

    def adjustments(self) -> list[Order]:
        balance = self._position.adjustment(self._power)
        options = self._position.options(self._power).values()
        choices = {order.unit: order for site in options for order in site if order.unit}
        orders = []
        for _ in range(abs(balance)):
            picked = self._pick(choices, worst_first=balance < 0)
            orders.append(choices[picked])
            choices = {node: order for node, order in choices.items() if node.province != picked.province}
        return orders


@cache
def _steps(unit: Unit) -> tuple[Unit, ...]:
    """The nodes one move away."""
    return tuple(Unit(unit.kind, location) for location in neighbours(*unit))
