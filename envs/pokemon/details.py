"""What the full prompts add: stats, speeds and type match-ups. All come from a view and the public dex."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from envs.pokemon.dex import Dex
from envs.pokemon.observer import Side
from envs.pokemon.view import Pokemon, View, boosted, usual_stat

STATS = ("atk", "def", "spa", "spd", "spe")
# Items, effects and side conditions, and what each does to speed.
_SPEED_FACTORS = {"Choice Scarf": 1.5, "protosynthesisspe": 1.5, "quarkdrivespe": 1.5, "Slow Start": 0.5, "Tailwind": 2}
# Abilities that double speed, and where.
_DOUBLED_IN = {
    "Swift Swim": "RainDance",
    "Chlorophyll": "SunnyDay",
    "Sand Rush": "Sandstorm",
    "Slush Rush": "Snowscape",
    "Surge Surfer": "Electric Terrain",
}


def type_chart(dex: Dex) -> dict[str, dict[str, list[str]]]:
    """For each defending type, the attacking types that are not neutral against it."""
    return {name: taken for name in sorted(dex.damage_taken) if (taken := _matchups(dex, [name]))}


def details(view: View, generation: int) -> dict[str, Any]:
    """More on each Pokémon, under the names that the other variables give them, and the conditions in play."""
    dex, own, foe = view.dex, view.own_side, view.foe_side
    active, *bench = (
        _pokemon(dex, member) | {"hit_points": entry["condition"].split()[0]}
        for member, entry in zip(view.team, view.request["side"]["pokemon"], strict=True)
    )
    return {
        "active": active | _in_play(view, view.active, own, generation),
        "bench": bench,
        "foe": _pokemon(dex, view.foe) | _in_play(view, view.foe, foe, generation),
        "foe_bench": [_pokemon(dex, seen) for seen in view.foe_bench],
        "foe_used_tera": foe.tera_used,
        "conditions": sorted({*view.observer.field, *own.conditions, *foe.conditions, *own.effects, *foe.effects}),
    }


def _pokemon(dex: Dex, pokemon: Pokemon) -> dict[str, Any]:
    return {
        "max_hp": _max_hp(dex, pokemon.species.name, pokemon.level),
        "stats": _stats(pokemon, pokemon.level),
        "species_types": pokemon.species.types,
        "takes": _matchups(dex, pokemon.types),
        "move_data": [*map(dex.move, pokemon.moves)],
    }


def _in_play(view: View, pokemon: Pokemon, side: Side, generation: int) -> dict[str, Any]:
    # Transform copies the stats that its model has at the model's level, but not its hit points.
    stats = _stats(pokemon, (side.copy_of or pokemon).level)
    factor = math.prod(_SPEED_FACTORS.get(name, 1) for name in (pokemon.item, *side.effects, *side.conditions))
    if _DOUBLED_IN.get(pokemon.ability) in (view.observer.weather, *view.observer.field):
        factor *= 2
    if pokemon.status and pokemon.ability == "Quick Feet":
        factor *= 1.5
    elif pokemon.status == "par":
        factor *= 0.25 if generation == 4 else 0.5
    return {
        "max_hp": _max_hp(view.dex, side.active.species if side.copy_of else pokemon.species.name, pokemon.level),
        "stats": stats,
        "speed": int(int(boosted(stats["spe"], pokemon.boosts.get("spe", 0))) * factor),
    }


def _stats(pokemon: Pokemon, level: int) -> Mapping[str, int]:
    return pokemon.known_stats or {name: usual_stat(pokemon.species, level, name) for name in STATS}


def _max_hp(dex: Dex, species: str, level: int) -> int:
    return 1 if species == "Shedinja" else usual_stat(dex.species[species], level, "hp")


def _matchups(dex: Dex, types: Sequence[str]) -> dict[str, list[str]]:
    """The attacking types by their multiplier against `types`, from the highest, without the neutral ones."""
    times = {attack: dex.multiplier(attack, types) for attack in sorted(dex.damage_taken)}
    return {
        f"{value:g}": [attack for attack in times if times[attack] == value]
        for value in sorted({*times.values()} - {1}, reverse=True)
    }
