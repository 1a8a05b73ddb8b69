"""What a seat is told of its moves, and what it deduces where the log has no line."""

import pytest

from envs.pokemon.config import FORMATS
from tests.pokemon.battles import battle, mon, prompt, say, staged, step

GEN4 = {"format": "gen4randombattle"}


def forecast(game):
    view = game.decisions()["p1"].view
    return view.move(view.moves[0])


def foes(game):
    view = game.decisions()["p1"].view
    return {foe.species.name: round(foe.health * 100) for foe in (view.foe, *view.foe_bench)}


@pytest.mark.parametrize(
    ("move", "foe", "settings", "before", "after"),
    [
        ("Thunderbolt", mon("Pichu", ability="Lightning Rod"), {}, 0.5, 0),
        ("Boomburst", mon("Mew", ability="Soundproof"), {}, 1, 0),
        ("Aura Sphere", mon("Mew", ability="Bulletproof"), {}, 0.5, 0),
        ("Aqua Jet", mon("Mew", ability="Dazzling"), {}, 1, 0),
        ("Aqua Jet", mon("Mew", "Psychic Terrain"), {}, 1, 0),
        ("Earthquake", mon("Mew", "Magnet Rise"), {}, 1, 0),
        ("Earthquake", mon("Skarmory", "Gravity"), {}, 0, 2),
        ("Flamethrower", mon("Mew", ability="Flash Fire"), {}, 1, 0),
        ("Shadow Sneak", mon("Mimikyu", ability="Disguise"), {}, 1, 2),
        ("Ember", mon("Terapagos", ability="Tera Shift"), {}, 0.5, 1),
        ("Surf", mon("Mew", ability="Water Absorb"), GEN4, 1, 0),
        ("Surf", mon("Gastrodon", ability="Storm Drain"), GEN4, 1, 1),
    ],
)
async def test_effectiveness_follows_what_a_turn_reveals(move, foe, settings, before, after):
    async with staged([mon("Blissey", move)], [foe], **settings) as game:
        assert forecast(game).effectiveness == before
        await say(game, p1="1", p2="1")
        assert f", x{after}," in prompt(game)


@pytest.mark.parametrize(
    ("user", "foe", "facts"),
    [
        (mon("Mew", "Flying Press"), mon("Breloom"), {"effectiveness": 4}),
        (mon("Mew", "Freeze-Dry"), mon("Gyarados"), {"effectiveness": 4}),
        (mon("Mew", "Thousand Arrows"), mon("Skarmory"), {"effectiveness": 1}),
        (mon("Mew", "Super Fang"), mon("Skarmory"), {"effectiveness": 1}),
        (mon("Mew", "Future Sight"), mon("Umbreon"), {"effectiveness": 0}),
        (mon("Mew", "Earthquake"), mon("Bronzong"), {"effectiveness": 0}),
        (mon("Mew", "Earthquake", ability="Mold Breaker"), mon("Bronzong"), {"effectiveness": 2}),
        (mon("Mew", "Surf"), mon("Arceus-Fire", ability="Multitype", item="Flame Plate"), {"effectiveness": 2}),
        (mon("Mew", "Hyper Voice", ability="Liquid Voice"), mon("Gengar"), {"type": "Water", "effectiveness": 1}),
        (mon("Mew", "Weather Ball", ability="Drought"), mon("Mew"), {"type": "Fire", "power": 100}),
        (mon("Mew", "Thunder", ability="Drizzle"), mon("Mew"), {"accuracy": 100}),
        (mon("Mew", "Thunder", ability="Compound Eyes"), mon("Mew"), {"accuracy": 91}),
        (mon("Mew", "Grassy Glide", ability="Grassy Surge"), mon("Mew"), {"priority": 1}),
        (mon("Mew", "Low Kick"), mon("Snorlax"), {"power": 0, "estimated_power": 120}),
    ],
)
async def test_a_move_is_shown_as_the_simulator_would_use_it(user, foe, facts):
    async with staged([user], [foe]) as game:
        assert {name: getattr(forecast(game), name) for name in facts} == facts


async def test_an_air_balloon_counts_until_it_pops():
    async with staged([mon("Mew", "Earthquake", "Tackle")], [mon("Snorlax", item="Air Balloon")]) as game:
        assert forecast(game).effectiveness == 0
        await say(game, p1="Tackle", p2="1")
        assert forecast(game).effectiveness == 1


@pytest.mark.parametrize(
    ("user", "foe"),
    [
        (mon("Lanturn", "Thunderbolt", ability="Volt Absorb"), mon("Ditto", ability="Imposter")),
        (mon("Ditto", ability="Imposter"), mon("Rhyhorn", "Surf", ability="Water Absorb")),
        (mon("Gardevoir", "Thunderbolt", ability="Trace"), mon("Mew", ability="Motor Drive")),
    ],
)
async def test_a_copied_ability_is_known_on_both_sides(user, foe):
    async with staged([user], [foe]) as game:
        assert forecast(game).effectiveness == 0


async def test_a_regenerator_heals_as_it_leaves():
    team = [mon("Slowbro", ability="Regenerator"), mon("Mew")]
    async with staged([mon("Blissey", "Seismic Toss", "Splash", level=89)], team) as game:
        await say(game, p1="Seismic Toss", p2="1")
        assert foes(game) == {"Slowbro": 67}
        await say(game, p1="Splash", p2="switch Mew")
        assert foes(game)["Slowbro"] == 100 and "Slowbro 100%" in prompt(game)


async def test_a_regenerator_that_was_in_doubt_is_known_once_it_comes_back_healed():
    team = [mon("Slowpoke", "Belly Drum", ability="Regenerator"), mon("Mew")]
    async with staged([mon("Mew")], team) as game:
        shown = []
        for reply in ("Belly Drum", "switch Mew", "switch Slowpoke", "switch Mew"):
            await say(game, p1="1", p2=reply)
            shown.append(foes(game)["Slowpoke"])
        assert shown[0] == shown[1] < shown[2] < shown[3] == 100


async def test_a_zoroark_that_fainted_in_disguise_is_counted_once_its_double_comes_in():
    team = [mon("Zoroark", "Memento", ability="Illusion"), mon("Snorlax"), mon("Mew")]
    async with staged([mon("Mew")], team) as game:
        await say(game, p1="1", p2="Memento")
        await say(game, p2="Snorlax")
        assert foes(game) == {"Snorlax": 100, "Mew": 0}
        await say(game, p1="1", p2="switch Mew")
        assert foes(game) == {"Mew": 100, "Snorlax": 100, "Zoroark": 0} and game.decisions()["p1"].view.foe.moves == ()


@pytest.mark.parametrize(
    ("species", "own", "theirs", "shown"),
    [
        ("Zoroark", "Splash", "Nasty Plot", "Mew"),
        ("Zoroark", "Psychic", "Nasty Plot", "Zoroark"),
        ("Zoroark-Hisui", "Aura Sphere", "Nasty Plot", "Zoroark-Hisui"),
        ("Zoroark-Hisui", "Splash", "Bitter Malice", "Zoroark-Hisui"),
    ],
)
async def test_a_disguise_is_seen_through_by_a_move_or_an_immunity_that_does_not_fit(species, own, theirs, shown):
    async with staged([mon("Blissey", own)], [mon(species, theirs, ability="Illusion"), mon("Mew")]) as game:
        await say(game, p1=own, p2=theirs)
        assert foes(game) == {shown: 100}


async def test_a_known_zoroark_is_told_by_its_health_when_it_comes_back():
    async with staged(
        [mon("Mew", "Tackle", "Splash")], [mon("Zoroark", ability="Illusion"), mon("Mew"), mon("Snorlax")]
    ) as game:
        await say(game, p1="Tackle", p2="1")
        hurt = foes(game)["Zoroark"]
        for reply in ("switch Mew", "switch Zoroark"):
            await say(game, p1="Splash", p2=reply)
        assert foes(game) == {"Zoroark": hurt, "Mew": 100} and game.decisions()["p1"].view.foe.name == "Zoroark"


@pytest.mark.parametrize("format", FORMATS)
async def test_a_fork_knows_what_its_battle_knew(format):
    async with battle(17, format=format, max_game_turns=24) as game:
        while decisions := game.decisions():
            if game.elapsed % 6 == 5:
                async with battle(17, await game.snapshot(), format=format) as fork:
                    assert [prompt(fork, seat) for seat in decisions] == [prompt(game, seat) for seat in decisions]
            await step(game)
