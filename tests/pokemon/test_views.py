"""What a seat is shown: true, short, and with nothing hidden in it."""

import asyncio
import re
from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from envs.pokemon.config import FORMATS, PokemonConfig, other
from envs.pokemon.dex import to_id
from envs.pokemon.events import percent
from envs.pokemon.observer import NO_ITEM
from envs.pokemon.spec import SPEC
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.pokemon.battles import FULL, PROMPTS, battle, mon, prompt, say, staged, step
from tests.support.fake_endpoint import MODEL

# None of these shows itself unless it is used, which the script below never does.
SECRETS = st.fixed_dictionaries(
    {
        "move": st.sampled_from(["Earthquake", "Recover", "Ice Beam"]),
        "item": st.sampled_from(["Heavy-Duty Boots", "Lum Berry", "Light Clay"]),
        "ability": st.sampled_from(["Immunity", "Gluttony", "Thick Fat"]),
        "teraType": st.sampled_from(["Ghost", "Fairy", "Water"]),
        "hp": st.integers(0, 252),
        "bench": st.lists(st.sampled_from(["Mew", "Garchomp", "Blissey", "Toxapex"]), min_size=2, max_size=2),
    }
)


def in_both_styles(decision):
    return [*decision.prompts(), *replace(decision, templates=FULL).prompts()]


async def all_that_p1_gets(secret):
    hidden = {name: secret[name] for name in ("item", "ability", "teraType")}
    foe = mon("Snorlax", "Growl", secret["move"], evs={"hp": secret["hp"]}, gender="M", **hidden)
    bench = [mon(name, gender="N") for name in secret["bench"]]
    async with staged([mon("Mew", "Leer"), mon("Ditto")], [foe, *bench], show_likely_sets=True) as game:
        seen = []
        for reply in ("Leer", "switch Ditto", "Splash"):
            await say(game, p1=reply, p2="Growl")
            decision = game.decisions()["p1"]
            seen.append((in_both_styles(decision), repr(decision.view.request), repr(vars(decision.view.observer))))
        return seen


@settings(max_examples=15)
@given(SECRETS, SECRETS)
def test_battles_that_differ_only_in_secrets_look_the_same(one, another):
    assert asyncio.run(all_that_p1_gets(one)) == asyncio.run(all_that_p1_gets(another))


# Each would change an effectiveness, an accuracy, a priority's worth, a stat or the bench's health, if known.
SETS = st.fixed_dictionaries(
    {
        "ability": st.sampled_from(
            ["Lightning Rod", "Water Absorb", "Regenerator", "Dazzling", "No Guard", "Huge Power"]
        ),
        "item": st.sampled_from(["", "Iron Ball", "Ring Target", "Bright Powder", "Choice Scarf"]),
        "evs": st.fixed_dictionaries({"spe": st.sampled_from([0, 252]), "def": st.sampled_from([0, 252])}),
        "teraType": st.sampled_from(["Ground", "Ghost", "Water"]),
    }
)


async def prompts_against(lead, bench, last):
    # It outruns them all, or the order of the moves would tell of their speed.
    own = [mon("Mew", "Splash", "Thunder", "Earthquake", "Aqua Jet", level=100, evs={"spe": 252})]
    foes = [mon("Pelipper", "Belly Drum", gender="M", **lead), mon("Skarmory", gender="M", **bench), mon(last)]
    async with staged(own, foes, show_likely_sets=True) as game:
        seen = []
        for reply in ("Belly Drum", "switch Skarmory", "Splash"):
            await say(game, p1="Splash", p2=reply)
            seen.append(in_both_styles(game.decisions()["p1"]))
        return seen


@settings(max_examples=20, derandomize=True)
@given(SETS, SETS, st.sampled_from(["Zoroark", "Ditto", "Blissey"]))
def test_changing_an_unrevealed_set_changes_no_prompt(lead, bench, last):
    plain = {"ability": "Run Away"}
    assert asyncio.run(prompts_against(lead, bench, last)) == asyncio.run(prompts_against(plain, plain, "Mew"))


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=4, phases=[Phase.generate])
@given(st.integers(0, 2**48))
def test_all_that_is_shown_of_the_foe_was_revealed_and_is_true(format, seed):
    async def check():
        async with battle(seed, format=format, max_game_turns=40) as game:
            public = "\n".join(game.frame()["log"])
            while decisions := game.decisions():
                for seat, decision in decisions.items():
                    if truth := decisions.get(other(seat)):
                        check_view(decision, truth.view.team, public)
                        check_view(replace(decision, templates=FULL), truth.view.team, public)
                await step(game)
                public += "\n".join(game.frame()["log"])

    asyncio.run(check())


def check_view(decision, foes, public):
    view, text = decision.view, next(decision.prompts())[-1]["content"]
    # Psychic is a type as well as a move, and the abilities are deduced.
    known = to_id(f"{public} {view.request} Psychic Regenerator Zoroark Illusion")
    # What is known may be described, in words that name other things. The seat's own hit points are exact.
    for texts in view.dex.descriptions.values():
        for name, description in texts.items():
            if description and description in text and to_id(name) in known:
                text = re.sub(rf"({re.escape(name)}(?: \(.*\))?): {re.escape(description)}", r"\1", text)
    for own in view.request["side"]["pokemon"]:
        text = text.replace(f"HP {own['condition'].split()[0]},", "")
    assert "sodium" not in text and not re.search(r"\d/\d", text)
    for line in view.recent:
        if line.kind in ("switch", "-damage", "-heal") and line.args[0].startswith(other(view.seat)):
            assert re.fullmatch(r"\d+/100( \w+)?|0 fnt", line.args[2 if line.kind == "switch" else 1])
    for foe in foes:
        for secret in (foe.name, foe.item, foe.ability, *(view.dex.move(move).name for move in foe.moves)):
            assert to_id(secret) in known or not re.search(rf"\b{re.escape(secret)}\b", text)
    if not any(foe.ability == "Illusion" or foe.name == "Ditto" for foe in foes):
        true, shown = foes[0], view.foe
        assert (shown.name, shown.status, shown.types) == (true.name, true.status, true.types)
        assert percent(shown.health) == percent(true.health)
        assert shown.ability != "Regenerator" or true.ability == "Regenerator"
        assert all(seen.ability != "Illusion" for seen in (shown, *view.foe_bench))
        assert shown.item in ("", true.item or NO_ITEM)
        assert all(any(move.startswith(to_id(name)) for move in true.moves) for name in shown.moves)


@pytest.mark.parametrize("format", FORMATS)
async def test_prompts_keep_to_900_tokens_and_bare_ones_to_the_bound(format):
    template = ChatTemplate(load_tokenizer(MODEL), {})
    made_up = SPEC.largest_decisions(PokemonConfig(format=format), PROMPTS)
    bound = max(template.count([*decision.prompts()][-1]) for decision in made_up)
    async with battle(5, format=format, show_likely_sets=True, max_game_turns=30) as game:
        while decisions := game.decisions():
            for decision in decisions.values():
                fullest, *_, barest = decision.prompts()
                assert template.count(barest) < template.count(fullest) <= 900 and template.count(barest) < bound
            await step(game)


async def test_the_field_boosts_items_and_known_immunities_are_shown():
    own = [mon("Garchomp", "Earthquake", "Spikes", "Swords Dance")]
    async with staged(
        own, [mon("Magnezone", "Rain Dance", "Trick Room", ability="Levitate", item="Leftovers")]
    ) as game:
        assert "Earthquake (Ground physical, power 100, x4, 100% hit)" in prompt(game)
        for p1, p2 in [("Spikes", "1"), ("Spikes", "2"), ("Swords Dance", "1"), ("Earthquake", "1")]:
            await say(game, p1=p1, p2=p2)
        text = prompt(game)
        for part in ("Field: Rain, Trick Room", "Foe's side: Spikes x2", "atk +2", "(Levitate, Rain Dance", ", x0,"):
            assert part in text
        assert "Leftovers" not in text


async def test_likely_sets_are_the_public_ones_that_fit_what_was_shown():
    foe = [mon("Arbok", "Glare", "Splash")]
    async with staged([mon("Mew")], foe) as game:
        assert "may have" not in prompt(game)
    async with staged([mon("Mew")], foe, show_likely_sets=True) as game:
        assert "may have: Coil, Earthquake, Glare" in prompt(game) and "Splash" not in prompt(game).split("You:")[0]
        await say(game, p1="1", p2="Glare")
        assert (
            "have: Earthquake, Gunk Shot, Knock Off, Sucker Punch, Toxic Spikes; Intimidate; Tera Dark/Ground"
            in prompt(game)
        )
