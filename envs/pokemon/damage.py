"""What a move would do, as far as a seat can tell."""

from envs.pokemon.dex import Dex, Move
from envs.pokemon.view import Pokemon, View

# For a move whose power depends on things that are not estimated here.
_TYPICAL_POWER = 60
_MEAN_ROLL = 0.925
_IMMUNITIES = {
    "Ground": ("Levitate", "Earth Eater", "Air Balloon"),
    "Water": ("Water Absorb", "Storm Drain", "Dry Skin"),
    "Electric": ("Volt Absorb", "Motor Drive"),
    "Fire": ("Flash Fire", "Well-Baked Body"),
    "Grass": ("Sap Sipper",),
}
_IGNORES_ABILITIES = ("Mold Breaker", "Teravolt", "Turboblaze")
_RETYPES_NORMAL = {"Pixilate": "Fairy", "Galvanize": "Electric", "Aerilate": "Flying", "Refrigerate": "Ice"}
_WEATHER_TYPES = {"SunnyDay": "Fire", "RainDance": "Water", "Sandstorm": "Rock", "Hail": "Ice", "Snowscape": "Ice"}
_POWER_BY_WEIGHT = ((200, 120), (100, 100), (50, 80), (25, 60), (10, 40), (0, 20))


def move_type(view: View, move: Move) -> str:
    """The type that a move has when the seat's active Pokémon uses it."""
    user = view.active
    match move.name:
        case "Tera Blast" if user.terastallized:
            return user.tera_type
        case "Judgment" | "Revelation Dance" if move.name != "Judgment" or user.item.endswith("Plate"):
            return user.species.types[0] if move.name == "Judgment" else user.types[0]
        case "Ivy Cudgel" | "Raging Bull":
            return user.species.types[-1]
        case "Aura Wheel" if user.species.name == "Morpeko-Hangry":
            return "Dark"
        case "Weather Ball":
            return _WEATHER_TYPES.get(view.observer.weather, move.type)
        case "Struggle":
            return "typeless"
    return _RETYPES_NORMAL.get(user.ability, move.type) if move.type == "Normal" else move.type


def effectiveness(view: View, move: Move) -> float:
    """A move's multiplier against the opposing active Pokémon: by type, and by any known ability or item."""
    foe, attack = view.foe, move_type(view, move)
    ability = "" if view.active.ability in _IGNORES_ABILITIES else _certain_ability(foe)
    if (blockers := _IMMUNITIES.get(attack)) and (ability in blockers or foe.item in blockers):
        return 0
    types = foe.types
    if view.active.ability in ("Scrappy", "Mind's Eye") and attack in ("Normal", "Fighting"):
        types = tuple(name for name in types if name != "Ghost")
    multiplier = view.dex.multiplier(attack, types) * (4 if move.name == "Freeze-Dry" and "Water" in types else 1)
    if ability == "Wonder Guard" and multiplier <= 1:
        return 0
    return float(multiplier > 0) if move.fixed_damage else multiplier


def expected_damage(view: View, move: Move) -> float:
    """A move's mean damage to the opposing active Pokémon in hit points, misses included."""
    if move.category == "status":
        return 0
    user, foe = view.active, view.foe
    landing = effectiveness(view, move) * move.accuracy / 100 * move.hits
    if move.fixed_damage:
        return landing * (move.fixed_damage if isinstance(move.fixed_damage, int) else user.level)
    physical = move.category == "physical"
    attack = user.stat("def" if move.name == "Body Press" else "atk" if physical else "spa")
    defence = foe.stat("def" if physical or move.name in ("Psyshock", "Psystrike", "Secret Sword") else "spd")
    base = (2 * user.level / 5 + 2) * _power(move, foe) * attack / defence / 50 + 2
    same_type = 1.5 if move_type(view, move) in (*user.types, *user.species.types) else 1
    burn = 0.5 if physical and user.status == "brn" and user.ability != "Guts" else 1
    return base * same_type * burn * landing * _MEAN_ROLL


def best_multiplier(dex: Dex, attacker: Pokemon, defender: Pokemon) -> float:
    """The best type multiplier that any of the attacker's own types has against the defender."""
    return max(dex.multiplier(name, defender.types) for name in attacker.types)


def _certain_ability(pokemon: Pokemon) -> str:
    """The ability that it has shown, or the only one that its species can have; else empty."""
    possible = pokemon.species.abilities
    return pokemon.ability or (possible[0] if len(possible) == 1 else "")


def _power(move: Move, target: Pokemon) -> int:
    if move.name in ("Grass Knot", "Low Kick"):
        return next(power for weight, power in _POWER_BY_WEIGHT if target.species.weight >= weight)
    return move.power or _TYPICAL_POWER
