"""How the search bots play. That their orders are legal is tested with all the other bots'."""

import hashlib
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import cross_play
from envs import SetupError
from envs.diplomacy.bots import BOTS
from envs.diplomacy.bots.searching import TIERS
from envs.diplomacy.memory import PHASES_KEPT, Given
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search import bot, value
from envs.diplomacy.search.forecast import forecast
from envs.diplomacy.search.judging import KINDS, judge
from envs.diplomacy.spec import SPEC
from tests.diplomacy.set_ups import set_up
from tests.library.support import silent
from tests.run.test_evaluate import evaluated
from tests.support.fake_endpoint import MODEL
from tests.support.runs import play, records, write_config
from turnhall import Arena

# A change here needs a new revision for that bot, in the game's spec.
DIGESTS = {"search1": "5d4f29388522", "search2": "b7a6a6d64967", "search3": "41878b9c0b32"}


def orders_of(tier, position, power):
    return sorted(map(str, BOTS[tier](position, power, random.Random(0))))


@pytest.mark.parametrize("tier", TIERS)
async def test_a_seed_gives_the_same_match_on_every_machine(tier):
    opponents = [tier, "dumbbot", "random"]
    await play((), policy=tier, opponent_models=opponents, max_game_turns=3, group_size=1, tokenizer_name=MODEL)
    actions = [move.action for step in records()[0].steps for move in step.moves.values()]
    assert hashlib.sha256(str(actions).encode()).hexdigest()[:12] == DIGESTS[tier]


@pytest.mark.parametrize("tier", TIERS)
def test_it_retreats_and_builds_to_its_gain(tier):
    beaten = set_up("F1901R", retreats={"FRANCE": {"A BUR": ["BEL", "GAS", "PIC"]}}, GERMANY="A BUR", FRANCE="*A BUR")
    assert orders_of(tier, beaten, "FRANCE") == ["A BUR R BEL"]
    assert [order[-1] for order in orders_of(tier, set_up("W1901A", FRANCE="A BUR"), "FRANCE")] == ["B", "B"]


@pytest.mark.parametrize("tier", TIERS)
async def test_it_convoys(tier):
    await play((), policy=tier, training_power="ENGLAND", max_game_turns=3, group_size=2)
    results = [
        each for record in records() for step in record.steps for each in step.frame["results"].get("ENGLAND", ())
    ]
    assert any(each["order"].endswith("VIA") and each["outcome"] == "ok" for each in results)


def test_it_beats_dumbbots():
    assert sum(cross_play.play(number, "search1", "dumbbot", seed="test") for number in range(7)) / 7 > 0.5


def test_each_power_s_kind_is_told_from_its_past_orders():
    players = ["dumbbot", "search2", "hold", "random", "dumbbot", "search1", "search2"]
    position, past, rng = Position.opening(), [], random.Random(0)
    while len(past) < PHASES_KEPT:
        before = position
        orders = {power: BOTS[name](before, power, rng) for power, name in zip(POWERS, players, strict=True)}
        position, results = before.resolve(orders)
        past += [Given.of(before, results)] * (before.phase == "M")
    assert [KINDS[own.index(max(own))] for own in judge(past)] == [name.rstrip("12") for name in players]


async def test_the_past_survives_a_fork():
    settings = {"opponent_models": "dumbbot", "max_game_turns": 3, "max_num_workers": 1, "group_size": 1}
    await play((), policy="hold", horizon=1, total_steps=2, **settings)
    async with SPEC.open(SPEC.config(), None, 0, records()[1].end.snapshot) as game:
        past = game.decisions()["ITALY"].view.past
    assert [given.phase for given in past] == ["S1901M", "F1901M", "S1902M", "F1902M"]
    position, orders = past[0].unpacked()
    assert position == Position.opening()
    italy_s = [str(order) for order in orders if order.unit in position.units["ITALY"]]
    assert sorted(italy_s) == sorted(records()[0].steps[0].moves["ITALY"].action.splitlines()[1:-1])


async def test_a_cohort_and_a_match_s_bots_share_their_work(fake):
    bot.search.cache_clear(), forecast.cache_clear()
    await play(fake(reply=lambda prompt, rng: "").entry(), opponent_models="search2", group_size=4)
    decisions = sum(len(step.moves.keys() - {"FRANCE"}) for step in records()[0].steps)
    assert (bot.search.cache_info().misses, forecast.cache_info().misses) == (decisions, 2)


async def test_it_can_be_imitated():
    (example,) = await play((), policy="search2", group_size=1, tokenizer_name=MODEL)
    replies = [message["content"] for message in example["messages"] if message["role"] == "assistant"]
    assert replies == [step.moves["FRANCE"].action for step in records()[0].steps if "FRANCE" in step.moves]


async def test_a_user_s_model_or_player_of_the_same_name_wins(fake):
    rival = fake("openai")
    await evaluated(policy="hold", models={"search1": rival.entry()}, opponent_models="Search1", eval_episodes=1)
    assert rival.decisions and '"bot": "search1"' not in Path("eval/evaluation.json").read_text()
    env = {"opponent_models": "search2", "max_game_turns": 1, "group_size": 1, "policy": "hold"}
    async with Arena("diplomacy", {"env": env}, MODEL, players={"search2": silent}) as arena:
        (episode,) = await arena.cohort()
    assert episode.record.outcomes["ITALY"].invalid_share == 1


async def test_an_evaluation_stores_each_bot_s_revision_and_does_not_go_on_with_another(monkeypatch):
    await evaluated(policy="hold", opponent_models="search1", eval_episodes=1)
    assert json.loads(Path("eval/evaluation.json").read_text())["policy"]["revision"] == 1
    monkeypatch.setitem(SPEC.bot_revisions, "search1", 2)
    with pytest.raises(SetupError, match="revision"):
        await evaluated(policy="hold", opponent_models="search1", eval_episodes=2)


@pytest.mark.parametrize(
    ("settings", "is_refused"),
    [({}, False), ({"opponent_models": "search1"}, True), ({"move_quality": True}, True)],
)
def test_without_the_extra_only_what_needs_it_is_refused(settings, is_refused):
    write_config([], policy="hold", eval_episodes=1, **settings)
    script = "import runpy, sys; sys.modules['numba'] = None; runpy.run_module('envs.diplomacy', run_name='__main__')"
    ran = subprocess.run([sys.executable, "-c", script, "evaluate", "--config", "config.yaml"], capture_output=True)
    assert (ran.returncode != 0, b"[search]" in ran.stderr, b"Traceback" in ran.stderr) == (
        is_refused,
        is_refused,
        False,
    )


def test_the_fit_writes_weights_that_the_bots_can_read(monkeypatch):
    fit = [sys.executable, "-m", "envs.diplomacy.fit_value", "--rounds", "1", "--games", "2", "--out", "new.json"]
    subprocess.run(fit, check=True, capture_output=True)
    shipped = value.shipped_tables().weights
    monkeypatch.setattr(value, "WEIGHTS_FILE", Path("new.json"))
    fitted = value.shipped_tables.__wrapped__().weights
    assert fitted.shape == shipped.shape and (fitted != shipped).any()
