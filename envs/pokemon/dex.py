"""A format's public facts: moves, species, their possible sets, and the type chart."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

# The request names a spent turn as if it were a move.
_RECHARGE = "recharge"


@lru_cache(maxsize=8192)
def to_id(name: str) -> str:
    """A name as Showdown's id: its letters and digits, in lower case."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@dataclass(frozen=True, slots=True)
class Move:
    """A move's data: as listed, or as the simulator forecasts it in one position."""

    name: str
    type: str
    category: str
    # 0 for a status move, and where it depends on the battle.
    power: int = 0
    accuracy: int = 100
    priority: int = 0
    hits: float = 1
    # For a move that always does the same damage: its hit points, or "level" for the user's level.
    fixed_damage: int | str | None = None
    self_boosts: Mapping[str, int] = field(default_factory=dict)
    # Empty for the stats that go with its category.
    attack_stat: str = ""
    defence_stat: str = ""
    # Only a forecast has these. The estimate is for a move with no listed power.
    effectiveness: float = 1
    estimated_power: float = 0


@dataclass(frozen=True, slots=True)
class RandomSet:
    """One of a species' sets in random battles: the moves, abilities and Tera types that it may be given."""

    moves: list[str]
    abilities: list[str]
    tera_types: list[str]

    def has(self, shown: str) -> bool:
        # The log does not give Hidden Power's type.
        return shown in self.moves or (shown == "Hidden Power" and any(move.startswith(shown) for move in self.moves))


@dataclass(frozen=True, slots=True)
class Species:
    """A species' fixed data, with the sets that the format may give it."""

    name: str
    types: list[str]
    base_stats: Mapping[str, int]
    abilities: list[str]
    # The level that the format gives it; 100 for a species that the format lacks.
    level: int
    sets: list[RandomSet]

    def sets_with(self, moves: Sequence[str]) -> list[RandomSet]:
        return [one for one in self.sets if all(map(one.has, moves))]

    def possible_abilities(self, moves: Sequence[str]) -> set[str]:
        """The abilities that the format may give one that has shown `moves`. A forme has its own, not its sets'."""
        given = {name for one in self.sets_with(moves) or self.sets for name in one.abilities}
        return given.intersection(self.abilities) or {*self.abilities}


@dataclass(frozen=True, repr=False, eq=False)
class Dex:
    """One format's data: moves, species, the type chart, and the names of items and abilities by id."""

    moves: dict[str, Move]
    species: Mapping[str, Species]
    # By the defender's type, then the attack's.
    damage_taken: Mapping[str, Mapping[str, float]]
    items: Mapping[str, str]
    abilities: Mapping[str, str]
    # The simulator's line on what each does: by "move", "item" or "ability", then by name.
    descriptions: Mapping[str, Mapping[str, str]]

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Self:
        moves = {key: Move(**move) for key, move in facts["moves"].items()}
        species = {
            name: Species(**one | {"sets": [RandomSet(**known) for known in one["sets"]]})
            for name, one in facts["species"].items()
        }
        moves[_RECHARGE] = Move("Recharge", "Normal", "status")
        return cls(moves, species, facts["damage_taken"], facts["items"], facts["abilities"], facts["descriptions"])

    @cached_property
    def species_ids(self) -> frozenset[str]:
        return frozenset(map(to_id, self.species))

    @cached_property
    def illusionists(self) -> list[Species]:
        """The species that the format may send out in disguise."""
        return [one for one in self.species.values() if any("Illusion" in known.abilities for known in one.sets)]

    def move(self, name: str) -> Move:
        """A move by name or id. Requests append the power of some, as in "Return 102" and "Hidden Power Ice 70"."""
        key = to_id(name)
        if key not in self.moves:
            stem = key.rstrip("0123456789")
            self.moves[key] = replace(self.moves[stem], power=int(key.removeprefix(stem)))
        return self.moves[key]

    def describe(self, kind: str, name: str) -> str:
        return self.descriptions[kind].get(name, "")

    def multiplier(self, attack: str, defenders: Iterable[str]) -> float:
        """The type chart's multiplier for an attack of one type against a Pokémon of the types `defenders`."""
        product = 1.0
        for defender in defenders:
            if defender in self.damage_taken:
                product *= self.damage_taken[defender].get(attack, 1)
        return product
