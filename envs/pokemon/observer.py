"""What one seat has seen or can deduce: from that seat's channel, its requests and the format's public data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from envs.pokemon.config import SEATS, other
from envs.pokemon.dex import Dex, Species
from envs.pokemon.protocol import Line, bare, parse_condition, parse_details

NO_ITEM = "no item"
TEAM_SIZE = 6
MOVES_PER_SET = 4
# Effects that count up or down under a new name each time.
_COUNTERS = ("perish", "stockpile", "fallen", "protosynthesis", "quarkdrive")
_OWN_MOVE_SOURCES = ("", "lockedmove", "Sleep Talk", "Pursuit")
_PASSED_ON = {
    "Baton Pass": ("Substitute", "Leech Seed", "confusion", "Magnet Rise", "Ingrain", "Aqua Ring"),
    "Shed Tail": ("Substitute",),
}
# A third, in the whole percents that the log gives.
_REGENERATED = 0.33


@dataclass(slots=True)
class Seen:
    """A Pokémon as the log shows it, which under Illusion is not what it is."""

    name: str
    species: str = ""
    level: int = 100
    health: float = 1
    status: str = ""
    moves: tuple[str, ...] = ()
    item: str = ""
    ability: str = ""
    tera_type: str = ""
    # What was known of it before it last came in, in case that was a disguise.
    before_entry: "Seen | None" = None


@dataclass(slots=True)
class Side:
    """One player's side of the battle as the log shows it: its Pokémon, its conditions, and the active one's state."""

    team: dict[str, Seen] = field(default_factory=dict)
    active: Seen = field(default_factory=lambda: Seen(""))
    fainted: int = 0
    tera_used: bool = False
    conditions: dict[str, int] = field(default_factory=dict)
    # The rest lasts until the active one leaves.
    boosts: dict[str, int] = field(default_factory=dict)
    effects: list[str] = field(default_factory=list)
    types: tuple[str, ...] = ()
    forme: str = ""
    ability: str = ""
    copy_of: Seen | None = None

    @property
    def transformed(self) -> bool:
        return self.copy_of is not None


class Observer:
    """The battle as one seat knows it, kept up to date from each line of that seat's log."""

    def __init__(self, seat: str, dex: Dex) -> None:
        self.dex = dex
        self.sides = {seat: Side() for seat in SEATS}
        self._own, self._foe = self.sides[seat], self.sides[other(seat)]
        self._own_abilities: dict[str, str] = {}
        self.weather = ""
        self.field: list[str] = []
        # The last whole turn's lines, and this turn's so far.
        self.last_turn: list[Line] = []
        self.this_turn: list[Line] = []

    def follow(self, lines: Iterable[Line], team: Sequence[Mapping[str, Any]]) -> None:
        """Takes in new lines, with the seat's own team from its request.

        A fork gives it a whole battle at once, so it must not matter from which step `team` is.
        """
        names = self.dex.abilities
        self._own_abilities = {bare(own["ident"]): names.get(own["baseAbility"], "") for own in team}
        for line in lines:
            self.see(line)

    def ability(self, side: Side) -> str:
        """The active Pokémon's ability, if it was shown or no other is possible; else empty."""
        if side.ability or side.transformed:
            return side.ability
        seen = side.active
        # A request's ability is that of the latest forme, which may not be this one.
        if side is self._own and (own := self._own_abilities.get(seen.name)) in self._species(seen).abilities:
            return own or ""
        possible = {seen.ability} if seen.ability else self._species(seen).possible_abilities(seen.moves)
        return possible.pop() if len(possible) == 1 else ""

    def see(self, line: Line) -> None:
        self.this_turn.append(line)
        if handler := _HANDLERS.get(line.kind):
            handler(self, line)
        if "from" in line.tags:
            self._credit_source(line)

    def _side(self, ident: str) -> Side:
        return self.sides[ident[:2]]

    def _subject(self, line: Line) -> Seen:
        side, ident = self._side(line.args[0]), line.args[0]
        # Only an active one has a position, as in "p1a: Mew".
        return side.active if ident[2] == "a" else side.team.get(bare(ident), Seen(""))

    def _species(self, seen: Seen) -> Species:
        return self.dex.species[seen.species]

    def _turn(self, line: Line) -> None:
        self.last_turn, self.this_turn = self.this_turn, []

    def _switch(self, line: Line) -> None:
        side, name = self._side(line.args[0]), bare(line.args[0])
        source = bare(line.tags.get("from", ""))
        # The log has no line for this healing.
        if self._has(side, "Regenerator") and not any(
            self._has(one, "Neutralizing Gas") for one in self.sides.values()
        ):
            side.active.health = min(1, round(side.active.health + _REGENERATED, 2))
        if source != "Baton Pass":
            side.boosts = {}
        side.effects = [effect for effect in side.effects if effect in _PASSED_ON.get(source, ())]
        side.types, side.forme, side.ability, side.copy_of = (), "", "", None
        if name in side.team and not side.team[name].health and self.dex.illusionists:
            # It was seen to faint and was not revived, so what fainted was its double.
            fallen = side.team[name]
            self._expose(side, fallen, (self._suspects(side, fallen) or self.dex.illusionists)[0])
        before = side.team.get(name)
        before = before and replace(before, before_entry=None)
        seen = side.active = side.team[name] = replace(before, before_entry=before) if before else Seen(name)
        self._details(line)
        seen.health, seen.status = parse_condition(line.args[2])
        self._explain_health(side, before)

    def _has(self, side: Side, ability: str) -> bool:
        return bool(side.active.species and side.active.health) and self.ability(side) == ability

    def _explain_health(self, side: Side, before: Seen | None) -> None:
        """Draws what follows from a Pokémon that comes in with other health than it had."""
        seen, expected = side.active, before.health if before else 1
        if seen.health == expected:
            return
        if before and "Regenerator" in self._species(seen).possible_abilities(seen.moves):
            seen.ability = seen.ability or ("Regenerator" if seen.health > expected else "")
            return
        for known in [*side.team.values()]:
            if known is not seen and known.ability == "Illusion" and known.health == seen.health:
                self._expose(side, seen, self._species(known), known.name)

    def _details(self, line: Line) -> None:
        seen = self._subject(line)
        seen.species, seen.level, tera_type = parse_details(line.args[1])
        seen.tera_type = tera_type or seen.tera_type
        # A new forme can bring a new ability, as Terapagos's does.
        if line.kind == "detailschange" and seen.ability not in self._species(seen).abilities:
            seen.ability = ""

    def _unmask(self, line: Line) -> None:
        side = self._side(line.args[0])
        if side.active.name != bare(line.args[0]):
            self._expose(side, side.active, self.dex.species[parse_details(line.args[1])[0]], bare(line.args[0]))
        self._details(line)

    def _expose(self, side: Side, disguise: Seen, species: Species, name: str = "") -> None:
        """Ends an Illusion: what was put down to the disguise since it came in belongs to the real Pokémon."""
        before, name = disguise.before_entry or Seen(""), name or species.name.partition("-")[0]
        del side.team[disguise.name]
        if disguise.before_entry:
            side.team[disguise.name] = before
        real = side.team.setdefault(name, Seen(name, species.name, species.level))
        real.health, real.status, real.ability = disguise.health, disguise.status, "Illusion"
        real.item = disguise.item if disguise.item != before.item else real.item
        real.tera_type = disguise.tera_type if disguise.tera_type != before.tera_type else real.tera_type
        for move in disguise.moves:
            if move not in before.moves:
                _learn(real, move)
        if side.active is disguise:
            side.active = real

    def _suspects(self, side: Side, disguise: Seen) -> list[Species]:
        """The species that could be behind a disguise, by the moves used since it came in and the team seen so far."""
        if disguise.ability == "Illusion" or any(one.name == disguise.species for one in self.dex.illusionists):
            return []
        old = disguise.before_entry.moves if disguise.before_entry else ()
        moves, met = [move for move in disguise.moves if move not in old], {seen.species for seen in side.team.values()}
        possible = [one for one in self.dex.illusionists if one.name in met] or self.dex.illusionists
        return [one for one in possible if one.sets_with(moves)]

    def _move(self, line: Line) -> None:
        side, move = self._side(line.args[0]), line.args[1]
        if bare(line.tags.get("from", "")) not in _OWN_MOVE_SOURCES or move == "Struggle" or side.transformed:
            return
        _learn(side.active, move)
        # A move that its species is never given shows up a disguise.
        shown = self._species(side.active)
        is_foreign = side is self._foe and shown.sets and not shown.sets_with([move])
        if is_foreign and len(suspects := self._suspects(side, side.active)) == 1:
            self._expose(side, side.active, suspects[0])

    def _immune(self, line: Line) -> None:
        """Exposes an Illusion if the foe is immune, with no cause named, to a move that its shown types would take."""
        side, used = self._side(line.args[0]), self.this_turn[-2:][0]
        if side is self._own or line.tags or used.kind != "move" or side.active.tera_type or side.types or side.forme:
            return
        move, times = self.dex.move(used.args[1]), self.dex.multiplier
        # A Normal move may have been used as another type.
        if move.power and move.type != "Normal" and times(move.type, self._species(side.active).types):
            suspects = [one for one in self._suspects(side, side.active) if not times(move.type, one.types)]
            if len(suspects) == 1:
                self._expose(side, side.active, suspects[0])

    def _health(self, line: Line) -> None:
        seen = self._subject(line)
        seen.health, seen.status = parse_condition(line.args[1])
        if line.tags.get("from") == "move: Revival Blessing":
            self._side(line.args[0]).fainted -= 1

    def _faint(self, line: Line) -> None:
        side = self._side(line.args[0])
        side.active.health, side.active.status, side.active.tera_type = 0, "", ""
        side.fainted += 1
        side.boosts, side.effects = {}, []

    def _status(self, line: Line) -> None:
        self._subject(line).status = line.args[1] if line.kind == "-status" else ""

    def _cure_team(self, line: Line) -> None:
        for seen in self._side(line.args[0]).team.values():
            seen.status = ""

    def _boost(self, line: Line) -> None:
        boosts, stat, amount = self._side(line.args[0]).boosts, line.args[1], int(line.args[2])
        start = 0 if line.kind == "-setboost" else boosts.get(stat, 0)
        boosts[stat] = max(-6, min(6, start + (-amount if line.kind == "-unboost" else amount)))

    def _clear_boosts(self, line: Line) -> None:
        for side in [self._side(line.args[0])] if line.args else self.sides.values():
            keep_raised = line.kind == "-clearnegativeboost"
            side.boosts = {stat: stage for stat, stage in side.boosts.items() if keep_raised and stage > 0}

    def _swap_boosts(self, line: Line) -> None:
        one, two = (side.boosts for side in self.sides.values())
        for stat in line.args[2].split(", ") if len(line.args) > 2 else [*one | two]:
            one[stat], two[stat] = two.get(stat, 0), one.get(stat, 0)

    def _transform(self, line: Line) -> None:
        side, model = self._side(line.args[0]), self._side(line.args[1])
        side.boosts, side.types, side.copy_of = dict(model.boosts), model.types, model.active
        side.forme, side.ability = model.forme or model.active.species, self.ability(model)

    def _forme(self, line: Line) -> None:
        self._side(line.args[0]).forme = line.args[1]

    def _terastallize(self, line: Line) -> None:
        self._subject(line).tera_type = line.args[1]
        self._side(line.args[0]).tera_used = True

    def _effect(self, line: Line) -> None:
        side, effect = self._side(line.args[0]), bare(line.args[1])
        if line.kind == "-start":
            self._activate(line)
        if effect == "typechange":
            side.types = tuple(line.args[2].split("/")) if line.kind == "-start" and len(line.args) > 2 else ()
            return
        stem = next((name for name in _COUNTERS if effect.lower().replace(" ", "").startswith(name)), effect)
        side.effects = [known for known in side.effects if not known.startswith(stem)]
        # These two belong to the attacker's side until they land, and the events tell of them.
        if line.kind == "-start" and effect not in ("Future Sight", "Doom Desire"):
            side.effects.append(effect)

    def _item(self, line: Line) -> None:
        self._subject(line).item = line.args[1] if line.kind == "-item" else NO_ITEM
        if line.kind == "-item" and bare(line.tags.get("from", "")) in ("Magician", "Thief", "Covet"):
            self._side(line.tags.get("of", line.args[0])).active.item = NO_ITEM

    def _ability(self, line: Line) -> None:
        side = self._side(line.args[0])
        if "from" in line.tags or side.ability or side.transformed:
            side.ability = line.args[1]
            if line.tags.get("from") == "ability: Trace" and "of" in line.tags:
                _reveal_ability(self._side(line.tags["of"]), line.args[1])
        else:
            side.active.ability = line.args[1]

    def _activate(self, line: Line) -> None:
        if len(line.args) > 1 and line.args[0] and line.args[1].startswith("ability: "):
            _reveal_ability(self._side(line.args[0]), bare(line.args[1]))

    def _weather(self, line: Line) -> None:
        self.weather = "" if line.args[0] == "none" else line.args[0]

    def _field(self, line: Line) -> None:
        name = bare(line.args[0])
        self.field = [on for on in self.field if on != name and not ("Terrain" in on and "Terrain" in name)]
        if line.kind == "-fieldstart":
            self.field.append(name)

    def _side_condition(self, line: Line) -> None:
        conditions, name = self._side(line.args[0]).conditions, bare(line.args[1])
        layers = conditions.pop(name, 0)
        if line.kind == "-sidestart":
            conditions[name] = layers + 1

    def _swap_sides(self, line: Line) -> None:
        one, two = self.sides.values()
        one.conditions, two.conditions = two.conditions, one.conditions

    def _credit_source(self, line: Line) -> None:
        """Notes the item or ability that a line's cause gives away.

        `[of]` is mostly its holder, but at times its victim.
        """
        kind, _, name = line.tags["from"].partition(": ")
        of_is_victim = line.kind in ("-heal", "-ability") or (line.kind == "-item" and name != "Frisk")
        holder = line.tags["of"] if "of" in line.tags and not of_is_victim else "".join(line.args[:1])
        if holder[:3] not in ("p1a", "p2a"):
            return
        side = self._side(holder)
        if kind == "item" and side.active.item != NO_ITEM:
            side.active.item = name
        elif kind == "ability" and name in ("Trace", "Imposter"):
            side.active.ability = name
        elif kind == "ability":
            _reveal_ability(side, name)


def _learn(seen: Seen, move: str) -> None:
    if move not in seen.moves:
        seen.moves = (*seen.moves, move)[-MOVES_PER_SET:]


def _reveal_ability(side: Side, ability: str) -> None:
    if not (side.ability or side.transformed):
        side.active.ability = ability


_HANDLERS: dict[str, Callable[[Observer, Line], None]] = {
    kind: handler
    for kinds, handler in {
        "turn": Observer._turn,
        "switch drag": Observer._switch,
        "detailschange": Observer._details,
        "replace": Observer._unmask,
        "move": Observer._move,
        "-damage -heal -sethp": Observer._health,
        "-immune": Observer._immune,
        "faint": Observer._faint,
        "-status -curestatus": Observer._status,
        "-cureteam": Observer._cure_team,
        "-boost -unboost -setboost": Observer._boost,
        "-clearboost -clearallboost -clearnegativeboost": Observer._clear_boosts,
        "-swapboost": Observer._swap_boosts,
        "-transform": Observer._transform,
        "-formechange": Observer._forme,
        "-terastallize": Observer._terastallize,
        "-start -end": Observer._effect,
        "-item -enditem": Observer._item,
        "-ability": Observer._ability,
        "-activate cant": Observer._activate,
        "-weather": Observer._weather,
        "-fieldstart -fieldend": Observer._field,
        "-sidestart -sideend": Observer._side_condition,
        "-swapsideconditions": Observer._swap_sides,
    }.items()
    for kind in kinds.split()
}
