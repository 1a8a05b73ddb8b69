"""The places where the simulator's protocol surprises, each on the real thing."""

import json

import pytest

from envs.pokemon.view import Choice
from proxy.errors import GaveUp
from tests.pokemon.battles import battle, mon, play_on, prompt, say, staged

PAIR = [mon("Snorlax", "Splash", "Tackle"), mon("Mew")]


def species(game, seat):
    return [details.split(",")[0] for details, *_ in game.frame()["sides"][seat]["team"]]


async def test_a_switch_refused_by_a_hidden_trap_is_asked_again_while_the_other_choice_stays_locked():
    async with staged(PAIR, [mon("Dugtrio", "Splash", "Growl", ability="Arena Trap")]) as game:
        assert "switch 2: Mew" in prompt(game)
        await say(game, p1="switch Mew", p2="Growl")
        assert (game.turn, game.elapsed, [*game.decisions()]) == ("T1.2", 0, ["p1"])
        assert "refused, at no cost" in prompt(game) and "switch 2" not in prompt(game) and "Growl" not in prompt(game)
        async with battle(0, await game.snapshot()) as fork:
            assert (fork.turn, prompt(fork)) == (game.turn, prompt(game))
        await say(game, p1="Tackle")
        assert game.turn == "T2" and "foe Dugtrio used Growl" in prompt(game) and "refused" not in prompt(game)


async def test_an_invalid_choice_never_reaches_the_simulator_and_would_be_the_machinery_s_fault():
    async with staged(PAIR, PAIR) as game:
        reading = game.decisions()["p1"].read("<choice>move 4</choice>")
        assert (reading.action.name, reading.faults) == ("Splash", 1)
        with pytest.raises(GaveUp, match=r"refused 'move 4' from p1 at T1: \[Invalid choice\]"):
            await game.apply({"p1": Choice("move", 4, "None"), "p2": reading.action})


async def test_a_side_that_waits_is_not_asked_and_a_switch_in_mid_turn_is_a_step_of_its_own():
    async with staged([mon("Jolteon", "Volt Switch"), mon("Mew")], PAIR) as game:
        await say(game, p1="Volt Switch", p2="Tackle")
        assert (game.turn, game.elapsed, [*game.decisions()]) == ("T1.2", 0, ["p1"])
        assert "Tackle" not in prompt(game)
        await say(game, p1="2")
        assert (game.turn, game.elapsed) == ("T2", 1) and "Tackle, your Mew at" in prompt(game)


async def test_revival_blessing_takes_a_fainted_pokemon_and_gives_its_faint_back():
    team = [mon("Gengar", "Memento"), mon("Pawmot", "Revival Blessing"), mon("Mew")]
    async with staged(team, PAIR, faint_self=-0.25, faint_opponent=0.5) as game:
        await say(game, p1="Memento", p2="Splash")
        assert [sum(standing.parts.values()) for standing in game.standings().values()] == [-0.25, 0.5]
        await say(game, p1="Pawmot")
        await say(game, p1="Revival Blessing", p2="Splash")
        assert [choice.name for choice in game.decisions()["p1"].view.choices] == ["Gengar"]
        assert "to revive" in prompt(game)
        await say(game, p1="revive Gengar")
        assert "Gengar 50%" in prompt(game, "p2") and game.standings()["p1"].parts["faint_self"] == 0


async def test_tera_is_offered_once_and_changes_types_and_effectiveness():
    async with staged([mon("Snorlax", "Tera Blast", teraType="Ghost")], PAIR) as game:
        assert "to become Ghost" in prompt(game) and "power 40, x1," in prompt(game, "p2")
        await say(game, p1="Tera Blast terastallize", p2="Splash")
        assert "terastallize" not in prompt(game) and "Tera Blast (Ghost physical, power 80, x0," in prompt(game)
        assert "Tera Ghost" in prompt(game, "p2") and "power 40, x0," in prompt(game, "p2")
        again = game.decisions()["p1"].read("Tera Blast terastallize")
        assert (again.action.command, again.faults) == ("move 1", 1)
    async with battle(format="gen4randombattle") as game:
        assert "terastallize" not in prompt(game)


async def test_a_switch_goes_by_slot_though_slots_move_and_ditto_has_taken_the_name():
    async with staged([mon("Mew"), mon("Snorlax"), mon("Ditto", "Transform", ability="Imposter")], PAIR) as game:
        await say(game, p1="switch Ditto", p2="Splash")
        assert species(game, "p1") == ["Ditto", "Snorlax", "Mew"] and "move 2: Tackle" in prompt(game)
        assert game.decisions()["p1"].read("switch Mew").action.command == "switch 3"
        await say(game, p1="switch Snorlax", p2="Splash")
        assert species(game, "p1") == ["Snorlax", "Ditto", "Mew"]


async def test_zoroark_is_itself_to_its_owner_and_its_disguise_to_the_foe_until_it_is_hit():
    async with staged([mon("Zoroark", "Nasty Plot", ability="Illusion"), mon("Mew")], PAIR) as game:
        await say(game, p1="Nasty Plot", p2="Splash")
        assert "You: Zoroark 100% Dark L80 (Illusion) spa +2" in prompt(game) and "switch 2: Mew" in prompt(game)
        assert "Foe: Mew 100% Psychic" in prompt(game, "p2") and "Zoroark" not in prompt(game, "p2")
        await say(game, p1="Nasty Plot", p2="Tackle")
        view = game.decisions()["p2"].view
        assert (view.foe.name, view.foe.moves, view.foe_bench) == ("Zoroark", ("Nasty Plot",), [])


async def test_two_sides_that_only_switch_are_truncated_and_not_tied():
    async with staged(PAIR, PAIR, max_game_turns=5) as game:
        while game.decisions():
            await say(game, p1="switch 2", p2="switch 2")
        standing = game.standings()["p1"]
        assert (standing.stats["turns"], standing.stats["truncated"], standing.stats["tie"]) == (5, True, False)
        assert (standing.won, standing.parts) == (False, {"result": 0})


async def test_the_simulator_s_own_limit_is_a_tie():
    async with staged(PAIR, PAIR) as game:
        start = await game.snapshot() | {"inputs": [{"p1": "switch 2", "p2": "switch 2"}] * 999}
    async with battle(0, start, max_game_turns=1000) as game:
        await say(game, p1="switch 2", p2="switch 2")
        standing = game.standings()["p2"]
        assert (standing.stats["truncated"], standing.stats["tie"], standing.parts) == (False, True, {"result": 0})


async def test_a_seed_decides_both_teams_and_the_whole_log_which_has_no_clock():
    played = []
    for seed in (1, 1, 2):
        async with battle(seed) as game:
            played.append((species(game, "p1"), species(game, "p2"), await play_on(game, 8)))
    assert played[0] == played[1] and len({json.dumps(team) for one in played[1:] for team in one[:2]}) == 4
    assert "|move|" in str(played) and "|t:|" not in str(played)


async def test_a_fork_keeps_its_dice_under_its_own_seed_and_gets_others_under_another():
    async with battle(3) as game:
        await play_on(game, 7)
        start, seen = json.loads(json.dumps(await game.snapshot())), prompt(game, *[*game.decisions()][:1])
        rest = await play_on(game, 12)
    for seed in (3, 4):
        async with battle(seed, start) as fork:
            assert prompt(fork, *[*fork.decisions()][:1]) == seen
            assert (await play_on(fork, 12) == rest) == (seed == 3)
