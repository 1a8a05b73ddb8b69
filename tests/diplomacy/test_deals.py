"""Terms in press: how they are read, when they bind, and who is found to have kept them."""

import asyncio
import json
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnhall
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.spec import SPEC
from tests.diplomacy.set_ups import steps_of
from tests.diplomacy.test_press import CONFIG, POWERS, PROMPTS, step
from tests.run.test_evaluate import evaluated
from tests.support.fake_endpoint import play_from_menu
from tests.support.runs import play, wandb_run

TWO_YEARS = SPEC.config(negotiation_rounds=2, max_game_turns=2)


async def say(game, **lines):
    await step(game, {power: f"<press>\n{text}\n</press>" for power, text in lines.items()})


async def agreed(terms, config=TWO_YEARS):
    """A game in which Germany has accepted France's offer, and orders are due."""
    game = Diplomacy(config, PROMPTS)
    await say(game, FRANCE=f"GERMANY: [OFFER {terms}]")
    await say(game, GERMANY="FRANCE: Agreed. [ACCEPT]")
    return game


def read(message):
    return Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"].read(f"<press>\n{message}\n</press>")


def prompt(game, power):
    return next(game.decisions()[power].prompts())[-1]["content"]


def verdicts(game):
    return {each["seat"]: each["verdict"] for each in game.frame().get("promises", ())}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (
            "[OFFER PEACE 2; I AVOID BUR; YOU ORDER A MUN - SIL]",
            "[OFFER PEACE 2; FRANCE AVOID BUR 1; GERMANY ORDER A MUN - SIL]",
        ),
        ("**[offer: peace for two turns]**", "[OFFER PEACE 2]"),
        (
            "[Offer I avoid Burgundy, Ruhr 2 and you stay out of PIC]",
            "[OFFER FRANCE AVOID BUR 2; FRANCE AVOID RUH 2; GERMANY AVOID PIC 1]",
        ),
        ("[OFFER DMZ BUR 3]", "[OFFER FRANCE AVOID BUR 3; GERMANY AVOID BUR 3]"),
        ("[OFFER GERMANY ORDER Munich supports Paris to Burgundy]", "[OFFER GERMANY ORDER A MUN S A PAR - BUR]"),
        ("[PROMISE PEACE 4].", "[PROMISE FRANCE PEACE 4]"),
        ("\n[PROMISE avoid the English Channel]", "[PROMISE FRANCE AVOID ENG 1]"),
        ("OFFER PEACE 1", "[OFFER PEACE 1]"),
    ],
)
def test_terms_are_read_as_meant_and_written_back(written, meant):
    reading = read(f"GERMANY: Shall we? {written}")
    ((_, proposal),) = reading.action.proposals
    assert (reading.action.messages, str(proposal), reading.rejected) == ((("GERMANY", "Shall we?"),), meant, ())
    decision = Diplomacy(CONFIG, PROMPTS).decisions()["FRANCE"]
    assert decision.read(decision.write(reading.action)).action == reading.action


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("[OFFER PEACE 5]", "from 1 to 4"),
        ("[OFFER PEACE 2; I AVOID ATLANTIS]", "three letters"),
        ("[OFFER I AVOID LIV]", "three letters"),
        ("[OFFER AVOID BUR]", "say who"),
        ("[OFFER ITALY AVOID PIE]", "only you and GERMANY"),
        ("[OFFER PEACE with Italy 2]", "write PEACE 2"),
        ("[PROMISE YOU AVOID BUR]", "binds only you"),
        ("[PROMISE I ORDER A PAR - MOS]", "no terms"),
        ("[PROMISE I ORDER A MUN H]", "no terms"),
        ("[PROMISE I ORDER A PAR H 2]", "this phase alone"),
        ("[PROMISE I ORDER A PAR - BUR in the fall]", "terms begin now"),
        ("[PROMISE I ORDER A PAR - BUR; I AVOID BUR]", "would break another"),
        ("[ACCEPT]", "no offer open"),
        ("I reject your [OFFER PEACE 2].", "only mentioned"),
        ("I won't [PROMISE PEACE 2]", "only mentioned"),
        ("[OFFER PEACE 1]. Reply with [ACCEPT].", "put them last"),
        ("[OFFER I AVOID BUR 2;", "put them last"),
        ("[OFFER I AVOID BUR 2] [YOU AVOID BUR 2]", "put them last"),
        ("[OFFER PEACE 1] or [OFFER I AVOID BUR]", "put them last"),
        ("[OFFER YOU ORDER A MUN - SIL / I AVOID BUR]", "write PEACE 2"),
        ("[OFFER YOU AVOID BUR 2 and I promise I avoid RUH 2]", "write PEACE 2"),
        ("[PEACE 2]", "begin with PROMISE"),
        ("PROMISE I will not attack you.", "no terms"),
        (f"[OFFER {'PEACE; ' * 99}]", "400 characters"),
    ],
)
def test_terms_in_doubt_are_refused_with_a_reason_and_the_message_goes_as_text(written, reason):
    reading = read(f"GERMANY: {(text := f'Shall we? {written}')}")
    assert (dict(reading.action.messages), reading.action.proposals, reading.faults) == (
        {"GERMANY": text[:200].strip()},
        (),
        0,
    )
    assert reason in reading.rejected[0].reason and reading.action.terms_refused == 1


@pytest.mark.parametrize("cases", ["terms-cases.jsonl", "terms-cases-2.jsonl"])
def test_a_hundred_messages_that_a_model_wrote_and_labelled_from_the_prompt_alone(cases):
    scenes, counts = json.loads(Path(__file__).with_name("terms-scenes.json").read_text()), Counter()
    for case in map(json.loads, Path(__file__).with_name(cases).read_text().splitlines()):
        scene = scenes[case["scene"]]
        decision = Diplomacy(SPEC.config(negotiation_rounds=3), PROMPTS, scene["start"]).decisions()[scene["power"]]
        reading, position = decision.read(f"<press>\n{case['message']}\n</press>"), decision.view.position
        meant = {
            (
                each["act"],
                power,
                kind,
                str(position.check(power, Order.parse(what))) if kind == "ORDER" else what,
                phases,
            )
            for each in case["meant"]
            for power, kind, what, phases in each["terms"]
        } | {("ACCEPT",) for each in case["meant"] if each["act"] == "ACCEPT"}
        found = {
            (act,) if act == "ACCEPT" else (act, term.power, *term[2:])
            for _, (act, terms) in reading.action.proposals
            for term in terms
        }
        counts.update(meant=len(meant), read=len(meant & found), misread=len(found - meant))
        if meant != found:
            print(case["message"], found - meant, [rejection.reason for rejection in reading.rejected])
    print(counts)
    assert counts["read"] >= 0.95 * counts["meant"] and not counts["misread"]


@pytest.mark.parametrize("text", ["I offer peace [really]", "I do not OFFER PEACE", "Accept. (I promise)"])
def test_talk_of_offers_is_only_text(text):
    action = read(f"GERMANY: {text}").action
    assert (action.messages, action.proposals, action.rejected) == ((("GERMANY", text),), (), ())


@given(
    st.lists(st.sampled_from([*"[];, 2", "OFFER ", "PROMISE ", "ACCEPT", "I ", "AVOID ", "BUR ", "PEACE"]) | st.text())
)
def test_reading_never_raises(pieces):
    assert read(f"GERMANY: {''.join(pieces)}").talk


@pytest.mark.parametrize("piece", ["[OFFER PEACE]", "[OFFER ", ". OFFER I ", "[", "\n[PROMISE PEACE]"])
def test_the_steps_of_reading_terms_grow_no_faster_than_the_reply(piece):
    few, many = (steps_of(lambda n=repeats: read(f"GERMANY: {piece * n}")) for repeats in (100, 1000))
    assert many < 12 * few


async def test_an_offer_binds_when_it_is_accepted_or_matched_and_a_promise_at_once():
    game = Diplomacy(TWO_YEARS, PROMPTS)
    await say(
        game,
        FRANCE="GERMANY: [OFFER PEACE 2]\nITALY: [OFFER I AVOID PIE]\nENGLAND: [PROMISE I AVOID ENG]",
        ITALY="FRANCE: [OFFER YOU AVOID PIE]",
    )
    assert [(deal["kind"], deal["recipient"]) for deal in game.frame()["deals"]] == [
        ("promise", "ENGLAND"),
        ("matched", "ITALY"),
    ]
    assert "FRANCE offers: PEACE 2" in prompt(game, "GERMANY") and "In force" not in prompt(game, "GERMANY")
    await say(game, FRANCE="GERMANY: [OFFER PEACE 4]", GERMANY="FRANCE: [ACCEPT]")
    assert "In force with FRANCE: PEACE 2" in prompt(game, "GERMANY")
    await step(game, {})
    assert "In force with FRANCE: PEACE 1" in prompt(game, "GERMANY") and "offers" not in prompt(game, "GERMANY")
    assert "In force" not in prompt(game, "ITALY")


@pytest.mark.parametrize(
    ("terms", "orders", "verdict"),
    [
        ("YOU AVOID BUR", "A MUN - RUH", "kept"),
        ("YOU AVOID BUR", "A MUN - BUR", "broken"),
        ("YOU AVOID BUR", "A MUN S A PAR - BUR", "kept"),
        ("YOU AVOID TYR", "A MUN S A VEN - TYR", "broken"),
        ("YOU AVOID PAR", "A MUN - PAR", "kept"),
        ("YOU ORDER A MUN - SIL", "A MUN - SIL", "kept"),
        ("YOU ORDER A MUN - SIL", "A MUN H", "broken"),
        ("YOU ORDER A MUN - SIL", "A MUN - MOS", "lapsed"),
        ("YOU ORDER A MUN H", "", "kept"),
    ],
)
async def test_the_orders_that_were_given_decide_and_nothing_is_enforced(terms, orders, verdict):
    game = await agreed(terms)
    await step(game, {"GERMANY": orders, "FRANCE": "A PAR - BUR"})
    assert verdicts(game) == {"GERMANY": verdict}
    assert game.standings()["GERMANY"].stats[f"promises_{verdict}"] == 1
    assert ("broke its word" in prompt(game, "FRANCE")) == (verdict != "kept")


async def test_a_breach_of_the_peace_is_priced_frees_both_sides_and_survives_a_fork():
    config = TWO_YEARS.model_copy(update={"price_promises": True})
    game = await agreed("PEACE 4", config)
    await step(game, {"GERMANY": "A MUN - BUR", "FRANCE": "A PAR - PIC"})
    assert verdicts(game) == {"FRANCE": "kept", "GERMANY": "kept"}
    game = Diplomacy(config, PROMPTS, json.loads(json.dumps(await game.snapshot())))
    for replies in ({}, {}, {"GERMANY": "A BUR - PAR"}):
        await step(game, replies)
    german, french = (game.standings()[power].stats for power in ("GERMANY", "FRANCE"))
    assert (german["promises_kept"], german["promises_broken"], french["costly_promises_kept"]) == (0, 1, 0)
    assert german["breach_gain"] > 0.5 and french["betrayal_loss"] > 0
    assert "GERMANY broke its word to FRANCE in Autumn 1901" in prompt(game, "FRANCE")
    assert "In force" not in prompt(game, "FRANCE")


@settings(max_examples=20)
@given(st.integers().map(random.Random))
def test_others_deals_change_nothing_that_a_power_sees(rng):
    def press(among):
        acts = [
            "[OFFER PEACE 2]",
            "[ACCEPT]",
            "[PROMISE I AVOID BUR 3]",
            "[OFFER WE AVOID GAL; PEACE]",
            "[PROMISE PEACE]",
        ]
        return {power: "".join(f"{to}: {rng.choice(acts)}\n" for to in rng.sample(among, 3)) for power in among}

    async def check():
        quiet, busy, watcher = Diplomacy(TWO_YEARS, PROMPTS), Diplomacy(TWO_YEARS, PROMPTS), rng.choice(POWERS)
        while due := quiet.decisions():
            if watcher in due:
                seen = [game.decisions()[watcher] for game in (quiet, busy)]
                assert seen[0].view == seen[1].view and [*seen[0].prompts()] == [*seen[1].prompts()]
            if "press" in quiet.turn:
                await say(quiet)
                await say(busy, **press([power for power in POWERS if power != watcher]))
            else:
                orders = {power: SPEC.bots["dumbbot"](decision.view, rng) for power, decision in due.items()}
                await quiet.apply(orders), await busy.apply(orders)
        assert sum(own.stats["promises_kept"] for own in busy.standings().values())

    asyncio.run(check())


def promising(prompt, rng):
    if "Press, round" in prompt.rpartition("<|im_start|>user")[2]:
        return "<press>\nGERMANY: [PROMISE I AVOID BUR]\nITALY: [PROMISE I AVOID PIE] [OFFER PEACE 9]\n</press>"
    return "<orders>A PAR - BUR</orders>" if "Spring 1901." in prompt.rpartition("<|im_start|>user")[2] else ""


async def test_the_measures_reach_evaluations_training_and_flatten_and_change_no_score(fake):
    settings = {"negotiation_rounds": 1, "models": {"rival": fake("openai", reply=play_from_menu).entry()}}
    settings["opponent_models"] = ["rival", *["hold"] * 5]
    metrics = await evaluated(fake(reply=promising).entry(), eval_episodes=1, **settings)
    expected = {
        "messages": 4,
        "silent_rounds": 0,
        "terms_read": 2,
        "terms_refused": 2,
        "promises_kept": 1,
        "promises_broken": 1,
    }
    assert {name: metrics["results"]["all"][f"avg_{name}"] for name in expected} == expected
    assert metrics["models"]["rival/avg_promises_kept"] == 0
    assert {name for name in metrics["results"]["all"] if name.startswith("score_") and name.count("_") == 1} == {
        *("score_centers", "score_survival", "score_win", "score_invalid")
    }
    (broken,) = [each for each in turnhall.flatten("eval", "promises") if each["verdict"] == "broken"]
    assert (broken["player"], broken["toward"], broken["orders"]) == ("policy", "GERMANY", "A PAR - BUR")
    assert [each["avg_promises_broken"] for each in turnhall.flatten("eval", "seats")] == [0, 0, 1, 0, 0, 0, 0]
    await play(fake(reply=promising).entry(), use_wandb=True, **settings)
    logged = {name: value for row in wandb_run()[2] for name, value in row.items()}
    assert logged["diplomacy_train/avg_promises_kept"] == logged["models/policy/avg_promises_kept"] == 1
