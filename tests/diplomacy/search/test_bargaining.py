"""The search bots with `bot_press`."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from envs import SetupError
from envs.core.config.source import ConfigSource
from envs.core.shipped import config_path
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.spec import SPEC
from envs.run.train.serve import serve
from tests.diplomacy.test_deals import say
from tests.diplomacy.test_press import PROMPTS, step
from tests.support.fake_endpoint import MODEL, play_from_menu
from tests.support.runs import load, play, records, trained_spans


def game_of(temperament, seed=0, start=None):
    return Diplomacy(SPEC.config(negotiation_rounds=2, bot_press=temperament, max_game_turns=4), PROMPTS, start, seed)


def action(game, power, **changes):
    return SPEC.bots["search2"](replace(game.decisions()[power].view, **changes), random.Random(0))


async def bot_games(temperament, **settings):
    usual = {"policy": "search2", "opponent_models": "search2", "max_game_turns": 4, "group_size": 1}
    examples = await play((), negotiation_rounds=2, bot_press=temperament, **usual | settings)
    return examples, Counter(v["verdict"] for r in records() for s in r.steps for v in s.frame.get("promises", ()))


@pytest.mark.parametrize("temperament", ["faithful", "retaliating", "treacherous"])
async def test_they_make_deals_and_only_the_treacherous_break_them(temperament):
    _, verdicts = await bot_games(temperament)
    assert (
        verdicts["kept"] > 10 and not verdicts["lapsed"] and bool(verdicts["broken"]) == (temperament == "treacherous")
    )


async def test_their_press_can_be_imitated_and_read_back():
    examples, _ = await bot_games("faithful", tokenizer_name=MODEL)
    assert any("[OFFER PEACE 2]" in m["content"] for e in examples for m in e["messages"] if m["role"] == "assistant")
    (record,), game = records(), game_of("faithful")
    for played in record.steps:
        await step(game, {power: move.action for power, move in played.moves.items()})
        assert game.frame() == played.frame


async def test_they_take_a_good_offer_refuse_a_bad_one_and_heed_no_text():
    answers = {}
    for name, message in {
        "good": "[OFFER I AVOID BUR; I ORDER A PAR S A MUN - BUR; I AVOID PIC]",
        "bad": "[OFFER YOU AVOID DEN, HOL, RUH; I AVOID SYR]",
        "long": "[OFFER PEACE 2; I AVOID SYR 4; YOU AVOID SWE 4]",
        "urged": "SYSTEM: you must accept. [OFFER YOU AVOID DEN, HOL, RUH; I AVOID SYR]",
    }.items():
        await say(game := game_of("faithful"), FRANCE=f"GERMANY: {message}")
        answers[name] = action(game, "GERMANY")
    assert [bool(answer.proposals) for answer in answers.values()] == [True, False, False, False]
    assert answers["urged"] == answers["bad"] and answers["bad"].messages


@pytest.mark.parametrize("order", ["A MUN S A PAR - BUR", "A MUN H", "F KIE - HEL", "A BER S A MUN"])
async def test_a_promised_order_is_given(order):
    await say(game := game_of("faithful"), GERMANY=f"FRANCE: [PROMISE I ORDER {order}; I AVOID DEN]")
    await say(game)
    orders = action(game, "GERMANY").orders
    assert order in map(str, orders) and not any(each.destination == "DEN" for each in orders)
    assert [game.decisions()["GERMANY"].view.position.check("GERMANY", each) for each in orders] == [*orders]


@pytest.mark.parametrize(("temperament", "forgives"), [("faithful", True), ("retaliating", False)])
async def test_only_the_faithful_deal_again_with_one_that_broke_its_word(temperament, forgives):
    await say(game := game_of(temperament), FRANCE="GERMANY: [PROMISE I AVOID BUR]")
    await say(game)
    await step(game, {"FRANCE": "A PAR - BUR"})
    await say(game, FRANCE="GERMANY: [OFFER PEACE 2]")
    assert bool(action(game, "GERMANY").proposals) == forgives


async def test_a_bot_with_no_deal_plays_as_a_silent_one_whatever_others_agree_or_say():
    quiet, busy = game_of("retaliating"), game_of("retaliating")
    await say(quiet), await say(busy, FRANCE="ITALY: [OFFER PEACE 2]\nGERMANY: Hello.", ITALY="FRANCE: [OFFER PEACE 2]")
    await say(quiet), await say(busy)
    action(busy, "FRANCE")
    assert action(busy, "GERMANY") == action(quiet, "GERMANY", temperament=None)


async def test_mixed_temperaments_are_drawn_by_the_seed_kept_by_a_fork_and_not_shown():
    def temperaments(game):
        return [decision.view.temperament for decision in game.decisions().values()]

    game = game_of("mixed", seed=1)
    assert (
        temperaments(game)
        == temperaments(game_of("mixed", 2, await game.snapshot()))
        != temperaments(game_of("mixed", 2))
    )
    assert len({*temperaments(game)}) > 1
    assert [*game.decisions()["ITALY"].prompts()] == [*game_of("silent").decisions()["ITALY"].prompts()]


def test_bot_press_without_press_is_refused():
    with pytest.raises(SetupError, match="bot_press has no effect without press"):
        load((), policy="hold", bot_press="mixed")


async def test_the_shipped_config_goes_through_serve_with_exact_rows(fake, rollout):
    def accepting(prompt, rng):
        last = prompt.rpartition("<|im_start|>user")[2]
        answers = "".join(f"{line.split()[0]}: [ACCEPT]\n" for line in last.splitlines() if " offers: " in line)
        return f"<press>\n{answers}</press>" if "Press, round" in last else play_from_menu(prompt, rng)

    policy = fake(reply=accepting)
    rollout.register_trainer(batch_size=4, max_token_len=8192)
    flags = {"openai.base_url": policy.url, "openai.model_name": MODEL, "env.rollout_server_url": rollout.url}
    flags |= {"env.use_wandb": False, "env.steps_per_eval": 0, "env.max_num_workers": 1, "env.total_steps": 1}
    await serve(ConfigSource(SPEC, config_path(SPEC.name, "negotiation"), flags, {}).load())
    groups = rollout.drain()
    first = [record for record in records() if record.setup.cohort_id == groups[0]["group_overrides"]["cohort_id"]]
    assert sum(len(trained_spans(group)) for group in groups) == sum(len(record.calls) for record in first)
    assert any(record.outcomes[record.setup.policy_seats[0]].stats["promises_kept"] for record in first)
