"""A retreat phase."""

from collections import Counter

from envs.diplomacy.rules.board import POWERS, province_of
from envs.diplomacy.rules.orders import IllegalOrder, Order, Unit, Verb
from envs.diplomacy.rules.phase import (
    Aftermath,
    Orders,
    Phase,
    Retreats,
    Units,
    destination_of,
    named_province,
    step,
)
from envs.diplomacy.rules.results import Outcome, Result


class Retreat(Phase):
    """The rules of a retreat phase, in which each dislodged unit retreats or disbands."""

    def __init__(self, units: Units, retreats: Retreats) -> None:
        self._units = units
        self._retreats = retreats

    def orders_owed(self, power: str) -> int:
        return len(self._retreats[power])

    def options(self, power: str) -> dict[str, tuple[Order, ...]]:
        return {
            unit.province: (
                *(Order(Verb.RETREAT, unit, destination=refuge) for refuge in refuges),
                Order(Verb.DISBAND, unit),
            )
            for unit, refuges in self._retreats[power].items()
        }

    def check(self, power: str, order: Order) -> Order:
        if order.verb not in (Verb.RETREAT, Verb.MOVE, Verb.DISBAND):
            raise IllegalOrder(f"you cannot {order.verb.name.lower()} in a retreat phase")
        province = named_province(order.unit)
        unit = next((unit for unit in self._retreats[power] if unit.province == province), None)
        if unit is None:
            raise IllegalOrder(f"you have no dislodged unit in {province}")
        if order.verb is Verb.DISBAND:
            return Order(Verb.DISBAND, unit)
        if order.via:
            raise IllegalOrder("a retreat cannot be convoyed")
        refuge = step(unit, destination_of(order))
        if refuge not in self._retreats[power][unit]:
            allowed = ", ".join(self._retreats[power][unit])
            raise IllegalOrder(f"{unit} can retreat only to {allowed}" if allowed else f"{unit} must disband")
        return Order(Verb.RETREAT, unit, destination=refuge)

    def resolve(self, orders: Orders) -> Aftermath:
        sifted = {power: self._by_unit(power, orders.get(power) or ()) for power in POWERS}
        arrivals = Counter(
            province_of(order.destination)
            for given, _ in sifted.values()
            for order in given.values()
            if order.destination
        )
        units = {power: list(self._units[power]) for power in POWERS}
        results: dict[str, list[Result]] = {power: [] for power in POWERS}
        for power, (given, unused) in sifted.items():
            for unit in self._retreats[power]:
                order = given.get(unit, Order(Verb.DISBAND, unit))
                if order.destination is None:
                    results[power].append(Result(order, default=unit not in given))
                elif arrivals[province_of(order.destination)] > 1:
                    results[power].append(Result(order, Outcome.BOUNCED, destroyed=True))
                else:
                    results[power].append(Result(order))
                    units[power].append(Unit(unit.kind, order.destination))
            results[power] += unused
        return Aftermath(units, {}, results)
