"""A view as the variables of the prompts, and as chat messages in ever shorter wordings."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from envs.core.prompts import Prompts, shedding
from envs.pokemon.config import PokemonConfig, other
from envs.pokemon.details import details, type_chart
from envs.pokemon.events import STATUSES, boost_names, condition_names, describe, percent, weather_name
from envs.pokemon.observer import MOVES_PER_SET, TEAM_SIZE
from envs.pokemon.view import Choice, Pokemon, View
from proxy.calls import Messages

# What a prompt gives up to fit, first to last.
OPTIONAL_PARTS = ("likely_sets", "events", "bench_sets")
# The newest events are kept, up to this many characters.
EVENTS_LENGTH = 300


def wordings(view: View, config: PokemonConfig, templates: Prompts) -> Iterator[Messages]:
    generation = int(config.format[3])
    # The functions are for the full style. A template that does not call them does not pay for them.
    constants: dict[str, object] = {
        "generation": generation,
        "max_game_turns": config.max_game_turns,
        "type_chart": partial(type_chart, view.dex),
        "describe": view.dex.describe,
    }
    variables = template_variables(view, config.show_likely_sets) | {"details": partial(details, view, generation)}
    variants = shedding(OPTIONAL_PARTS)[not config.show_likely_sets :]
    return templates.wordings(constants, variables, variants)


def template_variables(view: View, likely_sets: bool) -> dict[str, object]:
    switches = {choice.slot for choice in view.switches}
    active, *bench = (
        _pokemon(view, own) | {"slot": slot, "can_switch": slot in switches}
        for slot, own in enumerate(view.team, start=1)
    )
    foe, *foe_bench = (
        _pokemon(view, seen) | {"likely": likely_set(view, seen) if likely_sets else None}
        for seen in (view.foe, *view.foe_bench)
    )
    weather = [weather_name(view.observer.weather)] if view.observer.weather else []
    return {
        "turn": view.turn,
        "active": active | {"effects": view.own_side.effects},
        "bench": bench,
        "foe": foe | {"effects": view.foe_side.effects},
        "foe_bench": foe_bench,
        "foe_unseen": max(0, TEAM_SIZE - 1 - len(foe_bench)),
        "field": weather + view.observer.field,
        "own_side": condition_names(view.own_side.conditions),
        "foe_side": condition_names(view.foe_side.conditions),
        "events": _newest(describe(view.recent, {view.seat: "your", other(view.seat): "foe"})),
        "moves": [_move(view, choice) for choice in view.moves],
        "tera_type": view.tera_type,
        "trapped": bool(view.options.get("trapped")),
        "reviving": view.reviving,
        "refusal": view.refusal,
    }


def likely_set(view: View, seen: Pokemon) -> dict[str, list[str]]:
    """The moves, abilities and Tera types that an opposing Pokémon may still reveal.

    They are from those of its species' public sets that agree with the moves that it has shown.
    """
    sets = seen.species.sets_with(seen.moves) or seen.species.sets
    moves = {move for one in sets for move in one.moves} - {*seen.moves}
    return {
        "moves": sorted(moves) if len(seen.moves) < MOVES_PER_SET else [],
        "abilities": [] if seen.ability else sorted({name for one in sets for name in one.abilities}),
        "tera_types": [] if seen.terastallized else sorted({name for one in sets for name in one.tera_types}),
    }


def _pokemon(view: View, pokemon: Pokemon) -> dict[str, Any]:
    return {
        "name": pokemon.name,
        "species": pokemon.species.name,
        "level": pokemon.level,
        "hp": percent(pokemon.health),
        "status": STATUSES.get(pokemon.status, ""),
        "types": pokemon.types,
        "moves": [view.dex.move(move).name for move in pokemon.moves],
        "item": pokemon.item,
        "ability": pokemon.ability,
        "tera_type": pokemon.tera_type,
        "terastallized": pokemon.terastallized,
        "stats": pokemon.known_stats,
        "boosts": boost_names(pokemon.boosts),
    }


def _move(view: View, choice: Choice) -> dict[str, object]:
    move = view.move(choice)
    return {
        "slot": choice.slot,
        "name": move.name,
        "type": move.type,
        "category": move.category,
        "power": move.power,
        "accuracy": move.accuracy,
        "priority": move.priority,
        "pp": view.options["moves"][choice.slot - 1].get("pp"),
        "effectiveness": None if move.category == "status" else f"{move.effectiveness:g}",
    }


def _newest(events: list[str]) -> list[str]:
    while len(events) > 1 and sum(map(len, events)) > EVENTS_LENGTH:
        events = events[1:]
    return events
