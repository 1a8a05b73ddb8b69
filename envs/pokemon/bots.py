"""The bots. `heuristic` follows the strategy of poke-env's SimpleHeuristicsPlayer, on better estimates of stats."""

import random
from collections.abc import Callable
from dataclasses import replace

from envs.core.game import Bot
from envs.pokemon.dex import Dex, Move
from envs.pokemon.observer import TEAM_SIZE
from envs.pokemon.view import Choice, Pokemon, View

_HAZARDS = ("Stealth Rock", "Spikes", "Toxic Spikes", "Sticky Web")
_CLEARERS = ("Rapid Spin", "Defog")
_SPEED_WORTH, _HEALTH_WORTH = 0.1, 0.4
_HOPELESS_MATCHUP = -2
_CRIPPLING_STAGE = -3
# So that an immunity has a ratio to other multipliers.
_IMMUNE = 1 / 8
# For a move whose power depends on things that are not estimated here.
_TYPICAL_POWER = 60
_MEAN_ROLL = 0.925


def random_choice(view: View, rng: random.Random) -> Choice:
    teras = [replace(move, tera=True) for move in view.moves] if view.tera_type else []
    return rng.choice(view.choices + teras)


def random_move(view: View, rng: random.Random) -> Choice:
    return rng.choice(view.moves or view.switches)


def max_damage(view: View, rng: random.Random) -> Choice:
    return _hardest_hit(view, rng) if view.moves else rng.choice(view.switches)


def heuristic(view: View, rng: random.Random) -> Choice:
    if not view.moves or _is_in_trouble(view):
        matchups = {switch: _matchup(view, view.member(switch.slot)) for switch in view.switches}
        if not view.moves or any(matchup > 0 for matchup in matchups.values()):
            return _best(view.switches, matchups.__getitem__, rng)
    if groundwork := _hazard_play(view) or _set_up(view):
        return groundwork
    attack = _hardest_hit(view, rng)
    return replace(attack, tera=True) if view.tera_type and _gains_by_tera(view, attack) else attack


def _best(choices: list[Choice], worth: Callable[[Choice], float], rng: random.Random) -> Choice:
    return max(choices, key=lambda choice: (worth(choice), rng.random()))


def _hardest_hit(view: View, rng: random.Random) -> Choice:
    return _best(view.moves, lambda choice: expected_damage(view, view.move(choice)), rng)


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


def _best_multiplier(dex: Dex, attacker: Pokemon, defender: Pokemon) -> float:
    """The best type multiplier that any of the attacker's own types has against the defender."""
    return max(dex.multiplier(name, defender.types) for name in attacker.types)


def _matchup(view: View, own: Pokemon) -> float:
    """Above 0 where `own` has the better of the opposing active Pokémon."""
    foe = view.foe
    lead = own.stat("spe") - foe.stat("spe")
    types = _best_multiplier(view.dex, own, foe) - _best_multiplier(view.dex, foe, own)
    return types + _SPEED_WORTH * ((lead > 0) - (lead < 0)) + _HEALTH_WORTH * (own.health - foe.health)


def _is_in_trouble(view: View) -> bool:
    own = view.active
    main_attack = max("atk", "spa", key=replace(own, boosts={}).stat) if own.boosts else "atk"
    crippled = any(own.boosts.get(stat, 0) <= _CRIPPLING_STAGE for stat in ("def", "spd", main_attack))
    return crippled or _matchup(view, own) < _HOPELESS_MATCHUP


def _hazard_play(view: View) -> Choice | None:
    """Laying hazards or clearing them, while enough Pokémon are left to come in on them."""
    own, foe = view.own_side, view.foe_side
    for choice in view.moves:
        if choice.name in _HAZARDS and choice.name not in foe.conditions and TEAM_SIZE - foe.fainted >= 3:
            return choice
        if choice.name in _CLEARERS and TEAM_SIZE - own.fainted >= 2 and own.conditions.keys() & _HAZARDS:
            return choice
    return None


def _set_up(view: View) -> Choice | None:
    """A move that raises the active Pokémon's stats, if it is at full health and has the better matchup."""
    own = view.active
    if own.health < 1:
        return None
    for choice in view.moves:
        boosts = view.move(choice).self_boosts
        has_room = any(stage > 0 and own.boosts.get(stat, 0) < 6 for stat, stage in boosts.items())
        if sum(boosts.values()) >= 2 and has_room and _matchup(view, own) > 0:
            return choice
    return None


def _gains_by_tera(view: View, attack: Choice) -> bool:
    """Whether the attack's effectiveness makes up for any harder hits that the new type would take."""
    now = _best_multiplier(view.dex, view.foe, view.active) or _IMMUNE
    after = _best_multiplier(view.dex, view.foe, replace(view.active, types=(view.tera_type,))) or _IMMUNE
    return view.move(attack).effectiveness * now > after


BOTS: dict[str, Bot] = {
    "heuristic": heuristic,
    "max_damage": max_damage,
    "random_move": random_move,
    "random": random_choice,
}
