"""A position, and the step from one phase to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from envs.diplomacy.rules.adjustments import Adjustment
from envs.diplomacy.rules.board import (
    CENTERS,
    FIRST_YEAR,
    HOMES,
    OPENING_FLEETS,
    POWERS,
    SOLO_CENTERS,
    province_of,
)
from envs.diplomacy.rules.movement import Movement
from envs.diplomacy.rules.orders import IllegalOrder, Order, Unit
from envs.diplomacy.rules.phase import Aftermath, Centers, Occupants, Orders, Phase, Retreats, Units
from envs.diplomacy.rules.results import Result
from envs.diplomacy.rules.retreats import Retreat
from envs.diplomacy.rules.states import COMPLETED, read_state, require_power

_LOCATION = attrgetter("location")
_NO_RETREATS: Retreats = MappingProxyType({power: MappingProxyType({}) for power in POWERS})


class Resolution(NamedTuple):
    """A phase once played: the next position, and what became of each order."""

    position: "Position"
    # For each power, the orders that were played and then those that were not.
    results: Mapping[str, tuple[Result, ...]]


@dataclass(frozen=True)
class Position:
    """The board at the start of a phase, which is everything that the rules need to know.

    Get one from `opening`, `from_state` or `resolve`. Each mapping is read-only and has every power, with units and
    centres sorted by province.
    """

    name: str  # S1901M, F1901R, W1901A or COMPLETED
    year: int
    units: Units  # not those dislodged
    retreats: Retreats  # where each dislodged unit may go
    centers: Centers

    @staticmethod
    def opening() -> "Position":
        fleets = {province_of(location): Unit("F", location) for location in OPENING_FLEETS}
        units = {power: [fleets.get(home, Unit("A", home)) for home in HOMES[power]] for power in POWERS}
        return _arrange(f"S{FIRST_YEAR}M", FIRST_YEAR, units, {}, HOMES)

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> "Position":
        """Load a saved game's `state`. Without `centers`, each power owns its home centres."""
        return _arrange(*read_state(state))

    def to_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "name": self.name,
            "units": {
                power: sorted(map(str, units)) + sorted(f"*{unit}" for unit in self.retreats[power])
                for power, units in self.units.items()
            },
            "centers": {power: list(centers) for power, centers in self.centers.items()},
            "retreats": {
                power: {str(unit): list(refuges) for unit, refuges in retreats.items()}
                for power, retreats in self.retreats.items()
            },
        }
        if self.completed:
            state["year"] = self.year  # the name no longer carries it
        return state

    def __hash__(self) -> int:
        return hash((self.name, *self.units.values(), *self.centers.values()))

    def __reduce__(self) -> tuple[object, ...]:
        return Position.from_state, (self.to_state(),)

    @property
    def completed(self) -> bool:
        return self.name == COMPLETED

    @property
    def season(self) -> str:
        """S, F or W. A finished game stands in the winter of its last year."""
        return "W" if self.completed else self.name[0]

    @property
    def phase(self) -> str:
        """M (movement), R (retreats) or A (adjustments)."""
        return "A" if self.completed else self.name[-1]

    @property
    def winner(self) -> str | None:
        return _soloist(self.centers) if self.completed else None

    def occupant(self, province: str) -> tuple[str, Unit] | None:
        """The power and unit in a province, dislodged units aside."""
        return self._occupants.get(province_of(province))

    def owner(self, province: str) -> str | None:
        return self._owners.get(province_of(province))

    def orders_owed(self, power: str) -> int:
        """How many orders a power owes: one for each unit, dislodged unit, build it has room for or removal due."""
        require_power(power)
        return 0 if self.completed else self._rules.orders_owed(power)

    def adjustment(self, power: str) -> int:
        """In winter, the builds that a power has room for or minus the removals it owes; else 0."""
        require_power(power)
        rules = self._rules
        return rules.balance(power) if isinstance(rules, Adjustment) and not self.completed else 0

    def options(self, power: str) -> dict[str, tuple[Order, ...]]:
        """Every legal order but WAIVE, in one spelling each, by the province of the unit or build site."""
        require_power(power)
        return {} if self.completed else self._rules.options(power)

    def legal_orders(self, power: str) -> list[str]:
        """The options spelled out, and WAIVE where it is legal."""
        require_power(power)
        return [] if self.completed else self._rules.legal_orders(power)

    def check(self, power: str, order: Order) -> Order:
        """The canonical form of a legal order, or IllegalOrder with the reason."""
        require_power(power)
        if self.completed:
            raise IllegalOrder("the game is over")
        return self._rules.check(power, order)

    def resolve(self, orders: Orders) -> Resolution:
        """Play this phase, and go on to the next in which anyone owes an order."""
        if self.completed:
            raise ValueError("the game is over")
        for power, given in orders.items():
            require_power(power)
            if isinstance(given, str | Order):
                raise ValueError(f"{power}'s orders must be a list, not one order")
        aftermath = self._rules.resolve(orders)
        results = {power: tuple(aftermath.results[power]) for power in POWERS}
        return Resolution(self._advance(aftermath), results)

    def adjudicate(self, orders: Orders) -> "Position":
        """As `resolve`, but gives only the next position."""
        return self.resolve(orders).position

    def _advance(self, aftermath: Aftermath) -> "Position":
        units, retreats, _ = aftermath
        year = self.year
        if any(retreats.values()):
            return _arrange(f"{self.season}{year}R", year, units, retreats, self.centers)
        if self.season == "S":
            return _arrange(f"F{year}M", year, units, {}, self.centers)
        centers = self.centers
        if self.season == "F":
            centers = self._centers_after(units)
            if _soloist(centers):
                return _arrange(COMPLETED, year, units, {}, centers)
            winter = _arrange(f"W{year}A", year, units, {}, centers)
            if any(map(winter.orders_owed, POWERS)):
                return winter
        return _arrange(f"S{year + 1}M", year + 1, units, {}, centers)

    def _centers_after(self, units: Mapping[str, Iterable[Unit]]) -> Centers:
        taken = {unit.province: power for power, own in units.items() for unit in own}
        centers: dict[str, list[str]] = {power: [] for power in POWERS}
        for province, power in (self._owners | taken).items():
            if province in CENTERS:
                centers[power].append(province)
        return {power: tuple(own) for power, own in centers.items()}

    @cached_property
    def _occupants(self) -> Occupants:
        return {unit.province: (power, unit) for power, units in self.units.items() for unit in units}

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {center: power for power, centers in self.centers.items() for center in centers}

    @cached_property
    def _rules(self) -> Phase:
        if self.phase == "M":
            return Movement(self.units, self._occupants)
        if self.phase == "R":
            return Retreat(self.units, self.retreats)
        return Adjustment(self.units, self._occupants, self.centers)


def _soloist(centers: Centers) -> str | None:
    """The power that has enough centres to win alone, if any."""
    return next((power for power, own in centers.items() if len(own) >= SOLO_CENTERS), None)


def _arrange(
    name: str,
    year: int,
    units: Mapping[str, Iterable[Unit]],
    retreats: Retreats,
    centers: Mapping[str, Iterable[str]],
) -> Position:
    """Sort and freeze the pieces, so that equal positions compare equal and list their orders alike."""
    return Position(
        name,
        year,
        MappingProxyType({power: tuple(sorted(units.get(power, ()), key=_LOCATION)) for power in POWERS}),
        _freeze(retreats) if any(retreats.values()) else _NO_RETREATS,
        MappingProxyType({power: tuple(sorted(centers.get(power, ()))) for power in POWERS}),
    )


def _freeze(retreats: Retreats) -> Retreats:
    return MappingProxyType(
        {
            power: MappingProxyType({unit: own[unit] for unit in sorted(own, key=_LOCATION)})
            for power, own in retreats.items()
        }
    )
