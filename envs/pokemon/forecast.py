"""What a seat knows of the two active Pokémon, as the simulator's mock battle (forecast.cjs) takes it."""

from envs.pokemon.observer import NO_ITEM, Side
from envs.pokemon.simulator.process import Json
from envs.pokemon.view import Pokemon, View


def known_position(view: View) -> Json:
    """The position in which to try the seat's moves. It comes from the view alone, so nothing in it is hidden."""
    own, foe = view.active, view.foe
    # None is an item that has not been seen.
    foe_item = "" if foe.item == NO_ITEM else foe.item or None
    # A seat's request names the ability that its Ditto has copied.
    copied = own.ability if view.own_side.copy_of is view.foe_side.active else ""
    foe_ability = view.observer.ability(view.foe_side) or copied
    return {
        "user": _known(own, view.own_side) | {"ability": own.ability, "item": own.item},
        "target": _known(foe, view.foe_side) | {"ability": foe_ability, "item": foe_item},
        "weather": view.observer.weather,
        "field": [*view.observer.field],
        "moves": [choice.name for choice in view.moves],
    }


def _known(pokemon: Pokemon, side: Side) -> Json:
    return {
        "species": pokemon.species.name,
        "level": pokemon.level,
        "health": pokemon.health,
        "status": pokemon.status,
        "types": pokemon.types,
        "tera": pokemon.tera_type if pokemon.terastallized else "",
        "stats": pokemon.known_stats,
        "boosts": dict(pokemon.boosts),
        "effects": [*side.effects],
        "transformed": side.transformed,
    }
