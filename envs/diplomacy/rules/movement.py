"""A movement phase: which orders are legal, and where the units stand afterwards."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from envs.diplomacy.rules.board import BORDERS, POWERS, SEAS, neighbours, province_of
from envs.diplomacy.rules.clash import Clash, Command
from envs.diplomacy.rules.convoys import Route, routes_from
from envs.diplomacy.rules.orders import REACH, IllegalOrder, Order, Unit, Verb
from envs.diplomacy.rules.phase import (
    Aftermath,
    Occupants,
    Orders,
    Phase,
    Units,
    destination_of,
    is_inland,
    named_province,
    out_of_reach,
    own_unit,
    step,
)
from envs.diplomacy.rules.results import Result


@dataclass(frozen=True, slots=True)
class _Clause:
    """An order less its unit. It is spelled once and shared by every unit that could give it."""

    text: str
    verb: Verb
    target: Unit | None
    destination: str | None
    via: bool


# A support, and the provinces whose units cannot give it: its target's, or those of fleets it needs.
_Support = tuple[_Clause, tuple[str, ...]]


# As Order(...), but with no call into Python.
_new_order = partial(tuple.__new__, Order)


def _clause(verb: Verb, target: Unit | None, destination: str | None, via: bool = False) -> _Clause:
    return _Clause(f" {Order(verb, None, target, destination, via)}", verb, target, destination, via)


# These caches hold facts of the map and nothing of a position, so they stay small.


@cache
def _unaided(unit: Unit) -> tuple[_Clause, ...]:
    """The orders that need no other unit: the hold, and each move to a neighbour."""
    moves = (_clause(Verb.MOVE, None, location) for location in neighbours(*unit))
    return (_clause(Verb.HOLD, None, None), *moves)


@cache
def _supports_for(unit: Unit) -> tuple[tuple[str, _Support], ...]:
    """Each way to support a unit without a convoy, with the province that the supporter must reach."""
    itself = (unit.province,)
    moves = ((province, (_clause(Verb.SUPPORT, unit, province), itself)) for province in REACH[unit])
    return ((unit.province, (_clause(Verb.SUPPORT, unit, None), itself)), *moves)


@cache
def _crossing(origin: str, shore: str) -> tuple[_Clause, _Clause, _Clause]:
    """The army's move by convoy, a fleet's convoy of it, and a support for it."""
    army = Unit("A", origin)
    sail = _clause(Verb.MOVE, None, shore, via=True)
    return sail, _clause(Verb.CONVOY, army, shore), _clause(Verb.SUPPORT, army, shore)


class _Teamwork(NamedTuple):
    """The clauses that depend on where other units stand."""

    supports: dict[str, list[_Support]]  # by the province that the supporter must reach
    convoys: dict[str, list[_Clause]]  # by the province of the army that sails or the fleet that carries it


def _indispensable(routes: list[Route]) -> Route:
    """The seas that every one of these routes passes through."""
    if len(routes) == 1:
        return routes[0]
    return tuple(sea for sea in routes[0] if all(sea in route for route in routes))


class Movement(Phase):
    """The rules of a movement phase, in which units hold, move, support and convoy."""

    def __init__(self, units: Units, occupants: Occupants) -> None:
        self._units = units
        self._occupants = occupants
        self._fleets_at_sea = SEAS.intersection(occupants)
        self._routes: dict[str, dict[str, list[Route]]] = {}

    def orders_owed(self, power: str) -> int:
        return len(self._units[power])

    def options(self, power: str) -> dict[str, tuple[Order, ...]]:
        return {
            unit.province: tuple([_new_order((c.verb, unit, c.target, c.destination, c.via)) for c in clauses])
            for unit, clauses in self._clauses(power)
        }

    def legal_orders(self, power: str) -> list[str]:
        named = [(str(unit), clauses) for unit, clauses in self._clauses(power)]
        return [name + clause.text for name, clauses in named for clause in clauses]

    def _clauses(self, power: str) -> Iterator[tuple[Unit, list[_Clause]]]:
        supports, convoys = self._teamwork
        for unit in self._units[power]:
            here = unit.province
            clauses = [*_unaided(unit), *convoys.get(here, ())]
            for there in REACH[unit]:
                for clause, busy in supports[there]:
                    if here not in busy:
                        clauses.append(clause)
            yield unit, clauses

    @cached_property
    def _teamwork(self) -> _Teamwork:
        supports, convoys = teamwork = _Teamwork(defaultdict(list), defaultdict(list))
        for origin, (_, unit) in self._occupants.items():
            for province, support in _supports_for(unit):
                supports[province].append(support)
            if unit.kind == "F" or self._fleets_at_sea.isdisjoint(BORDERS[origin]):
                continue
            by_land, routes_to = REACH[unit], self._routes_from(origin)
            for shore in sorted(routes_to):
                routes = routes_to[shore]
                sail, carry, assist = _crossing(origin, shore)
                convoys[origin].append(sail)
                for sea in routes[0] if len(routes) == 1 else set().union(*routes):
                    convoys[sea].append(carry)
                if shore not in by_land:
                    supports[shore].append((assist, _indispensable(routes)))
        return teamwork

    def _routes_from(self, origin: str) -> dict[str, list[Route]]:
        if origin not in self._routes:
            self._routes[origin] = routes_from(origin, self._fleets_at_sea)
        return self._routes[origin]

    def _voyage(self, unit: Unit, province: str) -> list[Route]:
        """The routes by which a unit could be convoyed to a province; there is at least one."""
        if unit.kind == "F":
            raise IllegalOrder("only armies can be convoyed")
        origin = unit.location
        routes = self._routes_from(origin).get(province)
        if routes:
            return routes
        if province in SEAS or province == origin:
            raise out_of_reach(unit, province)
        if province in BORDERS[origin]:
            raise IllegalOrder(f"no chain of fleets links {origin} to {province}")
        if is_inland(origin) or is_inland(province):
            raise out_of_reach(unit, province)
        raise IllegalOrder(f"{origin} does not border {province}, and no fleets link them")

    def check(self, power: str, order: Order) -> Order:
        verb = order.verb
        if verb not in _CHECKS:
            raise IllegalOrder(f"you cannot {verb.name.lower()} in a movement phase")
        return _CHECKS[verb](self, own_unit(self._occupants, power, order.unit), order)

    def _check_hold(self, unit: Unit, order: Order) -> Order:
        return Order(order.verb, unit)

    def _check_move(self, unit: Unit, order: Order) -> Order:
        destination = destination_of(order)
        province = province_of(destination)
        if order.via or (unit.kind == "A" and province not in REACH[unit]):
            self._voyage(unit, province)
            return Order(order.verb, unit, None, province, via=True)
        return Order(order.verb, unit, None, step(unit, destination))

    def _check_support(self, unit: Unit, order: Order) -> Order:
        target = self._target(order)
        if target == unit:
            raise IllegalOrder("a unit cannot support itself")
        destination = None if order.destination is None else destination_of(order)
        province = target.province if destination is None else province_of(destination)
        if province == unit.province:
            raise IllegalOrder("a unit cannot support a move into its own province")
        if province not in REACH[unit]:
            raise IllegalOrder(f"{unit} cannot reach {province}, so cannot support there")
        if destination is None:
            return Order(order.verb, unit, target)
        if province in REACH[target]:
            # Naming no coast supports a move to either; a named coast must be one the fleet can reach.
            named = province if destination == province else step(target, destination)
            return Order(order.verb, unit, target, named)
        if target.kind == "F":
            raise out_of_reach(target, province)
        if unit.location in _indispensable(self._voyage(target, province)):
            raise IllegalOrder(f"{unit} cannot both convoy and support that move")
        return Order(order.verb, unit, target, province)

    def _check_convoy(self, unit: Unit, order: Order) -> Order:
        if unit.location not in SEAS:
            raise IllegalOrder("only a fleet at sea can convoy")
        army = self._target(order)
        province = province_of(destination_of(order))
        if not any(unit.location in route for route in self._voyage(army, province)):
            raise IllegalOrder(f"no convoy from {army.location} to {province} needs {unit.location}")
        return Order(order.verb, unit, army, province)

    def _target(self, order: Order) -> Unit:
        if order.target is None:
            raise IllegalOrder(f"the order names no unit to {order.verb.name.lower()}")
        province = named_province(order.target)
        if province not in self._occupants:
            raise IllegalOrder(f"there is no unit in {province}")
        return self._occupants[province][1]

    def resolve(self, orders: Orders) -> Aftermath:
        commands: dict[str, Command] = {}
        unused: dict[str, list[Result]] = {}
        for power, units in self._units.items():
            given, unused[power] = self._by_unit(power, orders.get(power) or ())
            for unit in units:
                order = given.get(unit)
                commands[unit.province] = Command(power, unit, order or Order(Verb.HOLD, unit), order is None)
        clash = Clash(commands, self._routes_from)
        standing: dict[str, list[Unit]] = {power: [] for power in POWERS}
        retreats: dict[str, dict[Unit, tuple[str, ...]]] = {power: {} for power in POWERS}
        results: dict[str, list[Result]] = {power: [] for power in POWERS}
        for province, (power, unit, order, default) in commands.items():
            dislodged, destroyed = province in clash.dislodged, False
            if province in clash.moved:
                assert order.destination is not None
                standing[power].append(Unit(unit.kind, order.destination))
            elif not dislodged:
                standing[power].append(unit)
            elif refuges := clash.refuges(province):
                retreats[power][unit] = refuges
            else:
                destroyed = True
            results[power].append(Result(order, clash.outcome(province), dislodged, destroyed, default))
        return Aftermath(standing, retreats, {power: results[power] + unused[power] for power in POWERS})


_CHECKS = {
    Verb.HOLD: Movement._check_hold,
    Verb.MOVE: Movement._check_move,
    Verb.SUPPORT: Movement._check_support,
    Verb.CONVOY: Movement._check_convoy,
}
