"""A winter phase: builds, removals and civil disorder."""

from collections.abc import Iterable

from envs.diplomacy.rules.board import COASTS, HOMES, NAMES, POWERS, distances
from envs.diplomacy.rules.orders import KINDS, WAIVE, IllegalOrder, Order, Unit, Verb, known
from envs.diplomacy.rules.phase import (
    Aftermath,
    Centers,
    Occupants,
    Orders,
    Phase,
    Units,
    coast_needed,
    is_inland,
    named_province,
    own_unit,
)
from envs.diplomacy.rules.results import Outcome, Result


def removal_order(units: Iterable[Unit], centers: Iterable[str]) -> list[Unit]:
    """The units in the order in which civil disorder removes them.

    Farthest from an owned centre comes first, then fleets, then by the province's full name.
    """
    steps = distances(centers)
    return sorted(units, key=lambda u: (-steps.get(u.province, 0), u.kind != "F", NAMES[u.province]))


def _buildable(home: str) -> list[Unit]:
    harbours = () if is_inland(home) else COASTS.get(home, (home,))
    return [Unit("A", home), *(Unit("F", harbour) for harbour in harbours)]


class Adjustment(Phase):
    """The rules of an adjustment phase, in which powers build or remove units to match their centres."""

    def __init__(self, units: Units, occupants: Occupants, centers: Centers) -> None:
        self._units = units
        self._occupants = occupants
        self._centers = centers

    def balance(self, power: str) -> int:
        """The builds that a power has room for, or minus the removals it owes."""
        surplus = len(self._centers[power]) - len(self._units[power])
        return min(surplus, len(self._sites(power))) if surplus > 0 else surplus

    def _sites(self, power: str) -> list[str]:
        """The home centres in which a power may build: those that it owns and that are empty."""
        return [home for home in HOMES[power] if home in self._centers[power] and home not in self._occupants]

    def orders_owed(self, power: str) -> int:
        return abs(self.balance(power))

    def options(self, power: str) -> dict[str, tuple[Order, ...]]:
        balance = self.balance(power)
        if balance < 0:
            return {unit.province: (Order(Verb.DISBAND, unit),) for unit in self._units[power]}
        sites = self._sites(power) if balance else []
        return {home: tuple(Order(Verb.BUILD, unit) for unit in _buildable(home)) for home in sites}

    def legal_orders(self, power: str) -> list[str]:
        spelled = super().legal_orders(power)
        return [*spelled, str(WAIVE)] if spelled and self.balance(power) > 0 else spelled

    def check(self, power: str, order: Order) -> Order:
        if order.verb is Verb.DISBAND:
            if self.balance(power) >= 0:
                raise IllegalOrder("you owe no disbands")
            return Order(Verb.DISBAND, own_unit(self._occupants, power, order.unit))
        if order.verb not in (Verb.BUILD, Verb.WAIVE):
            raise IllegalOrder(f"you cannot {order.verb.name.lower()} in an adjustment phase")
        if self.balance(power) <= 0:
            raise IllegalOrder("you have no builds")
        return WAIVE if order.verb is Verb.WAIVE else Order(Verb.BUILD, self._recruit(power, order.unit))

    def _recruit(self, power: str, unit: Unit | None) -> Unit:
        """The unit that a build order asks for, in canonical form, or IllegalOrder with the reason."""
        home = named_province(unit)
        assert unit is not None
        if home not in HOMES[power]:
            raise IllegalOrder(f"{home} is not one of your home centres")
        if home not in self._centers[power]:
            raise IllegalOrder(f"you do not own {home}")
        if home in self._occupants:
            raise IllegalOrder(f"{home} is occupied")
        if unit.kind == "A" or (not unit.kind and is_inland(home)):
            return Unit("A", home)
        if unit.kind not in KINDS and unit.location not in COASTS.get(home, ()):
            raise IllegalOrder(f"say which to build in {home}: A or F")
        if is_inland(home):
            raise IllegalOrder(f"a fleet cannot be built in inland {home}")
        if unit.location in COASTS:
            raise coast_needed(home)
        return Unit("F", known(unit.location) if home in COASTS else home)

    def resolve(self, orders: Orders) -> Aftermath:
        units, results = {}, {}
        for power in POWERS:
            accepted, refused = self._first_orders(power, orders.get(power) or ())
            defaults = self._defaults(power, accepted)
            # A build names a unit that is absent and a removal one that is present, so each toggles.
            changed = {order.unit for order in accepted + defaults if order.unit}
            units[power] = changed.symmetric_difference(self._units[power])
            results[power] = [*map(Result, accepted), *(Result(o, default=True) for o in defaults), *refused]
        return Aftermath(units, {}, results)

    def _first_orders(self, power: str, given: Iterable[Order | str]) -> tuple[list[Order], list[Result]]:
        """The first legal orders, one a province and no more than are owed, and a result for each of the others."""
        legal, refused = self._sift(power, given)
        owed = self.orders_owed(power)
        accepted: list[Order] = []
        for order in legal:
            taken = {other.unit.province for other in accepted if other.unit}
            if order.unit and order.unit.province in taken:
                reason = f"{order.unit.province} already has an order"
            elif len(accepted) == owed:
                reason = f"more orders than the {owed} allowed"
            else:
                accepted.append(order)
                continue
            refused.append(Result(order, Outcome.ILLEGAL, reason=reason))
        return accepted, refused

    def _defaults(self, power: str, accepted: list[Order]) -> list[Order]:
        missing = self.orders_owed(power) - len(accepted)
        if not missing or self.balance(power) > 0:
            return [WAIVE] * missing
        removed = {order.unit for order in accepted}
        kept = [unit for unit in self._units[power] if unit not in removed]
        return [Order(Verb.DISBAND, unit) for unit in removal_order(kept, self._centers[power])[:missing]]
