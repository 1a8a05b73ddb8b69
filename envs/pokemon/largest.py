"""Made-up decisions that bound the size of real ones. They need no simulator."""

from collections.abc import Iterator
from dataclasses import replace

from envs.core.prompts import Prompts
from envs.pokemon.config import SEATS, PokemonConfig
from envs.pokemon.decision import BattleDecision
from envs.pokemon.details import STATS
from envs.pokemon.dex import Dex, Move, RandomSet, Species, to_id
from envs.pokemon.observer import TEAM_SIZE, Observer
from envs.pokemon.protocol import parse_line
from envs.pokemon.view import View

# Names that take many tokens.
_SPECIES, _ITEM, _ABILITY = "Dudunsparce-Three-Segment", "Heavy-Duty Boots", "Embody Aspect (Hearthflame)"
_MOVES = ["Hidden Power Fighting", "Scorching Sands", "Tachyon Cutter", "Will-O-Wisp"]
_EFFECTS = ("Substitute", "Leech Seed", "confusion", "protosynthesisspe", "Throat Chop")
_FIELD = ("Electric Terrain", "Trick Room")
_CONDITIONS = ("Stealth Rock", "Spikes", "Spikes", "Toxic Spikes", "Toxic Spikes", "Sticky Web", "Light Screen")
_TYPES = (
    "Fighting Bug Dark Dragon Fairy Fire Flying Ghost Grass Electric Ground Ice Normal Poison Psychic Rock Steel Water"
)
# A type's multipliers against those that follow it. It makes more entries than the real chart has.
_MULTIPLIERS = (2, 2, 2, 0.5, 0.5, 0.5, 0.5, 0)
# In tokens, the simulator's longest line on a move, and on an item or an ability.
_MOVE_TEXT, _OTHER_TEXT = " ".join("x" * 30), " ".join("x" * 45)


def largest_decisions(config: PokemonConfig, prompts: Prompts) -> Iterator[BattleDecision]:
    member = {
        "ident": "p1: Dudunsparce",
        "details": _SPECIES,
        "condition": "300/300 tox",
        "stats": dict.fromkeys(STATS, 200),
        "moves": _MOVES,
        "item": "item",
        "baseAbility": "ability",
        "teraType": "Fighting",
    }
    side = {"pokemon": [member | {"active": slot == 0} for slot in range(TEAM_SIZE)]}
    options = {"moves": [{"move": name, "pp": 16} for name in _MOVES], "canTerastallize": "Fighting"}
    refusal = "Can't switch: The active Pokémon is trapped"
    dex, forecasts = _dex(), {slot + 1: {"effectiveness": 0.25} for slot in range(len(_MOVES))}
    view = View(
        "p1", config.max_game_turns, dex, {"active": [options], "side": side}, _observer(dex), refusal, forecasts
    )
    yield BattleDecision(view, config, prompts)
    yield BattleDecision(replace(view, request={"forceSwitch": [True], "side": side}), config, prompts)


def _dex() -> Dex:
    sets = [RandomSet(_MOVES, [_ABILITY], ["Fighting"])]
    species = Species(_SPECIES, ["Fighting", "Electric"], dict.fromkeys(("hp", *STATS), 100), [_ABILITY], 50, sets)
    moves = {to_id(name): Move(name, "Fighting", "physical", 120, priority=1) for name in _MOVES}
    types = _TYPES.split()
    chart = {name: dict(zip(types[at:] + types[:at], _MULTIPLIERS, strict=False)) for at, name in enumerate(types)}
    descriptions = {
        "move": dict.fromkeys([*_MOVES, *_EFFECTS, *_CONDITIONS, *_FIELD], _MOVE_TEXT),
        "item": {_ITEM: _OTHER_TEXT},
        "ability": {_ABILITY: _OTHER_TEXT},
    }
    return Dex(moves, {_SPECIES: species}, chart, {"item": _ITEM}, {"ability": _ABILITY}, descriptions)


def _observer(dex: Dex) -> Observer:
    """An observer to which everything has been revealed, on a crowded field."""
    lines = ["|-weather|Sandstorm", *(f"|-fieldstart|{name}" for name in _FIELD)]
    for seat in SEATS:
        for number in range(TEAM_SIZE):
            who = f"{seat}a: Dudunsparce{number}"
            lines += [f"|switch|{who}|{_SPECIES}|100/100 tox", f"|-item|{who}|{_ITEM}", f"|-ability|{who}|{_ABILITY}"]
            lines += [f"|move|{who}|{name}" for name in _MOVES]
        lines += [f"|-boost|{who}|{stat}|2" for stat in STATS] + [f"|-start|{who}|{name}" for name in _EFFECTS]
        lines += [f"|-sidestart|{seat}: {seat}|{name}" for name in _CONDITIONS]
    observer = Observer(SEATS[0], dex)
    for line in lines:
        observer.see(parse_line(line))
    return observer
