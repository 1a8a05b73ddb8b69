"""What the three kinds of phase have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envs.diplomacy.rules.board import BORDERS, COASTS, NAMES, SEAS, province_of
from envs.diplomacy.rules.orders import REACH, IllegalOrder, Order, Unit, known
from envs.diplomacy.rules.results import Outcome, Result

Units = Mapping[str, tuple[Unit, ...]]
Centers = Mapping[str, tuple[str, ...]]
Retreats = Mapping[str, Mapping[Unit, tuple[str, ...]]]
Occupants = Mapping[str, tuple[str, Unit]]
Orders = Mapping[str, Iterable[Order | str]]


class Aftermath(NamedTuple):
    """What a phase leaves behind, by power: the units on the board, the retreats due, and each order's result."""

    units: Mapping[str, Iterable[Unit]]
    retreats: Retreats
    results: Mapping[str, Iterable[Result]]


class Phase(ABC):
    """The rules of one phase, for one arrangement of the pieces."""

    @abstractmethod
    def orders_owed(self, power: str) -> int: ...

    @abstractmethod
    def options(self, power: str) -> dict[str, tuple[Order, ...]]: ...

    @abstractmethod
    def check(self, power: str, order: Order) -> Order: ...

    @abstractmethod
    def resolve(self, orders: Orders) -> Aftermath: ...

    def legal_orders(self, power: str) -> list[str]:
        return [str(order) for orders in self.options(power).values() for order in orders]

    def _sift(self, power: str, given: Iterable[Order | str]) -> tuple[list[Order], list[Result]]:
        """The legal orders in canonical form, and a result for each of the others."""
        legal, refused = [], []
        for order in given:
            try:
                if isinstance(order, str):
                    order = Order.parse(order)
                legal.append(self.check(power, order))
            except IllegalOrder as error:
                refused.append(Result(order, Outcome.ILLEGAL, reason=str(error)))
        return legal, refused

    def _by_unit(self, power: str, given: Iterable[Order | str]) -> tuple[dict[Unit, Order], list[Result]]:
        """Each unit's last legal order, and a result for each of the others."""
        legal, unused = self._sift(power, given)
        last: dict[Unit, Order] = {}
        for order in legal:
            assert order.unit is not None
            if order.unit in last:
                unused.append(Result(last[order.unit], Outcome.REPLACED))
            last[order.unit] = order
        return last, unused


def named_province(unit: Unit | None) -> str:
    """The province of an order's unit. That alone identifies a unit, so a wrong kind or coast does no harm."""
    if unit is None:
        raise IllegalOrder("the order names no unit")
    province = unit.province
    return province if province in NAMES else known(province)


def own_unit(occupants: Occupants, power: str, unit: Unit | None) -> Unit:
    """The power's unit in the province that an order names, or IllegalOrder if it has none there."""
    province = named_province(unit)
    if province not in occupants:
        raise IllegalOrder(f"you have no unit in {province}")
    owner, found = occupants[province]
    if owner != power:
        raise IllegalOrder(f"the unit in {province} belongs to {owner}")
    return found


def destination_of(order: Order) -> str:
    if order.destination is None:
        raise IllegalOrder("the order names no destination")
    known(province_of(order.destination))
    return order.destination


def step(unit: Unit, destination: str) -> str:
    """Where a unit stands after one unconvoyed move, with the coast inferred or dropped."""
    province = province_of(destination)
    reachable = REACH[unit].get(province)
    if reachable is None:
        raise out_of_reach(unit, province)
    if destination in reachable:
        return destination
    if unit.kind == "A" or province not in COASTS:
        return province
    if destination != province:
        raise IllegalOrder(f"{unit.location} does not border {destination}")
    if len(reachable) > 1:
        raise coast_needed(province)
    return reachable[0]


def coast_needed(province: str) -> IllegalOrder:
    return IllegalOrder(f"{province} has two coasts: write {' or '.join(COASTS[province])}")


def out_of_reach(unit: Unit, province: str) -> IllegalOrder:
    """The error that says why a unit cannot enter a province."""
    if province == unit.province:
        return IllegalOrder(f"{unit} is already in {province}")
    if unit.kind == "A" and province in SEAS:
        return IllegalOrder(f"an army cannot enter the sea {province}")
    if unit.kind == "F" and is_inland(province):
        return IllegalOrder(f"a fleet cannot enter inland {province}")
    if province in BORDERS[unit.province]:
        return IllegalOrder(f"{unit.location} shares no coast with {province}")
    return IllegalOrder(f"{unit.province} does not border {province}")


def is_inland(province: str) -> bool:
    return province not in SEAS and SEAS.isdisjoint(BORDERS[province])
