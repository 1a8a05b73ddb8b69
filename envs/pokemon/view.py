"""All that a seat or its bot may see: its own team from its request, and the rest from its own channel."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from envs.pokemon.config import other
from envs.pokemon.dex import Dex, Move, Species
from envs.pokemon.observer import Observer, Seen, Side
from envs.pokemon.protocol import Line, bare, parse_condition, parse_details

# What random battles give nearly every stat, with a neutral nature.
_IV, _EV = 31, 85
_STELLAR = "Stellar"


@dataclass(frozen=True, slots=True)
class Choice:
    """A seat's action. `slot` counts from 1 through the request's moves, or through its team."""

    kind: str
    slot: int
    name: str
    tera: bool = False

    @property
    def command(self) -> str:
        """The choice as the simulator takes it. It goes by slot, since a name could also be a transformed Ditto's."""
        return f"{self.kind} {self.slot}{' terastallize' if self.tera else ''}"


@dataclass(slots=True)
class Pokemon:
    """A Pokémon as a seat knows it. For the opponent's, an empty item, ability or Tera type is one not yet seen."""

    name: str
    species: Species
    level: int
    health: float
    status: str
    types: tuple[str, ...]
    moves: tuple[str, ...]
    item: str
    ability: str
    tera_type: str
    terastallized: bool
    boosts: Mapping[str, int]
    known_stats: Mapping[str, int] = field(default_factory=dict)

    def stat(self, name: str) -> float:
        """A stat with its boost. The opponent's are estimated from its level and the usual EVs."""
        value = self.known_stats.get(name)
        if value is None:
            value = usual_stat(self.species, self.level, name)
        return boosted(value, self.boosts.get(name, 0))


@dataclass(frozen=True)
class View:
    """What one seat may see at a decision: both teams as it knows them, and its legal choices.

    It reads the seat's observer as needed, so it holds only until the step is played.
    """

    seat: str
    turn: int
    dex: Dex
    request: Mapping[str, Any]
    observer: Observer
    # Why the seat is asked again, if its last choice failed for a reason that it could not see.
    refusal: str = ""
    # By a legal move's slot, the fields of its `Move` as the simulator has them in the position that the seat knows.
    forecasts: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def own_side(self) -> Side:
        return self.observer.sides[self.seat]

    @property
    def foe_side(self) -> Side:
        return self.observer.sides[other(self.seat)]

    @property
    def recent(self) -> list[Line]:
        return self.observer.last_turn + self.observer.this_turn

    @property
    def options(self) -> Mapping[str, Any]:
        """What the request says of the active Pokémon's moves; nothing when it must be replaced."""
        return self.request["active"][0] if "active" in self.request else {}

    @property
    def reviving(self) -> bool:
        """Whether the seat is choosing a fainted Pokémon for Revival Blessing."""
        return "forceSwitch" in self.request and bool(self.request["side"]["pokemon"][0].get("reviving"))

    @property
    def tera_type(self) -> str:
        """The active Pokémon's Tera type if the seat may Terastallize now; else empty."""
        return str(self.options.get("canTerastallize") or "")

    @cached_property
    def moves(self) -> list[Choice]:
        return [
            Choice("move", slot, self.dex.move(move["move"]).name)
            for slot, move in enumerate(self.options.get("moves", ()), start=1)
            if not move.get("disabled")
        ]

    @cached_property
    def switches(self) -> list[Choice]:
        if self.options.get("trapped"):
            return []
        reviving = self.reviving
        return [
            Choice("switch", slot, bare(entry["ident"]))
            for slot, entry in enumerate(self.request["side"]["pokemon"], start=1)
            if not entry["active"] and entry["condition"].endswith("fnt") == reviving
        ]

    @property
    def choices(self) -> list[Choice]:
        """Every legal choice, less Terastallization. The first is the default."""
        return self.moves + self.switches

    @cached_property
    def active(self) -> Pokemon:
        return self.member(1)

    @cached_property
    def foe(self) -> Pokemon:
        return self._seen(self.foe_side.active)

    @property
    def team(self) -> list[Pokemon]:
        return [self.member(slot + 1) for slot in range(len(self.request["side"]["pokemon"]))]

    @property
    def foe_bench(self) -> list[Pokemon]:
        return [self._seen(seen) for seen in self.foe_side.team.values() if seen is not self.foe_side.active]

    def move(self, choice: Choice) -> Move:
        """A legal move as it would be if it were used now."""
        listed = self.dex.move(self.options["moves"][choice.slot - 1]["move"])
        return replace(listed, **self.forecasts.get(choice.slot, {}))

    def member(self, slot: int) -> Pokemon:
        """The seat's own Pokémon in a slot, from the request: even the owner's log shows a Zoroark's disguise."""
        entry = self.request["side"]["pokemon"][slot - 1]
        name, level, _ = parse_details(entry["details"])
        health, status = parse_condition(entry["condition"])
        side, tera = self.own_side if entry["active"] else None, entry.get("terastallized", "")
        species = self.dex.species[(side and side.forme) or name]
        # Generation 4's requests do not give an ability that was copied.
        ability = entry.get("ability") or (side and side.ability) or entry["baseAbility"]
        return Pokemon(
            name=bare(entry["ident"]),
            species=species,
            level=level,
            health=health,
            status=status,
            types=_types(species, side, tera),
            moves=tuple(entry["moves"]),
            item=self.dex.items.get(entry["item"], ""),
            ability=self.dex.abilities.get(ability, ability),
            tera_type=entry.get("teraType", ""),
            terastallized=bool(tera),
            boosts=side.boosts if side else {},
            # The request gives the stats of its ordinary forme.
            known_stats={} if side and side.forme else entry["stats"],
        )

    def _seen(self, seen: Seen) -> Pokemon:
        side = self.foe_side if seen is self.foe_side.active else None
        species = self.dex.species[(side and side.forme) or seen.species]
        return Pokemon(
            name=seen.name,
            species=species,
            level=seen.level,
            health=seen.health,
            status=seen.status,
            types=_types(species, side, seen.tera_type),
            moves=seen.moves,
            item=seen.item,
            ability=(side and side.ability) or seen.ability,
            tera_type=seen.tera_type,
            terastallized=bool(seen.tera_type),
            boosts=side.boosts if side else {},
        )


def usual_stat(species: Species, level: int, name: str) -> int:
    scaled = (2 * species.base_stats[name] + _IV + _EV // 4) * level // 100
    return scaled + (level + 10 if name == "hp" else 5)


def boosted(value: int, stage: int) -> float:
    return value * (2 + max(stage, 0)) / (2 - min(stage, 0))


def _types(species: Species, side: Side | None, tera_type: str) -> tuple[str, ...]:
    if tera_type and tera_type != _STELLAR:
        return (tera_type,)
    return side.types if side and side.types else tuple(species.types)
