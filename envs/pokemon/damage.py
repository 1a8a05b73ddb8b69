"""The bots' estimates of damage, on the simulator's forecast of each move."""

from envs.pokemon.dex import Dex, Move
from envs.pokemon.view import Pokemon, View

# For a move whose power depends on things that are not estimated here.
_TYPICAL_POWER = 60
_MEAN_ROLL = 0.925


def expected_damage(view: View, move: Move) -> float:
    """A move's mean damage to the opposing active Pokémon in hit points, misses included."""
    if move.category == "status":
        return 0
    user, foe = view.active, view.foe
    landing = move.effectiveness * move.accuracy / 100 * move.hits
    if move.fixed_damage:
        return landing * (move.fixed_damage if isinstance(move.fixed_damage, int) else user.level)
    physical = move.category == "physical"
    attack = user.stat(move.attack_stat or ("atk" if physical else "spa"))
    defence = foe.stat(move.defence_stat or ("def" if physical else "spd"))
    power = move.power or move.estimated_power or _TYPICAL_POWER
    base = (2 * user.level / 5 + 2) * power * attack / defence / 50 + 2
    same_type = 1.5 if move.type in (*user.types, *user.species.types) else 1
    burn = 0.5 if physical and user.status == "brn" and user.ability != "Guts" else 1
    return base * same_type * burn * landing * _MEAN_ROLL


def best_multiplier(dex: Dex, attacker: Pokemon, defender: Pokemon) -> float:
    """The best type multiplier that any of the attacker's own types has against the defender."""
    return max(dex.multiplier(name, defender.types) for name in attacker.types)
