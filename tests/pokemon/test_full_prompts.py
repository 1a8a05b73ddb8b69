"""The full prompt style. TURNHALL_UPDATE_GOLDEN=1 rewrites the golden file, for review in the diff."""

import os
import re
from pathlib import Path

import pytest

from envs.pokemon.config import FORMATS, PokemonConfig, other
from envs.pokemon.details import details
from envs.pokemon.simulator.pool import POOL
from envs.pokemon.spec import SPEC
from envs.run.models.limits import barest_prompts
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.pokemon.battles import FULL, battle, mon, play_on, prompt, say, staged, step
from tests.support.fake_endpoint import MODEL

GOLDEN = Path(__file__).with_name("golden-full.txt")
USUAL = {"evs": dict.fromkeys(("hp", "atk", "def", "spa", "spd", "spe"), 85)}


def hit_points(game, seat):
    return [int(part) for part in re.findall(r"\d+", game.frame()["sides"][seat]["team"][0][1])]


async def test_the_golden_prompt():
    async with battle(2, prompts=FULL) as game:
        await play_on(game, 9, "heuristic")
        messages = next(game.decisions()["p1"].prompts())
    text = "".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)
    if os.environ.get("TURNHALL_UPDATE_GOLDEN"):
        GOLDEN.write_text(text)
    assert text == GOLDEN.read_text()


@pytest.mark.parametrize("format", FORMATS)
async def test_the_largest_decisions_bound_the_real_ones(format):
    count, sizes = ChatTemplate(load_tokenizer(MODEL), {}).count, []
    bound = max(map(count, barest_prompts(SPEC.largest_decisions(PokemonConfig(format=format), FULL))))
    for seed in range(3):
        async with battle(seed, prompts=FULL, format=format, max_game_turns=40) as game:
            while decisions := game.decisions():
                for decision in decisions.values():
                    fullest, *_, barest = map(count, decision.prompts())
                    assert barest <= min(fullest, bound)
                    sizes.append(fullest)
                await step(game)
    print(
        f"{format}: {len(sizes)} prompts, median {sorted(sizes)[len(sizes) // 2]}, largest {max(sizes)}, bound {bound}"
    )


@pytest.mark.parametrize("format", FORMATS)
async def test_all_that_a_set_can_have_is_described_within_the_made_up_length(format):
    template, dex = ChatTemplate(load_tokenizer(MODEL), {}), await POOL.dex(format)
    made_up = next(SPEC.largest_decisions(PokemonConfig(format=format), FULL)).view.dex

    def longest(texts):
        return max(template.count([{"role": "user", "content": text}]) for text in {*texts.values()})

    for kind, texts in dex.descriptions.items():
        assert longest(texts) <= longest(made_up.descriptions[kind]), kind
    for one in (one for species in dex.species.values() for one in species.sets):
        assert all(dex.describe("move", name) for name in one.moves)
        assert all(dex.describe("ability", name) for name in one.abilities)


@pytest.mark.parametrize("format", FORMATS)
async def test_the_foe_s_estimated_stats_are_its_true_ones_or_as_the_rules_warn(format):
    for seed in range(25):
        async with battle(seed, format=format) as game:
            views = {seat: decision.view for seat, decision in game.decisions().items()}
            for seat, view in views.items():
                true, shown = views[other(seat)].active, details(view, int(format[3]))["foe"]
                if true.ability != "Illusion" and true.known_stats:
                    assert abs(shown["max_hp"] - hit_points(game, other(seat))[1]) <= 8
                    for name, value in true.known_stats.items():
                        # Hidden Power's type takes a point here and there.
                        assert -1 <= shown["stats"][name] - value <= (60 if name in ("atk", "spe") else 1)


@pytest.mark.parametrize(
    ("own", "ours", "theirs", "format"),
    [
        ({}, "Splash", "Splash", FORMATS[0]),
        ({"item": "Choice Scarf"}, "Splash", "Splash", FORMATS[0]),
        ({}, "Agility", "Splash", FORMATS[0]),
        ({}, "Tailwind", "Splash", FORMATS[0]),
        ({}, "Splash", "Trick Room", FORMATS[0]),
        ({"ability": "Swift Swim"}, "Splash", "Rain Dance", FORMATS[0]),
        ({"ability": "Quick Feet"}, "Splash", "Glare", FORMATS[0]),
        (
            {"ability": "Protosynthesis", "item": "Booster Energy", "species": "Talonflame"},
            "Splash",
            "Splash",
            FORMATS[0],
        ),
        ({"level": 40}, "Glare", "Splash", FORMATS[0]),
        ({"level": 40, "ability": "No Guard"}, "Glare", "Splash", FORMATS[1]),
    ],
)
async def test_who_is_said_to_move_first_does(own, ours, theirs, format):
    teams = [mon("Mew", ours, "Growl", **USUAL) | own], [mon("Weavile", theirs, "Growl", level=90, **USUAL)]
    async with staged(*teams, FULL, format=format) as game:
        await say(game, p1="1", p2="1")
        said = "p1" if "you should move first" in prompt(game) else "p2"
        await say(game, p1="1" if own.get("item") == "Choice Scarf" else "2", p2="2")
        assert next(line for line in game.frame()["log"] if line.startswith(("|move|", "|cant|")))[6:8] == said


async def test_a_transformed_foe_has_our_stats_and_its_own_hit_points():
    async with staged([mon("Mew", **USUAL)], [mon("Ditto", ability="Imposter", level=90, **USUAL)], FULL) as game:
        shown = details(game.decisions()["p1"].view, 9)
        assert shown["foe"]["stats"] == shown["active"]["stats"] and "either may move first" in prompt(game)
        assert shown["foe"]["max_hp"] == hit_points(game, "p2")[1]


@pytest.mark.parametrize(("tera", "stab"), [("", 1.5), ("Water", 2), ("Fire", 1.5)])
async def test_the_stated_damage_formula_holds(tera, stab):
    foe = mon("Snorlax", ability="Shell Armor", **USUAL)
    async with staged([mon("Vaporeon", "Surf", teraType=tera)], [foe], FULL) as game:
        shown = details(game.decisions()["p1"].view, 9)
        most = ((0.4 * 80 + 2) * 90 * shown["active"]["stats"]["spa"] / shown["foe"]["stats"]["spd"] / 50 + 2) * stab
        await say(game, p1="Surf terastallize" if tera else "Surf", p2="1")
        left, whole = hit_points(game, "p2")
        assert 0.85 * most - 4 <= whole - left <= most
        assert ("foe has used its Terastallization" in prompt(game, "p2")) == bool(tera)
