"""What one seat has seen. It is built from that seat's own channel, and from nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from envs.pokemon.config import SEATS
from envs.pokemon.protocol import Line, bare, parse_condition, parse_details

NO_ITEM = "no item"
TEAM_SIZE = 6
MOVES_PER_SET = 4
# Effects that count up or down under a new name each time.
_COUNTERS = ("perish", "stockpile", "fallen", "protosynthesis", "quarkdrive")
_OWN_MOVE_SOURCES = ("", "lockedmove", "Sleep Talk", "Pursuit")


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


@dataclass(slots=True)
class Side:
    """One player's side of the battle as the log shows it: its Pokémon, its conditions, and the active one's state."""

    team: dict[str, Seen] = field(default_factory=dict)
    active: Seen = field(default_factory=lambda: Seen(""))
    # The active one as it was known before it came in, in case it turns out to be a disguise.
    before_entry: Seen | None = None
    fainted: int = 0
    conditions: dict[str, int] = field(default_factory=dict)
    # The rest lasts until the active one leaves.
    boosts: dict[str, int] = field(default_factory=dict)
    effects: list[str] = field(default_factory=list)
    types: tuple[str, ...] = ()
    forme: str = ""
    ability: str = ""
    transformed: bool = False


class Observer:
    """The battle as one seat knows it, kept up to date from each line of that seat's log."""

    def __init__(self) -> None:
        self.sides = {seat: Side() for seat in SEATS}
        self.weather = ""
        self.field: list[str] = []
        # The last whole turn's lines, and this turn's so far.
        self.last_turn: list[Line] = []
        self.this_turn: list[Line] = []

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

    def _turn(self, line: Line) -> None:
        self.last_turn, self.this_turn = self.this_turn, []

    def _switch(self, line: Line) -> None:
        side, name = self._side(line.args[0]), bare(line.args[0])
        source = bare(line.tags.get("from", ""))
        if source != "Baton Pass":
            side.boosts = {}
        passed = {"Baton Pass": ("Substitute", "Leech Seed", "confusion"), "Shed Tail": ("Substitute",)}.get(source, ())
        side.effects = [effect for effect in side.effects if effect in passed]
        side.types, side.forme, side.ability, side.transformed = (), "", "", False
        side.before_entry = side.team.get(name)
        side.active = side.team[name] = replace(side.before_entry) if side.before_entry else Seen(name)
        self._details(line)
        side.active.health, side.active.status = parse_condition(line.args[2])

    def _details(self, line: Line) -> None:
        seen = self._subject(line)
        seen.species, seen.level, tera_type = parse_details(line.args[1])
        seen.tera_type = tera_type or seen.tera_type

    def _unmask(self, line: Line) -> None:
        """Ends an Illusion: what was put down to the disguise since it came in belongs to the real Pokémon."""
        side, name = self._side(line.args[0]), bare(line.args[0])
        disguise, before = side.active, side.before_entry or Seen("")
        del side.team[disguise.name]
        if side.before_entry:
            side.team[disguise.name] = before
        real = side.active = side.team.setdefault(name, Seen(name))
        real.health, real.status, real.ability = disguise.health, disguise.status, "Illusion"
        real.item = disguise.item if disguise.item != before.item else real.item
        real.tera_type = disguise.tera_type if disguise.tera_type != before.tera_type else real.tera_type
        for move in disguise.moves:
            if move not in before.moves:
                _learn(real, move)
        self._details(line)

    def _move(self, line: Line) -> None:
        side, move = self._side(line.args[0]), line.args[1]
        if bare(line.tags.get("from", "")) in _OWN_MOVE_SOURCES and move != "Struggle" and not side.transformed:
            _learn(side.active, move)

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
        side.boosts, side.types, side.transformed = dict(model.boosts), model.types, True
        side.forme = model.forme or model.active.species

    def _forme(self, line: Line) -> None:
        self._side(line.args[0]).forme = line.args[1]

    def _terastallize(self, line: Line) -> None:
        self._subject(line).tera_type = line.args[1]

    def _effect(self, line: Line) -> None:
        side, effect = self._side(line.args[0]), bare(line.args[1])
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
        "-activate": Observer._activate,
        "-weather": Observer._weather,
        "-fieldstart -fieldend": Observer._field,
        "-sidestart -sideend": Observer._side_condition,
        "-swapsideconditions": Observer._swap_sides,
    }.items()
    for kind in kinds.split()
}
