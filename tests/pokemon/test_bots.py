import random

import pytest

from envs.pokemon.bots import expected_damage
from envs.pokemon.spec import SPEC
from tests.pokemon.battles import mon, say, staged

EVS = dict.fromkeys(("hp", "atk", "def", "spa", "spd", "spe"), 85)


def chosen(game, bot, seed=0):
    return SPEC.bots[bot](game.decisions()["p1"].view, random.Random(seed))


@pytest.mark.parametrize(
    ("bot", "team", "foe", "name"),
    [
        ("max_damage", [mon("Alakazam", "Giga Impact", "Psybeam")], "Snorlax", "Psybeam"),
        ("max_damage", [mon("Garchomp", "Earthquake", "Tackle")], "Corviknight", "Tackle"),
        ("heuristic", [mon("Garchomp", "Earthquake", "Stealth Rock")], "Mew", "Stealth Rock"),
        ("heuristic", [mon("Garchomp", "Earthquake", "Swords Dance")], "Pikachu", "Swords Dance"),
        ("heuristic", [mon("Garchomp", "Earthquake", "Swords Dance")], "Starmie", "Earthquake"),
        ("heuristic", [mon("Scizor", "Tackle"), mon("Venusaur"), mon("Blastoise")], "Charizard", "Blastoise"),
    ],
)
async def test_a_bot_finds_the_plain_choice(bot, team, foe, name):
    async with staged(team, [mon(foe)]) as game:
        assert chosen(game, bot).name == name


async def test_estimates_follow_the_real_level_evs_and_boosts():
    async with staged([mon("Garchomp", "Dragon Claw")], [mon("Mew", "Harden", level=71, evs=EVS)]) as game:
        ours, theirs = (decision.view for decision in game.decisions().values())
        assert {stat: ours.foe.stat(stat) for stat in theirs.active.known_stats} == theirs.active.known_stats
        defence, most = ours.foe.stat("def"), ours.foe.stat("hp")
        estimate = expected_damage(ours, ours.move(ours.moves[0]))
        await say(game, p1="1", p2="1")
        foe = game.decisions()["p1"].view.foe
        assert foe.stat("def") == 1.5 * defence and (1 - foe.health) * most == pytest.approx(estimate, rel=0.12)


async def test_the_random_bots_draw_only_on_their_own_generator():
    async with staged([mon("Mew", "Splash", "Tackle"), mon("Ditto")], [mon("Mew")]) as game:
        state = random.getstate()
        for bot, kinds in (("random", 5), ("random_move", 2)):
            drawn = [chosen(game, bot, seed) for seed in range(40)]
            assert len(set(drawn)) == kinds and drawn == [chosen(game, bot, seed) for seed in range(40)]
        assert random.getstate() == state
